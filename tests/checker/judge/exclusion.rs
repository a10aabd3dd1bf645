//! One load per key: no load may begin while another is under way or its result is still fresh.

use super::tally::Case;
use super::{Facts, Promise, Tally};
use crate::history::{Answer, Ending, Key, Kind, Load, Process, Read, Span, Time, nanos};
use crate::worker::{STALL, TTL};

/// How long a fill or a release may take to reach Redis, short of an outage.
const IN_TRANSIT: Time = nanos(STALL);
/// `early` reloads at four fifths. The rest allows for each process's estimate of Redis's clock.
const SURELY_FRESH: Time = nanos(TTL) / 2;

pub fn judge_load(facts: &Facts, tally: &mut Tally, process: Process, span: Span, load: &Load) {
    let Some(max_wait) = load.key.table.max_wait().map(nanos) else { return };
    let until_began = |start| Span { start, end: span.start };
    let others = |start| {
        let loads = facts.loads.overlapping(load.key, until_began(start));
        loads.filter(|(other, _)| other.start < span.start)
    };
    let Some((first_span, (first_process, first))) = others(span.start - SURELY_FRESH).next()
    else {
        let calm = facts.is_calm(load.key, Span { start: load.called_at, ..span });
        return tally.count(Case::LoneLoad, calm && load.ending == Ending::Returned);
    };

    let called_at = load.called_at.min(first.called_at);
    let first_was_out_until = first_span.end + IN_TRANSIT;
    let excused = first.ending != Ending::Returned
        || first_was_out_until.min(span.start) - called_at >= max_wait
        || span.start - load.called_at >= max_wait
        || ([first.kind, load.kind].contains(&Kind::Batch) && load.called_at < first_was_out_until)
        || !facts.is_calm(load.key, until_began(called_at))
        // A third load was judged in its own turn, and leaves open whose result was stored.
        || others(called_at - IN_TRANSIT).count() > 1;
    if !excused {
        tally.violate(
            Promise::OneLoadPerKey,
            format_args!(
                "{process} ran {load:?} in {span:?}, after {first_process} ran {first:?} in {first_span:?}"
            ),
        );
    }
}

/// Counts a call that would have broken the rule had it loaded instead.
pub fn note_wait(facts: &Facts, tally: &mut Tally, process: Process, span: Span, read: &Read) {
    if let (Answer::Value(stamp), Kind::Single) = (read.answer, read.kind)
        && let (Some((_, ended)), Some(max_wait)) = (stamp.loaded, read.key.table.max_wait())
        && stamp.by.0 != process
        && span.start < ended
    {
        let both = Span { start: span.start.min(stamp.by.1), ..span };
        let prompt = both.end - both.start < nanos(max_wait);
        tally.count(Case::Waited, prompt && facts.is_calm(read.key, both));
    }
}

impl Facts {
    /// Whether Redis was there, and nothing invalidated the key or gave up on it.
    fn is_calm(&self, key: Key, span: Span) -> bool {
        let span = Span { start: span.start - IN_TRANSIT, ..span };
        !self.outages.touches((), span)
            && !key.reaches().any(|reach| self.disturbances.touches(reach, span))
    }
}
