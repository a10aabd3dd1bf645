//! `amalgam-cache`: `get_or_set` with Redis as its second level, backplane and distributed locker,
//! as in its own Redis example, and MessagePack in place of JSON.
//!
//! For Redis hits it skips its memory, and the locker, which it would otherwise take on every call.

use std::convert::Infallible;
use std::sync::Arc;

use amalgam::provider::{
    MessagePackSerializer, RedisBackplane, RedisDistributedCache, RedisDistributedLocker,
};
use amalgam::{Cache, EntryOptions};
use anyhow::Result;

use super::{Client, Peer, Setup, TTL};
use crate::origin;
use crate::values::User;

pub struct Amalgam(Cache<User>);

impl Peer for Amalgam {
    const NAME: &str = "amalgam-cache";

    async fn connect(url: &str, setup: Setup) -> Result<Self> {
        let skips = setup == Setup::RedisHits;
        let mut builder = Cache::builder()
            .default_options(EntryOptions::new(TTL).with_skip_memory(skips, skips))
            .distributed(Arc::new(RedisDistributedCache::connect(url).await?))
            .serializer(Arc::new(MessagePackSerializer))
            .backplane(Arc::new(RedisBackplane::connect(url).await?));
        if !skips {
            let locker = RedisDistributedLocker::connect(url).await?;
            builder = builder.distributed_locker(Arc::new(locker));
        }
        Ok(Self(builder.try_build_ready().await?))
    }
}

impl Client for Amalgam {
    type Value = User;

    async fn get(&self, id: u64) -> Result<User> {
        let load = move |_| async move { Ok::<User, Infallible>(origin::load(id).await) };
        Ok(self.0.get_or_set(format!("user:{id}"), load).await?)
    }

    async fn close(&self) -> Result<()> {
        self.0.shutdown().await?;
        Ok(())
    }
}
