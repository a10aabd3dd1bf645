//! What each part of serde's data model adds to an outline.

use std::fmt::Display;

use serde::ser::{Serialize, Serializer};

use super::{Digest, Items, Kind, Place, Walk, label, mix, variant_label};
use crate::model::codec::Unstorable;
use crate::model::compound::{Compound, Open, compound_methods};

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
    if negative { Kind::Negative } else { Kind::Integer }
}

impl<'a> Serializer for Walk<'a> {
    type Ok = u64;
    type Error = Unstorable;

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
        let digest = if self.place == Place::FieldName { label(value) } else { Kind::Text as u64 };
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

    compound_methods!(Items<'a>);
}

impl<'a> Walk<'a> {
    #[inline]
    fn compound(self, compound: Compound) -> Result<Items<'a>, Unstorable> {
        let mut items = match compound {
            Compound::Sequence | Compound::Tuple => self.open(Kind::Sequence as u64, 1),
            Compound::Map(_) => self.open(Kind::Map as u64, 1),
            Compound::Struct(name) => self.open(label(name), 1),
            Compound::Variant(name, variant) => self.open(variant_label(name, variant), 2),
        }?;
        if let Compound::Map(None) = compound {
            items.walk.place = Place::FieldName;
        }
        Ok(items)
    }
}
