//! The function stays the function, and a hit equals what the body returned.

use super::tally::Case;
use super::{Facts, Promise, Tally};
use crate::history::{Answer, CallId, Ending, Kind, Load, Process, Read, Span};

pub fn judge_load(tally: &mut Tally, load: &Load) {
    tally.count(Case::BodyRan, true);
    if load.earlier_runs > 0 {
        tally.violate(Promise::FunctionStaysTheFunction, format_args!("a second run: {load:?}"));
    }
}

pub fn judge_read(facts: &Facts, tally: &mut Tally, process: Process, span: Span, read: &Read) {
    let (call, table) = (CallId(process, span.start), read.key.table);
    // A batch's body may have run for other ids, and a logical one's in the background.
    let loaded_inline = match read.kind {
        Kind::Single => read.body == Some(Ending::Returned) && !table.is_logical(),
        Kind::Batch => false,
        Kind::Refresh => true,
    };
    let had_to_fail = read.body == Some(Ending::Failed) && !table.outlives_failure();
    let faithful = match read.answer {
        Answer::Error(of) => of == call,
        _ if had_to_fail => false,
        Answer::Value(stamp) | Answer::Mangled(stamp) => !loaded_inline || stamp.by == call,
        Answer::Absent(_) => !loaded_inline || read.body == Some(Ending::Returned),
    };
    tally.count(Case::OwnResult, loaded_inline);
    tally.count(Case::OwnError, matches!(read.answer, Answer::Error(_)));
    tally.count(Case::DuringOutage, facts.outages.touches((), span));
    if !faithful {
        tally.violate(Promise::FunctionStaysTheFunction, format_args!("{call:?} got {read:?}"));
    }

    match read.answer {
        Answer::Value(stamp) if stamp.key == read.key => tally.count(Case::Hit, stamp.by != call),
        Answer::Value(_) | Answer::Mangled(_) => {
            tally.violate(Promise::HitEqualsResult, format_args!("{call:?} got {read:?}"));
        }
        Answer::Absent(_) | Answer::Error(_) => {}
    }
}
