//! Turns a value into the bytes of an entry, and back.
//!
//! The bytes are MessagePack with field names, in serde's human-readable mode so that flattened
//! and untagged types behave as they do in JSON. Long bodies are compressed with LZ4.

mod body;
mod compress;
mod heap;
mod nesting;
mod outline;

#[cfg(test)]
mod tests;

use std::fmt::Display;

use bytes::Bytes;

pub(crate) use body::{Same, decode, encode};
pub(crate) use heap::heap_size;

/// Bounds on what is stored and on what is read.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Limits {
    /// The longest body, before compression.
    pub max_bytes: usize,
    /// The deepest nesting of MessagePack arrays and maps.
    pub max_depth: usize,
}

/// An encoded value.
#[derive(Clone, Debug, Default)]
pub(crate) struct Body {
    /// MessagePack, or its length and an LZ4 block of it.
    pub bytes: Bytes,
    /// Whether `bytes` is compressed.
    pub compressed: bool,
    /// A digest of the value's structure, which the decoded value must have too.
    pub outline: u32,
}

/// Why a value is not stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Unstorable {
    /// It passes [`Limits::max_bytes`].
    #[error("the value is too large")]
    TooLarge,
    /// It passes [`Limits::max_depth`].
    #[error("the value is nested too deeply")]
    TooDeep,
    /// Its `Serialize` returned an error or panicked.
    #[error("the value's `Serialize` impl failed")]
    Unserializable,
    /// A hit would differ from it.
    #[error("the value does not read back as it was written")]
    Unfaithful,
    /// It is an `Err` behind a generic return type.
    #[error("the value is an error")]
    Error,
    /// It is `None` or `Ok(None)` behind a generic return type.
    #[error("the value is absent")]
    Absent,
}

impl serde::ser::Error for Unstorable {
    fn custom<T: Display>(_may_quote_the_value: T) -> Self {
        Self::Unserializable
    }
}
