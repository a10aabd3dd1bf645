//! What a store can be asked, and what it answers. A store knows bytes and lifetimes, and nothing
//! of what they mean.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use bytes::Bytes;
use smallvec::SmallVec;

use crate::time::Millis;

pub(crate) type Key = Arc<[u8]>;
pub(crate) type Ops = Vec<Op>;

/// The first bytes of a stored string. The empty prefix stands for "no string here".
pub(crate) type Prefix = SmallVec<u8, 32>;

/// One atomic step on one key. Every step can be repeated safely.
///
/// It travels with room for its reply, so that a round trip moves one pointer each way.
pub(crate) struct Op {
    pub(crate) key: Key,
    pub(super) action: Action,
    pub(super) reply: Reply,
    pub(super) trip: super::redis::Trip,
}

/// One reply for each op, in order.
pub(crate) struct Replies(pub(super) std::vec::IntoIter<Op>);

impl Iterator for Replies {
    type Item = Reply;

    #[inline]
    fn next(&mut self) -> Option<Reply> {
        self.0.next().map(|op| op.reply)
    }
}

impl DoubleEndedIterator for Replies {
    fn next_back(&mut self) -> Option<Reply> {
        self.0.next_back().map(|op| op.reply)
    }
}

#[derive(Debug, Clone)]
pub(crate) enum Action {
    /// With `watch`, the observer hears of the key's next change.
    Get {
        watch: bool,
    },
    Slice {
        start: u32,
        len: u32,
    },
    Delete,
    /// Makes the change only if the stored string starts with `expect`.
    Swap {
        expect: Prefix,
        change: Change,
    },
    /// Sets bits in a string that starts with `expect`, and deletes any other string.
    SetBits {
        expect: Prefix,
        bits: Vec<u32>,
    },
    /// If `scratch` starts with `expect`, replaces the key by `bits | scratch` and deletes
    /// `scratch`. The two keys must share a hash tag.
    Publish(Box<Publish>),
}

#[derive(Debug, Clone)]
pub(crate) enum Change {
    Set {
        bytes: SmallVec<u8, 32>,
        ttl: Option<Millis>,
    },
    /// Replaces the string, which keeps its lifetime.
    Overwrite(Vec<u8>),
    /// Overwrites the first bytes. A key with less than `keep_for` to live gets twice that, so
    /// that repeated patches seldom touch its lifetime.
    Patch {
        head: Prefix,
        keep_for: Millis,
    },
    Delete,
}

#[derive(Debug, Clone)]
pub(crate) struct Publish {
    pub(crate) scratch: Key,
    pub(crate) expect: Prefix,
    pub(crate) bits: Bytes,
    pub(crate) ttl: Millis,
}

impl Op {
    #[inline]
    pub(crate) fn get(key: Key, watch: bool) -> Self {
        Self::owning(key, Action::Get { watch })
    }

    pub(crate) fn delete(key: &Key) -> Self {
        Self::new(key, Action::Delete)
    }

    pub(crate) fn swap(key: &Key, expect: &[u8], change: Change) -> Self {
        let expect = Prefix::from(expect);
        Self::new(key, Action::Swap { expect, change })
    }

    /// Lengthens the life of a key that still starts with `expect`.
    pub(crate) fn keep(key: &Key, expect: &[u8], keep_for: Millis) -> Self {
        let head = Prefix::new();
        Self::swap(key, expect, Change::Patch { head, keep_for })
    }

    pub(crate) fn new(key: &Key, action: Action) -> Self {
        Self::owning(key.clone(), action)
    }

    #[inline]
    fn owning(key: Key, action: Action) -> Self {
        Self { key, action, reply: Reply::UNREACHABLE, trip: Default::default() }
    }
}

impl Change {
    pub(crate) fn set(bytes: &[u8], ttl: Millis) -> Self {
        Self::Set { bytes: SmallVec::from(bytes), ttl: Some(ttl) }
    }
}

#[derive(Debug, Clone)]
pub(crate) enum Reply {
    Read(Reading),
    /// Whether a write's condition held.
    Wrote(bool),
    Failed(Fault),
}

impl Reply {
    pub(crate) const UNREACHABLE: Self = Self::Failed(Fault::Unreachable);

    pub(crate) fn into_reading(self) -> Result<Reading, Fault> {
        match self {
            Self::Read(reading) => Ok(reading),
            Self::Failed(fault) => Err(fault),
            Self::Wrote(_) => Err(Fault::Unreachable),
        }
    }

    pub(crate) fn into_wrote(self) -> Result<bool, Fault> {
        match self {
            Self::Wrote(applied) => Ok(applied),
            Self::Failed(fault) => Err(fault),
            Self::Read(_) => Err(Fault::Unreachable),
        }
    }
}

#[derive(Debug, Clone)]
pub(crate) struct Reading {
    /// Empty where the key holds no string.
    pub(crate) bytes: Bytes,
    /// The time on the node that holds the key. Stored times are all on this clock.
    pub(crate) now: Millis,
    /// The same moment on this process's clock.
    pub(crate) at: tokio::time::Instant,
    /// Changes whenever the node may have lost writes; `None` if it will not say.
    pub(crate) history: Option<std::num::NonZeroU64>,
    /// Present if the key is now being watched.
    pub(crate) watch: Option<Arc<Watch>>,
}

#[derive(Debug, Clone, thiserror::Error)]
pub(crate) enum Fault {
    #[error("Redis is unreachable")]
    Unreachable,
    /// The node is well but will not do this, as at `maxmemory`.
    #[error("Redis answered: {0}")]
    Refused(Arc<str>),
}

/// How long the silence of a connection still means "nothing changed".
#[derive(Debug, Default)]
pub(crate) struct Watch(AtomicU64);

impl Watch {
    #[inline]
    pub(crate) fn holds_at(&self, now: Millis) -> bool {
        now < self.0.load(Ordering::Acquire)
    }

    pub(crate) fn hold_until(&self, until: Millis) {
        self.0.store(until, Ordering::Release);
    }
}

/// The keys of one name (`cache:user`), or of one whole prefix (`cache:`).
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct Family(pub(crate) Key);

impl Family {
    pub(crate) fn contains(&self, key: &[u8]) -> bool {
        key.strip_prefix(&*self.0).is_some_and(|rest| {
            self.0.ends_with(b":") || matches!(rest.first(), None | Some(b':' | b'<'))
        })
    }
}
