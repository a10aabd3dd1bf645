//! A function with one entry for each call.

use super::Rules;
use super::detect::Hold;
use super::returns::{HasAbsent, HasError, Returns};
use super::typed_call::{Results, TypedCall, Unanswered};
use crate::engine::{Details, Entries, Invocation, Loaded, Missing, Values};
use crate::model::{Body, KeyWriter, Limits};
use crate::services::AnyValue;

pub struct Single<K: Returns> {
    rules: Rules<K::Value>,
    null_if: Option<fn(&K::Output) -> bool>,
    /// `None` is an absence, once the driver says that there is a result.
    value: Option<K::Value>,
}

impl<K: Returns> Single<K> {
    #[inline]
    pub fn new(_: K, rules: Rules<K::Value>, null_if: Option<fn(&K::Output) -> bool>) -> Self {
        Self { rules, null_if, value: None }
    }

    /// Returns whether a near copy has been taken, for [`Results::assemble`].
    #[inline(always)]
    pub fn find_near(&mut self, invocation: &Invocation<'_>, key: impl Fn(&mut KeyWriter)) -> bool {
        let takes_absent = self.takes_absent();
        invocation.near_copy(key, |copy| self.rules.clone_into(copy, takes_absent, &mut self.value))
    }

    pub fn start<H: Hold<K::Output>>(
        mut self,
        _: H,
        invocation: &Invocation<'_>,
        key: &dyn Fn(usize, &mut KeyWriter),
        details: &dyn Fn(usize, &mut Details<'_>),
    ) -> TypedCall<Self, H> {
        let driver = invocation.start(&Entries { places: &[0], key, details }, &mut self);
        TypedCall { driver, results: self, held: None }
    }

    fn takes_absent(&self) -> bool {
        K::HAS_ABSENT || self.null_if.is_some()
    }
}

impl<K: Returns> Values for Single<K> {
    fn decode(&mut self, _: usize, body: Option<&Body>, limits: Limits) -> bool {
        (body.is_some() || self.takes_absent())
            && self.rules.decode_into(body, limits, &mut self.value)
    }

    fn encode(&self, _: usize, limits: Limits) -> Loaded {
        self.rules.encode(&self.value, limits)
    }

    fn copy(&self, _: usize) -> (AnyValue, usize) {
        self.rules.copy(&self.value)
    }
}

impl<K: Returns> Results for Single<K> {
    type Output = K::Output;

    fn accept(&mut self, output: K::Output, _: Missing<'_>) -> Option<(K::Output, bool)> {
        let error = K::split(output, &mut self.value)?;
        let failed = !matches!(self.null_if, Some(null_if) if null_if(&error));
        Some((error, failed))
    }

    #[inline]
    fn assemble(&mut self) -> Result<K::Output, Unanswered> {
        K::join(self.value.take())
    }

    fn emptied(&self) -> Self {
        Self { value: None, ..*self }
    }
}

/// For a function with no tags and no filter.
pub fn no_details(_: usize, _: &mut Details<'_>) {}

/// For the macro, to point at the argument that needs an absent value.
pub fn require_absent<K: HasAbsent>(_: &K) {}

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
