//! What each heartbeat learns of a node: its clock, its role and its replication id.

use std::num::NonZeroU64;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use redis::{InfoDict, Pipeline, Value};

use super::error::ConnectionError;
use crate::store::{Reading, Watch};

pub(super) struct NodeInfo {
    /// The node's clock in microseconds, at a moment on ours. The host's wall clock is never read.
    clock: (u64, Instant),
    /// A digest of its replication id.
    epoch: Option<NonZeroU64>,
    /// The shortest so far.
    pub(super) round_trip: Duration,
}

impl NodeInfo {
    pub(super) fn question(cluster: bool) -> Pipeline {
        let mut pipeline = Pipeline::new();
        pipeline.cmd("TIME").cmd("INFO").arg("replication");
        if cluster {
            pipeline.cmd("CLUSTER").arg("INFO");
        }
        pipeline
    }

    pub(super) fn read(
        answers: Vec<Value>,
        asked: Instant,
        earlier: Option<&Self>,
    ) -> Result<Self, ConnectionError> {
        let round_trip = asked.elapsed().min(earlier.map_or(Duration::MAX, |old| old.round_trip));
        let mut answers = answers.into_iter();
        let time = answers.next().unwrap_or_default().extract_error()?;
        let (seconds, micros): (u32, u32) = redis::from_redis_value(time).map_err(|_| {
            ConnectionError::Refused("the server does not answer TIME as Redis does".into())
        })?;
        // A user may be denied INFO, and then does without Bloom filters.
        let mut next_info = || redis::from_redis_value::<InfoDict>(answers.next()?).ok();
        let (info, cluster) = (next_info(), next_info());
        let field = |name| info.as_ref()?.get::<String>(name);
        if field("role").is_some_and(|role| role == "slave" || role == "replica") {
            return Err(ConnectionError::Down("the node is a read-only replica".into()));
        }
        // A node cut off from the majority may have been replaced, and then hears of no change.
        let state = cluster.and_then(|cluster| cluster.get::<String>("cluster_state"));
        if state.is_some_and(|state| state == "fail") {
            return Err(ConnectionError::Down("the node says that the cluster is down".into()));
        }

        // The node read its clock at some point of the round trip. An estimate that fits is kept,
        // so that an answer which we were slow to read does not move it.
        let now = Instant::now();
        let earliest = u64::from(seconds) * 1_000_000 + u64::from(micros);
        let latest = earliest + now.duration_since(asked).as_micros() as u64;
        let estimate = earlier.map_or(earliest, |earlier| earlier.micros_at(now));
        Ok(Self {
            round_trip,
            clock: (estimate.clamp(earliest, latest), now),
            epoch: field("master_replid")
                .and_then(|id| NonZeroU64::new(xxhash_rust::xxh3::xxh3_64(id.as_bytes()))),
        })
    }

    /// A reading of nothing at this moment.
    pub(super) fn empty_reading(&self, watch: &Arc<Watch>) -> Reading {
        Reading {
            bytes: Bytes::new(),
            now: self.micros_at(Instant::now()) / 1000,
            at: tokio::time::Instant::now(),
            epoch: self.epoch,
            watch: Some(watch.clone()),
        }
    }

    fn micros_at(&self, moment: Instant) -> u64 {
        self.clock.0 + moment.duration_since(self.clock.1).as_micros() as u64
    }
}
