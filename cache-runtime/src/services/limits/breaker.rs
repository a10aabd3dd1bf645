//! `breaker`: stops loading from an origin that keeps failing.
//!
//! The breaker crates wrap a whole call and admit every caller while half open. Here the decision
//! comes before the lease, the outcome after the body, and one trial must stand for all.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde::Serialize;
use tokio::time::Instant;

const IN_A_ROW: u32 = 5;
const WINDOW: u32 = 20;
const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(16);

/// The state of a function's `breaker`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum BreakerState {
    /// Loads run.
    Closed,
    /// One trial load may run.
    HalfOpen,
    /// Loads are shed.
    Open,
}

#[derive(Clone, Copy)]
enum State {
    /// A bit for each recent load, the latest lowest, set for a failure.
    Closed { failures: u32 },
    /// A trial moves `until` on, so that one which hangs or is dropped is followed by another.
    Open { until: Instant, pause: Duration, trying: bool },
}

pub(super) struct Breaker(Mutex<State>);

pub(super) struct Pass {
    breaker: Arc<Breaker>,
    trial: bool,
}

impl Default for Breaker {
    fn default() -> Self {
        Self(Mutex::new(State::Closed { failures: 0 }))
    }
}

impl Breaker {
    pub(super) fn state(&self) -> BreakerState {
        match *self.0.lock() {
            State::Closed { .. } => BreakerState::Closed,
            State::Open { until, trying: false, .. } if Instant::now() < until => {
                BreakerState::Open
            }
            State::Open { .. } => BreakerState::HalfOpen,
        }
    }

    pub(super) fn refuses(&self) -> bool {
        matches!(*self.0.lock(), State::Open { until, .. } if Instant::now() < until)
    }

    pub(super) fn pass(self: &Arc<Self>) -> Option<Pass> {
        let trial = match &mut *self.0.lock() {
            State::Closed { .. } => false,
            State::Open { until, .. } if Instant::now() < *until => return None,
            State::Open { until, pause, trying } => {
                (*until, *trying) = (Instant::now() + *pause, true);
                true
            }
        };
        Some(Pass { breaker: self.clone(), trial })
    }
}

impl Pass {
    pub(super) fn record(self, succeeded: bool) {
        let open =
            |pause: Duration| State::Open { until: Instant::now() + pause, pause, trying: false };
        let mut state = self.breaker.0.lock();
        *state = match *state {
            State::Closed { failures } => {
                let failures = (failures << 1 | u32::from(!succeeded)) & ((1 << WINDOW) - 1);
                if failures.trailing_ones() >= IN_A_ROW || failures.count_ones() >= WINDOW / 2 {
                    open(FIRST_PAUSE)
                } else {
                    State::Closed { failures }
                }
            }
            // A load from before the breaker opened says nothing new.
            State::Open { .. } if !self.trial => return,
            State::Open { .. } if succeeded => State::Closed { failures: 0 },
            State::Open { pause, .. } => open((2 * pause).min(LONGEST_PAUSE)),
        };
    }
}
