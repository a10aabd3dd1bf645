//! What the nodes say of their own state, for health checks.

use std::sync::Arc;
use std::time::{Duration, Instant};

use redis::InfoDict;

use super::Redis;
use super::node::Node;

pub(crate) struct NodeReport {
    pub(crate) address: String,
    /// `None` if the node is out.
    pub(crate) round_trip: Option<Duration>,
    info: Option<InfoDict>,
    /// The `save` setting, where the server tells it.
    pub(crate) snapshots: Option<String>,
}

impl NodeReport {
    /// A field of `INFO`.
    pub(crate) fn field<T: std::str::FromStr>(&self, name: &str) -> Option<T> {
        self.info.as_ref()?.get::<String>(name)?.parse().ok()
    }
}

impl Redis {
    /// Asks every primary.
    pub(crate) async fn report(&self) -> Vec<NodeReport> {
        let primaries = self.routes.table.load().primaries();
        let mut reports = futures_util::future::join_all(primaries.iter().map(report)).await;
        reports.sort_by(|a, b| a.address.cmp(&b.address));
        reports
    }

    /// Whether every key has a node whose breaker is closed.
    pub(crate) fn is_healthy(&self) -> bool {
        self.routes.is_healthy()
    }
}

async fn report(node: &Arc<Node>) -> NodeReport {
    let asked = Instant::now();
    let round_trip = node.answers().await.then(|| asked.elapsed());
    let mut save = redis::cmd("CONFIG");
    save.arg("GET").arg("save");
    let (info, save) = tokio::join!(node.query(redis::cmd("INFO")), node.query(save));
    let save = save.ok().and_then(|save| {
        redis::from_redis_value::<std::collections::HashMap<String, String>>(save).ok()
    });
    NodeReport {
        address: node.address.to_string(),
        round_trip,
        info: info.ok().and_then(|info| redis::from_redis_value(info).ok()),
        snapshots: save.and_then(|mut save| save.remove("save")),
    }
}
