//! The plain reads of a group of callers: one list of keys out, one list of values back, and one
//! signal to all of them.

use std::ops::Range;
use std::sync::Arc;
use std::time::Instant;

use redis::Value;
use tokio::sync::SetOnce;

use super::command::{Dialect, Verb};
use super::frame::Frame;
use super::verdict::Verdict;
use super::wire::Outbox;
use crate::store::{Action, Keys, Reading, Reply, Sight};

/// Dropping it tells its callers, answered or not.
pub(super) struct Sheet {
    callers: usize,
    page: Page,
    /// For each key, the digest of its caller's keys.
    digests: Vec<u32>,
    posted: Arc<SetOnce<Page>>,
}

#[derive(Default)]
struct Page {
    keys: Keys,
    sent: Option<Instant>,
    /// With the index of its first key among them.
    answers: Option<(Arc<Answers>, usize)>,
}

struct Answers {
    frames: Vec<Frame>,
    /// For each key, a frame and a span of it. `None` for an error, such as a redirect.
    values: Vec<Option<(usize, Range<usize>)>>,
    /// The node's clock and history.
    blank: Reply,
}

/// One caller's lines of a sheet.
pub(crate) struct Ticket {
    posted: Arc<SetOnce<Page>>,
    lines: Range<usize>,
}

impl Sheet {
    /// With room for so many keys.
    pub(super) fn new(room: usize) -> Self {
        let page = Page { keys: Keys::with_capacity(room), ..Page::default() };
        Self { callers: 0, page, digests: Vec::with_capacity(room), posted: Arc::default() }
    }

    pub(super) fn callers(&self) -> usize {
        self.callers
    }

    pub(super) fn keys(&self) -> &Keys {
        &self.page.keys
    }

    /// Joins if the sheet reads this one key already, so that a hot key is read once.
    #[inline]
    pub(super) fn share(&mut self, keys: &Keys, digest: u32) -> Option<Ticket> {
        // `contains` is much the quicker, and seldom true.
        (keys.len() == 1 && self.digests.contains(&digest)).then_some(())?;
        let line = self.digests.iter().position(|listed| *listed == digest)?;
        (self.page.keys.get(line) == keys.get(0)).then(|| self.ticket(line..line + 1))
    }

    #[inline]
    pub(super) fn add(&mut self, keys: &Keys, digest: u32) -> Ticket {
        let start = self.page.keys.len();
        self.page.keys.append(keys);
        self.digests.resize(start + keys.len(), digest);
        self.ticket(start..start + keys.len())
    }

    #[inline]
    fn ticket(&mut self, lines: Range<usize>) -> Ticket {
        self.callers += 1;
        Ticket { posted: self.posted.clone(), lines }
    }
}

/// The sheets of one round trip, which share their commands.
pub(super) struct Reads {
    sheets: Vec<Sheet>,
    /// How many keys each command has.
    width: usize,
}

impl Reads {
    pub(super) fn ask(mut sheets: Vec<Sheet>, outbox: &mut Outbox, dialect: &mut Dialect) -> Self {
        let (verb, sent) = (Verb::read(false, dialect), Instant::now());
        sheets.iter_mut().for_each(|sheet| sheet.page.sent = Some(sent));
        let mut keys = Vec::with_capacity(lines(&sheets));
        sheets.iter().for_each(|sheet| keys.extend(sheet.page.keys.iter()));
        let width = verb.most_keys(dialect);
        for keys in keys.chunks(width) {
            let reads = keys.iter().map(|key| (*key, &Action::Get { watch: false }));
            outbox.compose(|command| verb.spell(command, reads, keys.len(), dialect));
        }
        Self { sheets, width }
    }

    pub(super) fn len(&self) -> usize {
        lines(&self.sheets)
    }

    pub(super) fn answer(
        self,
        answers: impl Iterator<Item = Frame>,
        blank: &Reading,
        verdict: &mut Verdict,
    ) {
        let (lines, frames) = (lines(&self.sheets), answers.collect::<Vec<_>>());
        let mut values = Vec::with_capacity(lines);
        for (index, frame) in frames.iter().enumerate() {
            let count = self.width.min(lines - values.len());
            if frame.strings(count, |span| values.push(Some((index, span)))) {
                continue;
            }
            let Value::ServerError(error) = frame.value() else { return verdict.note_misfit() };
            if error.code() != "WRONGTYPE" {
                let _ = verdict.judge(error.code(), error.details().unwrap_or_default());
            }
            values.resize(values.len() + count, None);
        }
        let answers = Arc::new(Answers { frames, values, blank: Reply::Read(blank.clone()) });
        let mut first = 0;
        for mut sheet in self.sheets {
            sheet.page.answers = Some((answers.clone(), first));
            first += sheet.page.keys.len();
        }
    }
}

fn lines(sheets: &[Sheet]) -> usize {
    sheets.iter().map(|sheet| sheet.page.keys.len()).sum()
}

impl Drop for Sheet {
    fn drop(&mut self) {
        let _ = self.posted.set(std::mem::take(&mut self.page));
    }
}

impl Ticket {
    #[inline]
    pub(in crate::store) async fn wait(&self) {
        self.posted.wait().await;
    }

    pub(in crate::store) fn len(&self) -> usize {
        self.lines.len()
    }

    pub(in crate::store) fn sent(&self) -> Option<Instant> {
        self.posted.get()?.sent
    }

    #[inline]
    pub(in crate::store) fn sights(&self) -> impl Iterator<Item = Sight<'_>> {
        self.posted
            .get()
            .into_iter()
            .flat_map(|page| self.lines.clone().map(|line| page.sight(line)))
    }
}

impl Page {
    #[inline]
    fn sight(&self, line: usize) -> Sight<'_> {
        let key = self.keys.get(line);
        let Some((answers, first)) = &self.answers else {
            return Sight::Lent { key, bytes: None, blank: &Reply::UNREACHABLE };
        };
        let value = answers.values.get(first + line).cloned().flatten();
        let bytes = value.map(|(frame, span)| answers.frames[frame].get(span));
        Sight::Lent { key, bytes, blank: &answers.blank }
    }
}
