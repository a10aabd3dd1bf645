//! Asking the Bloom filter about misses.
//!
//! A hit should not pay for the filter, and a refusal should not cost a second round trip. So the
//! question follows the read, except while calls are being refused: then it goes with the read.

use std::sync::atomic::Ordering;

use super::{Phase, Source};
use crate::engine::{Call, FilterCheck, Purpose};
use crate::model::Filter;
use crate::services::bloom::rules_out;
use crate::store::{Ops, Reply};

pub(in crate::engine) async fn filter(call: &mut Call) -> Phase {
    call.missed_at();
    let mut ops = Ops::new();
    add_checks(call, &mut ops);
    if !ops.is_empty() {
        let replies = call.engine.store.send(ops).await;
        note_answers(call, replies);
    }
    if call.items.iter().any(|it| it.is_unleased() && matches!(it.filter, FilterCheck::Refused)) {
        set_refusing(call, true);
        return Phase::Serve(Source::Filter);
    }
    // The filter has one say in a call, so a row that was stored when it arrived is never refused.
    call.items.iter_mut().for_each(|item| item.filter = FilterCheck::Passed);
    Phase::Join
}

fn filter_of(call: &Call) -> Option<&'static Filter> {
    call.policy().bloom.filter(|_| call.purpose == Purpose::Read)
}

pub(super) fn expects_refusal(call: &Call) -> bool {
    filter_of(call).is_some() && call.function().refusing.load(Ordering::Relaxed)
}

pub(super) fn add_checks(call: &mut Call, ops: &mut Ops) {
    let Some(filter) = filter_of(call) else { return };
    for item in call.items.iter_mut().filter(|item| item.is_unleased() && item.record().is_none()) {
        if let FilterCheck::Unasked(id) = item.filter {
            let check = call.engine.filters.check(filter, id);
            item.filter =
                if check.is_some() { FilterCheck::Asked(id) } else { FilterCheck::Passed };
            ops.extend(check);
        }
    }
}

pub(super) fn note_answers(call: &mut Call, mut replies: impl Iterator<Item = Reply>) {
    let Some(filter) = filter_of(call) else { return };
    for item in &mut call.items {
        if let FilterCheck::Asked(id) = item.filter {
            let refused = replies.next().is_some_and(|reply| rules_out(filter, id, reply));
            item.filter = if refused { FilterCheck::Refused } else { FilterCheck::Passed };
        }
    }
    if call.items.iter().all(|item| item.record().is_some()) {
        set_refusing(call, false);
    }
}

/// Reads first, since every call of the function shares the flag.
fn set_refusing(call: &Call, refusing: bool) {
    let flag = &call.function().refusing;
    if flag.load(Ordering::Relaxed) != refusing {
        flag.store(refusing, Ordering::Relaxed);
    }
}
