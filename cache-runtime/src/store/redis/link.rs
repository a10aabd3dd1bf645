//! The queue in front of one connection. A link belongs to one node and one runtime, where its
//! [`driver`](super::driver) runs: a hop between threads would halve a lone caller's speed, and a
//! runtime that stops must not take other runtimes' calls with it.

use std::sync::Arc;
use std::task::Waker;

use arc_swap::ArcSwapOption;
use parking_lot::Mutex;
use redis::{Cmd, Value};
use thread_local::ThreadLocal;
use tokio::sync::oneshot;

use super::line::{Desk, Line};
use super::sheet::Ticket;
use super::vitals::Vitals;
use crate::store::{Keys, Watch};

/// Past this many waiting callers, new ones fail at once.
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
    pub(super) line: Line,
    pub(super) queries: Vec<Query>,
    pub(super) phase: Phase,
    /// Set while the driver is waiting for work.
    pub(super) driver: Option<Waker>,
    /// How many requests are worth waking it for.
    pub(super) wanted: usize,
}

impl Queue {
    pub(super) fn is_empty(&self) -> bool {
        self.line.callers() == 0 && self.queries.is_empty()
    }

    pub(super) fn has_enough(&self) -> bool {
        self.line.callers() >= self.wanted.max(1) || !self.queries.is_empty()
    }

    /// To be dropped outside the lock, since that wakes its callers.
    fn take_work(&mut self) -> (Line, Vec<Query>) {
        self.line.close_sheets();
        (std::mem::take(&mut self.line), std::mem::take(&mut self.queries))
    }
}

#[derive(Default)]
pub(super) struct Link {
    pub(super) queue: Mutex<Queue>,
    /// As of the last heartbeat, while the connection lasts.
    pub(super) vitals: ArcSwapOption<Vitals>,
    desks: ThreadLocal<Arc<Desk>>,
    pub(super) watch: Arc<Watch>,
}

impl Link {
    /// Gives the work back if the link is no longer open, and drops it if the queue is full.
    #[inline(never)]
    pub(super) fn push<W, R>(
        &self,
        work: W,
        add: impl FnOnce(&mut Queue, W) -> R,
    ) -> Result<Option<R>, W> {
        let mut queue = self.queue.lock();
        if queue.phase != Phase::Open {
            return Err(work);
        }
        let has_room = queue.line.callers() + queue.queries.len() < MAX_QUEUED;
        let added = has_room.then(|| add(&mut queue, work));
        if queue.has_enough() {
            wake(queue);
        }
        Ok(added)
    }

    #[inline]
    pub(super) fn join_sheet<'a>(&self, keys: &'a Keys) -> Result<Option<Ticket>, &'a Keys> {
        let desk = self.desks.get_or_default();
        match desk.join(keys) {
            Some(ticket) => Ok(Some(ticket)),
            None => self.push(keys, |queue, keys| queue.line.join_sheet(desk, keys)),
        }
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
