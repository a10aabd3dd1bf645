//! The limits that stand between a function's misses and its origin.

mod breaker;
mod rate;
mod shed;

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::Instant;

pub use self::breaker::BreakerState;
use self::breaker::{Breaker, Pass};
use self::rate::Rate;
pub use self::shed::Shed;
use crate::policy::Policy;
use crate::store::Key;

/// Redis may come back empty, so the outage cap outlasts the outage by this much.
const WARM_UP: Duration = Duration::from_secs(5);
/// How many failed keys `error_ttl` remembers for one function.
const FAILED_KEYS: usize = 10_000;

pub(crate) struct Protection {
    policy: &'static Policy,
    /// `max_loads`, or else the cap that applies around an outage.
    permits: Arc<Semaphore>,
    capped_until: Mutex<Option<Instant>>,
    rate: Option<Rate>,
    breaker: Option<Arc<Breaker>>,
    /// When each key that failed may be tried again.
    failed: Option<quick_cache::sync::Cache<Key, Instant>>,
}

/// What a load must get past.
#[derive(Clone, Copy)]
pub(crate) struct Entrance {
    /// Whether Redis is absorbing none of this key's calls.
    pub(crate) exposed: bool,
    /// Whether the load runs inside another of the same function, which has the permit.
    pub(crate) nested: bool,
    /// When to give up queueing, if ever.
    pub(crate) deadline: Option<Instant>,
}

pub(crate) struct Admission {
    pub(crate) permit: Option<OwnedSemaphorePermit>,
    pass: Option<Pass>,
}

impl Protection {
    pub(crate) fn new(policy: &'static Policy, outage_max_loads: usize) -> Self {
        let permits = policy.max_loads.map_or(outage_max_loads, |loads| loads as usize);
        Self {
            policy,
            permits: Arc::new(Semaphore::new(permits.min(Semaphore::MAX_PERMITS))),
            capped_until: Mutex::new(None),
            rate: policy.quota().map(Rate::new),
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
    pub(crate) fn admit_now(&self, entrance: Entrance) -> Option<Result<Admission, Shed>> {
        (self.rate.is_none() && !self.needs_permit(entrance)).then(|| self.pass_breaker(None))
    }

    pub(crate) async fn admit(&self, entrance: Entrance) -> Result<Admission, Shed> {
        let mut permit = None;
        if self.needs_permit(entrance) {
            let acquired = before(entrance.deadline, self.permits.clone().acquire_owned()).await;
            permit = Some(acquired.and_then(Result::ok).ok_or(Shed::MaxLoads)?);
        }
        if let Some(rate) = &self.rate {
            before(entrance.deadline, rate.turn()).await.ok_or(Shed::Rate)?;
        }
        self.pass_breaker(permit)
    }

    fn needs_permit(&self, entrance: Entrance) -> bool {
        let mut capped_until = self.capped_until.lock();
        if entrance.exposed {
            *capped_until = Some(Instant::now() + WARM_UP);
        }
        capped_until.take_if(|until| *until <= Instant::now());
        !entrance.nested && (self.policy.max_loads.is_some() || capped_until.is_some())
    }

    fn pass_breaker(&self, permit: Option<OwnedSemaphorePermit>) -> Result<Admission, Shed> {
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
        if let (false, Some(failed), Some(ttl)) = (succeeded, &self.failed, self.policy.error_ttl) {
            keys.for_each(|key| failed.insert(key.clone(), Instant::now() + ttl));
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
