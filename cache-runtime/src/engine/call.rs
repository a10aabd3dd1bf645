//! The state of one call, which every phase works on.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use smallvec::SmallVec;
use tokio::time::Instant;

use super::{Engine, Function, Item, context, phase};
use crate::model::{Instance, Key, Millis, Policy};
use crate::services::{Count, End, Invalidation, Leader, RefreshPermit};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Purpose {
    /// Take what is stored if it will do.
    Read,
    /// `refresh` and `put`: supersede whatever is stored or being loaded.
    Replace,
    /// A `logical` refresh, which no caller waits for.
    Background,
}

pub(super) struct Call {
    pub(super) engine: Cow<'static, Arc<Engine>>,
    pub(super) instance: &'static Instance,
    pub(super) ttl: Duration,
    pub(super) purpose: Purpose,
    /// Whether to make near copies of what is read.
    pub(super) near: bool,
    /// When its last read was sent, on the near tier's clock.
    pub(super) sent_at: Millis,
    pub(super) items: SmallVec<Item, 1>,
    /// Its place in the order of loads: see `Flights::now`.
    pub(super) arrived: u64,
    /// When it first missed, which is when `max_wait` starts to count.
    missed_at: Option<Instant>,
    pub(super) waits: phase::Waits,
    /// How many times it has tried for its leases and lost.
    pub(super) lost_races: u8,
    pub(super) load: Option<Box<phase::Load>>,
    pub(super) leader: Option<Leader>,
    pub(super) refresh_permit: Option<RefreshPermit>,
}

impl Call {
    pub(super) fn new(
        engine: &Arc<Engine>,
        instance: &'static Instance,
        ttl: Duration,
        purpose: Purpose,
    ) -> Box<Self> {
        Box::new(Self {
            engine: context::retain(engine),
            instance,
            ttl,
            purpose,
            near: false,
            sent_at: 0,
            items: SmallVec::new(),
            arrived: engine.flights.now(),
            missed_at: None,
            waits: phase::Waits::default(),
            lost_races: 0,
            load: None,
            leader: None,
            refresh_permit: None,
        })
    }

    pub(super) fn policy(&self) -> &'static Policy {
        self.instance.policy
    }

    pub(super) fn function(&self) -> &Function {
        self.engine.functions.get(self.instance)
    }

    pub(super) fn count(&self, count: Count) {
        self.function().counters.add(count);
    }

    /// The items that the body has to load.
    pub(super) fn missing(&self) -> impl Iterator<Item = &Item> {
        self.items.iter().filter(|item| item.is_missing())
    }

    pub(super) fn has_missing(&self) -> bool {
        self.missing().next().is_some()
    }

    pub(super) fn missing_keys(&self) -> impl Iterator<Item = &Key> {
        self.missing().map(|item| &item.key).filter(|key| !key.is_empty())
    }

    pub(super) fn missed_at(&mut self) -> Instant {
        *self.missed_at.get_or_insert_with(Instant::now)
    }

    pub(super) fn deadline(&mut self) -> Instant {
        self.missed_at() + self.policy().max_wait
    }

    /// Whether every missing item has an old value that may be served in place of a load.
    pub(super) fn has_stale_values(&self) -> bool {
        let has_value = |item: &Item| {
            item.freshness(self.policy()).and(item.record()).is_some_and(|it| it.body.is_some())
        };
        self.purpose == Purpose::Read && self.missing().all(has_value)
    }

    /// Whether the call can end without the result of a load.
    pub(super) fn can_be_shed(&self) -> bool {
        self.policy().has_fallback || self.purpose == Purpose::Background || self.has_stale_values()
    }

    pub(super) fn end_flight(&mut self, end: End) {
        if let Some(leader) = self.leader.take() {
            leader.end(|| end);
        }
    }

    pub(super) fn invalidation(&self) -> Invalidation {
        invalidation(&self.engine, self.instance, self.items.iter().map(|item| &item.key))
    }
}

impl Drop for Call {
    /// A call that is cancelled or panics frees its leases at once. Its leader is dropped after
    /// this, so the next one finds them gone.
    fn drop(&mut self) {
        if std::thread::panicking() {
            phase::end_load(self, false);
        }
        phase::release(self);
    }
}

/// The invalidation of some of a function's keys.
pub(super) fn invalidation<'a>(
    engine: &Engine,
    instance: &Instance,
    keys: impl Iterator<Item = &'a Key>,
) -> Invalidation {
    let mut invalidation = engine.invalidator.start();
    invalidation.targets.keys.extend(keys.filter(|key| !key.is_empty()).cloned());
    invalidation.settle = instance.policy.settle;
    invalidation
}
