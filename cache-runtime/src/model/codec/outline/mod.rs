//! Digests the structure of a value, and checks its depth on the way.
//!
//! Serde fills gaps without a word: a new `Option` field reads as `None`, and so does
//! `Some(None)`. A value read that way has another outline than the one that was stored.
//!
//! The outline covers the names of types, fields and variants, the kind of each scalar and the
//! number of items. Items and fields are summed, so their order does not count. It is stored, so
//! changing how it is computed turns every existing entry into a miss.

mod serializer;

use serde::Serialize;
use xxhash_rust::xxh3::xxh3_64;

use super::{Unstorable, nesting};
use crate::model::compound::{Part, Parts};

pub(super) type Digest = Result<u64, Unstorable>;

/// The outline of the value that `serialize` serializes.
///
/// The walk stops once the encoding is sure to be longer than `max_bytes`. The encoder cannot
/// always do that itself, since it buffers collections of unknown length.
pub(super) fn outline(
    serialize: impl FnOnce(Walk<'_>) -> Digest,
    max_depth: usize,
    mut max_bytes: usize,
) -> Result<u32, Unstorable> {
    let digest = serialize(Walk {
        bytes_left: &mut max_bytes,
        levels_left: max_depth,
        wrappers_left: nesting::max_wrappers(max_depth),
        place: Place::Top,
    })?;
    Ok((mix(digest, 0) >> 32) as u32)
}

#[derive(Clone, Copy)]
enum Kind {
    Bool = 1,
    Integer = 2,
    Negative = 3,
    F32 = 4,
    F64 = 5,
    Text = 6,
    Bytes = 7,
    Unit = 8,
    None = 9,
    Some = 10,
    Sequence = 11,
    Map = 12,
    Skipped = 13,
}

#[derive(Clone, Copy, PartialEq)]
enum Place {
    /// The function's result, or what its `Ok` holds.
    Top,
    /// A key in a map of unknown length, which is how a flattened struct writes its field names.
    FieldName,
    Inside,
}

/// Combines two digests. Not linear, so that sums of the results do not cancel.
#[inline]
fn mix(outer: u64, inner: u64) -> u64 {
    let product =
        u128::from(outer ^ 0x9E37_79B9_7F4A_7C15) * u128::from(inner ^ 0xD6E8_FEB8_6659_FD93);
    (product >> 64) as u64 ^ product as u64
}

#[inline]
fn label(name: &str) -> u64 {
    xxh3_64(name.as_bytes())
}

#[inline]
fn variant_label(name: &str, variant: &str) -> u64 {
    mix(label(name), label(variant))
}

/// The walk at one value.
pub(super) struct Walk<'a> {
    bytes_left: &'a mut usize,
    /// Counts what MessagePack nests, so that the decoder accepts whatever this does.
    levels_left: usize,
    /// Counts `Some` and newtypes, which take stack but leave no trace in the bytes.
    wrappers_left: usize,
    place: Place,
}

impl<'a> Walk<'a> {
    #[inline]
    fn spend(&mut self, bytes: usize) -> Result<(), Unstorable> {
        *self.bytes_left = self.bytes_left.checked_sub(bytes).ok_or(Unstorable::TooLarge)?;
        Ok(())
    }

    #[inline]
    fn leaf(mut self, digest: u64, payload: usize) -> Digest {
        self.spend(payload + 1).map(|()| digest)
    }

    #[inline]
    fn wrap<T: Serialize + ?Sized>(self, wrapper: u64, value: &T) -> Digest {
        let wrappers_left = self.wrappers_left.checked_sub(1).ok_or(Unstorable::TooDeep)?;
        Ok(mix(wrapper, value.serialize(Self { wrappers_left, place: Place::Inside, ..self })?))
    }

    #[inline]
    fn open(mut self, label: u64, levels: usize) -> Result<Items<'a>, Unstorable> {
        self.spend(1)?;
        self.levels_left = self.levels_left.checked_sub(levels).ok_or(Unstorable::TooDeep)?;
        self.place = Place::Inside;
        Ok(Items { walk: self, label, sum: 0, key: 0 })
    }
}

/// The walk inside a collection, a struct or a variant.
pub(super) struct Items<'a> {
    /// Its `place` is that of a map's keys.
    walk: Walk<'a>,
    label: u64,
    sum: u64,
    /// What the next item is filed under: its position in a tuple, or its key in a map.
    key: u64,
}

impl Items<'_> {
    #[inline]
    fn visit<T: Serialize + ?Sized>(&mut self, value: &T, place: Place) -> Digest {
        value.serialize(Walk { bytes_left: self.walk.bytes_left, place, ..self.walk })
    }

    #[inline]
    fn add(&mut self, key: u64, digest: u64) {
        self.sum = self.sum.wrapping_add(mix(key, digest));
    }
}

impl Parts for Items<'_> {
    type Ok = u64;
    type Error = Unstorable;

    #[inline]
    fn part<T: Serialize + ?Sized>(&mut self, part: Part, value: &T) -> Result<(), Unstorable> {
        match part {
            Part::MapKey => return self.visit(value, self.walk.place).map(|key| self.key = key),
            Part::Unnamed => self.key += 1,
            Part::Named(name) => self.key = label(name),
            Part::Item | Part::MapValue => {}
        }
        self.visit(value, Place::Inside).map(|digest| self.add(self.key, digest))
    }

    #[inline]
    fn skipped(&mut self, name: &'static str) {
        self.add(label(name), Kind::Skipped as u64);
    }

    #[inline]
    fn end(self) -> Digest {
        Ok(mix(self.label, self.sum))
    }
}
