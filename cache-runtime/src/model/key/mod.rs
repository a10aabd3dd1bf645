//! Turns a call into the text of its key: `<prefix>:<stem>:<scope>:<arg>:<arg>`.
//!
//! Builds of different ages share Redis, so this text is a storage format. Changing it makes one
//! build miss the invalidations of another.

mod error;
mod identity;
mod list;
mod names;
mod segment;
mod text;
mod type_name;
mod unordered;
mod writer;

#[cfg(test)]
mod tests;

pub(crate) use error::KeyError;
pub(crate) use identity::{Identity, identity, type_fingerprint};
pub(crate) use names::{Family, Key, entry_key, escape_name, name_end, tag_key};
pub use writer::{KeyPart, KeyWriter};
pub(crate) use writer::{id_hash, split_number};
