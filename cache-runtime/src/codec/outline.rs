//! Digests the structure of a value, and checks its depth on the way.
//!
//! Serde fills gaps without a word: a new `Option` field reads as `None`, and so does
//! `Some(None)`. A value read that way has another outline than the one that was stored.
//!
//! The outline covers the names of types, fields and variants, the kind of each scalar and the
//! number of items. Items and fields are summed, so their order does not count. It is stored, so
//! changing how it is computed turns every existing entry into a miss.

use std::fmt::Display;

use serde::ser::{self, Serialize, Serializer};
use xxhash_rust::xxh3::xxh3_64;

use super::Unstorable;

type Digest = Result<u64, Unstorable>;

/// The outline of `value`.
///
/// With `max_bytes`, the walk stops once the encoding is sure to be longer. The encoder cannot
/// always do that itself, since it buffers collections of unknown length.
#[inline]
pub(super) fn outline<T: Serialize>(
    value: &T,
    max_depth: usize,
    max_bytes: Option<usize>,
) -> Result<u32, Unstorable> {
    let digest = value.serialize(Walk {
        bytes_left: &mut max_bytes.unwrap_or(usize::MAX),
        levels_left: max_depth,
        wrappers_left: max_depth.saturating_add(1).saturating_mul(4),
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
struct Walk<'a> {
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
        *self.bytes_left = self
            .bytes_left
            .checked_sub(bytes)
            .ok_or(Unstorable::TooLarge)?;
        Ok(())
    }

    #[inline]
    fn leaf(mut self, digest: u64, payload: usize) -> Digest {
        self.spend(payload + 1).map(|()| digest)
    }

    #[inline]
    fn wrap<T: Serialize + ?Sized>(self, wrapper: u64, value: &T) -> Digest {
        let wrappers_left = self
            .wrappers_left
            .checked_sub(1)
            .ok_or(Unstorable::TooDeep)?;
        Ok(mix(
            wrapper,
            value.serialize(Self {
                wrappers_left,
                place: Place::Inside,
                ..self
            })?,
        ))
    }

    #[inline]
    fn open(mut self, label: u64, levels: usize) -> Result<Items<'a>, Unstorable> {
        self.spend(1)?;
        self.levels_left = self
            .levels_left
            .checked_sub(levels)
            .ok_or(Unstorable::TooDeep)?;
        self.place = Place::Inside;
        Ok(Items {
            walk: self,
            label,
            sum: 0,
            key: 0,
        })
    }
}

/// The walk inside a collection, a struct or a variant.
struct Items<'a> {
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
        value.serialize(Walk {
            bytes_left: self.walk.bytes_left,
            place,
            ..self.walk
        })
    }

    #[inline]
    fn add(&mut self, key: u64, digest: u64) {
        self.sum = self.sum.wrapping_add(mix(key, digest));
    }

    #[inline]
    fn item<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<(), Unstorable> {
        let digest = self.visit(value, Place::Inside)?;
        self.add(self.key, digest);
        Ok(())
    }

    #[inline]
    fn element<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<(), Unstorable> {
        self.key += 1;
        self.item(value)
    }

    #[inline]
    fn key<T: Serialize + ?Sized>(&mut self, key: &T) -> Result<(), Unstorable> {
        self.key = self.visit(key, self.walk.place)?;
        Ok(())
    }

    #[inline]
    fn field<T: Serialize + ?Sized>(&mut self, name: &str, value: &T) -> Result<(), Unstorable> {
        self.key = label(name);
        self.item(value)
    }
}

macro_rules! scalars {
    ($($method:ident($value:tt: $type:ty) => $kind:expr;)*) => {$(
        #[inline]
        fn $method(self, $value: $type) -> Digest {
            self.leaf($kind as u64, 0)
        }
    )*};
}

/// The sign counts because the decoder casts a negative number into a `u128` without complaint.
#[inline]
fn signed(negative: bool) -> Kind {
    if negative {
        Kind::Negative
    } else {
        Kind::Integer
    }
}

impl<'a> Serializer for Walk<'a> {
    type Ok = u64;
    type Error = Unstorable;
    type SerializeSeq = Items<'a>;
    type SerializeTuple = Items<'a>;
    type SerializeTupleStruct = Items<'a>;
    type SerializeTupleVariant = Items<'a>;
    type SerializeMap = Items<'a>;
    type SerializeStruct = Items<'a>;
    type SerializeStructVariant = Items<'a>;

    scalars! {
        serialize_bool(_: bool) => Kind::Bool;
        serialize_i8(value: i8) => signed(value < 0);
        serialize_i16(value: i16) => signed(value < 0);
        serialize_i32(value: i32) => signed(value < 0);
        serialize_i64(value: i64) => signed(value < 0);
        serialize_i128(value: i128) => signed(value < 0);
        serialize_u8(_: u8) => Kind::Integer;
        serialize_u16(_: u16) => Kind::Integer;
        serialize_u32(_: u32) => Kind::Integer;
        serialize_u64(_: u64) => Kind::Integer;
        serialize_u128(_: u128) => Kind::Integer;
        serialize_f32(_: f32) => Kind::F32;
        serialize_f64(_: f64) => Kind::F64;
        serialize_char(_: char) => Kind::Text;
    }

    #[inline]
    fn serialize_str(self, value: &str) -> Digest {
        let digest = if self.place == Place::FieldName {
            label(value)
        } else {
            Kind::Text as u64
        };
        self.leaf(digest, value.len())
    }

    /// Saves formatting every date and decimal again on each hit.
    #[inline]
    fn collect_str<T: Display + ?Sized>(self, _: &T) -> Digest {
        self.leaf(Kind::Text as u64, 0)
    }

    #[inline]
    fn serialize_bytes(self, value: &[u8]) -> Digest {
        self.leaf(Kind::Bytes as u64, value.len())
    }

    #[inline]
    fn serialize_none(self) -> Digest {
        if self.place == Place::Top {
            return Err(Unstorable::Absent);
        }
        self.leaf(Kind::None as u64, 0)
    }

    #[inline]
    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Digest {
        self.wrap(Kind::Some as u64, value)
    }

    #[inline]
    fn serialize_unit(self) -> Digest {
        self.leaf(Kind::Unit as u64, 0)
    }

    #[inline]
    fn serialize_unit_struct(self, name: &str) -> Digest {
        self.leaf(label(name), 0)
    }

    #[inline]
    fn serialize_unit_variant(self, name: &str, _: u32, variant: &str) -> Digest {
        self.leaf(variant_label(name, variant), variant.len())
    }

    #[inline]
    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, name: &str, value: &T) -> Digest {
        self.wrap(label(name), value)
    }

    #[inline]
    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        name: &str,
        _: u32,
        variant: &str,
        value: &T,
    ) -> Digest {
        let place = match (self.place, name, variant) {
            (Place::Top, "Result", "Err") => return Err(Unstorable::Error),
            (Place::Top, "Result", "Ok") => Place::Top,
            _ => Place::Inside,
        };
        let mut inside = self.open(variant_label(name, variant), 1)?;
        Ok(mix(inside.label, inside.visit(value, place)?))
    }

    #[inline]
    fn serialize_seq(self, _: Option<usize>) -> Result<Items<'a>, Unstorable> {
        self.open(Kind::Sequence as u64, 1)
    }

    #[inline]
    fn serialize_tuple(self, _: usize) -> Result<Items<'a>, Unstorable> {
        self.open(Kind::Sequence as u64, 1)
    }

    #[inline]
    fn serialize_tuple_struct(self, name: &str, _: usize) -> Result<Items<'a>, Unstorable> {
        self.open(label(name), 1)
    }

    #[inline]
    fn serialize_tuple_variant(
        self,
        name: &str,
        _: u32,
        variant: &str,
        _: usize,
    ) -> Result<Items<'a>, Unstorable> {
        self.open(variant_label(name, variant), 2)
    }

    #[inline]
    fn serialize_map(self, length: Option<usize>) -> Result<Items<'a>, Unstorable> {
        let mut entries = self.open(Kind::Map as u64, 1)?;
        if length.is_none() {
            entries.walk.place = Place::FieldName;
        }
        Ok(entries)
    }

    #[inline]
    fn serialize_struct(self, name: &str, _: usize) -> Result<Items<'a>, Unstorable> {
        self.open(label(name), 1)
    }

    #[inline]
    fn serialize_struct_variant(
        self,
        name: &str,
        _: u32,
        variant: &str,
        _: usize,
    ) -> Result<Items<'a>, Unstorable> {
        self.open(variant_label(name, variant), 2)
    }
}

macro_rules! compounds {
    ($($kind:ident { $($method:ident($($name:ident)?) => $add:ident),* $(; $skip:ident)? })*) => {$(
        impl ser::$kind for Items<'_> {
            type Ok = u64;
            type Error = Unstorable;

            $(
                #[inline]
                fn $method<T: Serialize + ?Sized>(
                    &mut self,
                    $($name: &str,)?
                    value: &T,
                ) -> Result<(), Unstorable> {
                    self.$add($($name,)? value)
                }
            )*

            $(
                #[inline]
                fn $skip(&mut self, name: &str) -> Result<(), Unstorable> {
                    self.add(label(name), Kind::Skipped as u64);
                    Ok(())
                }
            )?

            #[inline]
            fn end(self) -> Digest {
                Ok(mix(self.label, self.sum))
            }
        }
    )*};
}

compounds! {
    SerializeSeq { serialize_element() => item }
    SerializeTuple { serialize_element() => element }
    SerializeTupleStruct { serialize_field() => element }
    SerializeTupleVariant { serialize_field() => element }
    SerializeMap { serialize_key() => key, serialize_value() => item }
    SerializeStruct { serialize_field(name) => field; skip_field }
    SerializeStructVariant { serialize_field(name) => field; skip_field }
}
