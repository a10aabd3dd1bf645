//! `multi-tier-cache`: `get_or_compute_typed` over its moka and Redis tiers, with MessagePack in
//! place of its slower default, JSON. It shares a load within one process only.
//!
//! The tiers are listed by hand, since its default set-up takes the URL from the environment. For
//! Redis hits the moka tier is left out. For misses it stays, or Redis would be read twice.

use std::sync::Arc;

use anyhow::Result;
use multi_tier_cache::serialization::MsgPackSerializer;
use multi_tier_cache::{
    CacheManager, CacheSerializer, CacheStrategy, CacheTier, MokaCache, MokaCacheConfig, RedisCache,
};

use super::{Client, NEAR_CAPACITY, Peer, Setup, TTL};
use crate::origin;
use crate::values::User;

pub struct MultiTier(CacheManager);

impl Peer for MultiTier {
    const NAME: &str = "multi-tier-cache";

    async fn connect(url: &str, setup: Setup) -> Result<Self> {
        let mut tiers = Vec::new();
        if setup != Setup::RedisHits {
            let config =
                MokaCacheConfig { max_capacity: NEAR_CAPACITY as u64, ..Default::default() };
            tiers.push(CacheTier::new(Arc::new(MokaCache::new(config)?), 1, false, 1, 1.0));
        }
        tiers.push(CacheTier::new(Arc::new(RedisCache::with_url(url).await?), 2, true, 10, 1.0));
        let mut manager = CacheManager::new_with_tiers(tiers, None)?;
        manager.set_serializer(CacheSerializer::MsgPack(MsgPackSerializer));
        Ok(Self(manager))
    }
}

impl Client for MultiTier {
    type Value = User;

    async fn get(&self, id: u64) -> Result<User> {
        let (key, load) = (format!("user:{id}"), || async move { Ok(origin::load(id).await) });
        Ok(self.0.get_or_compute_typed(&key, CacheStrategy::Custom(TTL), load).await?)
    }
}
