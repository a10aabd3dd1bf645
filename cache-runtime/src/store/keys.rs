//! A list of keys that takes no allocation for each.

use std::hash::BuildHasher;

use foldhash::fast::FixedState;
use smallvec::SmallVec;

const USUAL_LEN: usize = 48;

/// Keys laid end to end.
#[derive(Default)]
pub(crate) struct Keys {
    text: SmallVec<u8, 96>,
    ends: SmallVec<usize, 2>,
}

impl Keys {
    pub(super) fn with_capacity(keys: usize) -> Self {
        Self {
            text: SmallVec::with_capacity(keys * USUAL_LEN),
            ends: SmallVec::with_capacity(keys),
        }
    }

    #[inline]
    pub(crate) fn push(&mut self, pieces: &[&[u8]]) {
        pieces.iter().for_each(|piece| self.text.extend_from_slice_copy(piece));
        self.ends.push(self.text.len());
    }

    #[inline]
    pub(super) fn append(&mut self, more: &Self) {
        let start = self.text.len();
        self.text.extend_from_slice_copy(&more.text);
        more.ends.iter().for_each(|end| self.ends.push(start + end));
    }

    #[inline]
    pub(super) fn len(&self) -> usize {
        self.ends.len()
    }

    #[inline]
    pub(super) fn get(&self, index: usize) -> &[u8] {
        let start = index.checked_sub(1).map_or(0, |before| self.ends[before]);
        &self.text[start..self.ends[index]]
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &[u8]> {
        (0..self.len()).map(|index| self.get(index))
    }

    #[inline]
    pub(super) fn digest(&self) -> u32 {
        FixedState::default().hash_one(&self.text[..]) as u32
    }
}
