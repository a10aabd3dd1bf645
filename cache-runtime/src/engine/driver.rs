//! Takes a call from one phase to the next.
//!
//! The driver never holds the function's values or its body: it is lent them each time it is
//! polled. So it needs no type parameters, and the body's future stays where its function put it.

use std::task::{Context, Poll, ready};

use futures_util::FutureExt;
use futures_util::future::BoxFuture;

use super::phase::{self, Attempt, Phase, Source, read};
use super::{Call, Item, Loader, Missing, Purpose, Returned, Values};
use crate::model::Shed;
use crate::store::Pending;

/// A body that finds less stack than the first gets a new one of the second size, so that cached
/// functions can recurse as deeply as uncached ones.
const STACK: (usize, usize) = (128 << 10, 2 << 20);

pub(crate) struct Driver(State);

enum State {
    /// The call only had to name its entries, and is about to be dropped.
    Probed,
    /// A hit waits only here, and so needs no future of its own.
    Reading(Box<Call>, Pending, Attempt),
    /// In another phase that waits for the store or for other callers.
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
            Phase::Read(_) | Phase::Serve(_) | Phase::Load | Phase::Done(_) => {
                return (call, phase);
            }
        }
    }
}

/// A caller that cannot wait leaves the fill or the release to arrive by itself.
fn after_load(call: &mut Call, returned: Option<Returned>, values: &mut dyn Values) -> Phase {
    let Some(Returned { failed, at_once }) = returned else {
        return phase::fail(call, Some(Shed::LoadTimeout));
    };
    let phase =
        if failed { phase::fail(call, None) } else { Phase::Fill(phase::fill(call, values)) };
    match at_once {
        false => phase,
        true if failed && phase::serve_unchecked(call, values) => Phase::Done(Outcome::Served),
        true => Phase::Done(Outcome::Loaded),
    }
}

impl Driver {
    pub(super) const PROBED: Self = Self(State::Probed);
    pub(super) const UNCACHED: Self = Self(State::Loading(None));
    pub(super) const SERVED: Self = Self(State::Done(None, Outcome::Served));

    pub(super) fn at(mut call: Box<Call>, phase: Phase) -> Self {
        Self(match phase {
            Phase::Read(attempt) => {
                let pending = read::send(&mut call);
                State::Reading(call, pending, attempt)
            }
            Phase::Load => State::Loading(Some(call)),
            Phase::Done(outcome) => State::Done(Some(call), outcome),
            phase => State::Waiting(Box::pin(run(call, phase))),
        })
    }

    fn go_to(&mut self, phase: Phase) {
        if let State::Reading(call, ..) | State::Loading(Some(call)) =
            std::mem::replace(&mut self.0, State::Probed)
        {
            *self = Self::at(call, phase);
        }
    }

    /// Goes as far as it can without the body. Ready with true if that has to run.
    pub(crate) fn poll_lookup(
        &mut self,
        cx: &mut Context<'_>,
        values: &mut dyn Values,
    ) -> Poll<bool> {
        loop {
            match &mut self.0 {
                State::Probed => return Poll::Pending,
                State::Reading(call, pending, attempt) => {
                    read::receive(call, ready!(pending.poll_unpin(cx)));
                    let phase = phase::serve(call, Source::Store(*attempt), values);
                    self.go_to(phase);
                }
                State::Waiting(phases) => {
                    let (mut call, mut phase) = ready!(phases.poll_unpin(cx));
                    if let Phase::Serve(source) = phase {
                        phase = phase::serve(&mut call, source, values);
                    }
                    *self = Self::at(call, phase);
                }
                State::Loading(_) => return Poll::Ready(true),
                State::Done(..) => return Poll::Ready(false),
            }
        }
    }

    /// Ready when the call is done.
    pub(crate) fn poll(&mut self, cx: &mut Context<'_>, loader: &mut dyn Loader) -> Poll<()> {
        while ready!(self.poll_lookup(cx, loader.values())) {
            let mut body = |cx: &mut Context<'_>, missing: Option<Missing<'_>>| {
                stacker::maybe_grow(STACK.0, STACK.1, || loader.poll_body(cx, missing))
            };
            let State::Loading(Some(call)) = &mut self.0 else { return body(cx, None).map(drop) };
            let returned =
                ready!(phase::poll_load(call, cx, |cx, missing| body(cx, Some(missing))));
            loader.drop_body();
            let phase = after_load(call, returned, loader.values());
            self.go_to(phase);
        }
        Poll::Ready(())
    }

    pub(crate) fn outcome(&self) -> Outcome {
        if let State::Done(_, outcome) = self.0 { outcome } else { Outcome::Loaded }
    }

    /// `None` for an uncached call, which loads every id.
    pub(crate) fn missing(&self) -> Option<Missing<'_>> {
        let State::Loading(Some(call)) = &self.0 else { return None };
        Some(Missing(&call.items))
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
