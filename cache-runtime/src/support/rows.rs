//! The ids that a batch function takes, and the collections of rows that it returns.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::hash::{BuildHasher, Hash};

use smallvec::SmallVec;

use super::Detect;
use super::returns::{Returns, Total};
use crate::model::{KeyPart, KeyWriter};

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

#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be an id of a batch",
    label = "each id needs `Serialize`, for its key, and `Clone`"
)]
pub trait BatchId: KeyPart + Clone {}

#[diagnostic::do_not_recommend]
impl<T: KeyPart + Clone> BatchId for T {}

/// An id as key text, by which equal ids are known whatever their types.
pub(super) type IdText = SmallVec<u8, 16>;

pub(super) fn id_text(write: impl FnOnce(&mut KeyWriter)) -> Option<IdText> {
    let mut writer = KeyWriter::default();
    write(&mut writer);
    writer.finish().ok().map(IdText::from)
}

/// A batch's argument. Where its ids fail their bound it has no methods, and the compiler then
/// reports nothing about their later uses.
pub struct Ids<'a, Id>(pub Vec<&'a Id>);

/// The ids, each once, and how to handle the rows of a collection `K::Value`. A row's label is its
/// key in a map, or `()` in a `Vec`.
pub struct Rows<K: Returns, Id, Label, Row> {
    pub(super) ids: Vec<Id>,
    pub(super) label: fn(&Id) -> Label,
    pub(super) write_id: fn(&Id, &mut KeyWriter),
    pub(super) write_id_of: fn(&Label, &Row, &mut KeyWriter),
    pub(super) for_each: fn(K::Value, &mut dyn FnMut(Label, Row)),
    pub(super) collect: fn(Vec<(Label, Row)>) -> K::Value,
}

impl<Id: BatchId> Ids<'_, Id> {
    pub fn by_map_key<K, C, Label, Row>(self, _: K) -> Rows<K, Id, Label, Row>
    where
        K: Total<Value = C>,
        C: Map<Label, Row>,
        Id: IdOf<Label>,
        Label: KeyPart,
    {
        Rows {
            ids: self.distinct(),
            label: Id::label,
            write_id: |id, writer| writer.arg(id),
            write_id_of: |label, _, writer| writer.arg(label),
            for_each: |rows, take| rows.into_iter().for_each(|(label, row)| take(label, row)),
            collect: C::from_iter,
        }
    }

    pub fn by_row<K, C, Row>(
        self,
        _: K,
        write_id_of: fn(&(), &Row, &mut KeyWriter),
    ) -> Rows<K, Id, (), Row>
    where
        K: Total<Value = C>,
        C: List<Row>,
    {
        Rows {
            ids: self.distinct(),
            label: |_| (),
            write_id: |id, writer| writer.arg(id),
            write_id_of,
            for_each: |rows, take| rows.into_iter().for_each(|row| take((), row)),
            collect: |rows| rows.into_iter().map(|((), row)| row).collect(),
        }
    }

    fn distinct(self) -> Vec<Id> {
        let mut seen =
            HashSet::with_capacity_and_hasher(self.0.len(), foldhash::fast::RandomState::default());
        let is_new = |id: &&Id| id_text(|writer| writer.arg(id)).is_none_or(|it| seen.insert(it));
        self.0.into_iter().filter(is_new).cloned().collect()
    }
}

impl<K: Returns, Id, Label, Row> Rows<K, Id, Label, Row> {
    pub fn row(&self) -> Detect<Row> {
        Detect::NEW
    }
}
