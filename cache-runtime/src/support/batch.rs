//! A function with one entry for each id that it is given.

use std::collections::{HashMap, HashSet};

use foldhash::fast::RandomState;

use super::Rules;
use super::detect::Hold;
use super::returns::Returns;
use super::rows::{IdText, Rows, id_text};
use super::typed_call::{Results, TypedCall, Unanswered};
use crate::engine::{Details, Entries, Invocation, Loaded, Missing, Values};
use crate::model::{Body, KeyWriter, Limits, Unstorable};
use crate::services::AnyValue;

pub struct Batch<K: Returns, Id, Label, Row> {
    rows: Rows<K, Id, Label, Row>,
    rules: Rules<Row>,
    /// By place.
    found: Vec<Option<Row>>,
    /// The places for which a load has no single right answer.
    doubtful: HashSet<usize, RandomState>,
    /// Rows that the body returned and no entry can hold. They go to this caller only.
    extra: Vec<(Label, Row)>,
}

impl<K: Returns, Id: Clone, Label, Row> Rows<K, Id, Label, Row> {
    pub fn start<H: Hold<K::Output>>(
        self,
        _: H,
        rules: Rules<Row>,
        invocation: &Invocation<'_>,
        key: &dyn Fn(&Id, &mut KeyWriter),
        details: &dyn Fn(&Id, &mut Details<'_>),
    ) -> TypedCall<Batch<K, Id, Label, Row>, H> {
        let mut results = Batch::new(self, rules);
        // Set aside, so that the keys can be written while the engine is lent the values.
        let ids = std::mem::take(&mut results.rows.ids);
        let is_near = |place: usize, row: &mut _| {
            let key = |writer: &mut _| key(&ids[place], writer);
            rules.has_near() && invocation.near_copy(key, |copy| rules.clone_into(copy, true, row))
        };
        let found = results.found.iter_mut().enumerate();
        let places: Vec<_> =
            found.filter_map(|(at, row)| (!is_near(at, row)).then_some(at)).collect();
        let entries = Entries {
            places: &places,
            key: &|place, writer| key(&ids[place], writer),
            details: &|place, writer| details(&ids[place], writer),
        };
        let driver = invocation.start(&entries, &mut results);
        results.rows.ids = ids;
        TypedCall { driver, results, held: None }
    }
}

impl<K: Returns, Id, Label, Row> Batch<K, Id, Label, Row> {
    fn new(rows: Rows<K, Id, Label, Row>, rules: Rules<Row>) -> Self {
        let found = rows.ids.iter().map(|_| None).collect();
        Self { rows, rules, found, doubtful: HashSet::default(), extra: Vec::new() }
    }
}

impl<K: Returns, Id: Clone, Label, Row, H: Hold<K::Output>> TypedCall<Batch<K, Id, Label, Row>, H> {
    /// The ids to hand to the body.
    pub fn missing<I: FromIterator<Id>>(&self) -> I {
        let ids = &self.results.rows.ids;
        match self.driver.missing() {
            Some(missing) => missing.places().map(|place| ids[place].clone()).collect(),
            None => ids.iter().cloned().collect(),
        }
    }
}

impl<K: Returns, Id, Label, Row> Values for Batch<K, Id, Label, Row> {
    fn decode(&mut self, place: usize, body: Option<&Body>, limits: Limits) -> bool {
        self.rules.decode_into(body, limits, &mut self.found[place])
    }

    fn encode(&self, place: usize, limits: Limits) -> Loaded {
        if self.doubtful.contains(&place) {
            return Loaded::Unstorable(Unstorable::Unfaithful);
        }
        self.rules.encode(&self.found[place], limits)
    }

    fn copy(&self, place: usize) -> (AnyValue, usize) {
        self.rules.copy(&self.found[place])
    }
}

impl<K: Returns, Id: Clone, Label, Row> Results for Batch<K, Id, Label, Row> {
    type Output = K::Output;

    fn accept(&mut self, output: K::Output, missing: Missing<'_>) -> Option<(K::Output, bool)> {
        let Self { rows, found, doubtful, extra, .. } = self;
        let (mut loaded, mut matcher) = (None, Matcher::default());
        if let Some(failure) = K::split(output, &mut loaded) {
            return Some((failure, true));
        }
        for place in missing.places() {
            found[place] = None;
            matcher.ask(id_text(|writer| (rows.write_id)(&rows.ids[place], writer)), place);
        }
        let mut take = |label, row| match matcher
            .place_of(id_text(|writer| (rows.write_id_of)(&label, &row, writer)))
        {
            Some(place) => found[place] = Some(row),
            None => extra.push((label, row)),
        };
        loaded.into_iter().for_each(|loaded| (rows.for_each)(loaded, &mut take));
        *doubtful = matcher.doubtful();
        None
    }

    fn assemble(&mut self) -> Result<K::Output, Unanswered> {
        // A list first, so that a map knows its size.
        let mut all = Vec::with_capacity(self.found.len());
        let found = self.rows.ids.iter().zip(&mut self.found);
        all.extend(
            found.filter_map(|(id, row)| row.take().map(|row| ((self.rows.label)(id), row))),
        );
        all.append(&mut self.extra);
        K::join(Some((self.rows.collect)(all)))
    }

    fn emptied(&self) -> Self {
        Self::new(Rows { ids: self.rows.ids.clone(), ..self.rows }, self.rules)
    }
}

/// Matches the rows of a load to the ids that it was asked for.
#[derive(Default)]
struct Matcher {
    /// For each id, its place and how many rows it has.
    asked: HashMap<IdText, (usize, usize), RandomState>,
    /// Whether a row belongs to no id.
    has_strays: bool,
}

impl Matcher {
    fn ask(&mut self, id: Option<IdText>, place: usize) {
        self.asked.extend(id.map(|id| (id, (place, 0))));
    }

    /// `None` for a row that belongs to no id, or is not its id's first.
    fn place_of(&mut self, id: Option<IdText>) -> Option<usize> {
        let asked = id.and_then(|id| self.asked.get_mut(&id));
        self.has_strays |= asked.is_none();
        let (place, rows) = asked?;
        *rows += 1;
        (*rows == 1).then_some(*place)
    }

    /// The ids with several rows, and those with none that may not be absent. A stray row may be an
    /// id's own under another spelling, and a row for `al` may be the row for `Al` too.
    fn doubtful(&self) -> HashSet<usize, RandomState> {
        let found = once_cell::unsync::Lazy::new(|| {
            let found = self.asked.iter().filter(|(_, (_, rows))| *rows > 0);
            found.map(|(id, _)| folded(id)).collect::<HashSet<_, RandomState>>()
        });
        let is_doubtful =
            |id, rows| rows > 1 || (rows == 0 && (self.has_strays || found.contains(&folded(id))));
        self.asked
            .iter()
            .filter(|(id, (_, rows))| is_doubtful(id, *rows))
            .map(|(_, it)| it.0)
            .collect()
    }
}

/// An id's text without what databases often ignore: case and trailing spaces.
fn folded(text: &[u8]) -> String {
    percent_encoding::percent_decode(text).decode_utf8_lossy().trim_end().to_lowercase()
}
