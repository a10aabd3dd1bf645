//! This library, with its default settings, on the installed cache unless said otherwise.

use std::collections::HashMap;

use anyhow::Result;
use cache_runtime::{Cache, CacheScope, cached};

use super::{Client, OURS, Peer, Setup};
use crate::origin;
use crate::values::{User, Value};

#[cached(name = "user", ttl = "5m")]
pub async fn find(id: u64) -> Result<User> {
    Ok(origin::load(id).await)
}

#[cached(name = "user", ttl = "5m", batch = ids)]
pub async fn find_many(ids: Vec<u64>) -> Result<HashMap<u64, User>> {
    Ok(origin::load_many(&ids))
}

#[cached(name = "near", ttl = "5m", near = true)]
pub async fn find_near(id: u64) -> Result<User> {
    Ok(origin::load(id).await)
}

#[cached(name = "tagged", ttl = "5m", tags("users"))]
pub async fn find_tagged(id: u64) -> Result<User> {
    Ok(origin::load(id).await)
}

/// A function of the id is a client as it stands.
impl<F, Call, V> Client for F
where
    F: Fn(u64) -> Call + Send + Sync + 'static,
    Call: Future<Output = Result<V>> + Send,
    V: Value,
{
    type Value = V;

    fn get(&self, id: u64) -> impl Future<Output = Result<V>> + Send {
        self(id)
    }

    async fn invalidate(&self, id: u64) -> Result<()> {
        Ok(cache_runtime::invalidate(self(id)).await?)
    }
}

pub struct Ours;

impl Peer for Ours {
    const NAME: &str = OURS;

    async fn connect(url: &str, _: Setup) -> Result<Self> {
        if Cache::installed().is_none() {
            Cache::connect(url).await?.install()?;
        }
        Ok(Self)
    }
}

impl Client for Ours {
    type Value = User;

    async fn get(&self, id: u64) -> Result<User> {
        find(id).await
    }
}

/// A repository with a cache of its own, for stores other than the benchmark's main Redis.
pub struct Injected(pub Cache);

impl CacheScope for Injected {
    fn cache(&self) -> Option<&Cache> {
        Some(&self.0)
    }
}

impl Client for Injected {
    type Value = User;

    #[cached(name = "injected", ttl = "5m")]
    async fn get(&self, id: u64) -> Result<User> {
        Ok(origin::load(id).await)
    }

    async fn close(&self) -> Result<()> {
        Ok(self.0.shutdown().await?)
    }
}
