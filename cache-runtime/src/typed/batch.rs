//! A function with one entry for each id that it is given.

use std::collections::{BTreeMap, HashMap};
use std::hash::{BuildHasher, Hash};
use std::marker::PhantomData;

use foldhash::fast::RandomState;

use super::lookup::{Entries, Lookup, Route};
use super::{Detect, Hold, Request, Returns, Total, Unanswered, Values};
use crate::Shed;
use crate::call::{Details, Filling, Loaded};
use crate::codec::Unstorable;
use crate::key::{KeyPart, KeyWriter};

/// A collection that a batch function returns.
#[diagnostic::on_unimplemented(
    message = "a batch function cannot return `{Self}`",
    label = "return a `HashMap` or a `BTreeMap` by id, or a `Vec` with `batch_key`"
)]
pub trait Rows: Sized {
    /// The map's key, or `()` for a `Vec`.
    type Label;
    type Row;
    fn into_rows(self) -> impl Iterator<Item = (Self::Label, Self::Row)>;
    fn from_rows(rows: impl Iterator<Item = (Self::Label, Self::Row)>) -> Self;
}

#[diagnostic::on_unimplemented(
    message = "`{Self}` does not say which id each row belongs to",
    label = "add `batch_key = |row| row.id`, or return a map by id"
)]
pub trait Map: Rows {}

#[diagnostic::on_unimplemented(
    message = "`batch_key` is for a function that returns a `Vec`",
    label = "a map's keys are its ids already"
)]
pub trait List: Rows<Label = ()> {}

macro_rules! map_rows {
    ($($map:ty where [$($bounds:tt)*];)*) => {$(
        impl<$($bounds)*> Rows for $map {
            type Label = K;
            type Row = V;

            fn into_rows(self) -> impl Iterator<Item = (K, V)> {
                self.into_iter()
            }

            fn from_rows(rows: impl Iterator<Item = (K, V)>) -> Self {
                rows.collect()
            }
        }

        impl<$($bounds)*> Map for $map {}
    )*};
}

map_rows! {
    HashMap<K, V, S> where [K: Hash + Eq, V, S: BuildHasher + Default];
    BTreeMap<K, V> where [K: Ord, V];
}

impl<T> Rows for Vec<T> {
    type Label = ();
    type Row = T;

    fn into_rows(self) -> impl Iterator<Item = ((), T)> {
        self.into_iter().map(|row| ((), row))
    }

    fn from_rows(rows: impl Iterator<Item = ((), T)>) -> Self {
        rows.map(|((), row)| row).collect()
    }
}

impl<T> List for Vec<T> {}

/// How ids and rows find each other.
pub struct Layout<Id, C: Rows> {
    label: fn(&Id) -> C::Label,
    write_id: fn(&C::Label, &C::Row, &mut KeyWriter),
}

impl<Id, C: Rows> Layout<Id, C> {
    pub fn by_map_key<K: Total<Value = C>>(_: K) -> Self
    where
        Id: Clone + Into<C::Label>,
        C: Map<Label: KeyPart>,
    {
        Self { label: |id| id.clone().into(), write_id: |label, _, writer| writer.arg(label) }
    }

    pub fn by_row<K: Total<Value = C>>(
        _: K,
        write_id: fn(&C::Label, &C::Row, &mut KeyWriter),
    ) -> Self
    where
        C: List,
    {
        Self { label: |_| (), write_id }
    }

    pub fn row(&self) -> Detect<C::Row> {
        Detect::NEW
    }
}

/// An id as key text, by which equal ids are known whatever their types.
type IdText = Option<Box<[u8]>>;

fn text(write: impl FnOnce(&mut KeyWriter)) -> IdText {
    let mut writer = KeyWriter::new("", "");
    write(&mut writer);
    writer.finish().ok().map(Box::from)
}

struct Ids<Id, C: Rows> {
    layout: Layout<Id, C>,
    /// By place, each once.
    ids: Vec<Id>,
    /// Rows that the body returned and no entry can hold. They go to this caller only.
    extra: Vec<(C::Label, C::Row)>,
}

pub struct Batch<K: Returns<Value: Rows>, H, Id> {
    lookup: Lookup<<K::Value as Rows>::Row>,
    ids: Ids<Id, K::Value>,
    hold: PhantomData<H>,
}

impl<K, H, Id, C> Batch<K, H, Id>
where
    K: Returns<Value = C>,
    H: Hold<K::Output>,
    Id: KeyPart + Clone,
    C: Rows,
{
    pub fn new<'a>(
        _: K,
        _: H,
        values: Values<C::Row>,
        layout: Layout<Id, C>,
        ids: impl IntoIterator<Item = &'a Id>,
    ) -> Self
    where
        Id: 'a,
    {
        let mut seen = std::collections::HashSet::<_, RandomState>::default();
        let ids = ids
            .into_iter()
            .filter(|id| text(|writer| writer.arg(id)).is_none_or(|text| seen.insert(text)));
        let ids = Ids { layout, ids: ids.cloned().collect(), extra: Vec::new() };
        Self { lookup: Lookup::new(values, true), ids, hold: PhantomData }
    }

    pub fn begin(
        &mut self,
        request: &Request<'_>,
        key: &dyn Fn(&Id, &mut KeyWriter),
        details: &dyn Fn(&Id, &mut Details<'_>),
    ) {
        let ids = &self.ids.ids;
        let entries = Entries {
            count: ids.len(),
            key: &|place, writer| key(&ids[place], writer),
            details: &|place, writer| details(&ids[place], writer),
        };
        self.lookup.begin(request, &entries);
    }

    /// Returns whether the body has to run.
    pub async fn look(&mut self) -> bool {
        self.lookup.look().await
    }

    pub fn answer(&mut self) -> Result<K::Output, Unanswered> {
        match self.lookup.shed {
            Some(why) => Err(Unanswered::Shed(why)),
            None => Ok(Self::assemble(&mut self.lookup, &mut self.ids)),
        }
    }

    pub fn background_refresh(&mut self) -> Option<Self> {
        let lookup = self.lookup.background_refresh()?;
        let Layout { label, write_id } = self.ids.layout;
        let ids = Ids {
            layout: Layout { label, write_id },
            ids: self.ids.ids.clone(),
            extra: Vec::new(),
        };
        Some(Self { lookup, ids, hold: PhantomData })
    }

    /// The ids to hand to the body.
    pub fn missing<I: FromIterator<Id>>(&self) -> I {
        match &self.lookup.route {
            Route::Cached(call) => {
                call.open_slots().map(|(_, slot)| self.ids.ids[slot.place].clone()).collect()
            }
            _ => self.ids.ids.iter().cloned().collect(),
        }
    }

    pub async fn load(&mut self, body: impl Future<Output = K::Output>) -> Result<K::Output, Shed> {
        self.lookup.load::<K, H, _>(body, &mut self.ids, Self::store, Self::assemble).await
    }

    fn store(
        lookup: &mut Lookup<C::Row>,
        ids: &mut Ids<Id, C>,
        output: K::Output,
    ) -> Result<(Filling, Option<K::Output>), K::Output> {
        let rows = K::split(output)?.into_iter().flat_map(C::into_rows);
        let Route::Cached(call) = &lookup.route else {
            unreachable!("only a cached call is filled")
        };
        let asked = call
            .open_slots()
            .map(|(_, slot)| (text(|writer| writer.arg(&ids.ids[slot.place])), slot.place));
        let asked: HashMap<_, _, RandomState> =
            asked.filter_map(|(text, place)| Some((text?, place))).collect();

        // By place: the row, and whether the id had more than one.
        let mut matched: Vec<_> = ids.ids.iter().map(|_| (None, false)).collect();
        let mut strays = false;
        for (label, row) in rows {
            let place = text(|writer| (ids.layout.write_id)(&label, &row, writer))
                .and_then(|text| asked.get(&text));
            match place.map(|place| &mut matched[*place]) {
                Some((first @ None, _)) => *first = Some(row),
                other => {
                    *other.map_or(&mut strays, |(_, several)| several) = true;
                    ids.extra.push((label, row));
                }
            }
        }
        let filling = lookup.fill(|place| {
            let (row, several) = std::mem::take(&mut matched[place]);
            // A stray row may be an id's own under another spelling, so no id is known to be absent.
            let doubtful = several || (strays && row.is_none());
            (row, doubtful.then_some(Loaded::Unfit(Unstorable::Unfaithful)))
        });
        Ok((filling, None))
    }

    fn assemble(lookup: &mut Lookup<C::Row>, ids: &mut Ids<Id, C>) -> K::Output {
        let found = ids.ids.iter().zip(&mut lookup.found);
        let rows = found
            .filter_map(|(id, row)| Some((row.take()??, id)))
            .map(|(row, id)| ((ids.layout.label)(id), row));
        K::rejoin(Some(C::from_rows(rows.chain(ids.extra.drain(..)))))
    }
}
