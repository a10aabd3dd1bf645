//! Writes the items of a compound value within a segment.

use serde::Serialize;

use super::KeyError;
use super::segment::{Segment, Written};
use super::text::{self, Buffer};
use super::unordered::is_unordered;
use crate::model::compound::{Part, Parts};

/// Picks the part of an item's text that it is sorted by.
type SortKey = fn(&[u8]) -> &[u8];

/// An open pair of parentheses.
pub(super) struct List<'a> {
    out: &'a mut Buffer,
    depth: usize,
    spread: bool,
    started: bool,
    /// For items that are to be sorted: by what, and where each starts.
    sorting: Option<(SortKey, Vec<usize>)>,
}

impl<'a> List<'a> {
    #[inline]
    pub(super) fn new(out: &'a mut Buffer, depth: usize, spread: bool) -> Self {
        Self { out, depth, spread, started: false, sorting: None }
    }

    /// Items that tie keep their order.
    pub(super) fn sorted_by(self, key: SortKey) -> Self {
        Self { sorting: Some((key, Vec::new())), ..self }
    }

    /// Sorts the items by their text, if the collection has no order of its own.
    #[inline]
    pub(super) fn for_collection<C>(self) -> Self {
        if is_unordered::<C>() { self.sorted_by(|item| item) } else { self }
    }

    #[inline]
    pub(super) fn only<T: Serialize + ?Sized>(mut self, item: &T) -> Written {
        self.part(Part::Item, item)?;
        self.end()
    }
}

impl Parts for List<'_> {
    type Ok = ();
    type Error = KeyError;

    #[inline]
    fn part<T: Serialize + ?Sized>(&mut self, part: Part, value: &T) -> Written {
        if !matches!(part, Part::MapValue) {
            if std::mem::replace(&mut self.started, true) {
                self.out.push(if self.spread { b':' } else { b',' });
            }
            if let Some((_, starts)) = &mut self.sorting {
                starts.push(self.out.len());
            }
        }
        if let Part::Named(name) = part {
            text::string(self.out, name);
        }
        if let Part::Named(_) | Part::MapValue = part {
            self.out.push(b'=');
        }
        Segment::write(value, self.out, self.depth, false, None)
    }

    #[inline]
    fn end(self) -> Written {
        if let Some((key, starts)) = self.sorting {
            sort(self.out, &starts, key);
        }
        if !self.spread {
            self.out.push(b')');
        }
        Ok(())
    }
}

/// Sorts the comma-separated items that end `out`.
fn sort(out: &mut Buffer, starts: &[usize], key: SortKey) {
    let [first, _, ..] = *starts else { return };
    let ends = starts[1..].iter().map(|next| next - 1).chain([out.len()]);
    let mut items: Vec<_> = starts.iter().zip(ends).map(|(start, end)| &out[*start..end]).collect();
    items.sort_by_key(|item| key(item));
    let sorted = items.join(&b',');
    out[first..].copy_from_slice(&sorted);
}
