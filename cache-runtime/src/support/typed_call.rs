//! A driver, with the values that it is lent each time it is polled.

use std::future::poll_fn;
use std::pin::Pin;
use std::task::{self, Poll, ready};

use super::detect::Hold;
use crate::engine::Context;
use crate::engine::{Driver, Loader, Missing, Outcome, Returned, Values};
use crate::model::Shed;

/// A function's output, taken apart into one value for each entry.
#[expect(private_bounds, reason = "generated code never names the engine's view")]
pub trait Results: Values {
    type Output;

    /// Takes the body's values. An output that they cannot stand for comes back, with whether it
    /// is a failure rather than an absence by `null_if`.
    fn accept(
        &mut self,
        output: Self::Output,
        missing: Missing<'_>,
    ) -> Option<(Self::Output, bool)>;

    fn assemble(&mut self) -> Result<Self::Output, Unanswered>;

    /// The same, with no values yet.
    fn emptied(&self) -> Self;
}

pub struct TypedCall<R: Results, H: Hold<R::Output>> {
    pub(super) driver: Driver,
    pub(super) results: R,
    /// What `accept` gave back.
    pub(super) held: Option<H::Held>,
}

/// Why a call has no output of its own.
pub enum Unanswered {
    /// An absence that the output type cannot express, for `null_as` to answer.
    Absent,
    /// For `fallback` to answer.
    Shed(Shed),
}

impl<R: Results, H: Hold<R::Output>> TypedCall<R, H> {
    /// Returns whether the body has to run. Only a function that needs its arguments if it does
    /// not, or that makes its body from the missing ids, has to ask before [`run`](Self::run).
    pub fn look_up(&mut self) -> impl Future<Output = bool> {
        poll_fn(|cx| self.driver.poll_lookup(cx, &mut self.results))
    }

    pub fn run<'a, F>(&'a mut self, body: Pin<&'a mut Option<F>>) -> Run<'a, R, H, F> {
        Run { call: self, body }
    }

    pub fn answer(&mut self) -> Result<R::Output, Unanswered> {
        match self.driver.outcome() {
            Outcome::Shed(why) => Err(Unanswered::Shed(why)),
            Outcome::Loaded if let Some(held) = self.held.take() => Ok(H::release(held)),
            _ => self.results.assemble(),
        }
    }

    /// The `logical` refresh that this call should start, if any.
    pub fn background_refresh(&mut self) -> Option<Self> {
        Some(Self {
            driver: self.driver.background_refresh()?,
            results: self.results.emptied(),
            held: None,
        })
    }
}

/// The rest of a call, with its body.
pub struct Run<'a, R: Results, H: Hold<R::Output>, F> {
    call: &'a mut TypedCall<R, H>,
    body: Pin<&'a mut Option<F>>,
}

/// What the driver is lent for one poll.
struct Polling<'a, R: Results, H: Hold<R::Output>, F> {
    results: &'a mut R,
    held: &'a mut Option<H::Held>,
    body: Pin<&'a mut Option<F>>,
    /// An output that must not outlast this poll.
    output: Option<R::Output>,
}

impl<R: Results, H: Hold<R::Output>, F: Future<Output = R::Output>> Future for Run<'_, R, H, F> {
    type Output = Result<R::Output, Unanswered>;

    fn poll(self: Pin<&mut Self>, cx: &mut task::Context<'_>) -> Poll<Self::Output> {
        let Self { call, body } = self.get_mut();
        let TypedCall { driver, results, held } = call;
        let mut lent = Polling::<R, H, F> { results, held, body: body.as_mut(), output: None };
        ready!(driver.poll(cx, &mut lent));
        Poll::Ready(match (lent.output, driver.outcome()) {
            (Some(output), Outcome::Loaded) => Ok(output),
            _ => call.answer(),
        })
    }
}

impl<R: Results, H: Hold<R::Output>, F: Future<Output = R::Output>> Loader
    for Polling<'_, R, H, F>
{
    fn values(&mut self) -> &mut dyn Values {
        self.results
    }

    fn poll_body(
        &mut self,
        cx: &mut task::Context<'_>,
        missing: Option<Missing<'_>>,
    ) -> Poll<Returned> {
        let Some(body) = self.body.as_mut().as_pin_mut() else { return Poll::Pending };
        let (output, mut failed) = (ready!(body.poll(cx)), false);
        let Some(missing) = missing else {
            self.output = Some(output);
            return Poll::Ready(Returned { failed, at_once: true });
        };
        if let Some((output, is_failure)) = self.results.accept(output, missing) {
            failed = is_failure;
            match H::hold(output) {
                Ok(held) => *self.held = Some(held),
                Err(output) => self.output = Some(output),
            }
        }
        Poll::Ready(Returned { failed, at_once: self.output.is_some() })
    }

    fn drop_body(&mut self) {
        self.body.set(None);
    }
}

/// Runs the `fallback` closure, and gives it its types.
pub fn fall_back<R>(why: Shed, fallback: impl FnOnce(Shed) -> R) -> R {
    Context::degrade();
    fallback(why)
}

/// Stands where the attribute has no `fallback` or `null_as`, and so none is ever asked for.
pub fn never() -> ! {
    unreachable!("a call is only shed if it has a fallback, and only absent if it can say so")
}
