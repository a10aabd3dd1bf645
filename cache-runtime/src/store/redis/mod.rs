//! The Redis store: standalone, Sentinel or Cluster. Nothing outside this folder knows the `redis`
//! crate.
//!
//! [`routes`] finds an op's [`node`], where the op waits in a [`queue`]. That queue's [`worker`]
//! merges many callers' ops into a [`round_trip`], and sends it on a [`connection`] of redis-rs.
//!
//! redis-rs's connection manager and cluster client are not used. They hold callers through
//! reconnects, and do not say when a connection that watches keys has been replaced.

mod command;
mod connection;
mod error;
mod health;
mod idle_timeout;
mod node;
mod node_info;
mod open;
mod queue;
mod request;
mod round_trip;
mod routes;
mod scan;
mod socket;
mod tls;
mod topology;
mod url;
mod worker;

use std::sync::atomic::AtomicUsize;
use std::sync::{Arc, Once, Weak};
use std::time::Duration;

use futures_util::future::BoxFuture;
use tokio::sync::Notify;

use self::connection::Connector;
use self::error::ConnectionError;
pub(super) use self::open::open;
use self::request::Request;
use self::routes::Routes;
#[cfg(fuzzing)]
pub(crate) use self::url::parse as parse_url;
use super::{Capabilities, NodeReport, Observer, Ops, Pending, Store, StoreError};
use crate::model::{Family, Throttle};

pub(super) struct Redis(Arc<Routes>);

/// What all the nodes of one store share.
struct Shared {
    connector: Connector,
    timeout: Duration,
    cluster: bool,
    /// Whether the URL asks for RESP2, which has no pushes.
    resp2: bool,
    observer: Arc<dyn Observer>,
    routes: Weak<Routes>,
    /// Wakes the topology watcher before its time.
    check_topology: Notify,
    /// The average size of the values lately read, in bytes.
    value_size: AtomicUsize,
    warnings: Warnings,
}

#[derive(Default)]
struct Warnings {
    outage: Throttle,
    refused_command: Throttle,
    refused_connection: Throttle,
    no_tracking: Once,
}

impl Shared {
    /// An outage that will not pass by itself must say so, even if it began as one that could.
    fn warn_if_refused(&self, error: &ConnectionError) {
        if error.is_refused() && self.warnings.refused_connection.admits() {
            tracing::warn!(cause = %error, "Redis refuses the cache's connection");
        }
    }
}

impl Store for Redis {
    fn capabilities(&self) -> Capabilities {
        Capabilities { watch: true, bits: true, scan: true, synchronous: false }
    }

    fn send(&self, ops: Ops) -> Pending {
        let pending = Pending::new(ops.len());
        let request = |(index, op)| Request::new(op, pending.responder(index));
        self.0.submit(ops.into_iter().enumerate().map(request));
        pending
    }

    fn delete_family<'a>(&'a self, family: &'a Family) -> BoxFuture<'a, Result<(), StoreError>> {
        Box::pin(scan::delete_family(self, family))
    }

    fn is_reachable(&self, key: &[u8]) -> bool {
        self.0.table.load().node_for(key).is_some_and(|node| node.is_up())
    }

    fn is_healthy(&self) -> bool {
        self.0.is_healthy()
    }

    fn report<'a>(&'a self, unexpiring: &'a [&str]) -> BoxFuture<'a, Vec<NodeReport>> {
        let nodes = self.0.table.load().primaries().into_iter();
        Box::pin(futures_util::future::join_all(nodes.map(|node| health::report(node, unexpiring))))
    }
}
