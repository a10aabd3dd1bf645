//! Getting an invalidation to the store: now, later, or again, but never not at all.

mod backlog;
mod repeats;
mod targets;

use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::join_all;

use self::backlog::Backlog;
use self::repeats::Repeats;
pub(crate) use self::targets::Targets;
use crate::model::{Error, Settings};
use crate::services::near::Tracker;
use crate::store::Client;

/// How long a write whose outcome is unknown is given to land, before its keys go once more.
pub(crate) const COMMIT_DELAY: Duration = Duration::from_secs(2);

/// One cache's invalidations that are not done with.
#[derive(Clone)]
pub(crate) struct Invalidator {
    pub(crate) backlog: Arc<Backlog>,
    pub(crate) repeats: Arc<Repeats>,
}

impl Invalidator {
    pub(crate) fn new(store: Arc<Client>, settings: Arc<Settings>, tracker: &Arc<Tracker>) -> Self {
        let backlog = Arc::new(Backlog::new(store, settings, tracker.clone()));
        let weak = Arc::downgrade(&backlog);
        tracker.on_recovery.get_or_init(|| {
            Box::new(move || weak.upgrade().map(|it| async move { _ = it.replay().await }.boxed()))
        });
        Self { repeats: Arc::new(Repeats::new(backlog.clone())), backlog }
    }

    /// Tells caches apart.
    pub(crate) fn id(&self) -> usize {
        Arc::as_ptr(&self.backlog).addr()
    }

    /// An invalidation with no targets yet.
    pub(crate) fn start(&self) -> Invalidation {
        let (invalidator, targets) = (self.clone(), Targets::default());
        Invalidation { invalidator, targets, settle: None, maybe_uncommitted: false }
    }
}

/// An invalidation that must happen. If it is dropped before it is flushed, it joins the backlog.
pub(crate) struct Invalidation {
    pub(crate) invalidator: Invalidator,
    pub(crate) targets: Targets,
    /// The delay of the repeat that `settle` asks for.
    pub(crate) settle: Option<Duration>,
    /// Whether the write may still be on its way to the database.
    pub(crate) maybe_uncommitted: bool,
}

impl Invalidation {
    /// Adds this to the invalidation in `all` that is for the same cache, and returns that.
    pub(crate) fn merge_into(mut self, all: &mut Vec<Self>) -> &mut Self {
        let Some(at) = all.iter().position(|it| it.invalidator.id() == self.invalidator.id())
        else {
            return all.push_mut(self);
        };
        all[at].targets.extend(std::mem::take(&mut self.targets));
        all[at].settle = all[at].settle.max(self.settle);
        all[at].maybe_uncommitted |= self.maybe_uncommitted;
        &mut all[at]
    }

    /// For one that has to wait. Until then its targets stay exact, however many they are.
    pub(crate) fn bound(&mut self) {
        self.targets.bound(&self.invalidator.backlog.settings);
    }

    /// Deletes the targets, and queues those that the store does not confirm.
    pub(crate) async fn flush(mut self) -> Result<(), Error> {
        let delivered = self.invalidator.backlog.deliver(&self.targets).await;
        self.schedule_repeats();
        self.targets = Targets::default();
        delivered
    }

    pub(crate) async fn flush_all(all: Vec<Self>) -> Result<(), Error> {
        join_all(all.into_iter().map(Self::flush)).await.into_iter().collect()
    }

    /// For targets that have been overwritten, and so need no deleting now.
    pub(crate) fn complete(mut self) {
        self.invalidator.backlog.forget_locally(&self.targets);
        self.schedule_repeats();
        self.targets = Targets::default();
    }

    fn schedule_repeats(&self) {
        let after_commit = [COMMIT_DELAY, COMMIT_DELAY + self.settle.unwrap_or_default()];
        let after_commit = after_commit.into_iter().filter(|_| self.maybe_uncommitted);
        let mut delays: Vec<_> = self.settle.into_iter().chain(after_commit).collect();
        delays.dedup();
        for delay in delays.into_iter().filter(|_| !self.targets.is_empty()) {
            self.invalidator.repeats.schedule(self.targets.clone(), delay);
        }
    }
}

impl Drop for Invalidation {
    fn drop(&mut self) {
        if !self.targets.is_empty() {
            self.schedule_repeats();
            self.invalidator.backlog.push(std::mem::take(&mut self.targets));
        }
    }
}
