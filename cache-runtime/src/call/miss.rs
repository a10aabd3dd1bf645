//! Deciding who loads a missing key, and waiting when it is someone else.

use std::time::Duration;

use futures_util::future::BoxFuture;
use tokio::time::{Instant, sleep, timeout_at};

use super::slot::{Claim, Offer, State};
use super::{Call, Purpose, Slot, Step};
use crate::Shed;
use crate::context::{Context, Frame, Listing, Loading, Names};
use crate::guard::{Boarding, Landing, Run, Seat, Signal};
use crate::policy::Guard;
use crate::stats::Count;
use crate::store::Pending;

/// A waiter reads again after an eighth of the time it has waited, within these bounds.
const POLL: (Duration, Duration) = (Duration::from_millis(1), Duration::from_millis(50));
/// After this many leases on a key have ended with no value, the next is not waited for.
/// Otherwise a process whose loads keep failing, or are not stored, could starve the others.
const LEASES_AWAITED: u8 = 2;

/// The state that only a miss needs.
pub(super) struct Progress {
    pub(super) since: Instant,
    /// Leases tried for and lost.
    pub(super) losses: u8,
    waited: bool,
    /// Of the leases last waited for.
    listing: Option<Listing>,
    polled: bool,
    /// Whether to stop waiting for other loads.
    hurried: bool,
    shed: Option<Shed>,
}

impl Call {
    pub(super) fn progress(&mut self) -> &mut Progress {
        self.progress.get_or_insert_with(|| Progress {
            since: Instant::now(),
            losses: 0,
            waited: false,
            listing: None,
            polled: false,
            hurried: false,
            shed: None,
        })
    }

    pub(super) fn deadline(&mut self) -> Instant {
        self.progress().since + self.policy().max_wait
    }

    /// `None` sends the call round again.
    pub(super) async fn miss(&mut self) -> Option<Step> {
        if let Some(why) = self.progress().shed.take() {
            return self.after_shed(why);
        }
        if self.policy().bloom.is_some() && self.purpose == Purpose::Read && self.ask_filter().await
        {
            return Some(Step::Decode);
        }
        let unanswered = |slot: &Slot| slot.is_unclaimed() && slot.seen.is_none() && !slot.withheld;
        let outage = self.slots.iter().any(unanswered);
        // An explicit `refresh` is a reason to try a key that has just failed.
        let wanted = self.slots.iter().filter(|slot| slot.is_open() || slot.is_due());
        let wanted = wanted.filter(|_| self.purpose != Purpose::Replace);
        if let Some(why) = self.function().protection.refusal(outage, wanted.map(|slot| &slot.key))
        {
            return self.shed(why).await;
        }
        Context::with(|context| context.note_miss(self.instance));
        if self.may_wait() {
            if self.pilot.is_none() {
                match self.board() {
                    Boarding::Pilot(pilot) => self.pilot = Some(pilot),
                    Boarding::Seat(seat) => return Box::pin(self.wait_for_pilot(seat)).await,
                }
            }
            if self.must_wait_for_lease() {
                return Box::pin(self.wait_for_lease()).await;
            }
        }
        self.progress().listing = None;
        if !self.claim().await {
            self.unread = true;
            return None;
        }
        self.open_slots().next()?;
        match self.admit().await {
            Ok(()) => Some(Step::Load),
            Err(why) => self.shed(why).await,
        }
    }

    /// A call never waits while it holds something that the other load could need.
    pub(super) fn may_wait(&self) -> bool {
        self.purpose == Purpose::Read
            && self.policy().guard != Guard::None
            && self.open_slots().next().is_some()
            && self.open_slots().all(|(_, slot)| slot.is_unclaimed())
    }

    pub(super) fn board(&self) -> Boarding {
        let flights = &self.cache.0.flights;
        let id = self.open_keys().fold(self.instance.kin(), |id, key| flights.id((id, key)));
        flights.board(id, &self.view())
    }

    /// What this caller knows of all its open keys.
    pub(super) fn view(&self) -> Run {
        let fence = self
            .open_slots()
            .try_fold(0u64, |sum, (_, slot)| Some(sum.wrapping_add(slot.fence()?)));
        Run { at: self.arrived, fence }
    }

    fn must_wait_for_lease(&mut self) -> bool {
        if self.progress().hurried || self.pilot.as_ref().is_some_and(|pilot| pilot.hurried) {
            return false;
        }
        let (local, shape) = (self.policy().guard == Guard::Local, self.instance.shape);
        let mut must_wait = false;
        for slot in
            self.slots.iter_mut().filter(|slot| slot.is_open() && !slot.lease_is_outdated(shape))
        {
            let Some(holder) = slot.lease().map(|head| head.holder) else { continue };
            if local && !self.cache.0.tokens.is_ours(holder) {
                continue;
            }
            if slot.awaited.0 != holder {
                slot.awaited = (holder, slot.awaited.1.saturating_add(1));
            }
            must_wait |= slot.awaited.1 <= LEASES_AWAITED;
        }
        must_wait
    }

    async fn wait_for_lease(&mut self) -> Option<Step> {
        let tokens = self.open_slots().filter_map(|(_, slot)| Some(slot.lease()?.token)).collect();
        let Some(listing) = self.begin_wait(tokens) else {
            self.progress().hurried = true;
            return None;
        };
        self.progress().listing = Some(listing);
        let left = self.deadline().saturating_duration_since(Instant::now());
        if left.is_zero() {
            return self.give_up_waiting().await;
        }
        if let Some(pilot) = &self.pilot {
            pilot.stay_active();
        }
        // A lease of this process's with no flight to join has most likely just been filled.
        let tokens = &self.cache.0.tokens;
        let ours = self
            .open_slots()
            .filter_map(|(_, slot)| slot.lease())
            .all(|head| tokens.is_ours(head.holder));
        if std::mem::replace(&mut self.progress().polled, true) || !ours {
            sleep((self.progress().since.elapsed() / 8).clamp(POLL.0, POLL.1).min(left)).await;
        }
        self.unread = true;
        None
    }

    async fn wait_for_pilot(&mut self, mut seat: Seat) -> Option<Step> {
        let listing = self.begin_wait(Names::from(&[seat.name()]));
        if listing.is_none() {
            self.pilot = seat.overtake(Duration::ZERO).ok();
            self.unread = true;
            return None;
        }
        let mut until = self.deadline();
        let signal = loop {
            match timeout_at(until, &mut seat.signal).await {
                Ok(signal) => break signal.unwrap_or(Signal::LookAgain),
                Err(_) if self.can_shed() => break Signal::Shed(Shed::MaxWait),
                Err(_) => match seat.overtake(self.policy().max_wait) {
                    Ok(pilot) => break Signal::Lead(pilot),
                    Err(later) => until = later,
                },
            }
        };
        drop((listing, seat));
        match signal {
            Signal::Lead(pilot) => self.pilot = Some(pilot),
            Signal::Landed(landing) if self.take_parcels(&landing) => return Some(Step::Decode),
            Signal::Shed(why) => return self.shed(why).await,
            Signal::Landed(_) | Signal::LookAgain => {}
        }
        self.unread = true;
        None
    }

    /// Returns whether any slot has a result on offer. The others are read again.
    fn take_parcels(&mut self, landing: &Landing) -> bool {
        let mut taken = false;
        for slot in self.slots.iter_mut().filter(|slot| slot.is_open()) {
            let view = Run { at: self.arrived, fence: slot.fence() };
            match landing.parcels.get(&slot.key) {
                Some(parcel)
                    if landing.shape == self.instance.shape && parcel.run.serves(&view) =>
                {
                    slot.state = State::Offered(Offer::Shared(parcel.body.clone()));
                    taken = true;
                }
                _ => self.unread = true,
            }
        }
        if taken && landing.degraded {
            Context::degrade();
        }
        taken
    }

    /// `None` if the named loads are waiting for this call, so that it must not wait for them.
    fn begin_wait(&mut self, names: Names) -> Option<Listing> {
        if !std::mem::replace(&mut self.progress().waited, true) {
            self.count(Count::Wait);
        }
        let mut frame = Context::with(|context| context.frame.clone());
        if let Some(pilot) = &self.pilot {
            // Its whole flight waits with it.
            let names = Names::from(&[pilot.name()]);
            let flight = Loading { instance: self.instance, names, loan: None };
            frame = Some(Frame::new(&self.cache, [], Some(flight), frame));
        }
        frame.map_or_else(|| Some(Listing::default()), |frame| frame.wait_for(self.instance, names))
    }

    /// Whether there is something to give this caller other than the result of a load.
    pub(super) fn can_shed(&self) -> bool {
        self.policy().has_fallback || self.has_backups() || self.purpose == Purpose::Background
    }

    async fn give_up_waiting(&mut self) -> Option<Step> {
        if self.can_shed() {
            return self.shed(Shed::MaxWait).await;
        }
        self.progress().hurried = true;
        None
    }

    /// Gives up the load, and offers stale values if they are still there.
    async fn shed(&mut self, why: Shed) -> Option<Step> {
        self.release();
        if let Some(pilot) = self.pilot.take() {
            pilot.dismiss();
        }
        self.slots
            .iter_mut()
            .filter(|slot| slot.is_due())
            .for_each(|slot| slot.state = State::Settled);
        self.open_slots().next()?;
        self.progress().shed = Some(why);
        if Box::pin(self.recheck_backups()).await {
            self.count(why.into());
            return Some(Step::Decode);
        }
        None
    }

    fn after_shed(&mut self, why: Shed) -> Option<Step> {
        if self.policy().has_fallback || self.purpose == Purpose::Background {
            self.count(why.into());
            return Some(Step::Shed(why));
        }
        // The stale value that this call counted on has gone.
        self.progress().hurried = true;
        self.unread = true;
        None
    }

    /// Waits for a failed load's leases to be released. Returns whether stale values are on offer.
    #[inline(never)]
    pub(crate) fn recover(&mut self, released: Pending) -> BoxFuture<'_, bool> {
        Box::pin(async {
            released.await;
            self.recheck_backups().await
        })
    }

    /// Offers stale values, after making sure that none has been invalidated since it was read.
    async fn recheck_backups(&mut self) -> bool {
        if !self.has_backups() {
            return false;
        }
        self.read().await;
        self.offer_backups()
    }
}

impl Slot {
    /// Whether the lease's load began before one of the entry's tags was invalidated. A load of
    /// another version or with other tags is not: two builds must not keep robbing each other.
    pub(super) fn lease_is_outdated(&self, shape: u64) -> bool {
        matches!(self.claim, Claim::None)
            && self.lease().is_some_and(|head| {
                head.subject == self.subject(shape)
                    && self.tag_proof().is_none_or(|proof| head.tags != proof as u16)
            })
    }
}
