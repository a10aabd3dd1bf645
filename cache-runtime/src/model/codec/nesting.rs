//! Bounds the nesting that the decoder's own limit does not count.
//!
//! That is the maps around enums, and `Some` and newtypes. Those two are read without consuming
//! input, so `struct Chain(Option<Box<Chain>>)` would recurse for ever on any byte but nil.

use std::fmt;

use serde::de::{
    DeserializeSeed, Deserializer, EnumAccess, Error, MapAccess, SeqAccess, VariantAccess, Visitor,
};

/// How many `Some`s and newtypes may lie around any one value.
pub(super) fn max_wrappers(max_depth: usize) -> usize {
    max_depth.saturating_add(1).saturating_mul(4)
}

/// A deserializer, or one of the things that it hands on, with how many more such levels it may enter.
pub(super) struct Counted<T>(T, usize);

impl<T> Counted<T> {
    #[inline]
    pub(super) fn new(deserializer: T, max_depth: usize) -> Self {
        Self(deserializer, max_wrappers(max_depth).saturating_add(max_depth))
    }
}

/// Methods that end in a visitor.
macro_rules! with_visitor {
    ($error:ty; $($method:ident($($name:ident: $type:ty),*))*) => {$(
        #[inline]
        fn $method<V: Visitor<'de>>(self, $($name: $type,)* visitor: V) -> Result<V::Value, $error> {
            self.0.$method($($name,)* Counted(visitor, self.1))
        }
    )*};
}

impl<'de, D: Deserializer<'de>> Deserializer<'de> for Counted<D> {
    type Error = D::Error;

    with_visitor! {
        D::Error;
        deserialize_any() deserialize_ignored_any() deserialize_identifier() deserialize_bool()
        deserialize_i8() deserialize_i16() deserialize_i32() deserialize_i64() deserialize_i128()
        deserialize_u8() deserialize_u16() deserialize_u32() deserialize_u64() deserialize_u128()
        deserialize_f32() deserialize_f64() deserialize_char() deserialize_str()
        deserialize_string() deserialize_bytes() deserialize_byte_buf() deserialize_option()
        deserialize_unit() deserialize_seq() deserialize_map()
        deserialize_unit_struct(name: &'static str)
        deserialize_newtype_struct(name: &'static str)
        deserialize_tuple(length: usize)
        deserialize_tuple_struct(name: &'static str, length: usize)
        deserialize_struct(name: &'static str, fields: &'static [&'static str])
        deserialize_enum(name: &'static str, variants: &'static [&'static str])
    }

    #[inline]
    fn is_human_readable(&self) -> bool {
        self.0.is_human_readable()
    }
}

macro_rules! scalars {
    ($($method:ident($($type:ty)?))*) => {$(scalars!(@one $method $(value: $type)?);)*};
    (@one $method:ident $($value:ident: $type:ty)?) => {
        #[inline]
        fn $method<E: Error>(self $(, $value: $type)?) -> Result<V::Value, E> {
            self.0.$method($($value)?)
        }
    };
}

macro_rules! nested {
    ($($method:ident($access:ident) costs $cost:literal)*) => {$(
        #[inline]
        fn $method<A: $access<'de>>(self, inner: A) -> Result<V::Value, A::Error> {
            let Some(left) = self.1.checked_sub($cost) else { return Err(Error::custom("too deep")) };
            self.0.$method(Counted(inner, left))
        }
    )*};
}

impl<'de, V: Visitor<'de>> Visitor<'de> for Counted<V> {
    type Value = V::Value;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.expecting(formatter)
    }

    scalars! {
        visit_none() visit_unit() visit_bool(bool) visit_f32(f32) visit_f64(f64) visit_char(char)
        visit_i8(i8) visit_i16(i16) visit_i32(i32) visit_i64(i64) visit_i128(i128)
        visit_u8(u8) visit_u16(u16) visit_u32(u32) visit_u64(u64) visit_u128(u128)
        visit_str(&str) visit_borrowed_str(&'de str) visit_string(String)
        visit_bytes(&[u8]) visit_borrowed_bytes(&'de [u8]) visit_byte_buf(Vec<u8>)
    }

    nested! {
        visit_some(Deserializer) costs 1
        visit_newtype_struct(Deserializer) costs 1
        visit_seq(SeqAccess) costs 0
        visit_map(MapAccess) costs 0
        visit_enum(EnumAccess) costs 1
    }
}

impl<'de, S: DeserializeSeed<'de>> DeserializeSeed<'de> for Counted<S> {
    type Value = S::Value;

    #[inline]
    fn deserialize<D: Deserializer<'de>>(self, inner: D) -> Result<S::Value, D::Error> {
        self.0.deserialize(Counted(inner, self.1))
    }
}

/// Methods that take a seed.
macro_rules! with_seed {
    ($($method:ident -> $output:ty;)*) => {$(
        #[inline]
        fn $method<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<$output, A::Error> {
            self.0.$method(Counted(seed, self.1))
        }
    )*

        #[inline]
        fn size_hint(&self) -> Option<usize> {
            self.0.size_hint()
        }
    };
}

impl<'de, A: SeqAccess<'de>> SeqAccess<'de> for Counted<A> {
    type Error = A::Error;

    with_seed! {
        next_element_seed -> Option<S::Value>;
    }
}

impl<'de, A: MapAccess<'de>> MapAccess<'de> for Counted<A> {
    type Error = A::Error;

    with_seed! {
        next_key_seed -> Option<S::Value>;
        next_value_seed -> S::Value;
    }
}

impl<'de, A: EnumAccess<'de>> EnumAccess<'de> for Counted<A> {
    type Error = A::Error;
    type Variant = Counted<A::Variant>;

    #[inline]
    fn variant_seed<S: DeserializeSeed<'de>>(
        self,
        seed: S,
    ) -> Result<(S::Value, Self::Variant), A::Error> {
        let (name, content) = self.0.variant_seed(seed)?;
        Ok((name, Counted(content, self.1)))
    }
}

impl<'de, A: VariantAccess<'de>> VariantAccess<'de> for Counted<A> {
    type Error = A::Error;

    #[inline]
    fn unit_variant(self) -> Result<(), A::Error> {
        self.0.unit_variant()
    }

    #[inline]
    fn newtype_variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<S::Value, A::Error> {
        self.0.newtype_variant_seed(Counted(seed, self.1))
    }

    with_visitor! {
        A::Error;
        tuple_variant(length: usize)
        struct_variant(fields: &'static [&'static str])
    }
}
