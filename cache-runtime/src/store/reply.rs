//! What a store answers, and how the answers reach the caller.

use std::num::NonZeroU64;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::task::{Context, Poll, Waker};

use bytes::Bytes;
use parking_lot::Mutex;
use smallvec::SmallVec;
use tokio::time::Instant;

use crate::model::Millis;

#[derive(Clone)]
pub(crate) enum Reply {
    Read(Reading),
    /// Whether a write's condition held.
    Wrote(bool),
    Failed(StoreError),
}

impl Reply {
    pub(crate) const UNREACHABLE: Self = Self::Failed(StoreError::Unreachable);

    pub(crate) fn into_reading(self) -> Result<Reading, StoreError> {
        match self {
            Self::Read(reading) => Ok(reading),
            Self::Failed(error) => Err(error),
            Self::Wrote(_) => Err(StoreError::Unreachable),
        }
    }

    pub(crate) fn into_wrote(self) -> Result<bool, StoreError> {
        match self {
            Self::Wrote(applied) => Ok(applied),
            Self::Failed(error) => Err(error),
            Self::Read(_) => Err(StoreError::Unreachable),
        }
    }
}

#[derive(Clone)]
pub(crate) struct Reading {
    /// Empty where the key holds no string.
    pub(crate) bytes: Bytes,
    /// The time on the server that holds the key. Stored times are all on this clock.
    pub(crate) now: Millis,
    /// The same moment on this process's clock.
    pub(crate) at: Instant,
    /// Changes whenever the server may have lost writes; `None` if it will not say.
    pub(crate) epoch: Option<NonZeroU64>,
    /// Present if the key is now being watched.
    pub(crate) watch: Option<Arc<Watch>>,
}

#[derive(Debug, Clone, thiserror::Error)]
pub(crate) enum StoreError {
    #[error("the cache's store is unreachable")]
    Unreachable,
    /// The server is well but will not do this, as when it is full.
    #[error("the cache's store refused: {0}")]
    Refused(Arc<str>),
}

/// Until when the silence of a connection still means that no watched key has changed.
#[derive(Default)]
pub(crate) struct Watch(AtomicU64);

impl Watch {
    #[inline]
    pub(crate) fn holds_at(&self, now: Millis) -> bool {
        now < self.0.load(Ordering::Acquire)
    }

    pub(super) fn hold_until(&self, until: Millis) {
        self.0.store(until, Ordering::Release);
    }
}

/// One reply for each op, in the order of the ops.
pub(crate) type Replies = smallvec::IntoIter<Reply, 1>;

/// The replies to some ops, once all of them have come.
///
/// Each op has its own [`Responder`], so a store can route, merge and repeat the ops separately.
pub(crate) struct Pending(Arc<Mutex<Collected>>);

struct Collected {
    replies: SmallVec<Reply, 1>,
    missing: usize,
    waker: Option<Waker>,
}

/// Answers one op. If it is dropped instead, the op has failed as unreachable.
pub(super) struct Responder {
    collected: Option<Arc<Mutex<Collected>>>,
    index: usize,
}

impl Pending {
    pub(super) fn new(ops: usize) -> Self {
        let replies = match ops {
            1 => SmallVec::inline([Reply::UNREACHABLE]),
            _ => vec![Reply::UNREACHABLE; ops].into(),
        };
        Self(Arc::new(Mutex::new(Collected { replies, missing: ops, waker: None })))
    }

    /// Call this once for each op.
    pub(super) fn responder(&self, index: usize) -> Responder {
        Responder { collected: Some(self.0.clone()), index }
    }
}

/// For replies that are known at once.
impl FromIterator<Reply> for Pending {
    fn from_iter<I: IntoIterator<Item = Reply>>(replies: I) -> Self {
        let replies = replies.into_iter().collect();
        Self(Arc::new(Mutex::new(Collected { replies, missing: 0, waker: None })))
    }
}

impl Future for Pending {
    type Output = Replies;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Replies> {
        let mut collected = self.0.lock();
        if collected.missing > 0 {
            collected.waker = Some(cx.waker().clone());
            return Poll::Pending;
        }
        Poll::Ready(std::mem::take(&mut collected.replies).into_iter())
    }
}

impl Responder {
    pub(super) fn send(&mut self, reply: Reply) {
        let Some(collected) = self.collected.take() else { return };
        let waker = {
            let mut collected = collected.lock();
            collected.replies[self.index] = reply;
            collected.missing -= 1;
            if collected.missing == 0 { collected.waker.take() } else { None }
        };
        // Before the wake, so that the caller's own thread frees what it allocated.
        drop(collected);
        if let Some(waker) = waker {
            waker.wake();
        }
    }
}

impl Drop for Responder {
    fn drop(&mut self) {
        self.send(Reply::UNREACHABLE);
    }
}
