//! The four kinds of return type.

use std::marker::PhantomData;

/// A marker for a return type, which knows where in it the value is.
pub trait Returns: Copy {
    type Output;
    type Value;
    const HAS_ABSENT: bool;

    /// The value, `None` for an absence, or the failure untouched.
    fn split(output: Self::Output) -> Result<Option<Self::Value>, Self::Output>;

    /// `None` if the type has no way to say "absent".
    fn join(value: Option<Self::Value>) -> Option<Self::Output>;

    /// Undoes a `split`.
    fn rejoin(value: Option<Self::Value>) -> Self::Output {
        Self::join(value).expect("what was split can be joined")
    }
}

#[diagnostic::on_unimplemented(
    message = "this function has no absent value",
    label = "this needs a return type of `Option<T>` or `Result<Option<T>, E>`",
    note = "where \"not found\" is an error, add `null_if` and `null_as`"
)]
pub trait HasAbsent {}

#[diagnostic::on_unimplemented(
    message = "`null_if` is for functions that return `Result<T, E>` with no `Option` inside",
    label = "remove `null_if` and `null_as`: `None` is absent already, and a plain value never is"
)]
pub trait HasError<R, E> {
    fn error(output: &R) -> Option<&E>;
    fn fail(error: E) -> R;
}

#[diagnostic::on_unimplemented(
    message = "a batch function returns its rows, or a `Result` of them, and not an `Option`",
    label = "leave the absent ids out of the map or the `Vec` instead"
)]
pub trait Total: Returns {}

pub struct ReturnKind<R, const OPTIONAL: bool, const FALLIBLE: bool>(
    pub(super) PhantomData<fn() -> R>,
);

impl<R, const OPTIONAL: bool, const FALLIBLE: bool> Clone for ReturnKind<R, OPTIONAL, FALLIBLE> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<R, const OPTIONAL: bool, const FALLIBLE: bool> Copy for ReturnKind<R, OPTIONAL, FALLIBLE> {}

impl<T> Returns for ReturnKind<T, false, false> {
    type Output = T;
    type Value = T;
    const HAS_ABSENT: bool = false;

    fn split(output: T) -> Result<Option<T>, T> {
        Ok(Some(output))
    }

    fn join(value: Option<T>) -> Option<T> {
        value
    }
}

impl<T> Returns for ReturnKind<Option<T>, true, false> {
    type Output = Option<T>;
    type Value = T;
    const HAS_ABSENT: bool = true;

    fn split(output: Option<T>) -> Result<Option<T>, Option<T>> {
        Ok(output)
    }

    fn join(value: Option<T>) -> Option<Option<T>> {
        Some(value)
    }
}

impl<T, E> Returns for ReturnKind<Result<T, E>, false, true> {
    type Output = Result<T, E>;
    type Value = T;
    const HAS_ABSENT: bool = false;

    fn split(output: Self::Output) -> Result<Option<T>, Self::Output> {
        output.map(Some).map_err(Err)
    }

    fn join(value: Option<T>) -> Option<Self::Output> {
        value.map(Ok)
    }
}

impl<T, E> Returns for ReturnKind<Result<Option<T>, E>, true, true> {
    type Output = Result<Option<T>, E>;
    type Value = T;
    const HAS_ABSENT: bool = true;

    fn split(output: Self::Output) -> Result<Option<T>, Self::Output> {
        output.map_err(Err)
    }

    fn join(value: Option<T>) -> Option<Self::Output> {
        Some(Ok(value))
    }
}

#[diagnostic::do_not_recommend]
impl<R, const FALLIBLE: bool> HasAbsent for ReturnKind<R, true, FALLIBLE> {}

#[diagnostic::do_not_recommend]
impl<R, const FALLIBLE: bool> Total for ReturnKind<R, false, FALLIBLE> where Self: Returns {}

#[diagnostic::do_not_recommend]
impl<T, E> HasError<Result<T, E>, E> for ReturnKind<Result<T, E>, false, true> {
    fn error(output: &Result<T, E>) -> Option<&E> {
        output.as_ref().err()
    }

    fn fail(error: E) -> Result<T, E> {
        Err(error)
    }
}
