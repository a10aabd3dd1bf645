//! `cachekit-rs`: its `#[cachekit]` attribute on its `production` preset, which has a fill lock in
//! Redis. The in-process tier is enlarged to hold every key, and is off for Redis hits.
//!
//! It is built without its hosted backend and without encryption.

use anyhow::Result;
use cachekit::{CacheKit, cachekit};

use super::{Client, NEAR_CAPACITY, Peer, Setup};
use crate::origin;
use crate::values::User;

pub struct Cachekit(CacheKit);

#[cachekit(client = cache, ttl = 300, interop = "find", namespace = "user")]
async fn find(cache: &CacheKit, id: u64) -> Result<User> {
    Ok(origin::load::<User>(id).await)
}

impl Peer for Cachekit {
    const NAME: &str = "cachekit-rs";

    async fn connect(url: &str, setup: Setup) -> Result<Self> {
        let builder = CacheKit::production(url).await?;
        let builder = match setup {
            Setup::RedisHits => builder.no_l1(),
            Setup::NearHits | Setup::Misses => builder.l1_capacity(NEAR_CAPACITY),
        };
        Ok(Self(builder.build()?))
    }
}

impl Client for Cachekit {
    type Value = User;

    async fn get(&self, id: u64) -> Result<User> {
        find(&self.0, id).await
    }
}
