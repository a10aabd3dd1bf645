//! One call's way from its keys to a result. It knows bytes, not types, so it is compiled once
//! for all functions; a single call is a batch of one.
//!
//! ```text
//! read → Bloom filter → flight → wait for a lease → claim → limits → body → fill
//! read.rs     filter.rs   └───── miss.rs ─────┘    claim.rs  └ load.rs ┘   fill.rs
//! ```
//!
//! Every caller reads the store for itself before it joins a flight. What it saw there tells it
//! whether the load under way began before an invalidation, wherever that came from.

mod claim;
mod fill;
mod filter;
mod life;
mod load;
mod miss;
mod read;
mod slot;

use std::borrow::Cow;
use std::time::{Duration, Instant};

use futures_util::future::BoxFuture;
use smallvec::SmallVec;

pub(crate) use self::fill::{Filling, Keep, Loaded};
use self::load::Running;
use self::miss::Progress;
pub use self::slot::Details;
use self::slot::{Offer, State};
pub(crate) use self::slot::{Slot, Standing};
use crate::cache::Function;
use crate::codec::{Body, Limits};
use crate::guard::{Pilot, RefreshPermit};
use crate::policy::{Guard, Instance, Policy};
use crate::stats::Count;
use crate::store::Key;
use crate::{Cache, Shed};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    /// Take what is stored if it will do.
    Read,
    /// `refresh` and `put`: supersede whatever is stored or being loaded.
    Replace,
    /// A `logical` refresh, which no caller waits for.
    Background,
}

/// What the typed layer must do next.
pub(crate) enum Step {
    /// Decode the [offers](Call::offer), and come back.
    Decode,
    /// Every slot is settled.
    Found,
    /// Run the body for the [open slots](Call::open_slots).
    Load,
    Shed(Shed),
}

pub(crate) struct Call {
    pub(crate) cache: Cow<'static, Cache>,
    pub(crate) instance: &'static Instance,
    pub(crate) ttl: Duration,
    pub(crate) purpose: Purpose,
    /// Whether to make near copies of what is read.
    pub(crate) near: bool,
    pub(crate) slots: SmallVec<Slot, 1>,
    arrived: Instant,
    /// Whether the next step is a read.
    unread: bool,
    /// Whether the first read has been counted.
    counted: bool,
    progress: Option<Progress>,
    running: Option<Running>,
    pilot: Option<Pilot>,
    _refresh: Option<RefreshPermit>,
}

impl Call {
    #[inline(never)]
    pub(crate) fn new(
        cache: Cow<'static, Cache>,
        instance: &'static Instance,
        ttl: Duration,
        arrived: Instant,
        slots: usize,
    ) -> Box<Self> {
        Box::new(Self {
            cache,
            instance,
            ttl,
            purpose: Purpose::Read,
            near: false,
            slots: SmallVec::with_capacity(slots),
            arrived,
            unread: true,
            counted: false,
            progress: None,
            running: None,
            pilot: None,
            _refresh: None,
        })
    }

    /// Boxed, as are the other futures that generic code awaits, so that it is compiled only here.
    #[inline(never)]
    pub(crate) fn advance(&mut self) -> BoxFuture<'_, Step> {
        Box::pin(self.steps())
    }

    async fn steps(&mut self) -> Step {
        loop {
            if std::mem::take(&mut self.unread) {
                self.read().await;
                if self.make_offers() {
                    return Step::Decode;
                }
            }
            self.count_first_misses();
            let reloads_inline =
                self.policy().guard == Guard::Early || self.purpose == Purpose::Background;
            if !self.slots.iter().any(|slot| slot.is_open() || (reloads_inline && slot.is_due())) {
                if let Some(pilot) = self.pilot.take() {
                    pilot.dismiss();
                }
                return Step::Found;
            }
            if let Some(step) = self.miss().await {
                return step;
            }
        }
    }

    /// The value on offer for a slot: `Some(None)` is an absence.
    pub(crate) fn offer(&self, index: usize) -> Option<Option<&Body>> {
        let slot = &self.slots[index];
        match &slot.state {
            State::Offered(Offer::Shared(body)) => Some(body.as_ref()),
            State::Offered(Offer::Refused) => Some(None),
            State::Offered(_) => Some(slot.record()?.body.as_ref()),
            _ => None,
        }
    }

    pub(crate) fn accept(&mut self, index: usize) {
        let counters = &self.cache.function(self.instance).counters;
        let slot = &mut self.slots[index];
        let State::Offered(offer) = std::mem::replace(&mut slot.state, State::Settled) else {
            return;
        };
        if !self.counted {
            counters.add_hit(Count::Hit, slot.record().is_some_and(|record| record.body.is_none()));
        }
        match offer {
            Offer::Stored { standing, reload } => {
                if standing == Standing::Stale {
                    counters.add(Count::StaleServe);
                }
                if reload {
                    slot.state = State::Due;
                }
            }
            Offer::Refused => counters.add(Count::BloomRefusal),
            Offer::Shared(_) => {}
        }
    }

    /// The offer did not decode, so it is a miss, and the entry is to be overwritten.
    pub(crate) fn reject(&mut self, index: usize) {
        self.count(Count::Undecodable);
        let slot = &mut self.slots[index];
        if let State::Offered(Offer::Stored { .. }) =
            std::mem::replace(&mut slot.state, State::Open)
        {
            slot.reject_record();
        }
    }

    /// The slots that the body has to load, and their indices.
    pub(crate) fn open_slots(&self) -> impl Iterator<Item = (usize, &Slot)> {
        self.slots.iter().enumerate().filter(|(_, slot)| slot.is_open())
    }

    /// Splits off the stale slots as a call of their own, unless this process is on it already.
    pub(crate) fn background_refresh(&mut self) -> Option<Box<Self>> {
        let first = self.slots.iter().find(|slot| slot.is_due())?;
        let permit = self.cache.0.refreshes.begin(&first.key, self.policy().max_wait)?;
        let mut refresh = Self::new(self.cache.clone(), self.instance, self.ttl, Instant::now(), 0);
        refresh.slots = std::mem::take(&mut self.slots).into_iter().filter(Slot::is_due).collect();
        (refresh.purpose, refresh._refresh) = (Purpose::Background, Some(permit));
        (refresh.unread, refresh.counted) = (false, true);
        Some(refresh)
    }

    fn count_first_misses(&mut self) {
        if !std::mem::replace(&mut self.counted, true) && self.purpose == Purpose::Read {
            self.open_slots().for_each(|_| self.count(Count::Miss));
        }
    }

    fn open_keys(&self) -> impl Iterator<Item = &Key> {
        self.open_slots().map(|(_, slot)| &slot.key)
    }

    pub(crate) fn policy(&self) -> &'static Policy {
        self.instance.policy
    }

    pub(crate) fn limits(&self) -> Limits {
        self.cache.0.settings.limits
    }

    fn function(&self) -> &Function {
        self.cache.function(self.instance)
    }

    fn count(&self, count: Count) {
        self.function().counters.add(count);
    }
}

impl Drop for Call {
    /// A call that is cancelled or panics frees its leases at once. Its pilot is dropped after
    /// this, so the next one finds them gone.
    fn drop(&mut self) {
        if self.progress.is_some() {
            if std::thread::panicking() {
                self.end_load(false);
            }
            self.release();
        }
    }
}
