//! Delivering invalidations, and keeping those that have not reached the store. Until one does,
//! this process treats its keys as misses.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};
use std::time::Duration;

use futures_util::FutureExt;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{Instant, timeout_at};

use super::Targets;
use crate::model::{Error, Key, Kind, Settings, background, filter};
use crate::services::near::Tracker;
use crate::store::{Client, Op, StoreError};

/// A server that comes back does not wait for this: it has the backlog replayed at once.
const RETRY_INTERVAL: Duration = Duration::from_millis(250);

pub(crate) struct Backlog {
    store: Arc<Client>,
    pub(super) settings: Arc<Settings>,
    tracker: Arc<Tracker>,
    /// Whether anything is pending, so that reads can skip the lock.
    pending: AtomicBool,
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
    pub(super) fn new(store: Arc<Client>, settings: Arc<Settings>, tracker: Arc<Tracker>) -> Self {
        let (pending, state, replaying, retry, drained) = Default::default();
        Self { store, settings, tracker, pending, state, replaying, retry, drained }
    }

    #[inline]
    pub(crate) fn covers(&self, key: &[u8]) -> bool {
        self.pending.load(Ordering::SeqCst) && {
            let state = self.state.lock();
            state.waiting.covers(key) || state.sending.covers(key)
        }
    }

    pub(crate) fn len(&self) -> usize {
        let state = self.state.lock();
        state.waiting.len() + state.sending.len()
    }

    pub(super) fn forget_locally(&self, targets: &Targets) {
        targets.keys.iter().for_each(|key| self.tracker.invalidated(key));
        targets.families.iter().for_each(|family| self.tracker.invalidated_family(family));
    }

    pub(super) async fn deliver(self: &Arc<Self>, targets: &Targets) -> Result<(), Error> {
        self.forget_locally(targets);
        let undelivered = self.delete(targets).await;
        // Again, since a read that raced the deletion may have made a near copy.
        self.forget_locally(targets);
        undelivered.map_or(Ok(()), |(targets, cause)| {
            self.push(targets);
            Err(Kind::Queued(cause.to_string()).into())
        })
    }

    pub(super) fn push(self: &Arc<Self>, targets: Targets) {
        let mut state = self.state.lock();
        self.pending.store(true, Ordering::SeqCst);
        // Under the lock: a read either finds these keys here, or has its stamp outdated by this.
        self.forget_locally(&targets);
        state.waiting.absorb(targets, &self.settings);
        if !std::mem::replace(&mut state.has_task, true) {
            background::spawn(keep_replaying(Arc::downgrade(self), self.retry.clone()));
        }
    }

    /// Tries once to deliver everything, and returns whether all that it sent arrived.
    pub(super) async fn replay(&self) -> bool {
        let _replaying = self.replaying.lock().await;
        let sending = {
            let State { waiting, sending, .. } = &mut *self.state.lock();
            // What is in `sending` now is left from a replay that was cut short.
            Arc::make_mut(sending).absorb(std::mem::take(waiting), &self.settings);
            sending.clone()
        };
        let left = self.delete(&sending).await;
        let (delivered, mut state) = (left.is_none(), self.state.lock());
        state.sending = Arc::default();
        if let Some((left, _)) = left {
            state.waiting.absorb(left, &self.settings);
        }
        if state.waiting.is_empty() {
            self.pending.store(false, Ordering::SeqCst);
            self.drained.notify_waiters();
        }
        delivered
    }

    /// Replays without delay. A synchronous store is served from this thread, since a test on a
    /// paused clock would not wait for the background thread.
    pub(crate) fn retry_now(&self) {
        if self.store.capabilities.synchronous {
            let start = std::time::Instant::now();
            let mut replay = std::pin::pin!(tokio::task::unconstrained(self.replay()));
            // Pending only while the background thread finishes a replay of its own.
            while replay.as_mut().now_or_never().is_none() && start.elapsed().as_secs() < 1 {
                std::thread::yield_now();
            }
        }
        self.retry.notify_one();
    }

    pub(crate) async fn drain(&self, deadline: Instant) -> Result<(), Error> {
        loop {
            let drained = self.drained.notified();
            self.retry_now();
            let left @ 1.. = self.len() else { return Ok(()) };
            timeout_at(deadline, drained).await.map_err(|_| Kind::Undelivered(left))?;
        }
    }

    /// Returns what could not be deleted, and one reason why.
    async fn delete(&self, targets: &Targets) -> Option<(Targets, StoreError)> {
        let (mut left, mut cause, prefix) = (Targets::default(), None, &self.settings.prefix);
        // A Bloom shard's scratch key must be gone first, or a rebuild could bring the shard back.
        let shard = |key: &Key| filter::shard_of_scratch(prefix, key);
        let (scratch, rest): (Vec<_>, Vec<_>) =
            targets.keys.iter().partition(|key| shard(key).is_some());
        for keys in [scratch, rest].into_iter().filter(|keys| !keys.is_empty()) {
            let replies = self.store.send(keys.iter().copied().map(Op::delete).collect()).await;
            for (key, reply) in keys.into_iter().zip(replies) {
                if let Err(error) = reply.into_wrote() {
                    left.keys.extend(shard(key).into_iter().chain([key.clone()]));
                    cause = Some(error);
                }
            }
        }
        for family in &targets.families {
            // A scan has no order, so what may hold Bloom shards is scanned twice.
            let scans = if family.contains(filter::keys_start(prefix).as_bytes()) { 2 } else { 1 };
            for _ in 0..scans {
                if let Err(error) = self.store.delete_family(family).await {
                    left.families.insert(family.clone());
                    cause = Some(error);
                    break;
                }
            }
        }
        Some((left, cause?))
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

async fn keep_replaying(backlog: Weak<Backlog>, retry: Arc<Notify>) {
    while let Some(backlog) = backlog.upgrade() {
        let delivered = backlog.replay().await;
        {
            let mut state = backlog.state.lock();
            if state.waiting.is_empty() && state.sending.is_empty() {
                state.has_task = false;
                return;
            }
        }
        drop(backlog);
        if !delivered {
            let _ = tokio::time::timeout(RETRY_INTERVAL, retry.notified()).await;
        }
    }
}
