//! The four kinds of return type.

use std::marker::PhantomData;

use super::Unanswered;

/// A marker for a return type, which knows where in it the value is.
pub trait Returns {
    type Output;
    type Value;
    const HAS_ABSENT: bool;

    /// Puts the value, or `None` for an absence, in `value`. A failure comes back untouched.
    fn split(output: Self::Output, value: &mut Option<Self::Value>) -> Option<Self::Output>;

    /// Fails for an absence, if the type has no way to express one.
    fn join(value: Option<Self::Value>) -> Result<Self::Output, Unanswered>;

    /// Undoes a `split`.
    fn rejoin(value: Option<Self::Value>) -> Self::Output {
        Self::join(value).unwrap_or_else(|_| unreachable!("what was split can be joined"))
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

/// Each row gives the type, how it holds a value `$value`, and how it holds an absence if it can.
macro_rules! return_kinds {
    ($value:ident; $(<$($param:ident),*> $output:ty, $optional:literal, $fallible:literal: [$($present:tt)*] $([$($absent:tt)*])?;)*) => {$(
        #[allow(unreachable_patterns)]
        impl<$($param),*> Returns for ReturnKind<$output, $optional, $fallible> {
            type Output = $output;
            type Value = T;
            const HAS_ABSENT: bool = $optional;

            fn split(output: $output, into: &mut Option<T>) -> Option<$output> {
                *into = match output {
                    $($present)* => Some($value),
                    $($($absent)* => None,)?
                    failure => return Some(failure),
                };
                None
            }

            fn join(value: Option<T>) -> Result<$output, Unanswered> {
                match value {
                    Some($value) => Ok($($present)*),
                    $(None => Ok($($absent)*),)?
                    None => Err(Unanswered::Absent),
                }
            }
        }
    )*};
}

return_kinds! {
    value;
    <T> T, false, false: [value];
    <T> Option<T>, true, false: [Some(value)] [None];
    <T, E> Result<T, E>, false, true: [Ok(value)];
    <T, E> Result<Option<T>, E>, true, true: [Ok(Some(value))] [Ok(None)];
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
