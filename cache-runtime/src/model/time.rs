//! Time as the stores keep it, and as reports show it.

use std::time::Duration;

use serde::{Serialize, Serializer};

/// Milliseconds: a span, or a moment on some clock.
pub(crate) type Millis = u64;

/// Longer spans are cut to this, so that no sum of them overflows a clock or a stored field.
const LONGEST: Duration = Duration::from_secs(100 * 365 * 24 * 3600);

/// Rounds up, so that a span which is not zero stays so.
pub(crate) fn millis(span: Duration) -> Millis {
    let span = span.min(LONGEST);
    span.as_secs() * 1000 + Millis::from(span.subsec_nanos().div_ceil(1_000_000))
}

/// The system's tick-driven monotonic clock: a fifth of the cost of `Instant::now`, and up to
/// [`COARSE_LAG`] behind it.
#[inline]
pub(crate) fn coarse_now() -> Millis {
    coarsetime::Duration::from_ticks(coarsetime::Instant::now_without_cache_update().as_ticks())
        .as_millis()
}

pub(crate) const COARSE_LAG: Millis = 20;

/// For `serialize_with`, on a `Duration` or an `Option` of one. Dashboards can read a number of
/// seconds, where serde's own form is a struct.
pub(crate) fn seconds<S: Serializer>(
    span: &(impl Copy + Into<Option<Duration>>),
    serializer: S,
) -> Result<S::Ok, S::Error> {
    (*span).into().map(|span| span.as_secs_f64()).serialize(serializer)
}

/// Lets a recurring warning through once in a while.
#[derive(Default)]
pub(crate) struct Throttle(parking_lot::Mutex<Option<std::time::Instant>>);

impl Throttle {
    pub(crate) const fn new() -> Self {
        Self(parking_lot::Mutex::new(None))
    }

    pub(crate) fn admits(&self) -> bool {
        let mut last = self.0.lock();
        let due = last.is_none_or(|last| last.elapsed() >= Duration::from_secs(60));
        if due {
            *last = Some(std::time::Instant::now());
        }
        due
    }
}
