//! The queue in front of one connection. A link belongs to one node and one runtime, where its
//! [`driver`](super::driver) runs: a hop between threads would halve a lone caller's speed, and a
//! runtime that stops must not take other runtimes' calls with it.

use std::sync::Arc;
use std::task::Waker;

use parking_lot::Mutex;
use redis::{Cmd, Value};
use tokio::sync::oneshot;

use super::trip::Request;
use crate::store::Watch;

/// Past this many waiting requests, new ones fail at once.
const MAX_QUEUED: usize = 1 << 18;

#[derive(Default, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Phase {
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

#[derive(Default)]
pub(super) struct Queue {
    pub(super) requests: Vec<Request>,
    pub(super) queries: Vec<Query>,
    pub(super) phase: Phase,
    /// Set while the driver is waiting for work.
    pub(super) driver: Option<Waker>,
    /// How many requests are worth waking it for.
    pub(super) wanted: usize,
}

impl Queue {
    pub(super) fn is_empty(&self) -> bool {
        self.requests.is_empty() && self.queries.is_empty()
    }

    pub(super) fn has_enough(&self) -> bool {
        self.requests.len() >= self.wanted.max(1) || !self.queries.is_empty()
    }

    /// To be dropped outside the lock, since that wakes its callers.
    fn take_work(&mut self) -> (Vec<Request>, Vec<Query>) {
        (std::mem::take(&mut self.requests), std::mem::take(&mut self.queries))
    }
}

#[derive(Default)]
pub(super) struct Link {
    pub(super) queue: Mutex<Queue>,
    pub(super) watch: Arc<Watch>,
}

impl Link {
    /// Gives the work back if the link is no longer open.
    pub(super) fn push<W>(&self, work: W, lane: fn(&mut Queue) -> &mut Vec<W>) -> Result<(), W> {
        let mut queue = self.queue.lock();
        if queue.phase != Phase::Open {
            return Err(work);
        }
        let lane = lane(&mut queue);
        if lane.len() < MAX_QUEUED {
            lane.push(work);
        }
        if queue.has_enough() {
            wake(queue);
        }
        Ok(())
    }

    pub(super) fn is_open(&self) -> bool {
        self.queue.lock().phase == Phase::Open
    }

    pub(super) fn is_closed(&self) -> bool {
        self.queue.lock().phase == Phase::Closed
    }

    pub(super) fn fail_queued(&self) {
        let _failed = self.queue.lock().take_work();
    }

    pub(super) fn advance_to(&self, phase: Phase) {
        let mut queue = self.queue.lock();
        queue.phase = queue.phase.max(phase);
        // Under the lock, so that the driver cannot extend it afterwards.
        self.watch.hold_until(0);
        let _failed = (phase == Phase::Closed).then(|| queue.take_work());
        wake(queue);
    }
}

fn wake(mut queue: parking_lot::MutexGuard<'_, Queue>) {
    let driver = queue.driver.take();
    drop(queue);
    if let Some(driver) = driver {
        driver.wake();
    }
}
