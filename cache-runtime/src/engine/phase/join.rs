//! Deciding who loads a missing key, and waiting when it is someone else.
//!
//! Callers in one process join a flight. Its leader alone waits for another process's lease, by
//! reading again and again. Every caller has read the store for itself before it joins, and what it
//! saw there tells it whether the load under way began before an invalidation.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep, timeout_at};

use super::recover::shed;
use super::{Phase, Source};
use crate::engine::{Call, Context, Item, Purpose};
use crate::model::{Guard, Shed};
use crate::services::{Count, End, Follower, Moment, Registration, Role, Signal, WaitIds, Waiter};

/// A leader reads again after an eighth of the time it has waited, within these bounds.
const POLL: (Duration, Duration) = (Duration::from_millis(1), Duration::from_millis(50));
/// After this many leases on a key have ended with no value, the next is not waited for.
/// Otherwise a process whose loads keep failing, or are not stored, could starve the others.
const LEASES_AWAITED: u8 = 2;

/// A call's waits for other loads.
#[derive(Default)]
pub(in crate::engine) struct Waits {
    /// Whether it has waited for a flight or a lease, and whether for a lease.
    any: bool,
    for_lease: bool,
    /// Of the leases last waited for.
    registration: Option<Registration>,
    /// Whether it has stopped waiting for leases, and loads beside their holders.
    pub(super) take_over: bool,
}

pub(in crate::engine) async fn join(call: &mut Call) -> Phase {
    if let Some(why) = refusal(call) {
        return shed(call, why);
    }
    if let Some(parent) = Context::with(Context::waiter) {
        parent.calls(call.instance);
    }
    if may_wait(call) {
        if call.leader.is_none() {
            let (flights, class) = (&call.engine.flights, call.instance.sharing_class());
            let hash = call.missing_keys().fold(class, |hash, key| flights.hash((hash, key)));
            match flights.join(hash, &Moment { order: call.arrived, fence: fence(call) }) {
                Role::Leader(leader) => call.leader = Some(leader),
                Role::Follower(follower) => return Box::pin(follow(call, follower)).await,
            }
        }
        if must_wait_for_lease(call) {
            return Box::pin(wait_for_lease(call)).await;
        }
    }
    call.waits.registration = None;
    Phase::Lease
}

/// The fences of all the missing items, as one.
pub(super) fn fence(call: &Call) -> Option<u64> {
    call.missing().try_fold(0u64, |sum, item| Some(sum.wrapping_add(item.fence()?)))
}

/// A reason not to load that needs no waiting to find.
fn refusal(call: &Call) -> Option<Shed> {
    let unanswered = |item: &Item| item.is_unleased() && item.seen.is_none() && !item.withheld;
    // An explicit `refresh` is a reason to try a key that has just failed.
    let wanted = call.items.iter().filter(|item| item.is_missing() || item.is_due());
    let keys = wanted.filter(|_| call.purpose != Purpose::Replace).map(|item| &item.key);
    call.function().limiter.refusal(call.items.iter().any(unanswered), keys)
}

/// A call never waits while it holds something that the other load could need.
fn may_wait(call: &Call) -> bool {
    call.purpose == Purpose::Read
        && call.policy().guard != Guard::None
        && call.has_missing()
        && call.missing().all(Item::is_unleased)
}

async fn follow(call: &mut Call, mut follower: Follower) -> Phase {
    let Some(_registration) = begin_wait(call, [follower.flight_id()].into()) else {
        call.leader = follower.take_over(Duration::ZERO).ok();
        return Phase::READ_AGAIN;
    };
    let mut until = call.deadline();
    let signal = loop {
        match timeout_at(until, &mut follower.signal).await {
            Ok(signal) => break signal.unwrap_or(Signal::End(End::ReadAgain)),
            Err(_) if call.can_be_shed() => return shed(call, Shed::MaxWait),
            Err(_) => match follower.take_over(call.policy().max_wait) {
                Ok(leader) => break Signal::Lead(leader),
                Err(later) => until = later,
            },
        }
    };
    match signal {
        Signal::End(End::Loaded(result)) => Phase::Serve(Source::Flight(result)),
        Signal::End(End::Shed(why)) => shed(call, why),
        Signal::End(End::ReadAgain) => Phase::READ_AGAIN,
        Signal::Lead(leader) => {
            call.leader = Some(leader);
            Phase::READ_AGAIN
        }
    }
}

fn must_wait_for_lease(call: &mut Call) -> bool {
    if call.waits.take_over || call.leader.as_ref().is_some_and(|leader| leader.takes_over) {
        return false;
    }
    let (local, fingerprint) = (call.policy().guard == Guard::Local, call.instance.fingerprint);
    let mut must_wait = false;
    for item in
        call.items.iter_mut().filter(|it| it.is_missing() && !it.lease_is_outdated(fingerprint))
    {
        let Some(holder) = item.live_lease().map(|header| header.holder) else { continue };
        if local && !call.engine.holders.is_ours(holder) {
            continue;
        }
        if item.awaited.0 != holder {
            item.awaited = (holder, item.awaited.1.saturating_add(1));
        }
        must_wait |= item.awaited.1 <= LEASES_AWAITED;
    }
    must_wait
}

async fn wait_for_lease(call: &mut Call) -> Phase {
    let tokens = call.missing().filter_map(|item| Some(item.live_lease()?.token)).collect();
    call.waits.registration = begin_wait(call, tokens);
    let left = call.deadline().saturating_duration_since(Instant::now());
    if left.is_zero() && call.waits.registration.is_some() && call.can_be_shed() {
        return shed(call, Shed::MaxWait);
    }
    if left.is_zero() || call.waits.registration.is_none() {
        call.waits.take_over = true;
        return Phase::Join;
    }
    call.leader.as_ref().inspect(|leader| leader.note_progress());
    // A lease of this process's with no flight to join has most likely just been filled.
    let is_ours =
        |item: &Item| item.live_lease().is_none_or(|it| call.engine.holders.is_ours(it.holder));
    let just_filled = !call.waits.for_lease && call.missing().all(is_ours);
    call.waits.for_lease = true;
    if !just_filled {
        sleep((call.missed_at().elapsed() / 8).clamp(POLL.0, POLL.1).min(left)).await;
    }
    Phase::READ_AGAIN
}

/// `None` if the loads with these ids are waiting for this call, so that it must not wait for them.
fn begin_wait(call: &mut Call, ids: WaitIds) -> Option<Registration> {
    if !std::mem::replace(&mut call.waits.any, true) {
        call.count(Count::Wait);
    }
    let mut waiter = Context::with(Context::waiter);
    if let Some(leader) = &call.leader {
        // Whatever a leader waits for, its followers wait for too.
        waiter = Some(Arc::new(Waiter::new(call.instance, [leader.flight_id()].into(), waiter)));
    }
    waiter.map_or_else(|| Some(Registration::default()), |it| it.wait_for(call.instance, ids))
}
