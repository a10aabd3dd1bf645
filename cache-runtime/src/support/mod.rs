//! What generated code calls: a thin generic shim over the engine, and nothing else.
//!
//! All of this is compiled once for each cached function, so whatever can do without a type
//! parameter belongs in the engine.
//!
//! A bound that a user's type may fail is checked by one constructor, which keeps what it needs as
//! function pointers. So a mistake is one compile error, and not one for each later use.

#![allow(missing_docs, reason = "public only for the macros")]

mod batch;
mod detect;
mod invalidates;
mod owned;
mod returns;
mod rows;
mod rules;
mod single;
mod typed_call;

pub use self::detect::Detect;
pub use self::invalidates::{Invalidates, cached_call};
pub use self::owned::{Lent, Own, spawn, type_of};
pub use self::rows::Ids;
pub use self::rules::Rules;
pub use self::single::{Errors, Single, no_details, require_absent};
pub use self::typed_call::{Results, Unanswered, fall_back, never};
