//! The seam between caching policy and storage. Both stores hold the same bytes and answer the
//! same [`Op`]s.

mod glimpse;
mod keys;
mod memory;
mod op;
mod redis;

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use futures_util::future::BoxFuture;

pub(crate) use self::glimpse::{Glimpse, Sight};
pub(crate) use self::keys::Keys;
pub(crate) use self::memory::Memory;
pub(crate) use self::op::{
    Action, Change, Family, Fault, Key, Op, Ops, Prefix, Publish, Reading, Replies, Reply, Watch,
};
pub(crate) use self::redis::{NodeReport, Redis, Tls};
#[cfg(fuzzing)]
pub(crate) use self::redis::{check_replies, parse_url};

/// What a store tells the layers above it.
pub(crate) trait Observer: Send + Sync {
    fn changed(&self, key: &[u8]);
    /// Any key may have changed unheard.
    fn lost_track(&self);
    /// A node answers again, and takes calls once this has finished.
    fn recovering(&self) -> BoxFuture<'static, ()>;
}

pub(crate) enum Backend {
    Redis(Arc<Redis>),
    Memory(Box<Memory>),
    Disabled,
}

pub(crate) struct Store {
    pub(crate) backend: Backend,
    /// How many simulated outages are under way.
    pub(crate) drills: AtomicUsize,
}

/// Ops that are on their way. They take effect whether or not anyone waits for the replies.
pub(crate) enum Sent {
    Answered(Ops),
    Redis(redis::Sent),
}

impl Default for Sent {
    fn default() -> Self {
        Self::Answered(Ops::new())
    }
}

impl Sent {
    pub(crate) async fn replies(self, store: &Store) -> Replies {
        Replies(self.ops(store).await.into_iter())
    }

    async fn ops(self, store: &Store) -> Ops {
        match (self, &store.backend) {
            (Self::Redis(sent), Backend::Redis(redis)) => sent.answered(redis).await,
            (Self::Answered(ops), _) => ops,
            (Self::Redis(_), _) => Ops::new(),
        }
    }
}

impl Store {
    pub(crate) fn new(backend: Backend) -> Self {
        let drills = AtomicUsize::new(0);
        Self { backend, drills }
    }

    /// A read or a swap takes effect after the writes that were sent before it from the same
    /// runtime, unless those have to be redirected or repeated.
    pub(crate) fn send(&self, mut ops: Ops) -> Sent {
        match self.reachable_backend() {
            Backend::Redis(redis) if !ops.is_empty() => return Sent::Redis(redis.send(ops)),
            Backend::Memory(memory) => {
                for op in &mut ops {
                    op.reply =
                        memory.apply(&op.key, std::mem::replace(&mut op.action, Action::Delete));
                }
            }
            _ => {}
        }
        Sent::Answered(ops)
    }

    /// Sends at once, as [`send`](Self::send) does.
    pub(crate) fn ask(&self, ops: Ops) -> impl Future<Output = Replies> {
        self.send(ops).replies(self)
    }

    pub(crate) async fn run(&self, op: Op) -> Reply {
        self.ask(vec![op]).await.next().unwrap_or(Reply::UNREACHABLE)
    }

    /// Deletes every key of the family that exists from the start of the call to its end.
    pub(crate) async fn delete_family(&self, family: &Family) -> Result<(), Fault> {
        match self.reachable_backend() {
            Backend::Redis(redis) => redis.delete_family(family).await,
            Backend::Memory(memory) => {
                memory.delete_family(family);
                Ok(())
            }
            Backend::Disabled => Err(Fault::Unreachable),
        }
    }

    /// What a read would give now if the key were missing. `None` where a read costs no round
    /// trip, or the node's clock is not known.
    pub(crate) fn blank(&self, key: &Key) -> Option<Reading> {
        let Backend::Redis(redis) = self.reachable_backend() else { return None };
        redis.blank(key)
    }

    pub(crate) fn is_drilling(&self) -> bool {
        self.drills.load(Ordering::Acquire) > 0
    }

    /// Whether the key's node is taken to be out.
    pub(crate) fn is_out(&self, key: &Key) -> bool {
        match self.reachable_backend() {
            Backend::Redis(redis) => redis.is_out(key),
            Backend::Memory(_) => false,
            Backend::Disabled => true,
        }
    }

    fn reachable_backend(&self) -> &Backend {
        if self.is_drilling() { &Backend::Disabled } else { &self.backend }
    }
}
