//! Estimates the heap behind a value from the way it serializes.
//!
//! Serde hands over a struct's fields as themselves, so their sizes are exact. It hands over a
//! collection's items behind references, so each value also reports the size it seems to have.
//! Spare capacity, `#[serde(skip)]` fields and the size of variants that do not occur go unseen.

use std::any::type_name;
use std::fmt::Display;
use std::panic::{AssertUnwindSafe, catch_unwind};

use serde::ser::{self, Serialize, Serializer};

use super::Unstorable;

const WORD: usize = size_of::<usize>();
/// A `String`, a `Vec` or a `BTreeMap`, without what it points to.
const HANDLE: usize = 3 * WORD;
/// A date, an id or an address: written as text, but held as numbers.
const FORMATTED: usize = 16;
/// The slots in a node of a `BTreeMap`.
const NODE_SLOTS: usize = 11;
/// Protects the stack. Values that can be stored are far shallower.
const MAX_DEPTH: usize = 512;

/// The size that a value seems to have, without its heap.
type Inline = Result<usize, Unstorable>;

/// About how many bytes of heap `value` owns, with the allocator's overhead.
pub(crate) fn heap_size<T: Serialize>(value: &T) -> usize {
    let mut meter = Meter { heap: 0, depth: 0 };
    // If the walk fails, what it counted until then is the best estimate there is.
    let _ = catch_unwind(AssertUnwindSafe(|| meter.field(value)));
    meter.heap
}

struct Meter {
    heap: usize,
    depth: usize,
}

impl Meter {
    #[inline]
    fn allocate(&mut self, bytes: usize) {
        if bytes > 0 {
            self.heap = self
                .heap
                .saturating_add(((bytes + WORD + 15) & !15).max(4 * WORD));
        }
    }

    #[inline]
    fn visit<T: Serialize + ?Sized>(&mut self, value: &T) -> Inline {
        if self.depth == MAX_DEPTH {
            return Err(Unstorable::TooDeep);
        }
        self.depth += 1;
        let inline = value.serialize(&mut *self);
        self.depth -= 1;
        inline
    }

    /// Visits a value whose true size is known. If it seems much larger, it is behind a `Box`.
    #[inline]
    fn field<T: Serialize + ?Sized>(&mut self, value: &T) -> Inline {
        let seeming = self.visit(value)?;
        if seeming > size_of_val(value) + WORD {
            self.allocate(seeming);
        }
        Ok(size_of_val(value))
    }

    /// Visits an item of a collection.
    #[inline]
    fn item<T: Serialize + ?Sized>(&mut self, value: &T) -> Inline {
        // A JSON value serializes as its bare content, which hides the enum around it.
        let least = if type_name::<T>().ends_with("::Value") {
            HANDLE + WORD
        } else {
            0
        };
        Ok(self.visit(value)?.max(least))
    }

    #[inline]
    fn buffer(&mut self, bytes: &[u8]) -> Inline {
        // Short text right above this frame was formatted on the stack for the occasion.
        let frame = std::ptr::from_ref(&bytes).addr();
        if bytes.len() <= 64 && bytes.as_ptr().addr().abs_diff(frame) < 4096 {
            return Ok(FORMATTED);
        }
        self.allocate(bytes.len());
        Ok(HANDLE)
    }

    #[inline]
    fn open(&mut self, layout: Layout, tag: usize) -> Result<Parts<'_>, Unstorable> {
        Ok(Parts {
            meter: self,
            layout,
            total: tag,
            count: 0,
            widest: 0,
            key: 0,
        })
    }
}

/// How the parts of a value lie in memory.
#[derive(Clone, Copy)]
enum Layout {
    Fields,
    Array,
    HashTable,
    Tree,
}

impl Layout {
    fn of<C>() -> Self {
        match type_name::<C>().split('<').next() {
            Some(path) if path.contains("Hash") => Self::HashTable,
            Some(path) if path.contains("BTree") => Self::Tree,
            _ => Self::Array,
        }
    }
}

struct Parts<'a> {
    meter: &'a mut Meter,
    layout: Layout,
    total: usize,
    count: usize,
    /// Every slot of a collection is as wide as its widest item.
    widest: usize,
    key: usize,
}

impl Parts<'_> {
    #[inline]
    fn field<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<(), Unstorable> {
        self.total += self.meter.field(value)?;
        Ok(())
    }

    #[inline]
    fn key<T: Serialize + ?Sized>(&mut self, key: &T) -> Result<(), Unstorable> {
        // A flattened struct's keys are its field names, which it does not own.
        if !matches!(self.layout, Layout::Fields) {
            self.key = self.meter.item(key)?;
        }
        Ok(())
    }

    #[inline]
    fn item<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<(), Unstorable> {
        let size = self.key + self.meter.item(value)?;
        self.total += size;
        self.widest = self.widest.max(size);
        self.count += 1;
        Ok(())
    }

    #[inline]
    fn close(self) -> Inline {
        let (slots, width, inline) = match self.layout {
            Layout::Fields => return Ok(self.total),
            Layout::Array => (self.count, self.widest, HANDLE),
            Layout::HashTable => {
                let buckets = (self.count * 8 / 7 + 1).next_power_of_two().max(4);
                (buckets, self.widest + 1, 2 * HANDLE)
            }
            Layout::Tree if self.count <= NODE_SLOTS => (NODE_SLOTS, self.widest + 1, HANDLE),
            // Nodes are between half full and full.
            Layout::Tree => (self.count * 3 / 2 + NODE_SLOTS, self.widest + 2, HANDLE),
        };
        if self.count > 0 {
            self.meter.allocate(slots.saturating_mul(width));
        }
        Ok(inline)
    }
}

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
        let tag = if std::mem::needs_drop::<T>() {
            0
        } else {
            align_of_val(value).min(WORD)
        };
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
        self.open(
            if length.is_some() {
                Layout::Tree
            } else {
                Layout::Fields
            },
            0,
        )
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
