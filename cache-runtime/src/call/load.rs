//! Running the body: past the limits, inside its context, with its leases kept alive.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::task::{self, Poll};
use std::time::Duration;

use futures_util::future::BoxFuture;
use tokio::time::{Instant, sleep, timeout};
use tracing::Span;

use super::slot::Claim;
use super::{Call, Purpose};
use crate::Shed;
use crate::context::{Context, Frame, Loading, Names};
use crate::guard::{Pilot, Run};
use crate::protect::{Admission, Loan};
use crate::stats::Count;
use crate::store::Pending;

/// No caller can cancel a background refresh, so one that hangs is given up after this long.
const LONGEST_REFRESH: Duration = Duration::from_secs(600);

pub(super) struct Running {
    admission: Option<Admission>,
    pub(super) began: std::time::Instant,
    /// Changes if this process invalidates an old value that the load could fall back on.
    pub(super) backups: u64,
    pub(super) frame: Arc<Frame>,
}

/// The part of running a body that does not depend on its type, and so is compiled once.
struct Runner<'a> {
    call: &'a Call,
    span: Span,
    /// Made when the body first waits: one that is ready at once needs no timer.
    supervisor: Option<BoxFuture<'a, ()>>,
}

impl Runner<'_> {
    /// Ready when the body is, or when its time is up.
    #[inline(never)]
    fn poll(
        &mut self,
        cx: &mut task::Context<'_>,
        body: &mut dyn FnMut(&mut task::Context<'_>) -> Poll<()>,
    ) -> Poll<()> {
        let frame = self.call.running.as_ref().map(|running| running.frame.clone());
        let context = Context { frame, refresh: None, ..Context::current() };
        if self.span.in_scope(|| context.enter(|| body(cx))).is_ready() {
            return Poll::Ready(());
        }
        self.supervisor.get_or_insert_with(|| self.call.supervise()).as_mut().poll(cx)
    }
}

impl Call {
    /// Takes the load past its function's limits. After this it counts as begun.
    pub(super) async fn admit(&mut self) -> Result<(), Shed> {
        let backups = self.stamp_backups();
        let stored = || self.slots.iter().filter(|slot| slot.is_open() && !slot.private);
        let protection = &self.function().protection;
        if stored().any(|slot| matches!(slot.claim, Claim::None | Claim::Unfenced)) {
            protection.permits.note_exposure();
        }
        let admission = match protection.admit_now() {
            Some(admission) => admission?,
            None => Box::pin(self.queue()).await?,
        };
        let frame = Frame::new(
            &self.cache,
            self.open_keys(),
            Some(Loading {
                instance: self.instance,
                names: self.names(),
                loan: admission.permit.as_ref().map(Loan::new),
            }),
            Context::with(|context| context.frame.clone()),
        );
        let run = Run { at: std::time::Instant::now(), ..self.view() };
        if let Some(pilot) = &mut self.pilot {
            pilot.begin(run);
        }
        self.running = Some(Running { admission: Some(admission), began: run.at, backups, frame });
        Ok(())
    }

    fn names(&self) -> Names {
        let tokens = self.slots.iter().filter_map(|slot| match slot.claim {
            Claim::Owned(head) => Some(head.token),
            _ => None,
        });
        tokens.chain(self.pilot.as_ref().map(Pilot::name)).collect()
    }

    async fn queue(&mut self) -> Result<Admission, Shed> {
        let deadline = self.can_shed().then(|| self.deadline());
        let (context, names) = (Context::current(), self.names());
        let borrow = |stuck| context.borrow(self.instance, &names, stuck);
        let exposed = || self.open_keys().any(|key| !self.cache.0.store.is_reachable(key));
        tokio::select! {
            biased;
            admission = self.function().protection.admit(borrow, deadline, exposed) => admission,
            never = self.keep_leases() => never,
        }
    }

    /// Returns `None` if the body outlasts its time, and has been dropped.
    pub(crate) async fn run<F: Future>(&self, body: F) -> Option<F::Output> {
        let (mut runner, mut body) = (self.runner(), pin!(body));
        poll_fn(|cx| {
            let mut output = None;
            let mut step = |cx: &mut task::Context<'_>| {
                body.as_mut().poll(cx).map(|ready| output = Some(ready))
            };
            runner.poll(cx, &mut step).map(|()| output)
        })
        .await
    }

    fn runner(&self) -> Runner<'_> {
        self.count(Count::Load);
        let span = tracing::info_span!(
            "cache_load",
            name = self.instance.label(),
            keys = self.open_keys().count(),
            background = self.purpose == Purpose::Background
        );
        Runner { call: self, span, supervisor: None }
    }

    /// Ends when the load has run out of time.
    fn supervise(&self) -> BoxFuture<'_, ()> {
        let policy = self.policy();
        Box::pin(async move {
            if self.purpose == Purpose::Background {
                let began = Instant::now();
                let limit = policy.load_timeout.unwrap_or(LONGEST_REFRESH);
                // Past `max_wait` the lease is left to lapse, so that another refresh may start.
                let _ = timeout(policy.max_wait.min(limit), self.keep_leases::<()>()).await;
                tokio::time::sleep_until(began + limit).await;
            } else if let Some(limit) = policy.load_timeout {
                let _ = timeout(limit, self.keep_leases::<()>()).await;
            } else {
                self.keep_leases().await
            }
        })
    }

    /// Never ends.
    async fn keep_leases<T>(&self) -> T {
        loop {
            sleep(self.lease_interval()).await;
            self.renew().await;
        }
    }

    /// Frees the permit, and tells the limits and the counters how the load went.
    pub(super) fn end_load(&mut self, succeeded: bool) {
        let Some((admission, began)) = self
            .running
            .as_mut()
            .and_then(|running| Some((running.admission.take()?, running.began)))
        else {
            return;
        };
        let (function, took) = (self.function(), began.elapsed());
        function.protection.record(admission, succeeded, self.open_keys());
        function.counters.add_load(took);
        if !succeeded {
            function.counters.add(Count::LoadFailure);
        }
        #[cfg(feature = "metrics")]
        crate::stats::record_load(&self.cache, self.instance.label(), took);
    }

    /// Ends a load that gave no result. `why` is shared with the waiters; with none, they try in turn.
    pub(crate) fn fail(&mut self, why: Option<Shed>) -> Pending {
        self.end_load(false);
        let sent = self.release();
        if let Some(why) = why {
            self.count(why.into());
        }
        match (self.pilot.take(), why) {
            (Some(pilot), Some(why)) => pilot.shed(why),
            (pilot, _) => drop(pilot),
        }
        sent
    }
}
