//! The near tier: decoded values in this process.
//!
//! Hits read a lock-free index. Eviction is decided by a separate cache that a hit tells about
//! itself only a few times a second, because reading that cache takes a lock that would make two
//! threads on one hot key slower than one.

mod generations;

use std::any::Any;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use foldhash::fast::RandomState;
use parking_lot::Mutex;
use quick_cache::unsync::Cache;
use quick_cache::{Lifecycle, OptionsBuilder, Weighter};
use smallvec::SmallVec;

pub(crate) use self::generations::{Generations, TagStamp};
use crate::store::{Family, Key, Watch};
use crate::time::Millis;

/// What a copy costs beyond its key and value: itself, and its slots in both tables.
const OVERHEAD: usize = 256;
/// A copy reports its use at most once in `1 << TOUCH_SHIFT` milliseconds.
const TOUCH_SHIFT: u32 = 8;
/// The index frees removed copies in batches. One this heavy does not wait for its batch.
const HEAVY: u64 = 16 << 10;

/// `None` for a cached absence.
pub(crate) type Value = Option<Box<dyn Any + Send + Sync>>;
pub(crate) type Watches = SmallVec<[Arc<Watch>; 1]>;

/// What a copy's validity rests on.
pub(crate) struct Terms {
    /// See `Instance::kin`.
    pub(crate) kin: u64,
    pub(crate) until: Millis,
    /// The connections that will hear if the entry or one of its tags changes.
    pub(crate) watches: Watches,
    pub(crate) tags: TagStamp,
}

struct Copy {
    terms: Terms,
    touched: AtomicU32,
    value: Value,
}

#[derive(Clone)]
struct ByWeight;

impl Weighter<Key, u64> for ByWeight {
    fn weight(&self, _: &Key, weight: &u64) -> u64 {
        *weight
    }
}

#[derive(Clone)]
struct ListEvicted;

impl Lifecycle<Key, u64> for ListEvicted {
    type RequestState = SmallVec<[(Key, u64); 2]>;

    fn on_evict(&self, evicted: &mut Self::RequestState, key: Key, weight: u64) {
        evicted.push((key, weight));
    }
}

pub(crate) struct Near {
    index: papaya::HashMap<Key, Copy, RandomState>,
    /// Has the same keys as `index`. Its lock is held for every change to either.
    weights: Mutex<Cache<Key, u64, ByWeight, RandomState, ListEvicted>>,
    /// A copy heavier than this would push out too much else.
    heaviest: u64,
}

impl Near {
    pub(crate) fn new(capacity: usize) -> Self {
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
        }
    }

    #[inline]
    pub(crate) fn visit(
        &self,
        key: &[u8],
        kin: u64,
        now: Millis,
        generations: &Generations,
        read: impl FnOnce(&Value),
    ) {
        let guard = self.index.guard();
        let Some(Copy { terms, touched, value }) = self.index.get(key, &guard) else { return };
        let valid = terms.kin == kin
            && now < terms.until
            && terms.watches.iter().all(|watch| watch.holds_at(now))
            && generations.is_current(&terms.tags);
        if !valid {
            return;
        }
        let tick = (now >> TOUCH_SHIFT) as u32;
        if touched.load(Ordering::Relaxed) != tick {
            touched.store(tick, Ordering::Relaxed);
            self.touch(key);
        }
        read(value);
    }

    #[cold]
    fn touch(&self, key: &[u8]) {
        if let Some(weights) = self.weights.try_lock() {
            weights.get(key);
        }
    }

    /// `unchanged` is asked under the lock that invalidations take, so none can slip in between.
    pub(crate) fn insert(
        &self,
        key: &Key,
        value: Value,
        size: usize,
        terms: Terms,
        unchanged: impl FnOnce() -> bool,
    ) {
        let weight = (OVERHEAD + key.len() + size) as u64;
        let mut weights = self.weights.lock();
        if weight > self.heaviest || !unchanged() {
            return;
        }
        let mut evicted = SmallVec::new();
        weights.insert_with_lifecycle(key.clone(), weight, &mut evicted);
        let guard = self.index.guard();
        self.index.insert(
            key.clone(),
            Copy { terms, touched: AtomicU32::new(u32::MAX), value },
            &guard,
        );
        // A replaced item is listed too, under the key that is still in use.
        for (key, _) in evicted.iter().filter(|(key, _)| !weights.contains_key(key)) {
            self.index.remove(key, &guard);
        }
        if evicted.iter().any(|(_, weight)| *weight >= HEAVY) {
            papaya::Guard::flush(&guard);
        }
    }

    pub(crate) fn remove(&self, key: &[u8]) {
        let mut weights = self.weights.lock();
        if let Some((_, weight)) = weights.remove(key) {
            let guard = self.index.guard();
            self.index.remove(key, &guard);
            if weight >= HEAVY {
                papaya::Guard::flush(&guard);
            }
        }
    }

    /// Removes one family, or everything.
    pub(crate) fn clear(&self, family: Option<&Family>) {
        let stays = |key: &Key| family.is_some_and(|family| !family.contains(key));
        let mut weights = self.weights.lock();
        if !weights.is_empty() {
            weights.retain(|key, _| stays(key));
            let guard = self.index.guard();
            self.index.retain(|key, _| stays(key), &guard);
            papaya::Guard::flush(&guard);
        }
    }
}
