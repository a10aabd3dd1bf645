//! Where a copy is in the index. A hit works it out from its arguments, without spelling its key.

use xxhash_rust::xxh3::{xxh3_64, xxh3_128};

/// A tail this short is its own digest. No key holds a zero byte, so no two give one number.
const SHORT: usize = size_of::<u128>();

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Address {
    tail: [u64; 2],
    stem: u64,
}

impl Address {
    /// `stem` is from [`stem_digest`].
    #[inline]
    pub(crate) fn new(stem: u64, tail: &[u8]) -> Self {
        let tail = match tail.len() {
            ..=SHORT => tail.iter().fold(0, |number, &byte| number << 8 | u128::from(byte)),
            // No short tail has the top bit, since keys are ASCII.
            _ => xxh3_128(tail) | 1 << 127,
        };
        Self { tail: [tail as u64, (tail >> 64) as u64], stem }
    }

    /// The prefix and its colon take up the first `skip` bytes of `key`.
    pub(super) fn of_key(key: &[u8], skip: usize) -> Self {
        let rest = key.get(skip..).unwrap_or_default();
        let stem_end = rest.iter().position(|byte| *byte == b':').unwrap_or(rest.len());
        Self::new(stem_digest(&rest[..stem_end]), &rest[stem_end..])
    }

    /// Whether the copy found here is surely that of `tail`. Long tails can be made to collide.
    #[inline]
    pub(super) fn is_for(tail: &[u8], key: &[u8]) -> bool {
        tail.len() <= SHORT || key.ends_with(tail)
    }
}

/// Stems come from the program's source, so a digest is enough to tell them apart.
pub(crate) fn stem_digest(stem: &[u8]) -> u64 {
    xxh3_64(stem)
}
