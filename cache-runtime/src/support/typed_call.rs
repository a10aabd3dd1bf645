//! A driver, with the values that it is lent each time it is polled.

use std::future::poll_fn;
use std::pin::Pin;
use std::task::{self, Poll, ready};

use super::detect::Hold;
use crate::engine::context::Context;
use crate::engine::{Driver, Outcome, Values};
use crate::model::shed::Shed;

/// A function's output, taken apart into one value for each entry.
#[expect(private_bounds, reason = "generated code never names the engine's view")]
pub trait Results: Values {
    type Output;

    /// Takes the body's values. An output that they cannot stand for comes back: as `Ok` if it is
    /// an absence by `null_if`, and as `Err` if it is a failure.
    fn accept(
        &mut self,
        output: Self::Output,
        driver: &Driver,
    ) -> Result<Option<Self::Output>, Self::Output>;

    /// `None` for an absence that the output type cannot express.
    fn assemble(&mut self) -> Option<Self::Output>;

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
    /// For `null_as` to answer.
    Absent,
    /// For `fallback` to answer.
    Shed(Shed),
}

impl<R: Results, H: Hold<R::Output>> TypedCall<R, H> {
    /// Returns true when the body has to run, and false when the call is done.
    pub fn advance(&mut self) -> impl Future<Output = bool> {
        poll_fn(|cx| self.driver.poll(cx, &mut self.results))
    }

    /// Runs the body. Returns the output if it must go to the caller at once.
    pub fn load<F: Future<Output = R::Output>>(
        &mut self,
        mut body: Pin<&mut F>,
    ) -> impl Future<Output = Option<R::Output>> {
        poll_fn(move |cx| {
            let mut output = None;
            ready!(self.driver.poll_body(cx, &mut |cx: &mut task::Context<'_>| {
                output = Some(ready!(body.as_mut().poll(cx)));
                Poll::Ready(())
            }));
            Poll::Ready(match output {
                Some(output) if !self.driver.is_uncached() => self.loaded(output),
                uncached_or_timed_out => uncached_or_timed_out,
            })
        })
    }

    fn loaded(&mut self, output: R::Output) -> Option<R::Output> {
        let (failed, output) = match self.results.accept(output, &self.driver) {
            Ok(absence) => {
                self.driver.succeed(&self.results);
                (false, absence?)
            }
            Err(failure) => (true, failure),
        };
        match H::hold(output) {
            Ok(held) => self.held = Some(held),
            Err(_) if failed && self.driver.fail_at_once(&mut self.results) => {
                return self.results.assemble();
            }
            Err(output) => return Some(output),
        }
        if failed {
            self.driver.fail();
        }
        None
    }

    pub fn answer(&mut self) -> Result<R::Output, Unanswered> {
        match (self.driver.outcome(), self.held.take()) {
            (Outcome::Shed(why), _) => Err(Unanswered::Shed(why)),
            (Outcome::Loaded, Some(held)) => Ok(H::release(held)),
            _ => self.results.assemble().ok_or(Unanswered::Absent),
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

/// Runs the `fallback` closure, and gives it its types.
pub fn fall_back<R>(why: Shed, fallback: impl FnOnce(Shed) -> R) -> R {
    Context::degrade();
    fallback(why)
}

/// Stands where the attribute has no `fallback` or `null_as`, and so none is ever asked for.
pub fn never() -> ! {
    unreachable!("a call is only shed if it has a fallback, and only absent if it can say so")
}
