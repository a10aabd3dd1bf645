//! Why a call has no key.

use std::fmt::Display;

/// The deepest argument that is keyed.
pub(super) const MAX_DEPTH: usize = 64;

/// An argument could not be written as key text. Never holds the value, which may be a secret.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum KeyError {
    /// The argument's own `Serialize` returned an error or panicked.
    #[error("the `Serialize` impl of a key argument failed")]
    Unserializable,
    /// Following the argument any further would put the stack at risk.
    #[error("a key argument is nested deeper than {MAX_DEPTH} levels")]
    TooDeep,
}

impl serde::ser::Error for KeyError {
    fn custom<T: Display>(_may_quote_the_value: T) -> Self {
        Self::Unserializable
    }
}
