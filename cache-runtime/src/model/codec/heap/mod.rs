//! Estimates the heap behind a value from the way it serializes.
//!
//! Serde hands over a struct's fields as themselves, so their sizes are exact. It hands over a
//! collection's items behind references, so each value also reports the size it seems to have.
//! Spare capacity, `#[serde(skip)]` fields and the size of variants that do not occur go unseen.

mod serializer;

use std::any::type_name;
use std::panic::{AssertUnwindSafe, catch_unwind};

use serde::Serialize;

use super::Unstorable;
use crate::model::compound::{Compound, Part, Parts};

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
    fn allocate(&mut self, bytes: usize) {
        if bytes > 0 {
            self.heap = self.heap.saturating_add(((bytes + WORD + 15) & !15).max(4 * WORD));
        }
    }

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
    fn field<T: Serialize + ?Sized>(&mut self, value: &T) -> Inline {
        let seeming = self.visit(value)?;
        if seeming > size_of_val(value) + WORD {
            self.allocate(seeming);
        }
        Ok(size_of_val(value))
    }

    /// Visits an item of a collection.
    fn item<T: Serialize + ?Sized>(&mut self, value: &T) -> Inline {
        // A JSON value serializes as its bare content, which hides the enum around it.
        let least = if type_name::<T>().ends_with("::Value") { HANDLE + WORD } else { 0 };
        Ok(self.visit(value)?.max(least))
    }

    fn buffer(&mut self, bytes: &[u8]) -> Inline {
        // Short text right above this frame was formatted on the stack for the occasion.
        let frame = std::ptr::from_ref(&bytes).addr();
        if bytes.len() <= 64 && bytes.as_ptr().addr().abs_diff(frame) < 4096 {
            return Ok(FORMATTED);
        }
        self.allocate(bytes.len());
        Ok(HANDLE)
    }

    fn compound(&mut self, compound: Compound) -> Result<Tally<'_>, Unstorable> {
        Ok(match compound {
            Compound::Sequence => self.open(Layout::Array, 0),
            // This is most often a JSON object.
            Compound::Map(Some(_)) => self.open(Layout::Tree, 0),
            Compound::Variant(..) => self.open(Layout::Fields, WORD),
            _ => self.open(Layout::Fields, 0),
        })
    }

    fn open(&mut self, layout: Layout, tag: usize) -> Tally<'_> {
        Tally { meter: self, layout, total: tag, count: 0, widest: 0, key: 0 }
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

struct Tally<'a> {
    meter: &'a mut Meter,
    layout: Layout,
    total: usize,
    count: usize,
    /// Every slot of a collection is as wide as its widest item.
    widest: usize,
    key: usize,
}

impl Parts for Tally<'_> {
    type Ok = usize;
    type Error = Unstorable;

    fn part<T: Serialize + ?Sized>(&mut self, part: Part, value: &T) -> Result<(), Unstorable> {
        match part {
            Part::Unnamed | Part::Named(_) => self.total += self.meter.field(value)?,
            // A flattened struct's keys are its field names, which it does not own.
            Part::MapKey if matches!(self.layout, Layout::Fields) => {}
            Part::MapKey => self.key = self.meter.item(value)?,
            Part::Item | Part::MapValue => {
                let size = self.key + self.meter.item(value)?;
                self.total += size;
                self.widest = self.widest.max(size);
                self.count += 1;
            }
        }
        Ok(())
    }

    /// What is left out is usually an empty `Option`, `String` or `Vec`.
    fn skipped(&mut self, _: &'static str) {
        self.total += HANDLE;
    }

    fn end(self) -> Inline {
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
