//! What each part of serde's data model suggests about memory.

use std::fmt::Display;

use serde::ser::{self, Serialize, Serializer};

use super::{HANDLE, Inline, Layout, Meter, Parts, WORD};
use crate::model::codec::Unstorable;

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
    type SerializeSeq = Parts<'a>;
    type SerializeTuple = Parts<'a>;
    type SerializeTupleStruct = Parts<'a>;
    type SerializeTupleVariant = Parts<'a>;
    type SerializeMap = Parts<'a>;
    type SerializeStruct = Parts<'a>;
    type SerializeStructVariant = Parts<'a>;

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

    fn serialize_seq(self, _: Option<usize>) -> Result<Parts<'a>, Unstorable> {
        self.open(Layout::Array, 0)
    }

    fn serialize_tuple(self, _: usize) -> Result<Parts<'a>, Unstorable> {
        self.open(Layout::Fields, 0)
    }

    fn serialize_tuple_struct(self, _: &str, _: usize) -> Result<Parts<'a>, Unstorable> {
        self.open(Layout::Fields, 0)
    }

    fn serialize_tuple_variant(
        self,
        _: &str,
        _: u32,
        _: &str,
        _: usize,
    ) -> Result<Parts<'a>, Unstorable> {
        self.open(Layout::Fields, WORD)
    }

    /// Without a length this is a flattened struct. With one it is most often a JSON object.
    fn serialize_map(self, length: Option<usize>) -> Result<Parts<'a>, Unstorable> {
        self.open(if length.is_some() { Layout::Tree } else { Layout::Fields }, 0)
    }

    fn serialize_struct(self, _: &str, _: usize) -> Result<Parts<'a>, Unstorable> {
        self.open(Layout::Fields, 0)
    }

    fn serialize_struct_variant(
        self,
        _: &str,
        _: u32,
        _: &str,
        _: usize,
    ) -> Result<Parts<'a>, Unstorable> {
        self.open(Layout::Fields, WORD)
    }

    fn collect_seq<C: IntoIterator<Item: Serialize>>(self, items: C) -> Inline {
        let mut parts = self.open(Layout::of::<C>(), 0)?;
        items.into_iter().try_for_each(|item| parts.item(&item))?;
        parts.close()
    }

    fn collect_map<K: Serialize, V: Serialize, C: IntoIterator<Item = (K, V)>>(
        self,
        entries: C,
    ) -> Inline {
        let mut parts = self.open(Layout::of::<C>(), 0)?;
        for (key, value) in entries {
            parts.key(&key)?;
            parts.item(&value)?;
        }
        parts.close()
    }
}

macro_rules! compounds {
    ($($kind:ident { $($method:ident($($name:ty)?) => $add:ident),* $(; $skip:ident)? })*) => {$(
        impl ser::$kind for Parts<'_> {
            type Ok = usize;
            type Error = Unstorable;

            $(
                #[inline]
                fn $method<T: Serialize + ?Sized>(
                    &mut self,
                    $(_: $name,)?
                    value: &T,
                ) -> Result<(), Unstorable> {
                    self.$add(value)
                }
            )*

            $(
                /// What is left out is usually an empty `Option`, `String` or `Vec`.
                fn $skip(&mut self, _: &str) -> Result<(), Unstorable> {
                    self.total += HANDLE;
                    Ok(())
                }
            )?

            #[inline]
            fn end(self) -> Inline {
                self.close()
            }
        }
    )*};
}

compounds! {
    SerializeSeq { serialize_element() => item }
    SerializeTuple { serialize_element() => field }
    SerializeTupleStruct { serialize_field() => field }
    SerializeTupleVariant { serialize_field() => field }
    SerializeMap { serialize_key() => key, serialize_value() => item }
    SerializeStruct { serialize_field(&str) => field; skip_field }
    SerializeStructVariant { serialize_field(&str) => field; skip_field }
}
