//! Getting an invalidation to the store: now, later, or again, but never not at all.

mod attribute;
mod backlog;
mod by_name;
mod delayed;
mod local;
mod targets;
mod transaction;

use std::time::Duration;

pub use self::attribute::Invalidates;
pub(crate) use self::backlog::Backlog;
pub(crate) use self::delayed::Delayed;
pub(crate) use self::local::Local;
pub(crate) use self::targets::Targets;
pub(crate) use self::transaction::Deferred;
pub use self::transaction::in_transaction;
use crate::context::Context;
use crate::error::Kind;
use crate::store::{Key, Op, StoreError};
use crate::{Cache, Error};

/// How long a write whose outcome is unknown is given to land, before its keys go once more.
pub(crate) const AFTERMATH: Duration = Duration::from_secs(2);

/// An invalidation that must happen. If it is dropped undelivered, it is queued.
pub(crate) struct Owed {
    cache: Cache,
    pub(crate) targets: Targets,
    /// The delay of the repeat that `settle` asks for.
    pub(crate) settle: Option<Duration>,
    /// Whether the write may not have landed yet.
    pub(crate) unsure: bool,
}

impl Owed {
    pub(crate) fn new(cache: &Cache) -> Self {
        Self { cache: cache.clone(), targets: Targets::default(), settle: None, unsure: false }
    }

    /// The one in `all` that is owed to `cache`.
    pub(crate) fn to<'a>(cache: &Cache, all: &'a mut Vec<Self>) -> &'a mut Self {
        let at = all.iter().position(|owed| owed.cache.id() == cache.id()).unwrap_or_else(|| {
            all.push(Self::new(cache));
            all.len() - 1
        });
        &mut all[at]
    }

    /// The targets stay exact: they are as many as the caller named, and are only bounded once they
    /// have to wait.
    pub(crate) fn absorb(&mut self, mut other: Self) {
        self.targets.extend(std::mem::take(&mut other.targets));
        self.settle = self.settle.max(other.settle);
        self.unsure |= other.unsure;
    }

    /// Delivers it, or leaves it to the end of the transaction that this task is in.
    pub(crate) async fn discharge(self) -> Result<(), Error> {
        match self.unless_deferred() {
            Some(owed) => owed.deliver().await,
            None => Ok(()),
        }
    }

    pub(crate) async fn discharge_all(all: Vec<Self>) -> Result<(), Error> {
        futures_util::future::join_all(all.into_iter().map(Self::discharge))
            .await
            .into_iter()
            .collect()
    }

    fn unless_deferred(self) -> Option<Self> {
        let Some(transaction) = Context::with(|context| context.transaction.clone()) else {
            return Some(self);
        };
        transaction.defer(self);
        None
    }

    async fn deliver(mut self) -> Result<(), Error> {
        self.cache.0.local.forget(&self.targets);
        let undelivered = self.cache.delete(&self.targets).await;
        self.waive();
        undelivered.map_or(Ok(()), |(targets, fault)| {
            self.cache.queue(targets);
            Err(Kind::Queued(fault.to_string()).into())
        })
    }

    /// Ends the debt, once the store no longer has the old values.
    pub(crate) fn waive(&mut self) {
        // Again, since a read that raced the deletion may have made a near copy.
        self.cache.0.local.forget(&self.targets);
        self.schedule_repeats();
        self.targets = Targets::default();
    }

    fn schedule_repeats(&self) {
        if self.targets.is_empty() {
            return;
        }
        let aftermath =
            self.unsure.then(|| [AFTERMATH, AFTERMATH + self.settle.unwrap_or_default()]);
        let mut delays: Vec<_> =
            self.settle.into_iter().chain(aftermath.into_iter().flatten()).collect();
        delays.dedup();
        for delay in delays {
            self.cache.delay(self.targets.clone(), delay);
        }
    }
}

impl Drop for Owed {
    fn drop(&mut self) {
        if !self.targets.is_empty() {
            self.schedule_repeats();
            self.cache.queue(std::mem::take(&mut self.targets));
        }
    }
}

impl Cache {
    /// Returns what could not be deleted, and one reason why.
    async fn delete(&self, targets: &Targets) -> Option<(Targets, StoreError)> {
        let (mut left, mut cause) = (Targets::default(), None);
        // A Bloom shard's scratch key must be gone first, or a rebuild could bring the shard back.
        let shard = |key: &Key| crate::bloom::shard_of_scratch(self.prefix(), key);
        let (scratch, rest): (Vec<_>, Vec<_>) =
            targets.keys.iter().partition(|key| shard(key).is_some());
        for keys in [scratch, rest].into_iter().filter(|keys| !keys.is_empty()) {
            let replies = self.0.store.send(keys.iter().copied().map(Op::delete).collect()).await;
            for (key, reply) in keys.into_iter().zip(replies) {
                if let Err(fault) = reply.into_wrote() {
                    left.keys.extend(shard(key).into_iter().chain([key.clone()]));
                    cause = Some(fault);
                }
            }
        }
        for family in &targets.families {
            // A sweep has no order, so what may hold Bloom shards is swept twice.
            let sweeps =
                if family.contains(crate::bloom::family(self.prefix()).as_bytes()) { 2 } else { 1 };
            for _ in 0..sweeps {
                if let Err(fault) = self.0.store.delete_family(family).await {
                    left.families.insert(family.clone());
                    cause = Some(fault);
                    break;
                }
            }
        }
        Some((left, cause?))
    }
}
