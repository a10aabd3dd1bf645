//! Running the body: inside its context, with its leases kept alive, and within its time.

use std::sync::Arc;
use std::task::{self, Poll};
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tokio::time::{sleep, timeout};
use tracing::Span;

use super::{Phase, join, lease};
use crate::engine::{Call, Context, Parent, Purpose};
use crate::engine::{Missing, Returned};
use crate::services::{Admission, Count, Moment, Waiter};

/// No caller can cancel a background refresh, so one that hangs is given up after this long.
const LONGEST_REFRESH: Duration = Duration::from_mins(10);

pub(in crate::engine) struct Load {
    /// `None` once the load has ended.
    admission: Option<Admission>,
    began: Instant,
    /// From `Flights::next_load`.
    pub(super) order: u64,
    /// See [`stale_stamp`].
    pub(super) stale_stamp: u64,
    /// For the calls that the body makes.
    pub(super) parent: Arc<Parent>,
    span: Span,
    /// Made when the body first waits: one that is ready at once needs no timer.
    supervisor: Option<BoxFuture<'static, ()>>,
}

pub(super) fn begin(
    call: &mut Call,
    admission: Admission,
    waiter: Waiter,
    stale_stamp: u64,
) -> Phase {
    let waiter = Arc::new(waiter.lending(admission.permit.as_ref()));
    let parent = Context::with(|context| {
        context.nest(&call.engine.invalidator, call.missing_keys(), Some(waiter.clone()))
    });
    let moment = Moment { order: call.engine.flights.next_load(), fence: join::fence(call) };
    if let Some(leader) = &mut call.leader {
        leader.begin_load(moment);
    }
    call.count(Count::Load);
    let span = tracing::info_span!(
        "cache_load",
        name = call.instance.label(),
        keys = call.missing().count(),
        background = call.purpose == Purpose::Background
    );
    let (admission, began, order) = (Some(admission), Instant::now(), moment.order);
    call.load = Some(Box::new(Load {
        admission,
        began,
        order,
        stale_stamp,
        parent,
        span,
        supervisor: None,
    }));
    Phase::Load
}

/// Changes if this process invalidates an old value that the load could fall back on.
pub(super) fn stale_stamp(call: &Call) -> u64 {
    let with_value = call.missing().filter(|item| item.record().is_some());
    with_value.fold(0, |sum, item| {
        sum.wrapping_add(call.engine.tracker.invalidation_stamp(&item.key, &item.tags))
    })
}

/// `None` if the body has outlasted its time.
pub(in crate::engine) fn poll_load(
    call: &mut Call,
    cx: &mut task::Context<'_>,
    body: impl FnOnce(&mut task::Context<'_>, Missing<'_>) -> Poll<Returned>,
) -> Poll<Option<Returned>> {
    let Some(load) = &mut call.load else { return Poll::Ready(None) };
    let context =
        Context { parent: Some(load.parent.clone()), refresh: None, ..Context::current() };
    let polled = load.span.in_scope(|| context.enter(|| body(cx, Missing(&call.items))));
    if polled.is_ready() {
        return polled.map(Some);
    }
    let mut supervisor = load.supervisor.take().unwrap_or_else(|| supervise(call));
    let timed_out = supervisor.poll_unpin(cx);
    if let Some(load) = &mut call.load {
        load.supervisor = Some(supervisor);
    }
    timed_out.map(|()| None)
}

/// Renews the leases, and ends when the load has run out of time.
fn supervise(call: &Call) -> BoxFuture<'static, ()> {
    let (policy, renewals) = (call.policy(), lease::renewals::<()>(call));
    match (call.purpose, policy.load_timeout) {
        (Purpose::Background, limit) => {
            let limit = limit.unwrap_or(LONGEST_REFRESH);
            // Past `max_wait` the leases are left to lapse, so that another refresh may start.
            let renewals = timeout(policy.max_wait.min(limit), renewals);
            futures_util::future::join(renewals, sleep(limit)).map(drop).boxed()
        }
        (_, Some(limit)) => timeout(limit, renewals).map(drop).boxed(),
        (_, None) => renewals.boxed(),
    }
}

/// Frees the permit, and tells the limits and the counters how the load went.
pub(in crate::engine) fn end_load(call: &mut Call, succeeded: bool) {
    let Some(load) = &mut call.load else { return };
    let Some(admission) = load.admission.take() else { return };
    let took = load.began.elapsed();
    (load.span, load.supervisor) = (Span::none(), None);
    let function = call.function();
    function.limiter.record(admission, succeeded, call.missing_keys());
    function.counters.add_load(took);
    if !succeeded {
        function.counters.add(Count::LoadFailure);
    }
    #[cfg(feature = "metrics")]
    {
        let (cache, name) = (call.engine.settings.prefix.clone(), call.instance.label());
        metrics::histogram!("cache_load_seconds", "cache" => cache, "name" => name).record(took);
    }
}
