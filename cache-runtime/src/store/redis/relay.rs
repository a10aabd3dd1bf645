//! A waker that keeps a task from rescheduling itself.
//!
//! The link's task polls both ends of redis-rs's channels, so each send wakes the task that is
//! already running. Tokio would answer by waking another worker thread, at the cost of a system
//! call on every round trip.

use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering};
use std::task::{Context, Wake, Waker};

use futures_util::task::AtomicWaker;

const IDLE: u8 = 0;
const POLLING: u8 = 1;
const WOKEN: u8 = 2;

#[derive(Default)]
struct Shared {
    state: AtomicU8,
    task: AtomicWaker,
}

impl Wake for Shared {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        if self.state.swap(WOKEN, Ordering::AcqRel) == IDLE {
            self.task.wake();
        }
    }
}

pub(super) struct Relay {
    shared: Arc<Shared>,
    waker: Waker,
}

impl Relay {
    pub(super) fn new() -> Self {
        let shared = Arc::<Shared>::default();
        Self { waker: shared.clone().into(), shared }
    }

    /// Begins a pass over everything that was given [`Self::context`].
    pub(super) fn enter(&self, task: &Waker) {
        self.shared.task.register(task);
        self.shared.state.swap(POLLING, Ordering::AcqRel);
    }

    pub(super) fn context(&self) -> Context<'_> {
        Context::from_waker(&self.waker)
    }

    /// Ends the pass, unless something was woken during it.
    pub(super) fn leave(&self) -> bool {
        self.shared
            .state
            .compare_exchange(POLLING, IDLE, Ordering::AcqRel, Ordering::Acquire)
            .is_ok()
    }
}
