//! What a node says of its own state, and advice on its settings.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use redis::{InfoDict, from_redis_value};

use super::node::Node;
use crate::store::NodeReport;

pub(super) async fn report(node: Arc<Node>, unexpiring: &[&str]) -> NodeReport {
    let asked = Instant::now();
    let round_trip = node.answers().await.then(|| asked.elapsed());
    let mut save = redis::cmd("CONFIG");
    save.arg("GET").arg("save");
    let (info, save) = tokio::join!(node.query(redis::cmd("INFO")), node.query(save));
    let info = info.ok().and_then(|info| from_redis_value(info).ok());
    let save = save.ok().and_then(|save| from_redis_value::<HashMap<String, String>>(save).ok());
    let snapshots = save.is_some_and(|save| save.values().any(|rules| !rules.is_empty()));
    let advice = advise(info.as_ref(), snapshots, unexpiring);
    NodeReport { address: node.address.to_string(), round_trip, advice }
}

fn advise(info: Option<&InfoDict>, snapshots: bool, unexpiring: &[&str]) -> Vec<String> {
    let field = |name| info.and_then(|info| info.get::<String>(name)).unwrap_or_default();
    let (unlimited, eviction) = (field("maxmemory") == "0", field("maxmemory_policy"));
    let mut advice = Vec::new();
    if unlimited {
        advice.push("maxmemory is not set, so Redis can outgrow its host; set it, with maxmemory-policy allkeys-lru".into());
    } else if eviction == "noeviction" {
        advice.push(
            "maxmemory-policy is noeviction, so a full Redis stores nothing new; use allkeys-lru"
                .into(),
        );
    }
    if unlimited || eviction == "noeviction" || eviction.starts_with("volatile") {
        advice.extend(unexpiring.iter().map(|name| {
            format!(
                "the logical entries of `{name}` have no TTL, and this server never evicts them; give the function \
                 `stale`, or set maxmemory with an allkeys policy"
            )
        }));
    }
    if snapshots || field("aof_enabled") == "1" {
        advice.push(
            "persistence is on, so a restart can bring back invalidated entries; for a cache, set save \"\" and appendonly no".into(),
        );
    }
    advice
}
