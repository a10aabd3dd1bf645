//! The part of a key that says which function or tag it belongs to.

use std::sync::Arc;

use bytes::Bytes;

use super::text::{self, Buffer};

/// A user's name as key text. It holds no `:`, `<`, `#` or glob character.
pub(crate) fn escape_name(name: &str) -> String {
    let mut out = Buffer::new();
    text::NAME.escape(&mut out, name);
    out.into_iter().map(char::from).collect()
}

/// An entry's key, from parts that are already escaped.
pub(crate) fn entry_key(prefix: &str, stem: &str, tail: &[u8]) -> Arc<[u8]> {
    let mut out = Buffer::new();
    for piece in [prefix.as_bytes(), b":", stem.as_bytes(), tail] {
        text::append(&mut out, piece);
    }
    out[..].into()
}

/// The key that holds a tag's token. No name starts with `#`, so no entry can have it.
pub(crate) fn tag_key(prefix: &str, tag: &str) -> Bytes {
    let mut out = Buffer::from(prefix.as_bytes());
    text::append(&mut out, b":#tag:");
    let start = out.len();
    text::TAG.escape(&mut out, tag);
    text::shorten(&mut out, start);
    Bytes::copy_from_slice(&out)
}

/// The length of `<prefix>:<name>` in `key`, and never more than the key's own.
#[inline]
pub(crate) fn name_end(prefix: &str, key: &[u8]) -> usize {
    let start = prefix.len() + 1;
    key.get(start..)
        .and_then(|rest| rest.iter().position(|byte| matches!(byte, b':' | b'<')))
        .map_or(key.len(), |length| start + length)
}
