//! The bounded set of background refreshes.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use smallvec::SmallVec;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::Instant;

use crate::model::Key;

pub(crate) struct Refreshes {
    room: Arc<Semaphore>,
    limit: usize,
    /// When each key's refreshes began, oldest first. It spares the callers of a hot key a task each.
    running: Mutex<HashMap<Key, SmallVec<Instant, 1>>>,
}

pub(crate) struct RefreshPermit {
    refreshes: Arc<Refreshes>,
    key: Key,
    began: Instant,
    _room: OwnedSemaphorePermit,
}

impl Refreshes {
    pub(crate) fn new(limit: usize) -> Self {
        Self { room: Arc::new(Semaphore::new(limit)), limit, running: Mutex::default() }
    }

    /// `None` if there is no room, or a refresh of `key` began less than `wait` ago. That
    /// doubles with each one that hangs, so that a few bad keys cannot take all the room.
    pub(crate) fn begin(self: &Arc<Self>, key: &Key, wait: Duration) -> Option<RefreshPermit> {
        let mut running = self.running.lock();
        if let Some([earlier @ .., latest]) = running.get(key).map(SmallVec::as_slice)
            && latest.elapsed() < wait.saturating_mul(1 << earlier.len().min(31))
        {
            return None;
        }
        let (room, began) = (self.room.clone().try_acquire_owned().ok()?, Instant::now());
        running.entry(key.clone()).or_default().push(began);
        Some(RefreshPermit { refreshes: self.clone(), key: key.clone(), began, _room: room })
    }

    /// Waits until none is running. None starts meanwhile.
    pub(crate) async fn finish(&self) {
        let _ = self.room.acquire_many(self.limit as u32).await;
    }
}

impl Drop for RefreshPermit {
    fn drop(&mut self) {
        let mut running = self.refreshes.running.lock();
        let Some(starts) = running.get_mut(&self.key) else { return };
        if let Some(own) = starts.iter().position(|began| *began == self.began) {
            starts.remove(own);
        }
        if starts.is_empty() {
            running.remove(&self.key);
        }
    }
}
