//! Counting without sharing: each thread writes only its own copy.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use thread_local::ThreadLocal;

use crate::model::{Shed, Unstorable};

#[derive(Clone, Copy)]
pub(crate) enum Count {
    NearHit,
    Hit,
    AbsentHit,
    Miss,
    StaleServe,
    BloomRefusal,
    Wait,
    Undecodable,
    Load,
    LoadFailure,
    LoadMicros,
    /// A maximum, not a sum.
    LongestLoadMicros,
    Refresh,
    ShedMaxWait,
    ShedMaxLoads,
    ShedRate,
    ShedLoadTimeout,
    ShedBreakerOpen,
    ShedRecentError,
    ShedOutage,
    NotStoredAbsent,
    NotStoredDeclined,
    NotStoredDegraded,
    NotStoredTooLarge,
    NotStoredTooDeep,
    NotStoredUnserializable,
    NotStoredUnfaithful,
    NotStoredSuperseded,
    NotStoredUnavailable,
    NotStoredBadKey,
}

const COUNTS: usize = Count::NotStoredBadKey as usize + 1;

impl From<Shed> for Count {
    fn from(why: Shed) -> Self {
        match why {
            Shed::MaxWait => Self::ShedMaxWait,
            Shed::MaxLoads => Self::ShedMaxLoads,
            Shed::Rate => Self::ShedRate,
            Shed::LoadTimeout => Self::ShedLoadTimeout,
            Shed::BreakerOpen => Self::ShedBreakerOpen,
            Shed::RecentError => Self::ShedRecentError,
            Shed::Outage => Self::ShedOutage,
        }
    }
}

impl From<Unstorable> for Count {
    fn from(why: Unstorable) -> Self {
        match why {
            Unstorable::TooLarge => Self::NotStoredTooLarge,
            Unstorable::TooDeep => Self::NotStoredTooDeep,
            Unstorable::Unserializable => Self::NotStoredUnserializable,
            Unstorable::Unfaithful => Self::NotStoredUnfaithful,
            Unstorable::Error => Self::NotStoredDeclined,
            Unstorable::Absent => Self::NotStoredAbsent,
        }
    }
}

#[derive(Default)]
#[repr(align(128))]
struct Row([AtomicU64; COUNTS]);

#[derive(Default)]
pub(crate) struct Counters(ThreadLocal<Row>);

impl Counters {
    #[inline]
    pub(crate) fn add(&self, count: Count) {
        self.update(count, |old| old + 1);
    }

    #[inline]
    pub(crate) fn add_hit(&self, kind: Count, absent: bool) {
        self.add(kind);
        if absent {
            self.add(Count::AbsentHit);
        }
    }

    pub(crate) fn add_load(&self, took: Duration) {
        let micros = took.as_micros() as u64;
        self.update(Count::LoadMicros, |old| old.saturating_add(micros));
        self.update(Count::LongestLoadMicros, |old| old.max(micros));
    }

    #[inline]
    fn update(&self, count: Count, change: impl FnOnce(u64) -> u64) {
        let cell = &self.0.get_or_default().0[count as usize];
        cell.store(change(cell.load(Ordering::Relaxed)), Ordering::Relaxed);
    }

    /// Each thread's figure.
    pub(crate) fn read(&self, count: Count) -> impl Iterator<Item = u64> {
        self.0.iter().map(move |row| row.0[count as usize].load(Ordering::Relaxed))
    }
}
