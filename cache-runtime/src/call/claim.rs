//! The lease: taking it, renewing it and giving it back.

use std::collections::HashMap;
use std::time::Duration;

use bytes::Bytes;
use smallvec::SmallVec;

use super::slot::{Claim, State};
use super::{Call, Purpose, Slot};
use crate::entry::{Head, Stored};
use crate::stats::Count;
use crate::store::{Change, Key, Op, Ops, Pending, StoreError};
use crate::time::{Millis, millis};

/// A leased key and its tags outlive the lease by at least this much. A loader that was kept from
/// renewing, as by a blocked thread, loses its exclusive right to load but can still fill.
pub(super) const MARGIN: Millis = 60_000;
/// A call that loses this many races in a row loads without a lease.
const MAX_LOSSES: u8 = 8;
/// The pause after a failed refresh starts at the first and doubles up to the second.
const BACK_OFF: (Millis, Millis) = (250, 30_000);

impl Call {
    /// Claims the open slots, and the due ones that nobody else has. Returns false if an open slot
    /// changed under us and must be read again.
    pub(super) async fn claim(&mut self) -> bool {
        if self.progress().losses >= MAX_LOSSES {
            self.claimable().for_each(|slot| slot.lose(&StoreError::Refused("".into())));
        } else if self.policy().tagged && !Box::pin(self.create_missing_tags()).await {
            self.progress().losses += 1;
            return false;
        }

        let lease = millis(self.cache.0.settings.lease);
        let (mut ops, mut asked) =
            (Ops::with_capacity(self.slots.len()), SmallVec::<usize, 1>::new());
        for (index, slot) in
            self.slots.iter_mut().enumerate().filter(|(_, slot)| slot.is_claimable())
        {
            let Some(seen) = &slot.seen else { continue };
            let fresh_token =
                self.purpose == Purpose::Replace || slot.lease_is_outdated(self.instance.shape);
            if let Some(head) = slot.lease().filter(|_| !fresh_token) {
                slot.claim = Claim::Shared(*head);
                continue;
            }
            let tags = slot.tag_proof().unwrap_or_default() as u16;
            let keeps_record = slot.standing(self.instance.policy).is_some();
            // Keeping the token lets a slow holder whose lease has lapsed still fill.
            let kept = slot.head().filter(|old| {
                !fresh_token && (keeps_record || (!seen.occupied && old.tags == tags))
            });
            let now = seen.node_time();
            let head = Head {
                token: kept.map_or_else(rand::random, |old| old.token),
                holder: self.cache.0.tokens.holder(),
                until: now + lease,
                failures: kept.map_or(0, |old| old.failures),
                subject: slot.subject(self.instance.shape),
                tags,
            };
            let change = match keeps_record {
                true => Change::Patch { start: head.bytes(), keep_for: lease + MARGIN },
                false => Change::set(&head.bytes(), lease + MARGIN),
            };
            ops.push(match &seen.stored {
                Stored::Entry(old) => Op::swap(&slot.key, &old.bytes(), change),
                Stored::Other(prefix) => Op::swap(&slot.key, prefix, change),
            });
            if let Some(seen) = slot.seen.as_mut().filter(|_| !keeps_record) {
                seen.record = None;
            }
            // Before the answer, so that a call cancelled meanwhile gives back what it may have won.
            slot.claim = Claim::Owned(head);
            asked.push(index);
        }

        let mut complete = true;
        for (index, reply) in asked.into_iter().zip(self.cache.0.store.send(ops).await) {
            let slot = &mut self.slots[index];
            match reply.into_wrote() {
                Ok(true) if slot.is_due() => {
                    slot.state = State::Open;
                    self.count(Count::Refresh);
                }
                Ok(true) => {}
                Ok(false) if slot.is_open() => (slot.claim, complete) = (Claim::None, false),
                Ok(false) => (slot.claim, slot.state) = (Claim::None, State::Settled),
                Err(fault) => slot.lose(&fault),
            }
        }
        self.progress().losses += u8::from(!complete);
        complete
    }

    fn claimable(&mut self) -> impl Iterator<Item = &mut Slot> {
        self.slots.iter_mut().filter(|slot| slot.is_claimable())
    }

    /// Returns false if someone else created one first.
    async fn create_missing_tags(&mut self) -> bool {
        let life = self.lease_life();
        let mut created = HashMap::<Key, Bytes>::new();
        for slot in self.claimable() {
            let tokens = slot.seen.iter_mut().flat_map(|seen| &mut seen.tokens);
            for (tag, token) in slot.tags.iter().zip(tokens).filter(|(_, token)| token.is_empty()) {
                let new = || Bytes::copy_from_slice(&rand::random::<[u8; 8]>());
                *token = created.entry(tag.clone()).or_insert_with(new).clone();
            }
        }
        let ops =
            created.iter().map(|(tag, token)| Op::swap(tag, &[], Change::set(token, 2 * life)));
        let mut complete = true;
        for reply in self.cache.0.store.send(ops.collect()).await {
            match reply.into_wrote() {
                Ok(applied) => complete &= applied,
                Err(fault) => {
                    let uses_new_tag =
                        |slot: &&mut Slot| slot.tags.iter().any(|tag| created.contains_key(tag));
                    self.claimable().filter(uses_new_tag).for_each(|slot| slot.lose(&fault));
                    break;
                }
            }
        }
        complete
    }

    pub(super) fn lease_interval(&self) -> Duration {
        self.cache.0.settings.lease / 3
    }

    pub(super) fn renew(&self) -> Pending {
        let lease = millis(self.cache.0.settings.lease);
        let mut ops = Ops::new();
        for slot in &self.slots {
            if let (Claim::Owned(head), Some(seen)) = (slot.claim, &slot.seen) {
                let renewed = Head { until: seen.node_time() + lease, ..head }.bytes();
                ops.push(Op::swap(
                    &slot.key,
                    &head.holder_prefix(),
                    Change::Patch { start: renewed, keep_for: lease + MARGIN / 2 },
                ));
            }
        }
        self.keep_tags(self.open_slots().map(|(_, slot)| (slot, self.lease_life())), &mut ops);
        self.cache.0.store.send(ops)
    }

    /// Gives back every lease. An old value stays, and its refresh backs off.
    pub(crate) fn release(&mut self) -> Pending {
        let mut ops = Ops::new();
        for slot in &mut self.slots {
            let (Claim::Owned(head), Some(seen)) =
                (std::mem::replace(&mut slot.claim, Claim::None), &slot.seen)
            else {
                continue;
            };
            let change = if seen.record.is_some() {
                let pause = (BACK_OFF.0 << head.failures.min(16)).min(BACK_OFF.1);
                let failures = head.failures.saturating_add(1);
                let resting = Head {
                    until: seen.node_time() + pause,
                    failures,
                    ..Head::with_token(head.token)
                };
                Change::Patch { start: resting.bytes(), keep_for: 0 }
            } else {
                Change::Delete
            };
            ops.push(Op::swap(&slot.key, &head.holder_prefix(), change));
        }
        self.cache.0.store.send(ops)
    }

    /// Makes each slot's tags live at least as long as it asks.
    pub(super) fn keep_tags<'a>(
        &self,
        slots: impl Iterator<Item = (&'a Slot, Millis)>,
        ops: &mut Ops,
    ) {
        if !self.policy().tagged {
            return;
        }
        let mut lives = HashMap::<_, Millis>::new();
        for (slot, life) in slots.filter(|(slot, _)| slot.fence().is_some()) {
            for tag in slot.tags.iter().zip(slot.seen.iter().flat_map(|seen| &seen.tokens)) {
                let longest = lives.entry(tag).or_default();
                *longest = life.max(*longest);
            }
        }
        ops.extend(lives.into_iter().map(|((tag, token), life)| Op::keep(tag, token, life)));
    }

    fn lease_life(&self) -> Millis {
        millis(self.cache.0.settings.lease) + MARGIN
    }
}

impl Slot {
    fn is_claimable(&self) -> bool {
        self.is_unclaimed() || self.is_due()
    }

    /// The store would not take part in this slot's load.
    fn lose(&mut self, fault: &StoreError) {
        self.claim = Claim::None;
        match fault {
            _ if self.is_due() => self.state = State::Settled,
            StoreError::Unreachable => self.seen = None,
            StoreError::Refused(_) if self.seen.is_some() => self.claim = Claim::Unfenced,
            StoreError::Refused(_) => {}
        }
    }
}
