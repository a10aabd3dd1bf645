//! Where a copy is in the index. A hit works it out from its arguments, without writing its key.

use std::hash::{Hash, Hasher};

use xxhash_rust::xxh3::{xxh3_64, xxh3_128};

use crate::model::key::split_number;

/// Text this short is its own digest. No key holds a zero byte, so no two give one number.
const SHORT: usize = size_of::<u128>();

/// A key in three parts: its stem, and its tail as [`split_number`] splits it.
#[derive(Clone, Copy)]
pub(crate) struct KeyParts<'a> {
    /// A digest is enough to tell stems apart, since they come from the program's source.
    pub(crate) stem: u64,
    pub(crate) text: &'a [u8],
    pub(crate) number: u64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct IndexKey {
    text: [u64; 2],
    stem: u64,
    number: u64,
}

impl<'a> KeyParts<'a> {
    /// The prefix and its colon take up the first `skip` bytes of `key`.
    pub(super) fn of(key: &'a [u8], skip: usize) -> Self {
        let rest = key.get(skip..).unwrap_or_default();
        let stem_end = rest.iter().position(|byte| *byte == b':').unwrap_or(rest.len());
        let (text, number) = split_number(&rest[stem_end..]);
        Self { stem: xxh3_64(&rest[..stem_end]), text, number }
    }

    #[inline]
    pub(super) fn index_key(self) -> IndexKey {
        let text = match self.text.len() {
            ..=SHORT => self.text.iter().fold(0, |sum, &byte| sum << 8 | u128::from(byte)),
            // No short text has the top bit, since keys are ASCII.
            _ => xxh3_128(self.text) | 1 << 127,
        };
        IndexKey { text: [text as u64, (text >> 64) as u64], stem: self.stem, number: self.number }
    }

    /// Whether a key with the same index key is surely this one. Long texts can be made to collide.
    #[inline]
    pub(super) fn are_of(self, key: &[u8]) -> bool {
        self.text.len() <= SHORT || split_number(key).0.ends_with(self.text)
    }
}

impl Hash for IndexKey {
    #[inline]
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        (self.text[0], self.text[1], self.stem, self.number).hash(hasher);
    }
}
