//! The filter never says "absent" of an id that it was built with, or whose insert returned `Ok`.

use super::tally::Case;
use super::{Facts, Promise, Tally};
use crate::history::{Probe, Span};
use crate::worker::FOUNDERS;

pub fn judge_probe(facts: &Facts, tally: &mut Tally, span: Span, probe: Probe) {
    let insert = facts.inserts.get(&probe.id).filter(|insert| insert.end < span.start);
    if insert.is_none() && probe.id >= FOUNDERS {
        return;
    }
    let raced = insert.is_some_and(|insert| facts.rebuilds.touches((), *insert));
    tally.count(Case::KnownId, probe.in_force);
    tally.count(Case::RacedId, probe.in_force && raced);
    if probe.refused {
        tally.violate(
            Promise::FilterNeverDenies,
            format_args!("{probe:?} in {span:?}, after its insert in {insert:?}"),
        );
    }
}
