//! The Redis store: standalone, Sentinel or Cluster. Nothing outside this folder knows the `redis`
//! crate.
//!
//! An op goes through [`routes`] to a [`node`], waits in a [`link`], and leaves in a [`batch`].
//! redis-rs speaks the protocol. Its connection manager and cluster client are not used, because
//! they hold callers through reconnects and say nothing when a connection is replaced.

mod batch;
mod connect;
mod dial;
mod driver;
mod job;
mod link;
mod node;
mod patience;
mod relay;
mod report;
mod routes;
mod socket;
mod tls;
mod topology;
mod url;
mod vitals;

use std::sync::Arc;
use std::time::Duration;

use smallvec::{SmallVec, smallvec};
use tokio::sync::{Notify, oneshot};

use self::job::{Job, Jobs, Outcome};
use self::node::Node;
pub(crate) use self::report::NodeReport;
use self::routes::Routes;
pub(crate) use self::tls::Tls;
use super::{Family, Fault, Key, Observer, Op, Ops, Replies, Reply};
use crate::time::Throttle;

/// How many times an op is redirected or repeated before it fails.
const MAX_HOPS: usize = 5;

/// What all the nodes of one store share.
struct Settings {
    dialer: dial::Dialer,
    timeout: Duration,
    cluster: bool,
    resp2: bool,
    observer: Arc<dyn Observer>,
    topology_doubted: Notify,
    outages: Throttle,
    refusals: Throttle,
    rejections: Throttle,
    no_tracking: std::sync::Once,
}

impl Settings {
    /// An outage that will not pass by itself must say so, even if it began as one that could.
    fn warn_if_refused(&self, trouble: &dial::Trouble) {
        if matches!(trouble, dial::Trouble::Refused(_)) && self.rejections.admits() {
            tracing::warn!(cause = %trouble, "Redis refuses the cache's connection");
        }
    }
}

pub(crate) struct Redis {
    settings: Arc<Settings>,
    routes: Routes,
}

pub(crate) struct Sent {
    ops: usize,
    parts: Parts,
}

type Parts = SmallVec<[oneshot::Receiver<Jobs>; 2]>;

impl Redis {
    pub(super) fn send(&self, ops: Ops) -> Sent {
        let count = ops.len();
        let jobs = ops.into_iter().enumerate().map(|(place, op)| Job {
            op,
            place,
            asking: false,
            outcome: Outcome::LOST,
        });
        let table = self.routes.table.load();
        let parts = match table.only() {
            _ if count == 0 => Parts::new(),
            Some(node) => smallvec![node.submit(jobs.collect())],
            None => submit(jobs.filter_map(|job| Some((table.node_for(&job.op.key)?, job)))),
        };
        Sent { ops: count, parts }
    }

    /// Where a job that was not done should go next.
    fn reroute(&self, mut job: Job) -> Option<(Arc<Node>, Job)> {
        let table = self.routes.table.load();
        let home = table.node_for(&job.op.key)?;
        let node = match std::mem::replace(&mut job.outcome, Outcome::LOST) {
            Outcome::Redirect { asking, to } if self.settings.cluster => {
                job.asking = asking;
                if !asking {
                    self.settings.topology_doubted.notify_one();
                }
                self.routes.node_at(to.or_host_of(&home.address))?
            }
            Outcome::Again => home.clone(),
            _ => return None,
        };
        Some((node, job))
    }

    pub(super) async fn delete_family(&self, family: &Family) -> Result<(), Fault> {
        let mut pattern = Vec::new();
        for &byte in family.0.iter() {
            if b"*?[]\\".contains(&byte) {
                pattern.push(b'\\');
            }
            pattern.push(byte);
        }
        pattern.push(b'*');
        // A key that migrates during a pass can dodge it, and the slots show that only once the
        // migration is over. So a cluster gets two passes, and a change of slots calls for another.
        let mut last = !self.settings.cluster;
        loop {
            let table = self.routes.table.load_full();
            let sweeps =
                table.primaries().into_iter().map(|node| self.sweep(node, family, &pattern));
            futures_util::future::join_all(sweeps).await.into_iter().collect::<Result<(), _>>()?;
            if std::mem::replace(&mut last, true) && Arc::ptr_eq(&table, &self.routes.table.load())
            {
                return if table.covers_all_slots() { Ok(()) } else { Err(Fault::Unreachable) };
            }
        }
    }

    async fn sweep(&self, node: Arc<Node>, family: &Family, pattern: &[u8]) -> Result<(), Fault> {
        let mut cursor = 0;
        loop {
            let mut scan = redis::cmd("SCAN");
            scan.arg(cursor).arg("MATCH").arg(pattern).arg("COUNT").arg(1000);
            let (next, keys): (u64, Vec<Vec<u8>>) =
                redis::from_redis_value(node.query(scan).await?)
                    .map_err(|_| Fault::Refused("an answer to SCAN that does not parse".into()))?;
            let keys = keys.into_iter().filter(|key| family.contains(key));
            for reply in
                self.send(keys.map(|key| Op::delete(&Key::from(key))).collect()).replies(self).await
            {
                reply.into_wrote()?;
            }
            if next == 0 {
                return Ok(());
            }
            cursor = next;
        }
    }
}

/// Sends each node its share in one request.
fn submit<N: std::borrow::Borrow<Arc<Node>>>(jobs: impl Iterator<Item = (N, Job)>) -> Parts {
    let mut shares = SmallVec::<[(N, Jobs); 2]>::new();
    for (node, job) in jobs {
        match shares.iter_mut().find(|(other, _)| Arc::ptr_eq(other.borrow(), node.borrow())) {
            Some((_, share)) => share.push(job),
            None => shares.push((node, smallvec![job])),
        }
    }
    shares.into_iter().map(|(node, share)| node.borrow().submit(share)).collect()
}

impl Sent {
    pub(super) async fn replies(mut self, redis: &Redis) -> Replies {
        let mut replies: Replies = smallvec![Reply::UNREACHABLE; self.ops];
        for hop in 0..=MAX_HOPS {
            let mut undone = Vec::new();
            for part in &mut self.parts {
                for job in part.await.into_iter().flatten() {
                    match job.outcome {
                        Outcome::Done(reply) => replies[job.place] = reply,
                        _ => undone.push(job),
                    }
                }
            }
            if undone.is_empty() || hop == MAX_HOPS {
                break;
            }
            self.parts = submit(undone.into_iter().filter_map(|job| redis.reroute(job)));
        }
        replies
    }
}
