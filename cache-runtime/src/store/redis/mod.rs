//! The Redis store: standalone, Sentinel or Cluster. Nothing outside this folder knows the `redis`
//! crate.
//!
//! An op goes through [`routes`] to a [`node`], waits in a [`link`], and leaves in a [`batch`] on a
//! [`wire`]. redis-rs spells the commands and parses the replies. Its connections are not used:
//! they hold callers through reconnects, say nothing when they are replaced, and copy every value.

mod batch;
mod command;
mod connect;
mod dial;
mod driver;
mod frame;
mod groups;
mod line;
mod link;
mod node;
mod patience;
mod report;
mod routes;
mod sheet;
mod socket;
mod tls;
mod topology;
mod trip;
mod trouble;
mod url;
mod verdict;
mod vitals;
mod wire;

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use tokio::sync::{Notify, oneshot};

#[cfg(fuzzing)]
pub(crate) use self::frame::fuzz::check_replies;
use self::node::Node;
pub(crate) use self::report::NodeReport;
use self::routes::Routes;
pub(super) use self::sheet::Ticket;
pub(crate) use self::tls::Tls;
use self::trip::Detour;
pub(super) use self::trip::Trip;
#[cfg(fuzzing)]
pub(crate) use self::url::parse as parse_url;
use super::{Family, Fault, Key, Keys, Observer, Op, Ops, Reading};
use crate::time::Throttle;

/// How many times an op is redirected or repeated before it fails.
const MAX_HOPS: usize = 8;

/// What all the nodes of one store share.
struct Settings {
    dialer: dial::Dialer,
    timeout: Duration,
    cluster: bool,
    resp2: bool,
    observer: Arc<dyn Observer>,
    topology_doubted: Notify,
    /// As last seen on any connection, for the next to start from.
    heft: Mutex<groups::Heft>,
    outages: Throttle,
    refusals: Throttle,
    rejections: Throttle,
    no_tracking: std::sync::Once,
}

impl Settings {
    /// An outage that will not pass by itself must say so, even if it began as one that could.
    fn warn_if_refused(&self, trouble: &trouble::Trouble) {
        if matches!(trouble, trouble::Trouble::Refused(_)) && self.rejections.admits() {
            tracing::warn!(cause = %trouble, "Redis refuses the cache's connection");
        }
    }
}

pub(crate) struct Redis {
    settings: Arc<Settings>,
    routes: Routes,
}

pub(crate) enum Sent {
    /// To one node.
    Whole(oneshot::Receiver<Ops>),
    Split(Box<Shares>),
}

/// Ops that have gone to several nodes.
#[derive(Default)]
pub(crate) struct Shares {
    sent: Vec<oneshot::Receiver<Ops>>,
    /// Answered, or with nowhere to go.
    finished: Ops,
}

impl Redis {
    pub(super) fn send(&self, mut ops: Ops) -> Sent {
        let table = self.routes.table.load();
        let only = match &ops[..] {
            // Nothing would answer an empty request.
            [] => None,
            [op] => table.node_for(&op.key),
            _ => table.only(),
        };
        if let Some(node) = only {
            return Sent::Whole(node.submit(ops));
        }
        number(&mut ops);
        let mut shares = Box::<Shares>::default();
        shares.send(ops, |op| table.node_for(&op.key).cloned());
        Sent::Split(shares)
    }

    /// `None` unless the keys have one node, and it takes them.
    #[inline]
    pub(super) fn join_sheet(&self, keys: &Keys) -> Option<Ticket> {
        let table = self.routes.table.load();
        match keys.len() {
            0 => None,
            1 => table.node_for(keys.get(0)),
            _ => table.only(),
        }?
        .join_sheet(keys)
    }

    pub(super) fn blank(&self, key: &Key) -> Option<Reading> {
        self.routes.table.load().node_for(key)?.blank()
    }

    pub(super) fn is_out(&self, key: &Key) -> bool {
        self.routes.table.load().node_for(key).is_none_or(|node| !node.is_up())
    }

    /// Where an op should go next; `None` if it is finished.
    fn reroute(&self, op: &mut Op) -> Option<Arc<Node>> {
        let detour = op.trip.detour.take()?;
        let table = self.routes.table.load();
        let home = table.node_for(&op.key)?;
        match *detour {
            Detour::Again => {
                op.trip.repeated = true;
                Some(home.clone())
            }
            Detour::Redirect { .. } if !self.settings.cluster => None,
            Detour::Redirect { asking, to } => {
                op.trip.asking = asking;
                if !asking {
                    self.settings.topology_doubted.notify_one();
                }
                self.routes.node_at(to.or_host_of(&home.address))
            }
        }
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
            let deletes = keys.map(|key| Op::delete(&Key::from(key))).collect();
            for op in self.send(deletes).answered(self).await {
                op.reply.into_wrote()?;
            }
            if next == 0 {
                return Ok(());
            }
            cursor = next;
        }
    }
}

fn number(ops: &mut Ops) {
    ops.iter_mut().zip(0..).for_each(|(op, place)| op.trip.place = place);
}

impl Shares {
    #[cold]
    fn rerouting(mut ops: Ops, redis: &Redis) -> Box<Self> {
        number(&mut ops);
        let mut shares = Box::<Self>::default();
        shares.send(ops, |op| redis.reroute(op));
        shares
    }

    /// Sends each node its share in one request.
    fn send(&mut self, ops: Ops, mut route: impl FnMut(&mut Op) -> Option<Arc<Node>>) {
        let mut shares = Vec::<(Arc<Node>, Ops)>::new();
        for mut op in ops {
            let Some(node) = route(&mut op) else {
                self.finished.push(op);
                continue;
            };
            match shares.iter_mut().find(|(other, _)| Arc::ptr_eq(other, &node)) {
                Some((_, share)) => share.push(op),
                None => shares.push((node, vec![op])),
            }
        }
        self.sent.extend(shares.into_iter().map(|(node, share)| node.submit(share)));
    }

    /// Follows redirects, and puts the ops back in order.
    #[inline(never)]
    fn gather(self: Box<Self>, redis: &Redis) -> BoxFuture<'_, Ops> {
        Box::pin(self.follow(redis))
    }

    async fn follow(mut self: Box<Self>, redis: &Redis) -> Ops {
        for hop in 0..=MAX_HOPS {
            let mut answered = Ops::new();
            for share in std::mem::take(&mut self.sent) {
                answered.append(&mut share.await.unwrap_or_default());
            }
            self.send(answered, |op| redis.reroute(op).filter(|_| hop < MAX_HOPS));
        }
        self.finished.sort_by_cached_key(|op| op.trip.place);
        self.finished
    }
}

impl Sent {
    pub(super) async fn answered(self, redis: &Redis) -> Ops {
        let shares = match self {
            Self::Split(shares) => shares,
            Self::Whole(answered) => {
                let ops = answered.await.unwrap_or_default();
                if ops.iter().all(|op| op.trip.detour.is_none()) {
                    return ops;
                }
                Shares::rerouting(ops, redis)
            }
        };
        shares.gather(redis).await
    }
}
