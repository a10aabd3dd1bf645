//! Readiness checks, and advice on server settings.

use std::fmt;
use std::time::Duration;

use serde::Serialize;

use crate::engine::Engine;

/// The state of a cache's store. See [`Cache::health`](super::Cache::health).
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Health {
    /// Whether every key has a node that answers.
    pub reachable: bool,
    /// Invalidations that have not reached Redis yet: keys, tags and whole names.
    pub queued_invalidations: usize,
    /// Each Redis primary. Empty for the embedded store.
    pub nodes: Vec<NodeHealth>,
    /// Server settings that work against the functions called so far, and what to change.
    pub advice: Vec<String>,
}

/// One Redis primary.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct NodeHealth {
    /// Its host and port, or its socket's path.
    pub address: String,
    /// How long it took to answer, or `None` if it is out.
    #[serde(rename = "round_trip_seconds", serialize_with = "crate::model::time::seconds")]
    pub round_trip: Option<Duration>,
}

impl Health {
    pub(super) async fn of(engine: &Engine) -> Self {
        let instances = engine.functions.instances();
        let unexpiring = instances.filter(|instance| instance.policy.grace().is_none());
        let unexpiring: Vec<_> = unexpiring.map(|instance| instance.label()).collect();
        let mut reports = engine.store.report(&unexpiring).await;
        reports.sort_by(|a, b| a.address.cmp(&b.address));
        let reachable =
            engine.store.is_healthy() && reports.iter().all(|report| report.round_trip.is_some());
        let mut advice: Vec<_> = reports.iter().flat_map(|report| report.advice.clone()).collect();
        advice.sort();
        advice.dedup();
        let nodes = reports
            .into_iter()
            .map(|report| NodeHealth { address: report.address, round_trip: report.round_trip });
        Health {
            reachable,
            queued_invalidations: engine.invalidator.backlog.len(),
            nodes: nodes.collect(),
            advice,
        }
    }

    /// Whether the store is reachable and no invalidation is queued.
    #[must_use]
    pub fn is_ready(&self) -> bool {
        self.reachable && self.queued_invalidations == 0
    }
}

impl fmt::Display for Health {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let state = if self.reachable { "reachable" } else { "unreachable" };
        write!(f, "{state}, {} queued invalidations", self.queued_invalidations)?;
        for NodeHealth { address, round_trip } in &self.nodes {
            match round_trip {
                Some(time) => write!(f, "\n{address}: answers in {time:.1?}")?,
                None => write!(f, "\n{address}: out")?,
            }
        }
        self.advice.iter().try_for_each(|advice| write!(f, "\nadvice: {advice}"))
    }
}
