//! The same query behind the attribute, once for each scenario.

use std::sync::Arc;

use anyhow::Result;
use cache_runtime::{Bloom, Cache, CacheScope, cached};

use crate::database::Database;
use crate::scenario::{Kind, Scenario};

static IDS: Bloom = Bloom::new("ids", 200, 0.01);

#[derive(Clone)]
pub struct Guarded {
    db: Arc<Database>,
    cache: Cache,
    kind: Kind,
}

// Each run has a Redis of its own, so the cache is injected rather than installed.
impl CacheScope for Guarded {
    fn cache(&self) -> Option<&Cache> {
        Some(&self.cache)
    }
}

impl Guarded {
    #[cached(ttl = "1m", null_ttl = "1m", bloom = IDS)]
    async fn flood(&self, id: i64) -> Result<Option<String>> {
        self.db.find(id).await
    }

    #[cached(ttl = "1500ms", guard = "logical")]
    async fn hot_key(&self, id: i64) -> Result<Option<String>> {
        self.db.find(id).await
    }

    #[cached(ttl = "1s", jitter = "3s")]
    async fn mass_expiry(&self, id: i64) -> Result<Option<String>> {
        self.db.find(id).await
    }

    #[cached(ttl = "1m", max_loads = 7, max_wait = "100ms", fallback = |why| Err(why.into()))]
    async fn outage(&self, id: i64) -> Result<Option<String>> {
        self.db.find(id).await
    }

    pub async fn connect(url: &str, db: Arc<Database>, kind: Kind) -> Result<Self> {
        let cache = Cache::connect(url).await?;
        if kind == Kind::Flood {
            IDS.on(&cache).rebuild(|| db.ids()).await?;
        }
        Ok(Self { db, cache, kind })
    }

    pub async fn find(&self, id: i64) -> Result<Option<String>> {
        match self.kind {
            Kind::Flood => self.flood(id).await,
            Kind::HotKey => self.hot_key(id).await,
            Kind::MassExpiry => self.mass_expiry(id).await,
            Kind::Outage => self.outage(id).await,
        }
    }
}

/// A scenario's attribute, read from this file so that the page shows what ran.
pub fn attribute(scenario: &Scenario) -> Option<&'static str> {
    let function = format!("async fn {}(", scenario.name.replace('-', "_"));
    let (before, _) = include_str!("guarded.rs").split_once(&function)?;
    Some(before[before.rfind("#[cached")?..].trim_end())
}
