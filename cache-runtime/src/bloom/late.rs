//! Inserts whose caller was cancelled. Dropping their shards would be safe too, but then a few
//! impatient clients could switch a filter off.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use tokio::sync::Semaphore;

use super::Insert;
use crate::background;
use crate::invalidation::AFTERMATH;

/// Past either limit, shards are dropped after all.
const MAX_TASKS: u32 = 1024;
pub(super) const MAX_IDS: usize = 10_000;

pub(crate) struct LateInserts {
    room: Arc<Semaphore>,
    unsent: Arc<AtomicUsize>,
}

impl Default for LateInserts {
    fn default() -> Self {
        Self { room: Arc::new(Semaphore::new(MAX_TASKS as usize)), unsent: Arc::default() }
    }
}

impl LateInserts {
    /// Sends the ids now, and again once the commit has had time to land: a rebuild that begins in
    /// between may miss the row. Returns false if there is no room.
    pub(super) fn adopt(&self, insert: impl Fn() -> Insert) -> bool {
        let Ok(room) = self.room.clone().try_acquire_owned() else { return false };
        let (first, second, unsent) = (insert(), insert(), self.unsent.clone());
        unsent.fetch_add(1, Ordering::SeqCst);
        background::spawn(async move {
            // What fails is queued.
            let _ = first.deliver().await;
            unsent.fetch_sub(1, Ordering::SeqCst);
            tokio::time::sleep(AFTERMATH).await;
            let _ = second.deliver().await;
            drop(room);
        });
        true
    }

    /// While this holds, this process must not take any filter at its word.
    pub(super) fn are_unsent(&self) -> bool {
        self.unsent.load(Ordering::SeqCst) > 0
    }

    pub(crate) async fn finish(&self) {
        let _ = self.room.acquire_many(MAX_TASKS).await;
    }
}
