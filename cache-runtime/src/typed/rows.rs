//! The collections that a batch function returns, and how their rows are matched to ids.

use std::collections::{BTreeMap, HashMap};
use std::hash::{BuildHasher, Hash};

use super::{Detect, Total};
use crate::key::{KeyPart, KeyWriter};

#[diagnostic::on_unimplemented(
    message = "`{Self}` does not say which id each row belongs to",
    label = "return a `HashMap` or a `BTreeMap` by id, or a `Vec` with `batch_key = |row| row.id`"
)]
pub trait Map<Label, Row>: IntoIterator<Item = (Label, Row)> + FromIterator<(Label, Row)> {}

#[diagnostic::do_not_recommend]
impl<K: Hash + Eq, V, S: BuildHasher + Default> Map<K, V> for HashMap<K, V, S> {}

#[diagnostic::do_not_recommend]
impl<K: Ord, V> Map<K, V> for BTreeMap<K, V> {}

#[diagnostic::on_unimplemented(
    message = "`batch_key` is for a function that returns a `Vec`",
    label = "remove this if the function returns a map, whose keys are its ids already"
)]
pub trait List<Row>: IntoIterator<Item = Row> + FromIterator<Row> {}

#[diagnostic::do_not_recommend]
impl<T> List<T> for Vec<T> {}

#[diagnostic::on_unimplemented(
    message = "the ids are `{Self}`, but the map's keys are `{Label}`",
    label = "return a map whose keys have the type of the ids"
)]
pub trait IdOf<Label> {
    fn label(&self) -> Label;
}

#[diagnostic::do_not_recommend]
impl<Id: Clone + Into<Label>, Label> IdOf<Label> for Id {
    fn label(&self) -> Label {
        self.clone().into()
    }
}

/// The rows of a collection `C`. A row's label is its key in a map, or `()` in a `Vec`.
pub struct Layout<Id, C, Label, Row> {
    pub(super) label: fn(&Id) -> Label,
    pub(super) write_id: fn(&Label, &Row, &mut KeyWriter),
    pub(super) for_each: fn(C, &mut dyn FnMut(Label, Row)),
    pub(super) collect: fn(Vec<(Label, Row)>) -> C,
}

impl<Id, C, Label, Row> Layout<Id, C, Label, Row> {
    pub fn by_map_key<K: Total<Value = C>>(_: K) -> Self
    where
        C: Map<Label, Row>,
        Id: IdOf<Label>,
        Label: KeyPart,
    {
        Self {
            label: Id::label,
            write_id: |label, _, writer| writer.arg(label),
            for_each: |rows, take| rows.into_iter().for_each(|(label, row)| take(label, row)),
            collect: C::from_iter,
        }
    }

    pub fn row(&self) -> Detect<Row> {
        Detect::NEW
    }
}

impl<Id, C, Row> Layout<Id, C, (), Row> {
    pub fn by_row<K: Total<Value = C>>(_: K, write_id: fn(&(), &Row, &mut KeyWriter)) -> Self
    where
        C: List<Row>,
    {
        Self {
            label: |_| (),
            write_id,
            for_each: |rows, take| rows.into_iter().for_each(|row| take((), row)),
            collect: |rows| rows.into_iter().map(|((), row)| row).collect(),
        }
    }
}
