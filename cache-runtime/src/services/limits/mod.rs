//! The limits that stand between a function's misses and its origin.

mod breaker;
mod lending;
mod permits;
mod rate;

use std::sync::Arc;

use tokio::time::Instant;

pub use self::breaker::BreakerState;
use self::breaker::{Breaker, Pass};
pub(crate) use self::lending::{Permit, Registration, WaitIds, Waiter};
use self::permits::Permits;
use self::rate::Rate;
use crate::model::{Key, Policy, Shed};

/// How many failed keys `error_ttl` remembers for one function.
const FAILED_KEYS: usize = 10_000;

pub(crate) struct Limiter {
    policy: &'static Policy,
    pub(crate) permits: Permits,
    rate: Option<Rate>,
    breaker: Option<Arc<Breaker>>,
    /// When each key that failed may be tried again.
    failed: Option<quick_cache::sync::Cache<Key, Instant>>,
}

pub(crate) struct Admission {
    pub(crate) permit: Option<Arc<Permit>>,
    pass: Option<Pass>,
}

impl Limiter {
    pub(crate) fn new(policy: &'static Policy, outage_max_loads: usize) -> Self {
        Self {
            policy,
            permits: Permits::new(policy, outage_max_loads),
            rate: policy.rate.and_then(Rate::new),
            breaker: policy.breaker.then(Arc::default),
            failed: policy.error_ttl.map(|_| quick_cache::sync::Cache::new(FAILED_KEYS)),
        }
    }

    /// A reason not to load that needs no waiting to find.
    pub(crate) fn refusal<'a>(
        &self,
        outage: bool,
        mut keys: impl Iterator<Item = &'a Key>,
    ) -> Option<Shed> {
        if outage && self.policy.shed_on_outage {
            Some(Shed::Outage)
        } else if self.breaker.as_ref().is_some_and(|breaker| breaker.refuses()) {
            Some(Shed::BreakerOpen)
        } else {
            let failed = self.failed.as_ref()?;
            keys.any(|key| failed.get(key).is_some_and(|until| Instant::now() < until))
                .then_some(Shed::RecentError)
        }
    }

    /// Admits a load that has nothing to queue for.
    pub(crate) fn admit_now(&self) -> Option<Result<Admission, Shed>> {
        (self.rate.is_none() && !self.permits.are_needed()).then(|| self.pass_breaker(None))
    }

    /// Queues until `deadline`, or with none for as long as it takes.
    pub(crate) async fn admit(
        &self,
        load: &Waiter,
        deadline: Option<Instant>,
        is_out: impl Fn() -> bool,
    ) -> Result<Admission, Shed> {
        let permit =
            before(deadline, self.permits.take(load, is_out)).await.ok_or(Shed::MaxLoads)?;
        if let Some(rate) = &self.rate {
            before(deadline, rate.turn()).await.ok_or(Shed::Rate)?;
        }
        self.pass_breaker(permit)
    }

    fn pass_breaker(&self, permit: Option<Arc<Permit>>) -> Result<Admission, Shed> {
        let pass = self
            .breaker
            .as_ref()
            .map(|breaker| breaker.pass().ok_or(Shed::BreakerOpen))
            .transpose()?;
        Ok(Admission { permit, pass })
    }

    pub(crate) fn record<'a>(
        &self,
        admission: Admission,
        succeeded: bool,
        keys: impl Iterator<Item = &'a Key>,
    ) {
        if let Some(pass) = admission.pass {
            pass.record(succeeded);
        }
        match self.failed.as_ref().zip(self.policy.error_ttl) {
            Some((failed, _)) if succeeded => keys.for_each(|key| drop(failed.remove(key))),
            Some((failed, ttl)) => {
                keys.for_each(|key| failed.insert(key.clone(), Instant::now() + ttl));
            }
            None => {}
        }
    }

    pub(crate) fn breaker_state(&self) -> Option<BreakerState> {
        self.breaker.as_ref().map(|breaker| breaker.state())
    }
}

async fn before<F: Future>(deadline: Option<Instant>, future: F) -> Option<F::Output> {
    // Tokio's budget must not make a free permit look like a wait.
    let future = tokio::task::unconstrained(future);
    match deadline {
        Some(deadline) => tokio::time::timeout_at(deadline, future).await.ok(),
        None => Some(future.await),
    }
}
