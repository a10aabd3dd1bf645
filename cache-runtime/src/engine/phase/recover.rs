//! Ending a call that has no result from a load: it was shed, or its load failed.

use super::lease::release;
use super::{Phase, Source, end_load, read};
use crate::engine::{Call, Outcome, State};
use crate::model::Shed;
use crate::services::End;
use crate::store::Pending;

/// Gives up a load before it has begun. Each follower then decides for itself.
pub(super) fn shed(call: &mut Call, why: Shed) -> Phase {
    let released = release(call);
    call.end_flight(End::ReadAgain);
    call.items.iter_mut().filter(|item| item.is_due()).for_each(|item| item.state = State::Served);
    if call.has_missing() {
        Phase::Recover(released, Some(why))
    } else {
        Phase::Done(Outcome::Served)
    }
}

/// Ends a load that gave no result. The followers share its `why`; with none, they try in turn.
pub(in crate::engine) fn fail(call: &mut Call, why: Option<Shed>) -> Phase {
    end_load(call, false);
    let released = release(call);
    match why {
        Some(why) => call.end_flight(End::Shed(why)),
        None => call.leader = None,
    }
    Phase::Recover(released, why)
}

/// Reads stale values again before they are served, since one may have been invalidated meanwhile.
pub(in crate::engine) async fn recover(
    call: &mut Call,
    released: Option<Pending>,
    why: Option<Shed>,
) -> Phase {
    if let Some(released) = released {
        released.await;
    }
    if call.has_stale_values() {
        read(call).await;
    }
    Phase::Serve(Source::Stale(why))
}
