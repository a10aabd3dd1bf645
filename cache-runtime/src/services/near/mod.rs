//! The near tier: decoded values in this process.
//!
//! Hits read a lock-free index. Eviction is decided by a separate cache that a hit tells about
//! itself only a few times a second, because reading that cache takes a lock that would make two
//! threads on one hot key slower than one.

mod generations;
mod index_key;
mod tracker;

use std::any::Any;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use foldhash::fast::RandomState;
use parking_lot::Mutex;
use quick_cache::unsync::Cache;
use quick_cache::{Lifecycle, OptionsBuilder, Weighter};
use smallvec::SmallVec;

use self::generations::Generations;
pub(crate) use self::generations::TagStamp;
use self::index_key::{IndexKey, SHORT};
pub(crate) use self::tracker::Tracker;
use crate::model::{Family, Instance, Key, Millis, key::split_number};
use crate::store::Watch;

/// What a copy costs beyond its key and value: itself, and its slots in both tables.
const OVERHEAD: usize = 384;
/// A copy reports its use at most once in `1 << TOUCH_SHIFT` milliseconds.
const TOUCH_SHIFT: u32 = 8;
/// The index frees removed copies in batches. One this heavy does not wait for its batch.
const HEAVY: u64 = 16 << 10;

/// `None` for a cached absence.
pub(crate) type AnyValue = Option<Box<dyn Any + Send + Sync>>;
pub(crate) type Watches = SmallVec<Arc<Watch>, 1>;

/// What a copy's validity rests on.
pub(crate) struct Validity {
    /// See `Instance::sharing_class`.
    pub(crate) sharing_class: u64,
    pub(crate) until: Millis,
    /// The connections that will hear if the entry or one of its tags changes.
    pub(crate) watches: Watches,
    pub(crate) tags: TagStamp,
}

/// In this order, what a hit reads takes the fewest cache lines.
#[repr(C)]
struct NearCopy {
    value: AnyValue,
    touched: AtomicU32,
    validity: Validity,
    key: Key,
}

#[derive(Clone)]
struct ByWeight;

impl Weighter<IndexKey, u64> for ByWeight {
    fn weight(&self, _: &IndexKey, weight: &u64) -> u64 {
        *weight
    }
}

#[derive(Clone)]
struct ListEvicted;

impl Lifecycle<IndexKey, u64> for ListEvicted {
    type RequestState = SmallVec<(IndexKey, u64), 2>;

    fn on_evict(&self, evicted: &mut Self::RequestState, index_key: IndexKey, weight: u64) {
        evicted.push((index_key, weight));
    }
}

pub(crate) struct Near {
    index: papaya::HashMap<IndexKey, NearCopy, RandomState>,
    /// Has the same keys as `index`. Its lock is held for every change to either.
    weights: Mutex<Cache<IndexKey, u64, ByWeight, RandomState, ListEvicted>>,
    /// A copy heavier than this would push out too much else.
    heaviest: u64,
    /// The length of the prefix and its colon.
    skip: usize,
}

impl Near {
    fn new(capacity: usize, prefix_len: usize) -> Self {
        let options = OptionsBuilder::new()
            .weight_capacity(capacity as u64)
            .estimated_items_capacity((capacity / (2 * OVERHEAD)).clamp(16, 1 << 24))
            .build()
            .expect("both capacities are set");
        let weights = Cache::with_options(options, ByWeight, RandomState::default(), ListEvicted);
        Self {
            index: papaya::HashMap::default(),
            weights: Mutex::new(weights),
            heaviest: capacity as u64 / 4,
            skip: prefix_len + 1,
        }
    }

    /// Calls `read` if there is a copy, and it is still valid.
    #[inline]
    pub(crate) fn visit<R>(
        &self,
        function: &Instance,
        tail @ (text, _): (&[u8], u64),
        now: Millis,
        generations: &Generations,
        read: impl FnOnce(&AnyValue) -> Option<R>,
    ) -> Option<R> {
        let (guard, index_key) = (self.index.guard(), IndexKey::new(function.stem_digest, tail));
        let NearCopy { key, validity, touched, value } = self.index.get(&index_key, &guard)?;
        let valid = validity.sharing_class == function.sharing_class()
            && (text.len() <= SHORT || split_number(key).0.ends_with(text))
            && now < validity.until
            && validity.watches.iter().all(|watch| watch.holds_at(now))
            && generations.is_current(&validity.tags);
        if !valid {
            return None;
        }
        let tick = (now >> TOUCH_SHIFT) as u32;
        if touched.load(Ordering::Relaxed) != tick {
            touched.store(tick, Ordering::Relaxed);
            self.touch(index_key);
        }
        read(value)
    }

    #[cold]
    fn touch(&self, index_key: IndexKey) {
        if let Some(weights) = self.weights.try_lock() {
            weights.get(&index_key);
        }
    }

    /// `unchanged` is asked under the lock that invalidations take, so none can slip in between.
    pub(crate) fn insert(
        &self,
        key: &Key,
        value: AnyValue,
        size: usize,
        validity: Validity,
        unchanged: impl FnOnce() -> bool,
    ) {
        let weight = (OVERHEAD + key.len() + size) as u64;
        let index_key = IndexKey::of(key, self.skip);
        let mut weights = self.weights.lock();
        if weight > self.heaviest || !unchanged() {
            return;
        }
        let mut evicted = SmallVec::new();
        weights.insert_with_lifecycle(index_key, weight, &mut evicted);
        let guard = self.index.guard();
        let copy =
            NearCopy { key: key.clone(), validity, touched: AtomicU32::new(u32::MAX), value };
        self.index.insert(index_key, copy, &guard);
        // A replaced item is listed too, under the key that is still in use.
        for (index_key, _) in
            evicted.iter().filter(|(index_key, _)| !weights.contains_key(index_key))
        {
            self.index.remove(index_key, &guard);
        }
        if evicted.iter().any(|(_, weight)| *weight >= HEAVY) {
            papaya::Guard::flush(&guard);
        }
    }

    fn remove(&self, key: &[u8]) {
        let index_key = IndexKey::of(key, self.skip);
        let mut weights = self.weights.lock();
        if let Some((_, weight)) = weights.remove(&index_key) {
            let guard = self.index.guard();
            self.index.remove(&index_key, &guard);
            if weight >= HEAVY {
                papaya::Guard::flush(&guard);
            }
        }
    }

    /// Removes one family, or everything.
    fn clear(&self, family: Option<&Family>) {
        let stays = |key: &Key| family.is_some_and(|family| !family.contains(key));
        let mut weights = self.weights.lock();
        if !weights.is_empty() {
            let guard = self.index.guard();
            self.index.retain(|_, copy| stays(&copy.key), &guard);
            weights.retain(|index_key, _| self.index.contains_key(index_key, &guard));
            papaya::Guard::flush(&guard);
        }
    }
}
