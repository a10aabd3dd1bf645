//! `cached`: its `AsyncRedisCache`, read and written as `#[concurrent_cached(redis = true)]` does.
//! The macro itself would tie one static connection to the first Redis that it saw.
//!
//! The near tier is its sharded in-memory store, as from a second `#[concurrent_cached]` in front.
//! It has no stampede protection for Redis: `sync_writes` is refused there.

use anyhow::Result;
use cached::{AsyncRedisCache, ConcurrentCachedAsync, SerializeCachedAsync, ShardedLruTtlCache};

use super::{Client, NEAR_CAPACITY, Peer, Setup, TTL};
use crate::origin;
use crate::values::User;

pub struct Cached {
    redis: AsyncRedisCache<u64, User>,
    near: Option<ShardedLruTtlCache<u64, User>>,
}

impl Peer for Cached {
    const NAME: &str = "cached";

    async fn connect(url: &str, setup: Setup) -> Result<Self> {
        let redis =
            AsyncRedisCache::builder("user").ttl(TTL).connection_string(url).build().await?;
        let near = (setup == Setup::NearHits).then(|| ShardedLruTtlCache::new(NEAR_CAPACITY, TTL));
        Ok(Self { redis, near })
    }
}

impl Client for Cached {
    type Value = User;

    async fn get(&self, id: u64) -> Result<User> {
        if let Some(user) = self.near.as_ref().and_then(|near| near.get(&id)) {
            return Ok(user);
        }
        let user = match self.redis.async_cache_get(&id).await? {
            Some(user) => user,
            None => {
                let user: User = origin::load(id).await;
                self.redis.async_cache_set_ref(&id, &user).await?;
                user
            }
        };
        if let Some(near) = &self.near {
            near.set(id, user.clone());
        }
        Ok(user)
    }
}
