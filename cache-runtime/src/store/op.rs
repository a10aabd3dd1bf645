//! What a store can be asked.

use bytes::Bytes;
use smallvec::SmallVec;

use crate::model::{Key, Millis, SmallBytes};

pub(crate) type Ops = SmallVec<Op, 1>;

/// One atomic step on one key. Every step can be repeated safely.
#[derive(Clone)]
pub(crate) struct Op {
    pub(crate) key: Key,
    pub(super) action: Action,
}

#[derive(Clone)]
pub(crate) enum Action {
    /// With `watch`, the observer hears of the key's next change.
    Get {
        watch: bool,
    },
    /// Reads a part of the string.
    Slice {
        start: u32,
        len: u32,
    },
    Delete,
    /// Makes the change only if the string starts with `expect`. If `expect` is empty, the key must
    /// hold no string.
    Swap(Box<Swap>),
    /// Sets bits in a string that starts with `expect`, and deletes any other string.
    SetBits {
        expect: [u8; 8],
        bits: Box<[u32]>,
    },
    Publish(Box<Publish>),
}

#[derive(Clone)]
pub(crate) struct Swap {
    pub(super) expect: SmallBytes,
    pub(super) change: Change,
}

#[derive(Clone)]
pub(crate) enum Change {
    /// With no `ttl`, the key lives until it is evicted.
    Set {
        bytes: SmallBytes,
        ttl: Option<Millis>,
    },
    /// Overwrites the first bytes. A key with less than `keep_for` to live gets twice that, so
    /// that repeated patches seldom touch its lifetime.
    Patch {
        start: SmallBytes,
        keep_for: Millis,
    },
    Delete,
}

/// If `scratch` starts with `expect`, this replaces the op's key by `bits | scratch` and deletes
/// `scratch`. The two keys must have the same text in braces, which keeps them on one server.
#[derive(Clone)]
pub(crate) struct Publish {
    pub(crate) scratch: Key,
    pub(crate) expect: SmallBytes,
    pub(crate) bits: Bytes,
    pub(crate) ttl: Millis,
}

impl Op {
    pub(crate) fn new(key: &Key, action: Action) -> Self {
        Self { key: key.clone(), action }
    }

    pub(crate) fn get(key: &Key, watch: bool) -> Self {
        Self::new(key, Action::Get { watch })
    }

    pub(crate) fn delete(key: &Key) -> Self {
        Self::new(key, Action::Delete)
    }

    pub(crate) fn swap(key: &Key, expect: &[u8], change: Change) -> Self {
        Self::new(key, Action::Swap(Box::new(Swap { expect: expect.into(), change })))
    }

    /// Lengthens the life of a key that still starts with `expect`.
    pub(crate) fn keep(key: &Key, expect: &[u8], keep_for: Millis) -> Self {
        Self::swap(key, expect, Change::Patch { start: SmallBytes::new(), keep_for })
    }
}

impl Action {
    pub(super) fn needs_bits(&self) -> bool {
        matches!(self, Self::Slice { .. } | Self::SetBits { .. } | Self::Publish(_))
    }
}

impl Change {
    pub(crate) fn set(bytes: &[u8], ttl: Millis) -> Self {
        Self::Set { bytes: bytes.into(), ttl: Some(ttl) }
    }
}
