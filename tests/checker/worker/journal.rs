//! This process's events, until they are reported.

use std::collections::BTreeSet;
use std::sync::{LazyLock, Mutex, MutexGuard};
use std::time::Duration;

use crate::history::{CallId, Event, Process, Report, Span, Time, now};
use crate::soak::Resources;

/// Callers pause while this many events wait for the judge.
const CAPACITY: usize = 8192;

static PROCESS: LazyLock<Process> = LazyLock::new(std::process::id);
static JOURNAL: LazyLock<Mutex<Journal>> = LazyLock::new(Mutex::default);

#[derive(Default)]
struct Journal {
    events: Vec<(Span, Event)>,
    operations: u64,
    under_way: BTreeSet<Time>,
    last_start: Time,
}

fn lock() -> MutexGuard<'static, Journal> {
    JOURNAL.lock().unwrap()
}

/// Something under way. Until it is dropped, nothing that happened since it began is judged.
pub struct Activity {
    pub start: Time,
}

pub fn begin() -> Activity {
    let mut journal = lock();
    let start = std::iter::repeat_with(now).find(|time| *time > journal.last_start).unwrap();
    journal.last_start = start;
    journal.under_way.insert(start);
    Activity { start }
}

impl Activity {
    pub fn id(&self) -> CallId {
        CallId(*PROCESS, self.start)
    }

    /// Records an event that has lasted from the start until now.
    pub fn record(&self, event: Event) {
        let span = Span { start: self.start, end: now() };
        lock().events.push((span, event));
    }
}

impl Drop for Activity {
    fn drop(&mut self) {
        lock().under_way.remove(&self.start);
    }
}

/// Counts an operation, and lets the other tasks run: a near hit would never yield.
pub async fn count_operation() {
    lock().operations += 1;
    tokio::task::yield_now().await;
    while lock().events.len() >= CAPACITY {
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
}

pub fn report() -> Report {
    let resources = Resources::of_this_process();
    let mut journal = lock();
    Report {
        process: *PROCESS,
        events: std::mem::take(&mut journal.events),
        operations: std::mem::take(&mut journal.operations),
        horizon: journal.under_way.first().copied().unwrap_or_else(now),
        resources,
    }
}
