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

use std::fmt::{self, Display, Write as _};
use std::io::Write as _;

use serde::ser::{self, Serialize, Serializer};

use super::error::{KeyError, MAX_DEPTH};
use super::list::{Entries, List};
use super::text::{self, Buffer};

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

/// Gathers `Display` output, which for a date or an address fits without allocating.
struct Displayed(Buffer);

impl fmt::Write for Displayed {
    fn write_str(&mut self, part: &str) -> fmt::Result {
        text::append(&mut self.0, part.as_bytes());
        Ok(())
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
    type SerializeSeq = List<'a>;
    type SerializeTuple = List<'a>;
    type SerializeTupleStruct = List<'a>;
    type SerializeTupleVariant = List<'a>;
    type SerializeMap = Entries<'a>;
    type SerializeStruct = List<'a>;
    type SerializeStructVariant = List<'a>;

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
        let mut shown = Displayed(Buffer::new());
        write!(shown, "{value}").map_err(|_| KeyError::Unserializable)?;
        self.serialize_str(str::from_utf8(&shown.0).map_err(|_| KeyError::Unserializable)?)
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

    #[inline]
    fn serialize_seq(self, _: Option<usize>) -> Result<List<'a>, KeyError> {
        self.open("(")
    }

    #[inline]
    fn serialize_tuple(self, _: usize) -> Result<List<'a>, KeyError> {
        let opening = if self.spread { "" } else { "(" };
        self.open(opening)
    }

    fn serialize_tuple_struct(self, name: &str, _: usize) -> Result<List<'a>, KeyError> {
        self.named(name).open("(")
    }

    fn serialize_tuple_variant(
        self,
        name: &str,
        _: u32,
        variant: &str,
        _: usize,
    ) -> Result<List<'a>, KeyError> {
        self.variant(name, variant).open("(")
    }

    fn serialize_map(self, length: Option<usize>) -> Result<Entries<'a>, KeyError> {
        Ok(Entries::new(self.open("!map(")?, length))
    }

    fn serialize_struct(self, name: &str, _: usize) -> Result<List<'a>, KeyError> {
        self.named(name).open("(")
    }

    fn serialize_struct_variant(
        self,
        name: &str,
        _: u32,
        variant: &str,
        _: usize,
    ) -> Result<List<'a>, KeyError> {
        self.variant(name, variant).open("(")
    }

    fn collect_seq<C: IntoIterator<Item: Serialize>>(self, items: C) -> Written {
        self.open("(")?.collect(items, |list, item| list.item(&item))
    }

    fn collect_map<K: Serialize, V: Serialize, C: IntoIterator<Item = (K, V)>>(
        self,
        entries: C,
    ) -> Written {
        self.open("!map(")?.collect(entries, |list, (key, value)| list.entry(&key, &value))
    }
}
