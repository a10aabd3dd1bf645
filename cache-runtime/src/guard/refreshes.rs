//! The bounded set of background refreshes.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::Instant;

use crate::store::Key;

pub(crate) struct Refreshes {
    room: Arc<Semaphore>,
    limit: usize,
    /// When each key's refresh began. It spares the callers of a hot key a task each.
    running: Mutex<HashMap<Key, Instant>>,
}

pub(crate) struct RefreshPermit {
    refreshes: Arc<Refreshes>,
    key: Key,
    _room: OwnedSemaphorePermit,
}

impl Refreshes {
    pub(crate) fn new(limit: usize) -> Self {
        Self { room: Arc::new(Semaphore::new(limit)), limit, running: Mutex::default() }
    }

    /// `None` if there is no room, or a refresh of `key` began less than `patience` ago.
    pub(crate) fn begin(self: &Arc<Self>, key: &Key, patience: Duration) -> Option<RefreshPermit> {
        let mut running = self.running.lock();
        if running.get(key).is_some_and(|began| began.elapsed() < patience) {
            return None;
        }
        let room = self.room.clone().try_acquire_owned().ok()?;
        running.insert(key.clone(), Instant::now());
        Some(RefreshPermit { refreshes: self.clone(), key: key.clone(), _room: room })
    }

    /// Waits until none is running. None starts meanwhile.
    pub(crate) async fn finish(&self) {
        let _ = self.room.acquire_many(self.limit as u32).await;
    }
}

impl Drop for RefreshPermit {
    fn drop(&mut self) {
        self.refreshes.running.lock().remove(&self.key);
    }
}
