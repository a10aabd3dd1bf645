//! Which loads of this process wait for which keys, so that a queued load can find every permit
//! that is held up by it. Only a call inside a load is ever listed.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;

use super::{Context, Frame};
use crate::Cache;
use crate::protect::Loan;
use crate::store::Key;

/// A cache's id, a key in it, and the number of one wait.
type Place = (usize, Key, u64);

/// One for all caches, since a load in one can wait for a key in another.
static WAITS: Mutex<BTreeMap<Place, Arc<Frame>>> = Mutex::new(BTreeMap::new());

/// Lists the load around a call for as long as it is kept.
pub(crate) struct Wait(Vec<Place>);

impl Context {
    pub(crate) fn wait_for<'a>(&self, cache: &Cache, keys: impl Iterator<Item = &'a Key>) -> Wait {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        let Some(frame) = &self.frame else { return Wait(Vec::new()) };
        let number = NEXT.fetch_add(1, Ordering::Relaxed);
        let places: Vec<_> = keys.map(|key| (cache.id(), key.clone(), number)).collect();
        WAITS.lock().extend(places.iter().map(|place| (place.clone(), frame.clone())));
        Wait(places)
    }

    /// The permits of the loads that cannot end before this code has loaded these keys.
    pub(crate) fn loans<'a>(
        &self,
        cache: &Cache,
        keys: impl Iterator<Item = &'a Key>,
    ) -> Vec<Loan> {
        let waits = WAITS.lock();
        let waiting_for = |cache, key: &Key| {
            let waiters = waits.range((cache, key.clone(), 0)..=(cache, key.clone(), u64::MAX));
            waiters.map(|(_, frame)| frame)
        };
        let mut next: Vec<_> = keys.flat_map(|key| waiting_for(cache.id(), key)).collect();
        next.extend(&self.frame);
        let (mut seen, mut loans) = (HashSet::new(), Vec::new());
        while let Some(frame) = next.pop() {
            if !seen.insert(Arc::as_ptr(frame)) {
                continue;
            }
            if let Some(load) = &frame.load {
                loans.extend(load.loan.clone());
                next.extend(frame.keys.iter().flat_map(|key| waiting_for(frame.cache, key)));
            }
            next.extend(&frame.parent);
        }
        loans
    }
}

impl Drop for Wait {
    fn drop(&mut self) {
        for place in &self.0 {
            WAITS.lock().remove(place);
        }
    }
}
