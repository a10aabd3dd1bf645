//! Invalidations that have not reached the store. Until one does, this process believes nothing
//! that it reads at its keys.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{Instant, timeout_at};

use super::Targets;
use crate::cache::Inner;
use crate::error::Kind;
use crate::{Cache, Error, background};

/// A node that comes back does not wait for this: it replays the backlog itself.
const RETRY_INTERVAL: Duration = Duration::from_millis(250);

#[derive(Default)]
pub(crate) struct Backlog {
    /// Whether anything is owed, so that reads can skip the lock.
    owing: AtomicBool,
    state: Mutex<State>,
    replaying: tokio::sync::Mutex<()>,
    retry: Arc<Notify>,
    drained: Notify,
}

#[derive(Default)]
struct State {
    waiting: Targets,
    /// Kept apart from `waiting`, since a key that is queued again must be sent again.
    sending: Arc<Targets>,
    has_task: bool,
}

impl Backlog {
    #[inline]
    pub(crate) fn covers(&self, key: &[u8]) -> bool {
        self.is_owing() && {
            let state = self.state.lock();
            state.waiting.covers(key) || state.sending.covers(key)
        }
    }

    #[inline]
    pub(crate) fn is_owing(&self) -> bool {
        self.owing.load(Ordering::SeqCst)
    }

    pub(crate) fn len(&self) -> usize {
        let state = self.state.lock();
        state.waiting.len() + state.sending.len()
    }

    pub(crate) fn retry_now(&self) {
        self.retry.notify_one();
    }
}

impl Drop for Backlog {
    fn drop(&mut self) {
        if let lost @ 1.. = self.len() {
            tracing::warn!(
                lost,
                "a cache was dropped with undelivered invalidations; `Cache::shutdown` waits for them"
            );
        }
    }
}

impl Cache {
    pub(super) fn queue(&self, targets: Targets) {
        let backlog = &self.0.backlog;
        let mut state = backlog.state.lock();
        backlog.owing.store(true, Ordering::SeqCst);
        // Under the lock: a read either finds these keys here, or has its stamp outdated by this.
        self.0.local.forget(&targets);
        state.waiting.absorb(targets, self);
        if !std::mem::replace(&mut state.has_task, true) {
            background::spawn(keep_replaying(Arc::downgrade(&self.0), backlog.retry.clone()));
        }
    }

    /// Tries once to deliver everything, and returns whether all that it sent arrived.
    pub(super) async fn replay(&self) -> bool {
        let backlog = &self.0.backlog;
        let _replaying = backlog.replaying.lock().await;
        let sending = {
            let state = &mut *backlog.state.lock();
            // What is in `sending` now is left from a replay that was cut short.
            Arc::make_mut(&mut state.sending).absorb(std::mem::take(&mut state.waiting), self);
            state.sending.clone()
        };
        let left = self.delete(&sending).await;
        let mut state = backlog.state.lock();
        state.sending = Arc::default();
        let delivered = left.is_none();
        if let Some((left, _)) = left {
            state.waiting.absorb(left, self);
        }
        if state.waiting.is_empty() {
            backlog.owing.store(false, Ordering::SeqCst);
            backlog.drained.notify_waiters();
        }
        delivered
    }

    pub(crate) async fn drain_backlog(&self, deadline: Instant) -> Result<(), Error> {
        let backlog = &self.0.backlog;
        loop {
            let drained = backlog.drained.notified();
            let left = backlog.len();
            if left == 0 {
                return Ok(());
            }
            backlog.retry_now();
            if timeout_at(deadline, drained).await.is_err() {
                return Err(Kind::Undelivered(left).into());
            }
        }
    }
}

async fn keep_replaying(cache: Weak<Inner>, retry: Arc<Notify>) {
    while let Some(cache) = cache.upgrade().map(Cache) {
        let delivered = cache.replay().await;
        {
            let mut state = cache.0.backlog.state.lock();
            if state.waiting.is_empty() && state.sending.is_empty() {
                state.has_task = false;
                return;
            }
        }
        drop(cache);
        if !delivered {
            let _ = tokio::time::timeout(RETRY_INTERVAL, retry.notified()).await;
        }
    }
}
