//! Handing the function what has been found, and deciding whether anything is left to load.

use super::{Attempt, Phase, Source, load};
use crate::engine::{Call, Context, FilterCheck, Purpose, Seen, State};
use crate::engine::{Outcome, Values};
use crate::model::lifetime::reload_at;
use crate::model::time::COARSE_LAG;
use crate::model::{Freshness, Guard, Shed};
use crate::services::{Count, End, FlightResult, Moment, Validity};

pub(in crate::engine) fn serve(call: &mut Call, source: Source, values: &mut dyn Values) -> Phase {
    match source {
        Source::Store(attempt) if call.purpose == Purpose::Read => stored(call, attempt, values),
        Source::Store(_) => {}
        Source::Filter => refused(call, values),
        Source::Flight(result) => {
            shared(call, &result, values);
            if call.has_missing() {
                return Phase::READ_AGAIN;
            }
        }
        Source::Stale(why) => return in_place_of_load(call, why, values),
    }
    load_or_finish(call)
}

/// Under `logical`, what is merely due is left to a background refresh.
pub(super) fn load_or_finish(call: &mut Call) -> Phase {
    let reloads = call.policy().guard == Guard::Early || call.purpose == Purpose::Background;
    if call.items.iter().any(|item| item.is_missing() || (reloads && item.is_due())) {
        return Phase::Filter;
    }
    call.end_flight(End::ReadAgain);
    Phase::Done(Outcome::Served)
}

fn stored(call: &mut Call, attempt: Attempt, values: &mut dyn Values) {
    let policy = call.policy();
    for index in 0..call.items.len() {
        let item = &call.items[index];
        let freshness = item.freshness(policy).filter(|_| item.is_unleased());
        let served = freshness
            .filter(|freshness| *freshness != Freshness::Stale || policy.guard == Guard::Logical)
            .filter(|_| decode_record(call, index, values));
        let item = &mut call.items[index];
        // `until` is in the future both during another's refresh and during a back-off.
        let idle =
            || item.header().zip(item.seen.as_ref()).is_some_and(|(it, seen)| it.until <= seen.now);
        match served {
            Some(Freshness::Fresh) if call.near => keep_near(call, index, values),
            Some(Freshness::Ageing | Freshness::Stale) if idle() => item.state = State::Due,
            _ => {}
        }
        if attempt == Attempt::First {
            count_first_read(call, index);
        }
    }
}

fn count_first_read(call: &Call, index: usize) {
    let (item, counters) = (&call.items[index], &call.function().counters);
    if !item.is_missing() {
        return counters.add_hit(Count::Hit, item.record().is_some_and(|it| it.body.is_none()));
    }
    counters.add(Count::Miss);
    if item.seen.as_ref().is_some_and(|seen| seen.foreign) {
        counters.add(Count::Undecodable);
    }
}

/// A record that does not decode stays a miss, and is to be overwritten.
fn decode_record(call: &mut Call, index: usize, values: &mut dyn Values) -> bool {
    let (item, limits) = (&call.items[index], call.engine.settings.limits);
    let decoded =
        item.record().is_some_and(|it| values.decode(item.place, it.body.as_ref(), limits));
    if !decoded {
        call.count(Count::Undecodable);
    } else if item.freshness(call.policy()) == Some(Freshness::Stale) {
        call.count(Count::StaleServe);
    }
    let item = &mut call.items[index];
    if decoded {
        item.state = State::Served;
    } else {
        item.rejected = item.header().map(|header| header.token);
        item.seen.iter_mut().for_each(|seen| seen.record = None);
    }
    decoded
}

fn keep_near(call: &mut Call, index: usize, values: &dyn Values) {
    let (tracker, item) = (&call.engine.tracker, &mut call.items[index]);
    if let Some(near) = tracker.near()
        && let Some(Seen { record: Some(record), now, watches, .. }) = &mut item.seen
        && !watches.is_empty()
    {
        let left = reload_at(record, call.instance.policy) - *now;
        let validity = Validity {
            sharing_class: call.instance.sharing_class(),
            until: (call.sent_at + left).saturating_sub(COARSE_LAG),
            watches: std::mem::take(watches),
            tags: std::mem::take(&mut item.tag_stamp),
        };
        let (copy, size) = values.copy(item.place);
        let unchanged = || tracker.changes.stamp(&item.key, &item.tags) == item.stamp;
        near.insert(&item.key, copy, size, validity, unchanged);
    }
}

fn refused(call: &mut Call, values: &mut dyn Values) {
    let counters = &call.engine.functions.get(call.instance).counters;
    for item in call.items.iter_mut().filter(|item| item.is_unleased()) {
        if let FilterCheck::Refused = std::mem::replace(&mut item.filter, FilterCheck::Passed)
            && values.decode(item.place, None, call.engine.settings.limits)
        {
            item.state = State::Served;
            counters.add(Count::BloomRefusal);
        }
    }
}

/// Takes those of a leader's results whose load is recent enough for this caller.
fn shared(call: &mut Call, result: &FlightResult, values: &mut dyn Values) {
    let counters = &call.engine.functions.get(call.instance).counters;
    for item in call.items.iter_mut().filter(|item| item.is_missing()) {
        let arrival = Moment { order: call.arrived, fence: item.fence() };
        let Some((load, body)) = result.values.get(&item.key) else { continue };
        if result.fingerprint != call.instance.fingerprint || !load.serves(&arrival) {
            continue;
        }
        if !values.decode(item.place, body.as_ref(), call.engine.settings.limits) {
            counters.add(Count::Undecodable);
            continue;
        }
        item.state = State::Served;
        if result.degraded {
            Context::degrade();
        }
    }
}

fn in_place_of_load(call: &mut Call, why: Option<Shed>, values: &mut dyn Values) -> Phase {
    let outcome = match why {
        _ if stale(call, values) => Outcome::Served,
        None => Outcome::Loaded,
        Some(why) if call.policy().has_fallback || call.purpose == Purpose::Background => {
            Outcome::Shed(why)
        }
        // The stale value that this call counted on has gone, so it has to load after all.
        Some(_) => {
            call.waits.take_over = true;
            return Phase::READ_AGAIN;
        }
    };
    why.inspect(|why| call.count((*why).into()));
    Phase::Done(outcome)
}

/// Serves old values if there is one for every missing item, and returns whether it did.
fn stale(call: &mut Call, values: &mut dyn Values) -> bool {
    call.has_stale_values()
        && (0..call.items.len())
            .all(|at| !call.items[at].is_missing() || decode_record(call, at, values))
}

/// Serves stale values without reading them again, for a caller that cannot wait. It still honours
/// every invalidation that this process has made during the load.
pub(in crate::engine) fn serve_unchecked(call: &mut Call, values: &mut dyn Values) -> bool {
    call.load.as_ref().is_some_and(|it| it.stale_stamp == load::stale_stamp(call))
        && stale(call, values)
}
