//! The part of a key that says which function or tag it belongs to.

use std::sync::Arc;

use super::text::{self, Buffer};

pub(crate) type Key = Arc<[u8]>;

/// The keys of one name (`cache:user`), or of one whole prefix (`cache:`).
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct Family(pub(crate) Key);

impl Family {
    pub(crate) fn contains(&self, key: &[u8]) -> bool {
        key.strip_prefix(&*self.0).is_some_and(|rest| {
            self.0.ends_with(b":") || matches!(rest.first(), None | Some(b':' | b'<'))
        })
    }
}

/// A user's name as key text. It holds no `:`, `<`, `#` or glob character.
pub(crate) fn escape_name(name: &str) -> String {
    percent_encoding::utf8_percent_encode(name, &text::NAME).to_string()
}

/// An entry's key, from parts that are already escaped.
pub(crate) fn entry_key(prefix: &str, stem: &str, tail: &[u8]) -> Key {
    let mut out = Buffer::new();
    for piece in [prefix.as_bytes(), b":", stem.as_bytes(), tail] {
        text::append(&mut out, piece);
    }
    out[..].into()
}

/// The key that holds a tag's token. No name starts with `#`, so no entry can have it.
pub(crate) fn tag_key(prefix: &str, tag: &str) -> Key {
    let mut out = Buffer::from(prefix.as_bytes());
    text::append(&mut out, b":#tag:");
    let start = out.len();
    text::escape(&mut out, tag, &text::TAG);
    text::shorten(&mut out, start);
    out[..].into()
}

/// The length of `<prefix>:<name>` in `key`, and never more than the key's own.
#[inline]
pub(crate) fn name_end(prefix: &str, key: &[u8]) -> usize {
    let start = prefix.len() + 1;
    key.get(start..)
        .and_then(|rest| rest.iter().position(|byte| matches!(byte, b':' | b'<')))
        .map_or(key.len(), |length| start + length)
}
