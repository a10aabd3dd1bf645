//! An invalidation wins: once it has returned `Ok`, no later call gets a load that began before it.

use std::time::Duration;

use super::tally::Case;
use super::{Facts, Promise, Tally};
use crate::history::{
    Answer, CallId, Key, Kind, Load, Process, Reach, Read, Span, Time, millis, nanos,
};
use crate::worker::{TTL, exists};

const NEAR_LAG: Time = millis(2000);
/// A load stays in flight for a moment after its body returns, or longer on a busy machine.
const LANDING: Time = millis(500);
/// Of overlapping invalidations, the last to return need not be the last to begin.
const OVERLAPPING: usize = 4;

type Invalidation = (Span, Reach);

pub fn judge_read(facts: &Facts, tally: &mut Tally, process: Process, span: Span, read: &Read) {
    let (key, near) = (read.key, read.key.table.is_near());
    if matches!(read.answer, Answer::Error(_)) {
        return;
    }
    let loses_to = |(invalidation, _): &Invalidation| !facts.may_follow(read, invalidation.start);
    let own = || facts.latest_invalidation(key, Some(process), span.start);
    let latest = facts.latest_invalidation(key, None, span.start);
    let binding = if near {
        let overdue = facts.latest_invalidation(key, None, span.start - NEAR_LAG);
        let just_due = overdue.is_some_and(|(it, _)| span.start - it.end < NEAR_LAG + nanos(TTL));
        tally.count(Case::NearCutOff, just_due && facts.outages.touches((), span));
        overdue.into_iter().chain(own()).max_by_key(|(it, _)| it.start)
    } else {
        latest
    };

    if let Some((invalidation, reach)) = binding {
        let recent = span.start - invalidation.end < nanos(TTL);
        let case = match reach {
            Reach::Key(_) => Case::AfterKey,
            Reach::Tag(_) => Case::AfterTag,
            Reach::Table(_) | Reach::Everything => Case::AfterClear,
        };
        tally.count(case, recent);
        tally.count(Case::BatchAfter, recent && read.kind == Kind::Batch);
        tally.count(Case::NearAfter, recent && near);
        tally.count(Case::AbsentAfter, matches!(read.answer, Answer::Absent(_)));
    }

    let Some(missed) = latest.filter(loses_to) else { return };
    let cut_off = facts.shared_while_cut_off(process, span, read);
    let broken = if cut_off { own() } else { binding };
    if let Some(invalidation) = broken.filter(loses_to) {
        tally.violate(
            Promise::InvalidationWins,
            format_args!("{process} got {read:?} in {span:?}, after {invalidation:?}"),
        );
    } else if cut_off {
        tally.shared_while_cut_off += 1;
    } else {
        // The lag runs from the first invalidation that the value missed.
        let earlier = |it: &Invalidation| facts.latest_invalidation(key, None, it.0.end);
        let all = std::iter::successors(Some(missed), earlier).take_while(loses_to);
        let lag = span.start - all.last().unwrap_or(missed).0.end;
        tally.near_lag = tally.near_lag.max(Duration::from_nanos(lag));
    }
}

/// Counts a load that only the fence keeps out of the store.
pub fn note_load(facts: &Facts, tally: &mut Tally, span: Span, load: &Load) {
    let latest = facts.latest_invalidation(load.key, None, span.end);
    tally.count(Case::Overtaken, latest.is_some_and(|(it, _)| it.start > span.start));
}

impl Facts {
    /// The last to begin of those that returned before `time`, in one process or in any.
    fn latest_invalidation(
        &self,
        key: Key,
        by: Option<Process>,
        time: Time,
    ) -> Option<Invalidation> {
        let candidates = key.reaches().flat_map(|reach| {
            let returned = self.invalidations.ended_before((reach, by), time);
            returned.take(OVERLAPPING).map(move |(span, ())| (span, reach))
        });
        candidates.max_by_key(|(span, _)| span.start)
    }

    /// Whether the answer can stem from `time` or later.
    fn may_follow(&self, read: &Read, time: Time) -> bool {
        match read.answer {
            Answer::Value(stamp) | Answer::Mangled(stamp) => match stamp.loaded {
                Some((began, _)) => began >= time,
                // A `put` takes effect at any point before it ends.
                None => {
                    let CallId(process, began) = stamp.by;
                    let ended = self.puts.ended_before((stamp.key, process), time);
                    !ended.take_while(|(it, ())| it.end >= began).any(|(it, ())| it.start == began)
                }
            },
            Answer::Absent(newest) => {
                let written = self.versions.ended_before(read.key, time).next();
                (written.map_or(0, |(_, version)| *version)..=newest).any(|it| !exists(it))
            }
            Answer::Error(_) => true,
        }
    }

    /// Whether the answer can be that of the process's own load in flight, during an outage.
    fn shared_while_cut_off(&self, process: Process, span: Span, read: &Read) -> bool {
        let in_flight = Span { start: span.start - LANDING, ..span };
        let is_source = |load: Span| match read.answer {
            Answer::Value(stamp) => stamp.loaded.is_some_and(|(began, _)| began == load.start),
            _ => true,
        };
        let mut loads = self.loads.overlapping(read.key, in_flight);
        self.outages.touches((), span)
            && loads.any(|(load, (by, _))| *by == process && is_source(load))
    }
}
