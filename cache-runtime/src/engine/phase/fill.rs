//! Storing what the body returned, and handing it to the followers.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use smallvec::SmallVec;

use super::lease::{MARGIN, keep_tags, release};
use super::{Phase, end_load, lease, read};
use crate::engine::{Call, Item, Lease, Purpose};
use crate::engine::{Loaded, Values, transaction};
use crate::model::{Error, Header, Lifetime, Millis, Record, Unstorable};
use crate::services::{Count, End, FlightResult, Invalidation, Moment};
use crate::store::{Change, Op, Ops, Pending, StoreError};

/// The tags of an entry with no TTL live this long past its freshness. When they lapse it is a miss.
const TAG_GRACE: Millis = 7 * 24 * 3600 * 1000;

/// A fill on its way.
pub(in crate::engine) struct Fill {
    pending: Option<Pending>,
    /// For each of the first ops sent: its item, and whether it stores a value or only deletes.
    writes: SmallVec<(usize, bool), 1>,
    /// What `refresh` or `put` must invalidate unless every write goes through.
    unless_written: Option<Invalidation>,
}

pub(in crate::engine) fn fill(call: &mut Call, values: &dyn Values) -> Box<Fill> {
    let missing = call.items.iter().enumerate().filter(|(_, item)| item.is_missing());
    let encode =
        |(index, item): (_, &Item)| (index, values.encode(item.place, call.engine.settings.limits));
    let results: SmallVec<_, 1> = missing.map(encode).collect();
    send(call, &results)
}

/// Stores a result that no body produced.
pub(in crate::engine) async fn put(call: &mut Call, loaded: Loaded) -> Result<(), Error> {
    let mut if_cancelled = call.invalidation();
    read(call).await;
    while let Phase::Read(_) = lease(call).await {
        read(call).await;
    }
    let fill = send(call, &[(0, loaded)]);
    if_cancelled.targets = Default::default();
    fill.confirm(call).await
}

/// `results` has the index and the result of each missing item.
fn send(call: &mut Call, results: &[(usize, Loaded)]) -> Box<Fill> {
    end_load(call, true);
    let unless_written = (call.purpose == Purpose::Replace).then(|| call.invalidation());
    let degraded = call.load.as_ref().is_some_and(|it| it.parent.degraded.load(Ordering::Relaxed));
    if degraded {
        call.count(Count::NotStoredDegraded);
        share(call, results, degraded);
        return Box::new(Fill { pending: release(call), writes: SmallVec::new(), unless_written });
    }
    let (mut ops, mut writes, mut tagged) =
        (Ops::with_capacity(results.len()), SmallVec::new(), Vec::new());
    for (index, loaded) in results.iter().filter(|(index, _)| !call.items[*index].private) {
        let (item, lifetime) = (&call.items[*index], lifetime(call, loaded));
        let op = match lifetime {
            Ok(lifetime) => store(call, item, loaded, lifetime),
            Err(_) => discard(item),
        };
        match (lifetime, &op) {
            (Ok(Lifetime { fresh_for, ttl }), Some(_)) if !item.tags.is_empty() => {
                tagged.push((item, ttl.unwrap_or(fresh_for + TAG_GRACE) + MARGIN));
            }
            (Ok(_), Some(_)) => {}
            (Ok(_), None) => call.count(Count::NotStoredUnavailable),
            (Err(why), _) => call.count(why),
        }
        writes.extend(op.is_some().then_some((*index, lifetime.is_ok())));
        ops.extend(op);
    }
    ops.extend(keep_tags(tagged.into_iter()));
    let pending = Some(call.engine.store.send(ops));
    share(call, results, degraded);
    Box::new(Fill { pending, writes, unless_written })
}

/// How long to store a result, or why not to.
fn lifetime(call: &Call, loaded: &Loaded) -> Result<Lifetime, Count> {
    let ttl = match *loaded {
        Loaded::Value(_, ttl) => ttl.unwrap_or(call.ttl),
        Loaded::Absent => return Lifetime::of_absence(call.policy()).ok_or(Count::NotStoredAbsent),
        Loaded::Unstorable(why) => {
            // Such a function runs on every call, which nobody would otherwise notice.
            if !matches!(why, Unstorable::Error | Unstorable::Absent)
                && call.function().unstorable.admits()
            {
                tracing::warn!(name = call.instance.label(), cause = %why, "a result was not stored");
            }
            return Err(why.into());
        }
    };
    if ttl.is_zero() {
        Err(Count::NotStoredDeclined)
    } else {
        Ok(Lifetime::of_value(call.policy(), ttl))
    }
}

/// The write that succeeds only while the lease's token is there. `None` with no lease.
fn store(call: &Call, item: &Item, loaded: &Loaded, lifetime: Lifetime) -> Option<Op> {
    let (Lease::Owned(header) | Lease::Shared(header)) = item.lease else { return None };
    let stored_at = item.seen.as_ref()?.server_time();
    let record = Record {
        body: loaded.shareable().flatten().cloned(),
        fingerprint: call.instance.fingerprint,
        tags: item.tag_digest().unwrap_or_default(),
        stored_at,
        fresh_until: stored_at + lifetime.fresh_for,
    };
    let bytes = record.write(&Header::with_token(rand::random())).into();
    Some(Op::swap(&item.key, &header.token_prefix(), Change::Set { bytes, ttl: lifetime.ttl }))
}

/// Removes the lease, and any old value too, since the origin has a newer answer.
fn discard(item: &Item) -> Option<Op> {
    let expect = match (item.lease, item.record()) {
        (Lease::Owned(header) | Lease::Shared(header), Some(_)) => header.token_prefix(),
        (Lease::Owned(header), None) => header.holder_prefix(),
        _ => return None,
    };
    Some(Op::swap(&item.key, &expect, Change::Delete))
}

/// The followers need not wait for the fill: each has its own proof that the load is recent enough.
/// If nothing can be shared, the leader is dropped as if it had failed, and they load in waves.
fn share(call: &mut Call, results: &[(usize, Loaded)], degraded: bool) {
    let (Some(leader), Some(load)) = (call.leader.take(), call.load.take()) else { return };
    let values = results.iter().filter_map(|(index, loaded)| {
        let item = &call.items[*index];
        let moment = Moment { order: load.order, fence: item.fence() };
        Some((item.key.clone(), (moment, loaded.shareable()?.cloned())))
    });
    if results.iter().any(|(_, loaded)| loaded.shareable().is_some()) {
        let fingerprint = call.instance.fingerprint;
        leader.end(|| {
            End::Loaded(Arc::new(FlightResult { fingerprint, degraded, values: values.collect() }))
        });
    }
}

impl Fill {
    /// An error is only possible for `refresh` and `put`.
    pub(in crate::engine) async fn confirm(self, call: &mut Call) -> Result<(), Error> {
        let (Self { pending, writes, unless_written }, mut unwritten) =
            (self, call.missing().count());
        let replies = futures_util::future::OptionFuture::from(pending).await;
        for ((index, stores), reply) in writes.into_iter().zip(replies.into_iter().flatten()) {
            let written = reply.into_wrote();
            // A full store refuses the value but keeps the lease, which is then left to be released.
            if !matches!(written, Err(StoreError::Refused(_))) {
                call.items[index].lease = Lease::None;
            }
            if written.is_err() {
                call.function().limiter.permits.note_outage();
            }
            match written {
                Ok(true) => unwritten -= 1,
                Ok(false) if stores => call.count(Count::NotStoredSuperseded),
                Err(_) if stores => call.count(Count::NotStoredUnavailable),
                _ => {}
            }
        }
        match unless_written {
            Some(stale) if unwritten > 0 => Box::pin(transaction::invalidate(vec![stale])).await?,
            Some(overwritten) => overwritten.complete(),
            None => {}
        }
        Ok(())
    }
}
