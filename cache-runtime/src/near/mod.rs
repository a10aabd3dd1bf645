//! The near tier: decoded values in this process.
//!
//! Hits read a lock-free index. Eviction is decided by a separate cache that a hit tells about
//! itself only a few times a second, because reading that cache takes a lock that would make two
//! threads on one hot key slower than one.

mod address;
mod generations;

use std::any::Any;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use foldhash::fast::RandomState;
use parking_lot::Mutex;
use quick_cache::unsync::Cache;
use quick_cache::{Lifecycle, OptionsBuilder, Weighter};
use smallvec::SmallVec;

use self::address::Address;
pub(crate) use self::address::{Parts, stem_digest};
pub(crate) use self::generations::{Generations, TagStamp};
use crate::store::{Family, Key, Watch};
use crate::time::Millis;

/// What a copy costs beyond its key and value: itself, and its slots in both tables.
const OVERHEAD: usize = 384;
/// A copy reports its use at most once in `1 << TOUCH_SHIFT` milliseconds.
const TOUCH_SHIFT: u32 = 8;
/// The index frees removed copies in batches. One this heavy does not wait for its batch.
const HEAVY: u64 = 16 << 10;

/// `None` for a cached absence.
pub(crate) type Value = Option<Box<dyn Any + Send + Sync>>;
pub(crate) type Watches = SmallVec<Arc<Watch>, 1>;

/// What a copy's validity rests on.
pub(crate) struct Terms {
    /// See `Instance::kin`.
    pub(crate) kin: u64,
    pub(crate) until: Millis,
    /// The connections that will hear if the entry or one of its tags changes.
    pub(crate) watches: Watches,
    pub(crate) tags: TagStamp,
}

/// In this order, what a hit reads takes the fewest cache lines.
#[repr(C)]
struct Copy {
    value: Value,
    touched: AtomicU32,
    terms: Terms,
    key: Key,
}

#[derive(Clone)]
struct ByWeight;

impl Weighter<Address, u64> for ByWeight {
    fn weight(&self, _: &Address, weight: &u64) -> u64 {
        *weight
    }
}

#[derive(Clone)]
struct ListEvicted;

impl Lifecycle<Address, u64> for ListEvicted {
    type RequestState = SmallVec<(Address, u64), 2>;

    fn on_evict(&self, evicted: &mut Self::RequestState, address: Address, weight: u64) {
        evicted.push((address, weight));
    }
}

pub(crate) struct Near {
    index: papaya::HashMap<Address, Copy, RandomState>,
    /// Has the same keys as `index`. Its lock is held for every change to either.
    weights: Mutex<Cache<Address, u64, ByWeight, RandomState, ListEvicted>>,
    /// A copy heavier than this would push out too much else.
    heaviest: u64,
    /// The length of the prefix and its colon.
    skip: usize,
}

impl Near {
    pub(crate) fn new(capacity: usize, prefix_len: usize) -> Self {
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

    #[inline]
    pub(crate) fn visit(
        &self,
        parts: Parts<'_>,
        kin: u64,
        now: Millis,
        generations: &Generations,
        read: impl FnOnce(&Value),
    ) {
        let (guard, address) = (self.index.guard(), parts.address());
        let Some(Copy { key, terms, touched, value }) = self.index.get(&address, &guard) else {
            return;
        };
        let valid = terms.kin == kin
            && parts.are_of(key)
            && now < terms.until
            && terms.watches.iter().all(|watch| watch.holds_at(now))
            && generations.is_current(&terms.tags);
        if !valid {
            return;
        }
        let tick = (now >> TOUCH_SHIFT) as u32;
        if touched.load(Ordering::Relaxed) != tick {
            touched.store(tick, Ordering::Relaxed);
            self.touch(address);
        }
        read(value);
    }

    #[cold]
    fn touch(&self, address: Address) {
        if let Some(weights) = self.weights.try_lock() {
            weights.get(&address);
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
        let address = Parts::of(key, self.skip).address();
        let mut weights = self.weights.lock();
        if weight > self.heaviest || !unchanged() {
            return;
        }
        let mut evicted = SmallVec::new();
        weights.insert_with_lifecycle(address, weight, &mut evicted);
        let guard = self.index.guard();
        let copy = Copy { key: key.clone(), terms, touched: AtomicU32::new(u32::MAX), value };
        self.index.insert(address, copy, &guard);
        // A replaced item is listed too, under the address that is still in use.
        for (address, _) in evicted.iter().filter(|(address, _)| !weights.contains_key(address)) {
            self.index.remove(address, &guard);
        }
        if evicted.iter().any(|(_, weight)| *weight >= HEAVY) {
            papaya::Guard::flush(&guard);
        }
    }

    pub(crate) fn remove(&self, key: &[u8]) {
        let address = Parts::of(key, self.skip).address();
        let mut weights = self.weights.lock();
        if let Some((_, weight)) = weights.remove(&address) {
            let guard = self.index.guard();
            self.index.remove(&address, &guard);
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
            let guard = self.index.guard();
            self.index.retain(|_, copy| stays(&copy.key), &guard);
            weights.retain(|address, _| self.index.contains_key(address, &guard));
            papaya::Guard::flush(&guard);
        }
    }
}
