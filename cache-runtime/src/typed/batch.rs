//! A function with one entry for each id that it is given.

use std::collections::{HashMap, HashSet};
use std::marker::PhantomData;

use foldhash::fast::RandomState;
use smallvec::SmallVec;

use super::lookup::Lookup;
use super::route::{Entries, Route};
use super::{Hold, Layout, Request, Returns, Unanswered, Values};
use crate::Shed;
use crate::call::{Details, Filling, Loaded};
use crate::codec::Unstorable;
use crate::key::{KeyPart, KeyWriter};

/// An id as key text, by which equal ids are known whatever their types.
type IdText = Option<SmallVec<u8, 16>>;

fn text(write: impl FnOnce(&mut KeyWriter)) -> IdText {
    let mut writer = KeyWriter::default();
    write(&mut writer);
    writer.finish().ok().map(SmallVec::from)
}

/// An id's text without what databases often ignore: case and trailing spaces.
fn folded(text: &[u8]) -> String {
    percent_encoding::percent_decode(text).decode_utf8_lossy().trim_end().to_lowercase()
}

struct Ids<Id, C, Label, Row> {
    layout: Layout<Id, C, Label, Row>,
    /// By place, each once.
    ids: Vec<Id>,
    /// Rows that the body returned and no entry can hold. They go to this caller only.
    extra: Vec<(Label, Row)>,
}

pub struct Batch<K: Returns, H, Id, Label, Row> {
    lookup: Lookup<Row>,
    ids: Ids<Id, K::Value, Label, Row>,
    hold: PhantomData<H>,
}

impl<K, H, Id, C, Label, Row> Batch<K, H, Id, Label, Row>
where
    K: Returns<Value = C>,
    H: Hold<K::Output>,
    Id: KeyPart + Clone,
{
    pub fn new<'a>(
        _: K,
        _: H,
        values: Values<Row>,
        layout: Layout<Id, C, Label, Row>,
        ids: impl IntoIterator<Item = &'a Id>,
    ) -> Self
    where
        Id: 'a,
    {
        let ids = ids.into_iter();
        let mut seen = HashSet::with_capacity_and_hasher(ids.size_hint().0, RandomState::default());
        let mut distinct = Vec::with_capacity(ids.size_hint().0);
        let is_new = |id: &&Id| text(|writer| writer.arg(id)).is_none_or(|text| seen.insert(text));
        distinct.extend(ids.filter(is_new).cloned());
        let ids = Ids { layout, ids: distinct, extra: Vec::new() };
        Self { lookup: Lookup::new(values, true, ids.ids.len()), ids, hold: PhantomData }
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
        let ids = Ids {
            layout: Layout { ..self.ids.layout },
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
        lookup: &mut Lookup<Row>,
        ids: &mut Ids<Id, C, Label, Row>,
        output: K::Output,
    ) -> Result<(Filling, Option<K::Output>), K::Output> {
        let rows = K::split(output)?;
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
        let mut take = |label, row| {
            let place = text(|writer| (ids.layout.write_id)(&label, &row, writer))
                .and_then(|text| asked.get(&text));
            match place.map(|place| &mut matched[*place]) {
                Some((first @ None, _)) => *first = Some(row),
                other => {
                    *other.map_or(&mut strays, |(_, several)| several) = true;
                    ids.extra.push((label, row));
                }
            }
        };
        if let Some(rows) = rows {
            (ids.layout.for_each)(rows, &mut take);
        }
        // A row for `al` may be the row for `Al` too.
        let mut twins = HashSet::<_, RandomState>::default();
        if asked.values().any(|place| matched[*place].0.is_none()) {
            let found = asked.iter().filter(|(_, place)| matched[**place].0.is_some());
            let found: HashSet<_, RandomState> = found.map(|(text, _)| folded(text)).collect();
            let twin = asked.iter().filter(|(text, _)| found.contains(&folded(text)));
            twins.extend(twin.map(|(_, place)| *place));
        }
        let filling = lookup.fill(|place| {
            let (row, several) = std::mem::take(&mut matched[place]);
            // A stray row may be an id's own under another spelling, so no id is known to be absent.
            let doubtful = several || (row.is_none() && (strays || twins.contains(&place)));
            (row, doubtful.then_some(Loaded::Unfit(Unstorable::Unfaithful)))
        });
        Ok((filling, None))
    }

    fn assemble(lookup: &mut Lookup<Row>, ids: &mut Ids<Id, C, Label, Row>) -> K::Output {
        // A list first, so that a map knows its size.
        let mut rows = Vec::with_capacity(ids.ids.len());
        let found = ids.ids.iter().zip(&mut lookup.found);
        rows.extend(found.filter_map(|(id, row)| Some(((ids.layout.label)(id), row.take()??))));
        rows.append(&mut ids.extra);
        K::rejoin(Some((ids.layout.collect)(rows)))
    }
}
