//! Writes the items of a compound value within a segment.

use std::ops::Range;

use serde::ser::{self, Serialize};
use smallvec::SmallVec;

use super::KeyError;
use super::segment::{Segment, Written};
use super::text::{self, Buffer};
use super::unordered::is_unordered;

/// An open pair of parentheses.
pub(super) struct List<'a> {
    out: &'a mut Buffer,
    depth: usize,
    spread: bool,
    started: bool,
}

impl<'a> List<'a> {
    #[inline]
    pub(super) fn new(out: &'a mut Buffer, depth: usize, spread: bool) -> Self {
        Self { out, depth, spread, started: false }
    }

    #[inline]
    fn value<T: Serialize + ?Sized>(&mut self, value: &T) -> Written {
        Segment::write(value, self.out, self.depth, false, None)
    }

    #[inline]
    pub(super) fn item<T: Serialize + ?Sized>(&mut self, item: &T) -> Written {
        if std::mem::replace(&mut self.started, true) {
            self.out.push(if self.spread { b':' } else { b',' });
        }
        self.value(item)
    }

    #[inline]
    fn assign<T: Serialize + ?Sized>(&mut self, value: &T) -> Written {
        self.out.push(b'=');
        self.value(value)
    }

    #[inline]
    pub(super) fn entry<K: Serialize + ?Sized, V: Serialize + ?Sized>(
        &mut self,
        key: &K,
        value: &V,
    ) -> Written {
        self.item(key)?;
        self.assign(value)
    }

    #[inline]
    fn close(self) -> Written {
        if !self.spread {
            self.out.push(b')');
        }
        Ok(())
    }

    #[inline]
    pub(super) fn only<T: Serialize + ?Sized>(mut self, item: &T) -> Written {
        self.item(item)?;
        self.close()
    }

    /// Writes a whole collection, sorted by its items' text if it has no order of its own.
    #[inline]
    pub(super) fn collect<C: IntoIterator>(
        mut self,
        items: C,
        write: impl Fn(&mut Self, C::Item) -> Written,
    ) -> Written {
        if is_unordered::<C>() {
            let mut spans = SmallVec::<Range<usize>, 8>::new();
            for item in items {
                let start = self.out.len() + usize::from(self.started);
                write(&mut self, item)?;
                spans.push(start..self.out.len());
            }
            sort(self.out, &mut spans, |item| item);
        } else {
            items.into_iter().try_for_each(|item| write(&mut self, item))?;
        }
        self.close()
    }
}

/// The entries of a map that are handed over one by one.
pub(super) struct Entries<'a> {
    list: List<'a>,
    /// Where each entry is, if they are to be sorted.
    spans: Option<Vec<Range<usize>>>,
}

impl<'a> Entries<'a> {
    /// A map of unknown length is how serde writes a struct with `#[serde(flatten)]`. Those are
    /// fields, whose order means nothing, and which may come from a `HashMap`.
    pub(super) fn new(list: List<'a>, length: Option<usize>) -> Self {
        Self { list, spans: length.is_none().then(Vec::new) }
    }
}

impl ser::SerializeMap for Entries<'_> {
    type Ok = ();
    type Error = KeyError;

    fn serialize_key<T: Serialize + ?Sized>(&mut self, key: &T) -> Written {
        let start = self.list.out.len() + usize::from(self.list.started);
        if let Some(spans) = &mut self.spans {
            spans.push(start..start);
        }
        self.list.item(key)
    }

    fn serialize_value<T: Serialize + ?Sized>(&mut self, value: &T) -> Written {
        self.list.assign(value)?;
        if let Some(span) = self.spans.as_mut().and_then(|spans| spans.last_mut()) {
            span.end = self.list.out.len();
        }
        Ok(())
    }

    fn end(self) -> Written {
        if let Some(mut spans) = self.spans {
            // By name alone, since the order of a repeated name may well mean something.
            sort(self.list.out, &mut spans, |entry| {
                entry.split(|byte| *byte == b'=').next().unwrap_or(entry)
            });
        }
        self.list.close()
    }
}

/// Sorts the comma-separated items that end `out`. Those that tie keep their order.
fn sort(out: &mut Buffer, spans: &mut [Range<usize>], by: fn(&[u8]) -> &[u8]) {
    let [Range { start, .. }, _, ..] = *spans else {
        return;
    };
    let unsorted = Buffer::from(&out[start..]);
    let item = |span: &Range<usize>| &unsorted[span.start - start..span.end - start];
    spans.sort_by_key(|span| by(item(span)));
    out.truncate(start);
    for span in spans.iter() {
        text::append(out, item(span));
        out.push(b',');
    }
    out.pop();
}

macro_rules! lists {
    ($($kind:ident { $($method:ident($($name:ident)?) => $write:ident),* })*) => {$(
        impl ser::$kind for List<'_> {
            type Ok = ();
            type Error = KeyError;

            $(
                #[inline]
                fn $method<T: Serialize + ?Sized>(&mut self, $($name: &str,)? value: &T) -> Written {
                    self.$write($($name,)? value)
                }
            )*

            #[inline]
            fn end(self) -> Written {
                self.close()
            }
        }
    )*};
}

lists! {
    SerializeSeq { serialize_element() => item }
    SerializeTuple { serialize_element() => item }
    SerializeTupleStruct { serialize_field() => item }
    SerializeTupleVariant { serialize_field() => item }
    SerializeStruct { serialize_field(name) => entry }
    SerializeStructVariant { serialize_field(name) => entry }
}
