//! Taking a load past its function's limits.

use super::recover::shed;
use super::{Phase, lease, load};
use crate::engine::{Call, Context, Lease};
use crate::model::Shed;
use crate::services::{Admission, Leader, Waiter};

pub(in crate::engine) async fn admit(call: &mut Call) -> Phase {
    let (stale_stamp, limiter) = (load::stale_stamp(call), &call.function().limiter);
    if call.missing().any(|it| !it.private && matches!(it.lease, Lease::None | Lease::Refused)) {
        limiter.permits.note_outage();
    }
    let tokens = call.items.iter().filter_map(|item| match item.lease {
        Lease::Owned(header) => Some(header.token),
        _ => None,
    });
    let ids = tokens.chain(call.leader.as_ref().map(Leader::flight_id)).collect();
    let waiter = Waiter::new(call.instance, ids, Context::with(Context::waiter));
    let admitted = match limiter.admit_now() {
        Some(admitted) => admitted,
        None => Box::pin(queue(call, &waiter)).await,
    };
    match admitted {
        Ok(admission) => load::begin(call, admission, waiter, stale_stamp),
        Err(why) => shed(call, why),
    }
}

async fn queue(call: &mut Call, waiter: &Waiter) -> Result<Admission, Shed> {
    let deadline = call.can_be_shed().then(|| call.deadline());
    let (store, keys): (_, Vec<_>) = (&call.engine.store, call.missing_keys().collect());
    let is_out = || keys.iter().any(|key| !store.is_reachable(key));
    tokio::select! {
        biased;
        admitted = call.function().limiter.admit(waiter, deadline, is_out) => admitted,
        never = lease::renewals(call) => never,
    }
}
