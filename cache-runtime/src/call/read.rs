//! Reading entries and their tags in one round trip, and offering what is fit to serve.

use super::slot::{Offer, Seen, State};
use super::{Call, Purpose, Slot, Standing};
use crate::entry::{self, Content, Stored};
use crate::near::{Terms, Value, Watches};
use crate::policy::Guard;
use crate::stats::Count;
use crate::store::{Op, Ops, Reply};
use crate::time::{COARSE_LAG, Millis};

impl Call {
    /// Reads without counting.
    pub(crate) async fn peek(&mut self) {
        self.counted = true;
        self.read().await;
    }

    pub(super) async fn read(&mut self) {
        let inner = &self.cache.0;
        let mut ops = Ops::with_capacity(self.slots.len());
        for slot in self.slots.iter_mut().filter(|slot| slot.is_unclaimed()) {
            // Stamped before the backlog is checked, so that neither can miss an invalidation.
            slot.stamp = inner.local.generations.stamp(&slot.key, &slot.tags);
            if self.near {
                slot.tag_stamp = inner.local.generations.stamp_tags(&slot.tags);
            }
            let keys = || std::iter::once(&slot.key).chain(&slot.tags);
            (slot.seen, slot.withheld) = (None, keys().any(|key| inner.backlog.covers(key)));
            ops.extend(keys().map(|key| Op::get(key, self.near)));
        }
        if self.expects_refusal() {
            self.add_filter_checks(&mut ops);
        }
        let sent_at = if self.near { self.cache.near_clock() } else { 0 };
        let mut replies = self.cache.0.store.send(ops).await;

        let counters = &self.cache.function(self.instance).counters;
        for slot in self.slots.iter_mut().filter(|slot| slot.is_unclaimed()) {
            let usable = slot.observe(&mut replies, self.instance.shape, sent_at);
            if slot.withheld {
                // All that counts of this answer is whether there was one.
                slot.withheld = slot.seen.take().is_some();
            } else if !usable && !self.counted {
                counters.add(Count::Undecodable);
            }
        }
        self.note_filter_checks(replies);
    }

    /// Returns whether any offer was made.
    pub(super) fn make_offers(&mut self) -> bool {
        let logical = self.policy().guard == Guard::Logical;
        self.purpose == Purpose::Read
            && self.offer_records(|standing| standing != Standing::Stale || logical, true)
    }

    /// Offers stale values too, where there is one for every open slot.
    pub(crate) fn offer_backups(&mut self) -> bool {
        self.has_backups() && self.offer_records(|_| true, false)
    }

    /// For a caller that cannot wait for another read. It still honours every invalidation that
    /// this process has made during the load.
    pub(crate) fn offer_unchecked_backups(&mut self) -> bool {
        self.running.as_ref().is_some_and(|running| running.backups == self.stamp_backups())
            && self.offer_backups()
    }

    pub(super) fn stamp_backups(&self) -> u64 {
        let backed = self.open_slots().filter(|(_, slot)| slot.record().is_some());
        let stamp = |slot: &Slot| self.cache.0.local.invalidation_stamp(&slot.key, &slot.tags);
        backed.fold(0, |sum, (_, slot)| sum.wrapping_add(stamp(slot)))
    }

    pub(crate) fn has_backups(&self) -> bool {
        let has_value = |slot: &Slot| {
            slot.standing(self.policy())
                .and(slot.record())
                .is_some_and(|record| record.body.is_some())
        };
        self.purpose == Purpose::Read && self.open_slots().all(|(_, slot)| has_value(slot))
    }

    fn offer_records(&mut self, will_do: impl Fn(Standing) -> bool, may_reload: bool) -> bool {
        let mut offered = false;
        for slot in self.slots.iter_mut().filter(|slot| slot.is_unclaimed()) {
            let Some(standing) =
                slot.standing(self.instance.policy).filter(|standing| will_do(*standing))
            else {
                continue;
            };
            // `until` is in the future both during another's refresh and during a back-off.
            let idle = slot
                .head()
                .zip(slot.seen.as_ref())
                .is_some_and(|(head, seen)| head.until <= seen.now);
            let reload = may_reload && idle && standing != Standing::Fresh;
            slot.state = State::Offered(Offer::Stored { standing, reload });
            offered = true;
        }
        offered
    }

    /// Keeps the value of a slot's offer in the near tier, if it is fresh and will be watched.
    pub(crate) fn keep_near(&mut self, index: usize, copy: &dyn Fn() -> (Value, usize)) {
        let (local, slot) = (&self.cache.0.local, &mut self.slots[index]);
        let State::Offered(Offer::Stored { standing: Standing::Fresh, .. }) = slot.state else {
            return;
        };
        let (Some(near), Some(Seen { record: Some(record), now, watches, sent_at, .. })) =
            (local.near(), &mut slot.seen)
        else {
            return;
        };
        if watches.is_empty() {
            return;
        }
        let until =
            (*sent_at + (record.reload_at(self.instance.policy) - *now)).saturating_sub(COARSE_LAG);
        let (watches, tags) = (std::mem::take(watches), std::mem::take(&mut slot.tag_stamp));
        let (value, size) = copy();
        let terms = Terms { kin: self.instance.kin(), until, watches, tags };
        near.insert(&slot.key, value, size, terms, || {
            local.generations.stamp(&slot.key, &slot.tags) == slot.stamp
        });
    }
}

impl Slot {
    /// Takes the replies for the entry and its tags. Returns false if the entry is of no use to
    /// this function whatever its age.
    pub(super) fn observe(
        &mut self,
        replies: &mut impl Iterator<Item = Reply>,
        shape: u64,
        sent_at: Millis,
    ) -> bool {
        let entry = replies.next();
        let (mut tokens, mut watches) = (Vec::new(), Watches::new());
        for reply in replies.take(self.tags.len()) {
            if let Reply::Read(tag) = reply {
                tokens.push(tag.bytes);
                watches.extend(tag.watch);
            }
        }
        let (Some(Reply::Read(entry)), true) = (entry, tokens.len() == self.tags.len()) else {
            return true;
        };
        match entry.watch {
            Some(watch) if watches.len() == tokens.len() => watches.push(watch),
            _ => watches.clear(),
        }
        let (stored, content) = entry::read(entry.bytes);
        let occupied = !matches!(content, Content::Empty);
        let rejected = matches!(stored, Stored::Entry(head) if Some(head.token) == self.rejected);
        self.seen = Some(Seen {
            stored,
            record: None,
            occupied,
            tokens,
            now: entry.now,
            read_at: entry.at,
            sent_at,
            watches,
        });

        let proof = self.tag_proof();
        match (content, &mut self.seen) {
            (Content::Record(record), Some(seen)) if record.shape == shape => {
                seen.record = (Some(record.tags) == proof && !rejected).then_some(record);
                true
            }
            _ => !occupied,
        }
    }
}
