//! Where a copy is in the index. A hit works it out without putting its whole key together.

use xxhash_rust::xxh3::{xxh3_64, xxh3_128};

use crate::model::key::split_number;

/// A tail this short is its own digest. No key holds a zero byte, so no two give one number.
pub(super) const SHORT: usize = size_of::<u128>();

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct IndexKey {
    /// A digest is enough to tell stems apart, since they come from the program's source.
    stem: u64,
    /// Two long tails can be made to collide, so a hit checks those against the copy's key.
    tail: (u64, u64),
    /// The tail's last segment, if that is a number.
    number: u64,
}

impl IndexKey {
    #[inline]
    pub(super) fn new(stem: u64, (tail, number): (&[u8], u64)) -> Self {
        let tail = match tail.len() {
            ..=SHORT => tail.iter().fold(0, |sum, &byte| sum << 8 | u128::from(byte)),
            // No short tail has the top bit, since keys are ASCII.
            _ => xxh3_128(tail) | 1 << 127,
        };
        Self { stem, tail: (tail as u64, (tail >> 64) as u64), number }
    }

    /// The prefix and its colon take up the first `skip` bytes of `key`.
    pub(super) fn of(key: &[u8], skip: usize) -> Self {
        let rest = key.get(skip..).unwrap_or_default();
        let (stem, tail) = rest.split_at(rest.iter().take_while(|byte| **byte != b':').count());
        Self::new(xxh3_64(stem), split_number(tail))
    }
}
