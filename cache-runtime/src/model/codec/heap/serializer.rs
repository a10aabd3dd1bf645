//! What each part of serde's data model suggests about memory.

use std::fmt::Display;

use serde::ser::{Serialize, Serializer};

use super::{HANDLE, Inline, Layout, Meter, Tally, WORD};
use crate::model::codec::Unstorable;
use crate::model::compound::{Compound, Open, Parts as _, compound_methods};

macro_rules! scalars {
    ($($method:ident: $type:ty),*) => {$(
        #[inline]
        fn $method(self, _: $type) -> Inline {
            Ok(size_of::<$type>())
        }
    )*};
}

impl<'a> Serializer for &'a mut Meter {
    type Ok = usize;
    type Error = Unstorable;

    scalars!(serialize_i8: i8, serialize_i16: i16, serialize_i32: i32, serialize_i64: i64);
    scalars!(serialize_u8: u8, serialize_u16: u16, serialize_u32: u32, serialize_u64: u64);
    scalars!(serialize_i128: i128, serialize_u128: u128, serialize_f32: f32, serialize_f64: f64);
    scalars!(serialize_bool: bool, serialize_char: char);

    fn serialize_str(self, value: &str) -> Inline {
        self.buffer(value.as_bytes())
    }

    fn collect_str<T: Display + ?Sized>(self, value: &T) -> Inline {
        if std::mem::needs_drop::<T>() {
            self.allocate(value.to_string().len());
        }
        Ok(size_of_val(value).min(HANDLE))
    }

    fn serialize_bytes(self, value: &[u8]) -> Inline {
        self.buffer(value)
    }

    fn serialize_none(self) -> Inline {
        Ok(WORD)
    }

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Inline {
        // A type that owns something has a pointer, whose null stands for `None`.
        let tag = if std::mem::needs_drop::<T>() { 0 } else { align_of_val(value).min(WORD) };
        Ok(self.field(value)? + tag)
    }

    fn serialize_unit(self) -> Inline {
        Ok(0)
    }

    fn serialize_unit_struct(self, _: &str) -> Inline {
        Ok(0)
    }

    fn serialize_unit_variant(self, _: &str, _: u32, _: &str) -> Inline {
        Ok(1)
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, _: &str, value: &T) -> Inline {
        self.field(value)
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        _: &str,
        _: u32,
        _: &str,
        value: &T,
    ) -> Inline {
        Ok(self.field(value)? + align_of_val(value).min(WORD))
    }

    compound_methods!(Tally<'a>);

    fn collect_seq<C: IntoIterator<Item: Serialize>>(self, items: C) -> Inline {
        self.open(Layout::of::<C>(), 0).end_with_items(items)
    }

    fn collect_map<K: Serialize, V: Serialize, C: IntoIterator<Item = (K, V)>>(
        self,
        entries: C,
    ) -> Inline {
        self.open(Layout::of::<C>(), 0).end_with_entries(entries)
    }
}
