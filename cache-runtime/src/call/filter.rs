//! Asking the Bloom filter about misses.
//!
//! A hit should not pay for the filter, and a refusal should not cost a second round trip. So the
//! question follows the read, except while calls are being refused: then it rides along with it.

use std::sync::atomic::Ordering;

use super::slot::{Filter, Offer, State};
use super::{Call, Purpose};
use crate::store::{Ops, Reply};

impl Call {
    pub(super) fn expects_refusal(&self) -> bool {
        self.policy().bloom.is_some()
            && self.purpose == Purpose::Read
            && self.function().flooded.load(Ordering::Relaxed)
    }

    pub(super) fn add_filter_checks(&mut self, ops: &mut Ops) {
        let Some(bloom) = self.policy().bloom else { return };
        for slot in
            self.slots.iter_mut().filter(|slot| slot.is_unclaimed() && slot.record().is_none())
        {
            if let Filter::Unasked(id) = slot.filter {
                let check = bloom.check(&self.cache, id);
                slot.filter = if check.is_some() { Filter::Asked(id) } else { Filter::Passed };
                ops.extend(check);
            }
        }
    }

    pub(super) fn note_filter_checks(&mut self, mut replies: impl Iterator<Item = Reply>) {
        let Some(bloom) = self.policy().bloom else { return };
        for slot in &mut self.slots {
            if let Filter::Asked(id) = slot.filter {
                let refused = replies.next().is_some_and(|reply| bloom.rules_out(id, reply));
                slot.filter = if refused { Filter::Refused } else { Filter::Passed };
            }
        }
        if self.slots.iter().all(|slot| slot.record().is_some()) {
            self.set_flooded(false);
        }
    }

    /// Returns whether any slot was refused, and so has an absence on offer.
    pub(super) async fn ask_filter(&mut self) -> bool {
        let mut ops = Ops::new();
        self.add_filter_checks(&mut ops);
        if !ops.is_empty() {
            let replies = self.cache.0.store.send(ops).await;
            self.note_filter_checks(replies);
        }
        let mut refused = false;
        for slot in self.slots.iter_mut().filter(|slot| slot.is_unclaimed()) {
            if let Filter::Refused = std::mem::replace(&mut slot.filter, Filter::Passed) {
                slot.state = State::Offered(Offer::Refused);
                refused = true;
            }
        }
        if refused {
            self.set_flooded(true);
        }
        refused
    }

    fn set_flooded(&self, flooded: bool) {
        let flag = &self.function().flooded;
        if flag.load(Ordering::Relaxed) != flooded {
            flag.store(flooded, Ordering::Relaxed);
        }
    }
}
