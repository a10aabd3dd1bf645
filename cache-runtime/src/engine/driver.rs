//! Takes a call from one phase to the next.
//!
//! The driver never holds the function's values or its body: it is lent them each time it is
//! polled. So it needs no type parameters, and the body's future stays where its function put it.

use std::task::{Context, Poll, ready};

use futures_util::FutureExt;
use futures_util::future::BoxFuture;

use super::Values;
use super::call::{Call, Purpose};
use super::item::Item;
use super::phase::{self, Phase};
use crate::model::shed::Shed;

/// A body that finds less stack than the first gets a new one of the second size, so that cached
/// functions can recurse as deeply as uncached ones.
const STACK: (usize, usize) = (128 << 10, 2 << 20);

pub struct Driver(State);

enum State {
    /// The call only had to name its entries, and is about to be dropped.
    Probed,
    /// In a phase that waits for the store or for other callers.
    Waiting(BoxFuture<'static, (Box<Call>, Phase)>),
    /// The body is to be polled. An uncached call has nothing else to it.
    Loading(Option<Box<Call>>),
    Done(Option<Box<Call>>, Outcome),
}

/// What the caller gets.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Outcome {
    /// The values that were decoded.
    Served,
    /// What the body returned.
    Loaded,
    /// The fallback.
    Shed(Shed),
}

/// Runs phases up to one that needs the function's values or its body.
async fn run(mut call: Box<Call>, mut phase: Phase) -> (Box<Call>, Phase) {
    loop {
        phase = match phase {
            Phase::Read(attempt) => {
                phase::read(&mut call).await;
                Phase::Serve(phase::Source::Store(attempt))
            }
            Phase::Filter => phase::filter(&mut call).await,
            Phase::Join => phase::join(&mut call).await,
            Phase::Lease => phase::lease(&mut call).await,
            Phase::Admit => phase::admit(&mut call).await,
            Phase::Fill(fill) => {
                // What `refresh` cannot deliver is queued, and its caller wants the result.
                let _ = fill.confirm(&mut call).await;
                Phase::Done(Outcome::Loaded)
            }
            Phase::Recover(released, why) => phase::recover(&mut call, released, why).await,
            Phase::Serve(_) | Phase::Load | Phase::Done(_) => return (call, phase),
        }
    }
}

impl Driver {
    pub(super) fn probed() -> Self {
        Self(State::Probed)
    }

    pub(crate) const fn uncached() -> Self {
        Self(State::Loading(None))
    }

    pub(super) fn served() -> Self {
        Self(State::Done(None, Outcome::Served))
    }

    pub(super) fn reading(call: Box<Call>) -> Self {
        Self::at(call, Phase::Read(phase::Attempt::First))
    }

    fn at(call: Box<Call>, phase: Phase) -> Self {
        Self(match phase {
            Phase::Load => State::Loading(Some(call)),
            Phase::Done(outcome) => State::Done(Some(call), outcome),
            phase => State::Waiting(Box::pin(run(call, phase))),
        })
    }

    /// Ready with true when the body has to run, and with false when the call is done.
    pub(crate) fn poll(&mut self, cx: &mut Context<'_>, values: &mut dyn Values) -> Poll<bool> {
        loop {
            let (mut call, mut phase) = match &mut self.0 {
                State::Probed => return Poll::Pending,
                State::Waiting(phases) => ready!(phases.poll_unpin(cx)),
                State::Loading(_) => return Poll::Ready(true),
                State::Done(..) => return Poll::Ready(false),
            };
            if let Phase::Serve(source) = phase {
                phase = phase::serve(&mut call, source, values);
            }
            *self = Self::at(call, phase);
        }
    }

    /// Ready when the body is, or when it has outlasted its time and must be dropped.
    pub(crate) fn poll_body(
        &mut self,
        cx: &mut Context<'_>,
        body: &mut dyn FnMut(&mut Context<'_>) -> Poll<()>,
    ) -> Poll<()> {
        let mut body = |cx: &mut Context<'_>| stacker::maybe_grow(STACK.0, STACK.1, || body(cx));
        let State::Loading(Some(call)) = &mut self.0 else { return body(cx) };
        if let Err(why) = ready!(phase::poll_load(call, cx, &mut body)) {
            self.after_load(|call| phase::fail(call, Some(why)));
        }
        Poll::Ready(())
    }

    /// The body has put its results in `values`.
    pub(crate) fn succeed(&mut self, values: &dyn Values) {
        self.after_load(|call| Phase::Fill(phase::fill(call, values)));
    }

    /// The body has returned an error.
    pub(crate) fn fail(&mut self) {
        self.after_load(|call| phase::fail(call, None));
    }

    /// As [`fail`](Self::fail), for a caller that cannot wait. Returns whether stale values have
    /// been put in `values`.
    pub(crate) fn fail_at_once(&mut self, values: &mut dyn Values) -> bool {
        let State::Loading(Some(call)) = &mut self.0 else { return false };
        phase::fail(call, None);
        phase::serve_unchecked(call, values)
    }

    fn after_load(&mut self, next: impl FnOnce(&mut Call) -> Phase) {
        let done = State::Done(None, Outcome::Loaded);
        if let State::Loading(Some(mut call)) = std::mem::replace(&mut self.0, done) {
            let phase = next(&mut call);
            *self = Self::at(call, phase);
        }
    }

    pub(crate) fn outcome(&self) -> Outcome {
        if let State::Done(_, outcome) = self.0 { outcome } else { Outcome::Loaded }
    }

    pub(crate) fn is_uncached(&self) -> bool {
        matches!(self.0, State::Loading(None))
    }

    /// The places of the ids that the body has to load. `None` is all of them.
    pub(crate) fn missing(&self) -> Option<Vec<usize>> {
        let State::Loading(Some(call)) = &self.0 else { return None };
        Some(call.missing().map(|item| item.place).collect())
    }

    /// Splits off the items that are due as a call of their own, unless this process is already
    /// refreshing them or has no room to.
    pub(crate) fn background_refresh(&mut self) -> Option<Self> {
        let State::Done(Some(call), _) = &mut self.0 else { return None };
        let first = call.items.iter().find(|item| item.is_due())?;
        let permit = call.engine.refreshes.begin(&first.key, call.policy().max_wait)?;
        let mut refresh = Call::new(&call.engine, call.instance, call.ttl, Purpose::Background);
        refresh.items = call.items.drain(..).filter(Item::is_due).collect();
        refresh.refresh_permit = Some(permit);
        Some(Self::at(refresh, Phase::Join))
    }
}
