//! `rate`: governor's limiter with a fair queue, on Tokio's clock.

use std::num::NonZeroU32;
use std::time::Duration;

use governor::clock::Clock;
use governor::middleware::NoOpMiddleware;
use governor::state::{InMemoryState, NotKeyed};
use governor::{Quota, RateLimiter};
use tokio::sync::Mutex;

struct TokioClock;

impl Clock for TokioClock {
    type Instant = std::time::Instant;

    fn now(&self) -> Self::Instant {
        tokio::time::Instant::now().into_std()
    }
}

pub(super) struct Rate(
    Mutex<RateLimiter<NotKeyed, InMemoryState, TokioClock, NoOpMiddleware<std::time::Instant>>>,
);

impl Rate {
    /// So many loads in each period, after a first burst of that many.
    pub(super) fn new((loads, period): (u32, Duration)) -> Option<Self> {
        let loads = NonZeroU32::new(loads)?;
        let interval = (period / loads.get()).max(Duration::from_nanos(1));
        let quota = Quota::with_period(interval)?.allow_burst(loads);
        Some(Self(Mutex::new(RateLimiter::direct_with_clock(quota, TokioClock))))
    }

    pub(super) async fn turn(&self) {
        let limiter = self.0.lock().await;
        while let Err(not_yet) = limiter.check() {
            tokio::time::sleep_until(not_yet.earliest_possible().into()).await;
        }
    }
}
