//! Counts the changes that this process has heard of, by key, in fixed memory.
//!
//! Keys that share a counter are taken to change together, which costs a read and is never wrong.

use std::hash::BuildHasher;
use std::sync::atomic::{AtomicU64, Ordering};

use foldhash::fast::RandomState;

use crate::model::Key;

const ENTRY_COUNTERS: usize = 4096;
/// Near copies check their tags on every hit, so tags have many counters and share none with
/// entries, which change far more often.
const TAG_COUNTERS: usize = 16384;

pub(crate) struct Generations {
    counters: Box<[AtomicU64]>,
    everything: AtomicU64,
    tag_prefix: Box<[u8]>,
    hasher: RandomState,
}

/// The state of some tags at one moment.
#[derive(Default)]
pub(crate) struct TagStamp {
    counters: Box<[u16]>,
    sum: u64,
}

impl Generations {
    pub(crate) fn new(tag_prefix: &[u8]) -> Self {
        Self {
            counters: (0..ENTRY_COUNTERS + TAG_COUNTERS).map(|_| AtomicU64::new(0)).collect(),
            everything: AtomicU64::new(0),
            tag_prefix: tag_prefix.into(),
            hasher: RandomState::default(),
        }
    }

    pub(crate) fn advance(&self, key: &[u8]) {
        self.counters[usize::from(self.counter(key))].fetch_add(1, Ordering::SeqCst);
    }

    pub(crate) fn advance_all(&self) {
        self.everything.fetch_add(1, Ordering::SeqCst);
    }

    /// Stays the same only while neither the entry nor its tags change.
    pub(crate) fn stamp(&self, key: &Key, tags: &[Key]) -> u64 {
        self.everything.load(Ordering::SeqCst)
            + self.sum(std::iter::once(key).chain(tags).map(|key| self.counter(key)))
    }

    pub(crate) fn stamp_tags(&self, tags: &[Key]) -> TagStamp {
        let counters: Box<[u16]> = tags.iter().map(|tag| self.counter(tag)).collect();
        TagStamp { sum: self.sum(counters.iter().copied()), counters }
    }

    #[inline]
    pub(crate) fn is_current(&self, stamp: &TagStamp) -> bool {
        self.sum(stamp.counters.iter().copied()) == stamp.sum
    }

    #[inline]
    fn sum(&self, counters: impl Iterator<Item = u16>) -> u64 {
        counters.map(|counter| self.counters[usize::from(counter)].load(Ordering::SeqCst)).sum()
    }

    fn counter(&self, key: &[u8]) -> u16 {
        let hash = self.hasher.hash_one(key) as usize;
        let counter = if key.starts_with(&self.tag_prefix) {
            ENTRY_COUNTERS + hash % TAG_COUNTERS
        } else {
            hash % ENTRY_COUNTERS
        };
        counter as u16
    }
}
