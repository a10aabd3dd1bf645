//! Statistics, metrics, logs and health.

mod counters;
mod health;
mod logs;
mod metrics;
mod sheds;
mod table;

use cache_runtime::{Cache, CacheScope, NameStats, cached};
use serde_json::Value;
use support::{Failure, Origin, Row};

type Found = Result<Option<Row>, Failure>;

#[derive(Clone)]
struct Shop(Origin);

impl CacheScope for Shop {
    fn cache(&self) -> Option<&Cache> {
        Some(&self.0.cache)
    }
}

impl Shop {
    fn new(cache: &Cache) -> Self {
        Self(Origin::new(cache))
    }

    #[cached(name = "item", ttl = "1m", null_ttl = "1m")]
    async fn item(&self, id: i64) -> Found {
        self.0.row(id).await
    }

    #[cached(name = "banner", ttl = "1m", breaker = true, fallback = |_| Ok(None))]
    async fn banner(&self, id: i64) -> Found {
        self.0.row(id).await
    }

    #[cached(name = "menu", ttl = "1m", guard = "logical")]
    async fn menu(&self, id: i64) -> Found {
        self.0.row(id).await
    }

    fn stats(&self, name: &str) -> NameStats {
        self.0.cache.stats().get(name).expect("a name that has been called").clone()
    }

    /// Every counter of the name that is not zero, as in `hits=1 shed.rate=2`.
    fn counts(&self, name: &str) -> String {
        let mut stats = serde_json::to_value(self.stats(name)).unwrap();
        let mut counts = Vec::new();
        let mut list = |group: &str, fields: Value| {
            let fields = fields.as_object().unwrap().iter();
            let counted = fields.filter(|(_, count)| count.as_u64() > Some(0));
            counts.extend(counted.map(|(field, count)| format!("{group}{field}={count}")));
        };
        list("shed.", stats["shed"].take());
        list("not_stored.", stats["not_stored"].take());
        list("", stats);
        counts.sort();
        counts.join(" ")
    }
}
