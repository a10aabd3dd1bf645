//! Storing what the body returned, and handing it to the callers who waited.

use std::time::Duration;

use futures_util::future::BoxFuture;
use smallvec::SmallVec;

use super::claim::MARGIN;
use super::life::Life;
use super::slot::{Claim, Seen};
use super::{Call, Purpose, Slot};
use crate::codec::{Body, Unstorable};
use crate::entry::{Head, Record};
use crate::guard::{Landing, Parcel, Run};
use crate::invalidation::Owed;
use crate::stats::Count;
use crate::store::{Change, Op, Ops, Pending, StoreError};
use crate::time::Millis;

/// The tags of an entry with no TTL live this long past its freshness. When they lapse it is a miss.
const TAG_GRACE: Millis = 7 * 24 * 3600 * 1000;

#[derive(Clone, Copy)]
pub(crate) enum Keep {
    /// For the function's `ttl`.
    AsUsual,
    /// Zero means not at all.
    For(Duration),
}

/// One slot's result.
pub(crate) enum Loaded {
    Value(Body, Keep),
    Absent,
    /// It can be neither stored nor shared.
    Unfit(Unstorable),
}

/// A fill on its way.
pub(crate) struct Filling {
    sent: Pending,
    /// For each of the last ops sent: its slot, and whether it stores a value or only deletes.
    writes: SmallVec<(usize, bool), 1>,
    /// What `refresh` or `put` must invalidate unless every write goes through.
    owed: Option<Box<Owed>>,
}

impl Call {
    /// `results` has one item for each open slot, with the slot's index.
    pub(crate) fn fill(&mut self, results: &[(usize, Loaded)]) -> Filling {
        self.end_load(true);
        let owed = (self.purpose == Purpose::Replace).then(|| Box::new(self.owed()));
        if self.is_degraded() {
            self.count(Count::NotStoredDegraded);
            self.share(results);
            return Filling { sent: self.release(), writes: SmallVec::new(), owed };
        }
        let (mut entries, mut writes, mut lives) =
            (Ops::with_capacity(results.len()), SmallVec::new(), Vec::new());
        for (index, loaded) in results.iter().filter(|(index, _)| !self.slots[*index].private) {
            let slot = &self.slots[*index];
            let now = slot.seen.as_ref().map_or(0, Seen::node_time);
            let plan = self.life(loaded, now);
            let (Claim::Owned(head) | Claim::Shared(head), Some(seen)) = (slot.claim, &slot.seen)
            else {
                self.count(plan.err().unwrap_or(Count::NotStoredUnavailable));
                continue;
            };
            entries.push(match plan {
                Ok(Life { from: stored_at, fresh_for, ttl }) => {
                    let body = loaded.shareable().flatten().map(Body::lend);
                    let tags = slot.tag_proof().unwrap_or_default();
                    let record = Record {
                        body,
                        shape: self.instance.shape,
                        tags,
                        stored_at,
                        fresh_until: stored_at + fresh_for,
                    };
                    if !slot.tags.is_empty() {
                        lives.push((slot, ttl.unwrap_or(fresh_for + TAG_GRACE) + MARGIN));
                    }
                    let bytes = record.write(&Head::with_token(rand::random()));
                    Op::swap(
                        &slot.key,
                        &head.token_prefix(),
                        Change::Set { bytes: bytes.into(), ttl },
                    )
                }
                Err(why) => {
                    self.count(why);
                    // The old value goes too, since the origin has a newer answer.
                    match (slot.claim, seen.record.is_some()) {
                        (_, true) => Op::swap(&slot.key, &head.token_prefix(), Change::Delete),
                        (Claim::Owned(_), false) => {
                            Op::swap(&slot.key, &head.holder_prefix(), Change::Delete)
                        }
                        _ => continue,
                    }
                }
            });
            writes.push((*index, plan.is_ok()));
        }
        let mut ops = Ops::new();
        self.keep_tags(lives.into_iter(), &mut ops);
        if ops.is_empty() {
            ops = entries
        } else {
            ops.extend(entries)
        }

        let sent = self.cache.0.store.send(ops);
        self.share(results);
        self.running = None;
        Filling { sent, writes, owed }
    }

    fn is_degraded(&self) -> bool {
        self.running.as_ref().is_some_and(|running| running.frame.is_degraded())
    }

    fn life(&self, loaded: &Loaded, from: Millis) -> Result<Life, Count> {
        let policy = self.policy();
        let ttl = match loaded {
            Loaded::Value(_, Keep::AsUsual) => self.ttl,
            Loaded::Value(_, Keep::For(ttl)) => *ttl,
            Loaded::Absent => return Life::of_absence(policy, from).ok_or(Count::NotStoredAbsent),
            Loaded::Unfit(why) => {
                self.warn_of(*why);
                return Err((*why).into());
            }
        };
        if ttl.is_zero() {
            return Err(Count::NotStoredDeclined);
        }
        Ok(Life::of_value(policy, ttl, from))
    }

    /// A function whose results are unfit runs on every call, which nobody would otherwise notice.
    fn warn_of(&self, why: Unstorable) {
        if !matches!(why, Unstorable::Error | Unstorable::Absent) && self.function().unfit.admits()
        {
            tracing::warn!(name = self.instance.label(), cause = %why, "a result was not stored");
        }
    }

    /// The waiters need not wait for the fill: each has its own proof that the load is recent enough.
    fn share(&mut self, results: &[(usize, Loaded)]) {
        let (Some(pilot), Some(running)) = (self.pilot.take(), &self.running) else { return };
        let parcel = |slot: &Slot, body: Option<&Body>| {
            (
                slot.key.clone(),
                Parcel { run: Run { at: running.began, fence: slot.fence() }, body: body.cloned() },
            )
        };
        // Otherwise the pilot is dropped as if it had failed, and the waiters load in waves.
        if results.iter().any(|(_, loaded)| loaded.shareable().is_some()) {
            let parcels = results.iter().filter_map(|(index, loaded)| {
                Some(parcel(&self.slots[*index], loaded.shareable()?))
            });
            let (shape, degraded) = (self.instance.shape, self.is_degraded());
            pilot.land(|| Landing { shape, degraded, parcels: parcels.collect() });
        }
    }

    /// Waits for a fill. What `refresh` cannot deliver is queued, and its caller wants the result.
    #[inline(never)]
    pub(crate) fn finish(&mut self, filling: Filling) -> BoxFuture<'_, ()> {
        Box::pin(async { drop(self.confirm(filling).await) })
    }

    /// An error is only possible for `refresh` and `put`.
    async fn confirm(
        &mut self,
        Filling { sent, writes, owed }: Filling,
    ) -> Result<(), crate::Error> {
        let replies = sent.await;
        let mut unwritten = self.open_slots().count();
        for ((index, stores), reply) in writes.into_iter().rev().zip(replies.rev()) {
            let outcome = reply.into_wrote();
            // A full Redis refuses the value but keeps the lease, which is then left to be released.
            if !matches!(outcome, Err(StoreError::Refused(_))) {
                self.slots[index].claim = Claim::None;
            }
            if outcome.is_err() {
                self.function().protection.permits.note_exposure();
            }
            match outcome {
                Ok(true) => unwritten -= 1,
                Ok(false) if stores => self.count(Count::NotStoredSuperseded),
                Err(_) if stores => self.count(Count::NotStoredUnavailable),
                _ => {}
            }
        }
        match owed {
            Some(owed) if unwritten > 0 => Box::pin(owed.discharge()).await,
            Some(mut owed) => {
                owed.waive();
                Ok(())
            }
            None => Ok(()),
        }
    }

    /// The invalidation of all this call's keys.
    pub(crate) fn owed(&self) -> Owed {
        let mut owed = Owed::new(&self.cache);
        owed.targets.keys.extend(
            self.slots.iter().filter(|slot| !slot.key.is_empty()).map(|slot| slot.key.clone()),
        );
        owed.settle = self.policy().settle;
        owed
    }

    /// Stores a result that no body produced.
    pub(crate) async fn put(&mut self, loaded: Loaded) -> Result<(), crate::Error> {
        let mut if_cancelled = self.owed();
        self.purpose = Purpose::Replace;
        loop {
            self.peek().await;
            if self.claim().await {
                break;
            }
        }
        let filling = self.fill(&[(0, loaded)]);
        if_cancelled.targets = Default::default();
        self.confirm(filling).await
    }
}

impl Loaded {
    /// `Some(None)` is an absence.
    fn shareable(&self) -> Option<Option<&Body>> {
        match self {
            Self::Value(body, _) => Some(Some(body)),
            Self::Absent => Some(None),
            Self::Unfit(_) => None,
        }
    }
}
