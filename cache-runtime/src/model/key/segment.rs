//! Writes one value as the text of a segment.
//!
//! | value | text |
//! |---|---|
//! | integer, float, bool | `42`, `1.0`, `!nan`, `!inf`, `!-inf`, `true` |
//! | string, char | `alice`, `a%3Ab`; after `~` if it is empty or reads as a number or a bool |
//! | bytes | `!bytes(AQID)` |
//! | unit, option | `!unit`, `!none`, `!some(42)` |
//! | sequence, tuple, set | `(1,2)` |
//! | map | `!map(a=1,b=2)` |
//! | struct | `Unit!`, `Point(1,2)`, `Page(size=10)`; a newtype is its content, unless another type stands for it |
//! | enum | `Sort!Newest`, `Sort!By(name)`, `Sort!Near(x=1,y=2)` |
//!
//! Users' text never holds a raw `~`, `!`, `(`, `)`, `,` or `=`, so each text has one reading.
//! Type names are written because nothing else tells the arms of an untagged enum apart.

use std::fmt::Display;
use std::io::Write as _;

use serde::ser::{self, Serialize, Serializer};

use super::error::{KeyError, MAX_DEPTH};
use super::list::List;
use super::text::{self, Buffer};
use crate::model::compound::{Compound, Open, Parts, compound_methods};

pub(super) type Written = Result<(), KeyError>;

/// The place in a key where one value goes.
pub(super) struct Segment<'a> {
    out: &'a mut Buffer,
    depth: usize,
    /// The value is a tuple whose elements become segments of their own.
    spread: bool,
    /// Takes the value in place of `out` if it is a number that fits.
    number: Option<&'a mut Option<u64>>,
    /// The compiler's name for the value's type.
    declared: &'static str,
}

impl<'a> Segment<'a> {
    #[inline]
    pub(super) fn write<T: Serialize + ?Sized>(
        value: &T,
        out: &'a mut Buffer,
        depth: usize,
        spread: bool,
        number: Option<&'a mut Option<u64>>,
    ) -> Written {
        value.serialize(Self { out, depth, spread, number, declared: std::any::type_name::<T>() })
    }

    #[inline]
    fn raw(self, text: &str) -> Written {
        text::append(self.out, text.as_bytes());
        Ok(())
    }

    #[inline]
    fn inner_depth(&self) -> Result<usize, KeyError> {
        if self.depth < MAX_DEPTH { Ok(self.depth + 1) } else { Err(KeyError::TooDeep) }
    }

    #[inline]
    fn open(self, opening: &str) -> Result<List<'a>, KeyError> {
        let depth = self.inner_depth()?;
        text::append(self.out, opening.as_bytes());
        Ok(List::new(self.out, depth, self.spread))
    }

    #[inline]
    fn compound(self, compound: Compound) -> Result<List<'a>, KeyError> {
        match compound {
            Compound::Tuple if self.spread => self.open(""),
            Compound::Sequence | Compound::Tuple => self.open("("),
            Compound::Map(Some(_)) => self.open("!map("),
            // These are fields, whose order means nothing, and which may come from a `HashMap`. They
            // are sorted by name alone, since the order of a repeated name may well mean something.
            Compound::Map(None) => Ok(self
                .open("!map(")?
                .sorted_by(|entry| entry.split(|byte| *byte == b'=').next().unwrap_or(entry))),
            Compound::Struct(name) => self.named(name).open("("),
            Compound::Variant(name, variant) => self.variant(name, variant).open("("),
        }
    }

    #[inline]
    fn named(self, name: &str) -> Self {
        text::string(self.out, name);
        self
    }

    #[inline]
    fn variant(self, name: &str, variant: &str) -> Self {
        text::string(self.out, name);
        self.out.push(b'!');
        self.named(variant)
    }
}

/// Whether a type, behind any references and smart pointers, has this name.
#[inline]
fn is_called(mut declared: &str, name: &str) -> bool {
    loop {
        let bare = declared.trim_start_matches('&').trim_start_matches("mut ");
        let (path, inner) = bare.split_once('<').unwrap_or((bare, ""));
        match path.trim_end_matches('>').rsplit(':').next() {
            Some("Box" | "Rc" | "Arc" | "Cow") => declared = inner.trim_start_matches("'_, "),
            last => return last == Some(name),
        }
    }
}

macro_rules! integers {
    ($($method:ident: $int:ty),*) => {$(
        #[inline]
        fn $method(self, value: $int) -> Written {
            match (self.number, u64::try_from(value)) {
                (Some(number), Ok(value)) => *number = Some(value),
                _ => text::append(self.out, itoa::Buffer::new().format(value).as_bytes()),
            }
            Ok(())
        }
    )*};
}

impl<'a> Serializer for Segment<'a> {
    type Ok = ();
    type Error = KeyError;

    integers!(serialize_i8: i8, serialize_i16: i16, serialize_i32: i32, serialize_i64: i64);
    integers!(serialize_u8: u8, serialize_u16: u16, serialize_u32: u32, serialize_u64: u64);
    integers!(serialize_i128: i128, serialize_u128: u128);

    #[inline]
    fn serialize_bool(self, value: bool) -> Written {
        self.raw(if value { "true" } else { "false" })
    }

    fn serialize_f32(self, value: f32) -> Written {
        self.serialize_f64(value.into())
    }

    fn serialize_f64(self, value: f64) -> Written {
        if value.is_nan() {
            return self.raw("!nan");
        }
        let mark = if value.is_infinite() { "!" } else { "" };
        let point = if value.fract() == 0.0 { ".0" } else { "" };
        write!(self.out, "{mark}{value}{point}").map_err(ser::Error::custom)
    }

    #[inline]
    fn serialize_char(self, value: char) -> Written {
        self.serialize_str(value.encode_utf8(&mut [0; 4]))
    }

    #[inline]
    fn serialize_str(self, value: &str) -> Written {
        text::string(self.out, value);
        Ok(())
    }

    fn collect_str<T: Display + ?Sized>(self, value: &T) -> Written {
        // A date or an address fits without allocating.
        let mut shown = Buffer::new();
        write!(shown, "{value}").map_err(|_| KeyError::Unserializable)?;
        self.serialize_str(str::from_utf8(&shown).map_err(|_| KeyError::Unserializable)?)
    }

    fn serialize_bytes(self, value: &[u8]) -> Written {
        text::append(self.out, b"!bytes(");
        text::base64(self.out, value);
        self.raw(")")
    }

    #[inline]
    fn serialize_none(self) -> Written {
        self.raw("!none")
    }

    #[inline]
    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Written {
        self.open("!some(")?.only(value)
    }

    #[inline]
    fn serialize_unit(self) -> Written {
        self.raw("!unit")
    }

    fn serialize_unit_struct(self, name: &str) -> Written {
        self.named(name).raw("!")
    }

    fn serialize_unit_variant(self, name: &str, _: u32, variant: &str) -> Written {
        self.variant(name, variant);
        Ok(())
    }

    #[inline]
    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, name: &str, value: &T) -> Written {
        // Anything else that writes itself as this newtype may be an untagged enum of several.
        if !is_called(self.declared, name) {
            return self.named(name).open("(")?.only(value);
        }
        let depth = self.inner_depth()?;
        Self::write(value, self.out, depth, self.spread, self.number)
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        name: &str,
        _: u32,
        variant: &str,
        value: &T,
    ) -> Written {
        self.variant(name, variant).open("(")?.only(value)
    }

    compound_methods!(List<'a>);

    fn collect_seq<C: IntoIterator<Item: Serialize>>(self, items: C) -> Written {
        self.open("(")?.for_collection::<C>().end_with_items(items)
    }

    fn collect_map<K: Serialize, V: Serialize, C: IntoIterator<Item = (K, V)>>(
        self,
        entries: C,
    ) -> Written {
        self.open("!map(")?.for_collection::<C>().end_with_entries(entries)
    }
}
