//! The send queue in front of one connection.
//!
//! A queue belongs to one node and one runtime, where its [`worker`](super::worker) runs. A hop
//! between threads would halve a lone caller's speed, and a runtime that stops must not take other
//! runtimes' calls with it.

use std::sync::Arc;
use std::task::Waker;

use parking_lot::{Mutex, MutexGuard};
use redis::{Cmd, Value};
use tokio::sync::oneshot;

use super::request::Request;
use crate::store::Watch;

/// Past this many waiting callers, new ones fail at once.
const MAX_CALLERS: usize = 1 << 18;

#[derive(Default, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Status {
    #[default]
    Open,
    /// Takes no more work, and finishes what it has.
    Draining,
    Closed,
}

/// A command for the node itself rather than for a key.
pub(super) struct Query {
    pub(super) command: Cmd,
    pub(super) done: oneshot::Sender<Value>,
}

/// What has been queued since the worker last took it.
#[derive(Default)]
pub(super) struct Work {
    pub(super) requests: Vec<Request>,
    pub(super) queries: Vec<Query>,
    callers: usize,
}

#[derive(Default)]
pub(super) struct SendQueue {
    state: Mutex<State>,
    /// Vouches for the near copies that were read through this queue's connection.
    pub(super) watch: Arc<Watch>,
}

#[derive(Default)]
struct State {
    work: Work,
    status: Status,
    /// Set while the worker waits for work.
    worker: Option<Waker>,
    /// How many requests are worth waking it for.
    wanted: usize,
}

impl State {
    fn has_enough(&self) -> bool {
        self.work.requests.len() >= self.wanted.max(1) || !self.work.queries.is_empty()
    }
}

impl SendQueue {
    /// Calls `add`, unless the queue is full. Gives it back if the queue is no longer open.
    pub(super) fn push<F: FnOnce(&mut Work)>(&self, add: F) -> Result<(), F> {
        let mut state = self.state.lock();
        if state.status != Status::Open {
            return Err(add);
        }
        if state.work.callers < MAX_CALLERS {
            state.work.callers += 1;
            add(&mut state.work);
        }
        if state.has_enough() {
            wake(state);
        }
        Ok(())
    }

    /// Takes all the work if it has `wanted` requests. If not, `worker` is woken when it has.
    pub(super) fn take(&self, wanted: usize, worker: &Waker) -> Option<Work> {
        let mut state = self.state.lock();
        state.wanted = wanted;
        if !state.has_enough() {
            state.worker = Some(worker.clone());
            return None;
        }
        // The next batch is likely to be as large.
        let requests = Vec::with_capacity(state.work.requests.len().min(256));
        Some(std::mem::replace(&mut state.work, Work { requests, ..Work::default() }))
    }

    pub(super) fn status(&self) -> Status {
        self.state.lock().status
    }

    pub(super) fn is_empty(&self) -> bool {
        let work = &self.state.lock().work;
        work.requests.is_empty() && work.queries.is_empty()
    }

    pub(super) fn fail_all(&self) {
        // Dropped outside the lock, since that wakes its callers.
        let _failed = std::mem::take(&mut self.state.lock().work);
    }

    pub(super) fn extend_watch(&self, until: u64) {
        // Under the lock, so that it cannot undo what `end` does.
        let state = self.state.lock();
        if state.status == Status::Open {
            self.watch.hold_until(until);
        }
    }

    pub(super) fn end(&self, status: Status) {
        let mut state = self.state.lock();
        state.status = state.status.max(status);
        self.watch.hold_until(0);
        wake(state);
        if status == Status::Closed {
            self.fail_all();
        }
    }
}

fn wake(mut state: MutexGuard<'_, State>) {
    let worker = state.worker.take();
    drop(state);
    if let Some(worker) = worker {
        worker.wake();
    }
}
