//! A function that misses everything, as after a flush, asks for its leases without reading first.
//!
//! A lease on a missing key is granted only if the key is missing, so it answers the read too, and
//! the miss takes two round trips for three. If there is an entry after all, the call reads it as
//! usual, and that ends the run of misses.

use super::Call;
use super::slot::Claim;
use crate::Cache;
use crate::guard::Boarding;
use crate::policy::Instance;
use crate::stats::Count;
use crate::store::Reply;

/// A wrong guess costs two more round trips, so it has to be rare.
const COLD_AFTER: u64 = 64;

impl Call {
    #[inline]
    pub(crate) fn is_cold(cache: &Cache, instance: &'static Instance) -> bool {
        cache.function(instance).counters.own(Count::MissesInARow) >= COLD_AFTER
    }

    /// Returns whether that has made the first read needless.
    pub(super) async fn claim_unread(&mut self) -> bool {
        if !self.presume_missing() {
            return false;
        }
        let answered = self.claim().await && !matches!(self.slots[0].claim, Claim::Unfenced);
        if !answered {
            self.slots[0].claim = Claim::None;
            self.function().counters.reset(Count::MissesInARow);
        }
        answered
    }

    fn presume_missing(&mut self) -> bool {
        // Its lease would only have to be given back.
        if self.function().protection.refusal(false, self.open_keys()).is_some() {
            return false;
        }
        let ([slot], shape) = (&mut self.slots[..], self.instance.shape) else { return false };
        let Some(blank) = self.cache.0.store.blank(&slot.key).filter(|_| !slot.private) else {
            return false;
        };
        slot.stamp = self.cache.0.local.generations.stamp(&slot.key, &[]);
        slot.observe(&mut std::iter::once(Reply::Read(blank)), shape, 0);
        if self.may_wait() {
            let Boarding::Pilot(pilot) = self.board() else { return false };
            self.pilot = Some(pilot);
        }
        true
    }
}
