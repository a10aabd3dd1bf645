//! A function with one entry for each call.

use std::marker::PhantomData;

use super::lookup::Lookup;
use super::route::Entries;
use super::{HasAbsent, HasError, Hold, Request, Returns, Unanswered, Values};
use crate::Shed;
use crate::call::{Details, Filling};
use crate::context::Context;
use crate::key::KeyWriter;

pub struct Single<K: Returns, H> {
    lookup: Lookup<K::Value>,
    null_if: Option<fn(&K::Output) -> bool>,
    hold: PhantomData<H>,
}

impl<K: Returns, H: Hold<K::Output>> Single<K, H> {
    #[inline]
    pub fn new(
        _: K,
        _: H,
        values: Values<K::Value>,
        null_if: Option<fn(&K::Output) -> bool>,
    ) -> Self {
        Self {
            lookup: Lookup::new(values, K::HAS_ABSENT || null_if.is_some(), 1),
            null_if,
            hold: PhantomData,
        }
    }

    #[inline]
    pub fn begin(
        &mut self,
        request: &Request<'_>,
        key: &dyn Fn(usize, &mut KeyWriter),
        details: &dyn Fn(usize, &mut Details<'_>),
    ) {
        self.lookup.begin(request, &Entries { count: 1, key, details });
    }

    /// Returns whether the body has to run.
    #[inline]
    pub fn look(&mut self) -> impl Future<Output = bool> {
        self.lookup.look()
    }

    #[inline]
    pub fn answer(&mut self) -> Result<K::Output, Unanswered> {
        match self.lookup.shed {
            Some(why) => Err(Unanswered::Shed(why)),
            None => K::join(self.lookup.found[0].take().flatten()).ok_or(Unanswered::Absent),
        }
    }

    pub fn background_refresh(&mut self) -> Option<Self> {
        Some(Self {
            lookup: self.lookup.background_refresh()?,
            null_if: self.null_if,
            hold: PhantomData,
        })
    }

    pub fn load(
        &mut self,
        body: impl Future<Output = K::Output>,
    ) -> impl Future<Output = Result<K::Output, Shed>> {
        let assemble =
            |lookup: &mut Lookup<K::Value>, _: &mut _| K::rejoin(lookup.found[0].take().flatten());
        self.lookup.load::<K, H, _>(body, &mut self.null_if, Self::store, assemble)
    }

    fn store(
        lookup: &mut Lookup<K::Value>,
        null_if: &mut Option<fn(&K::Output) -> bool>,
        output: K::Output,
    ) -> Result<(Filling, Option<K::Output>), K::Output> {
        let (mut value, not_found) = match K::split(output) {
            Ok(value) => (value, None),
            Err(error) if null_if.is_some_and(|null_if| null_if(&error)) => (None, Some(error)),
            Err(failure) => return Err(failure),
        };
        Ok((lookup.fill(|_| (value.take(), None)), not_found))
    }
}

/// For the macro, to point at the argument that needs an absent value.
pub fn require_absent<K: HasAbsent>(_: K) {}

/// The errors of the output `R`, for `null_if` and `null_as`.
pub struct Errors<R, E> {
    error: fn(&R) -> Option<&E>,
    fail: fn(E) -> R,
}

impl<R, E> Errors<R, E> {
    pub fn of<K: HasError<R, E>>(_: K) -> Self {
        Self { error: K::error, fail: K::fail }
    }

    pub fn matches(self, output: &R, null_if: fn(&E) -> bool) -> bool {
        (self.error)(output).is_some_and(null_if)
    }

    pub fn make(self, null_as: impl FnOnce() -> E) -> R {
        (self.fail)(null_as())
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
