//! Serde's seven kinds of compound value, folded into one method and one trait.
//!
//! Keys, outlines and heap sizes are each worked out by a `Serializer`, and this is the part that
//! would otherwise stand in all three.

use serde::ser::{self, Serialize};

/// With the name of its type, and of its variant.
#[derive(Clone, Copy)]
pub(crate) enum Compound {
    Sequence,
    Tuple,
    /// One of unknown length is how serde writes a struct with `#[serde(flatten)]`.
    Map(Option<usize>),
    /// With named or unnamed fields, as is a variant.
    Struct(&'static str),
    Variant(&'static str, &'static str),
}

/// Where a part stands in its compound.
#[derive(Clone, Copy)]
pub(crate) enum Part {
    Item,
    Unnamed,
    Named(&'static str),
    MapKey,
    MapValue,
}

/// Takes the parts of one compound.
pub(crate) trait Parts: Sized {
    type Ok;
    type Error: ser::Error;

    fn part<T: Serialize + ?Sized>(&mut self, part: Part, value: &T) -> Result<(), Self::Error>;

    /// A field that `skip_serializing_if` has left out.
    fn skipped(&mut self, _name: &'static str) {}

    fn end(self) -> Result<Self::Ok, Self::Error>;

    #[inline]
    fn end_with_items(
        mut self,
        items: impl IntoIterator<Item: Serialize>,
    ) -> Result<Self::Ok, Self::Error> {
        items.into_iter().try_for_each(|item| self.part(Part::Item, &item))?;
        self.end()
    }

    #[inline]
    fn end_with_entries<K: Serialize, V: Serialize>(
        mut self,
        entries: impl IntoIterator<Item = (K, V)>,
    ) -> Result<Self::Ok, Self::Error> {
        for (key, value) in entries {
            self.part(Part::MapKey, &key)?;
            self.part(Part::MapValue, &value)?;
        }
        self.end()
    }
}

/// Gives [`Parts`] serde's traits.
pub(crate) struct Open<P>(pub(crate) P);

/// The compound methods of a `Serializer`, from its own `compound(Compound) -> Result<$parts, _>`.
macro_rules! compound_methods {
    ($parts:ty) => {
        compound_methods! { $parts;
            SerializeSeq serialize_seq(_length: Option<usize>) => Compound::Sequence;
            SerializeTuple serialize_tuple(_length: usize) => Compound::Tuple;
            SerializeMap serialize_map(length: Option<usize>) => Compound::Map(length);
            SerializeStruct serialize_struct(name: &'static str, _length: usize) => Compound::Struct(name);
            SerializeTupleStruct serialize_tuple_struct(name: &'static str, _length: usize) => Compound::Struct(name);
            SerializeStructVariant serialize_struct_variant(name: &'static str, _index: u32, variant: &'static str, _length: usize)
                => Compound::Variant(name, variant);
            SerializeTupleVariant serialize_tuple_variant(name: &'static str, _index: u32, variant: &'static str, _length: usize)
                => Compound::Variant(name, variant);
        }
    };
    ($parts:ty; $($kind:ident $method:ident($($name:ident: $type:ty),*) => $compound:expr;)*) => {$(
        type $kind = Open<$parts>;

        #[inline]
        fn $method(self, $($name: $type),*) -> Result<Self::$kind, Self::Error> {
            self.compound($compound).map(Open)
        }
    )*};
}
pub(crate) use compound_methods;

macro_rules! compound_traits {
    ($($kind:ident { $($method:ident($($name:ident)?) => $part:expr),* $(; $skip:ident)? })*) => {$(
        impl<P: Parts> ser::$kind for Open<P> {
            type Ok = P::Ok;
            type Error = P::Error;

            $(
                #[inline]
                fn $method<T: Serialize + ?Sized>(&mut self, $($name: &'static str,)? value: &T) -> Result<(), P::Error> {
                    self.0.part($part, value)
                }
            )*

            $(
                #[inline]
                fn $skip(&mut self, name: &'static str) -> Result<(), P::Error> {
                    self.0.skipped(name);
                    Ok(())
                }
            )?

            #[inline]
            fn end(self) -> Result<P::Ok, P::Error> {
                self.0.end()
            }
        }
    )*};
}

compound_traits! {
    SerializeSeq { serialize_element() => Part::Item }
    SerializeTuple { serialize_element() => Part::Unnamed }
    SerializeTupleStruct { serialize_field() => Part::Unnamed }
    SerializeTupleVariant { serialize_field() => Part::Unnamed }
    SerializeMap { serialize_key() => Part::MapKey, serialize_value() => Part::MapValue }
    SerializeStruct { serialize_field(name) => Part::Named(name); skip_field }
    SerializeStructVariant { serialize_field(name) => Part::Named(name); skip_field }
}
