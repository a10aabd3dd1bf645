//! `rate`: governor's limiter with a fair queue, on Tokio's clock.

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
    pub(super) fn new(quota: Quota) -> Self {
        Self(Mutex::new(RateLimiter::direct_with_clock(quota, TokioClock)))
    }

    pub(super) async fn turn(&self) {
        let limiter = self.0.lock().await;
        while let Err(not_yet) = limiter.check() {
            tokio::time::sleep_until(not_yet.earliest_possible().into()).await;
        }
    }
}
