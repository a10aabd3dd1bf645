//! The cap on one function's loads: `max_loads`, or else the one that applies around an outage.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio::time::{Instant, timeout};

use super::lending::{Permit, Waiter};
use crate::model::{Policy, Throttle};

/// The store may come back empty, so the outage cap outlasts the outage by this much.
const WARM_UP: Duration = Duration::from_secs(5);
/// A queued load looks at whether the queue moves after a pause that doubles from the first to the
/// second. One that has not moved for the second is stuck.
const RECHECK: (Duration, Duration) = (Duration::from_millis(4), Duration::from_secs(1));

pub(crate) struct Permits {
    policy: &'static Policy,
    free: Arc<Semaphore>,
    /// When the cap lapses, unless `max_loads` keeps it on.
    until: Mutex<Option<Instant>>,
    /// Whether `until` is set, so that a load can skip its lock.
    capped: AtomicBool,
    taken: AtomicU64,
    stalls: Throttle,
}

impl Permits {
    pub(super) fn new(policy: &'static Policy, outage_max_loads: usize) -> Self {
        let permits = policy.max_loads.map_or(outage_max_loads, |loads| loads as usize);
        let free = Arc::new(Semaphore::new(permits.min(Semaphore::MAX_PERMITS)));
        let (until, capped, taken, stalls) = Default::default();
        Self { policy, free, until, capped, taken, stalls }
    }

    /// Turns the outage cap on, or prolongs it: the store has just failed to absorb a call.
    pub(crate) fn note_outage(&self) {
        let mut until = self.until.lock();
        *until = Some(Instant::now() + WARM_UP);
        self.capped.store(true, Ordering::Release);
    }

    pub(super) fn are_needed(&self) -> bool {
        self.policy.max_loads.is_some()
            || self.capped.load(Ordering::Acquire) && {
                let mut until = self.until.lock();
                until.take_if(|until| *until <= Instant::now());
                self.capped.store(until.is_some(), Ordering::Release);
                until.is_some()
            }
    }

    /// `None` if no permit is needed, or no longer is. `is_out` says whether the store still is.
    pub(super) async fn take(
        &self,
        load: &Waiter,
        is_out: impl Fn() -> bool,
    ) -> Option<Arc<Permit>> {
        if !self.are_needed() {
            return None;
        }
        let mut own = pin!(self.free.clone().acquire_owned());
        let (mut seen, mut moved_at) = (self.taken.load(Ordering::Relaxed), Instant::now());
        let mut pause = RECHECK.0;
        loop {
            let either = async {
                tokio::select! {
                    biased;
                    permit = load.borrow(moved_at.elapsed() >= RECHECK.1) => Some(permit),
                    place = &mut own => place.ok().map(Permit::own),
                }
            };
            if let Ok(permit) = timeout(pause, either).await {
                self.taken.fetch_add(1, Ordering::Relaxed);
                return permit;
            }
            pause = (pause * 2).min(RECHECK.1);
            if is_out() {
                self.note_outage();
            }
            let taken = self.taken.load(Ordering::Relaxed);
            if std::mem::replace(&mut seen, taken) != taken {
                moved_at = Instant::now();
            } else if moved_at.elapsed() >= self.policy.max_wait {
                // Only a queue that stands still is let go: all at once would be an avalanche.
                if !self.are_needed() {
                    return None;
                }
                if self.stalls.admits() {
                    tracing::warn!(
                        "every load under a cap has hung for `max_wait`; more are queued"
                    );
                }
            }
        }
    }
}
