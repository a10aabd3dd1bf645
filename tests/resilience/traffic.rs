//! Callers who keep reading while a test breaks Redis under them.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use testbed::eventually;
use tokio::task::JoinSet;

use crate::repo::{Repo, found, ms};

pub const IDS: Range<i64> = 1..97;
const CALLERS: usize = 32;

pub struct Traffic {
    callers: JoinSet<()>,
    calls: Arc<AtomicUsize>,
    stop: Arc<AtomicBool>,
}

impl Traffic {
    pub fn start(repo: &Repo) -> Self {
        let (calls, stop) = (Arc::<AtomicUsize>::default(), Arc::<AtomicBool>::default());
        let caller = |first| {
            let (repo, calls, stop) = (repo.clone(), calls.clone(), stop.clone());
            async move {
                let ids = IDS.cycle().skip(3 * first);
                for id in ids.take_while(|_| !stop.load(Ordering::Relaxed)) {
                    assert_eq!(repo.find(id).await, found(id, 1));
                    calls.fetch_add(1, Ordering::Relaxed);
                    tokio::time::sleep(ms(10)).await;
                }
            }
        };
        Self { callers: (0..CALLERS).map(caller).collect(), calls, stop }
    }

    /// Waits for a few more calls from each caller.
    pub async fn flows(&self) {
        let enough = self.calls.load(Ordering::Relaxed) + 6 * CALLERS;
        eventually("calls to return", async || self.calls.load(Ordering::Relaxed) >= enough).await;
    }

    /// Panics if any caller got anything but its row.
    pub async fn finish(self) {
        self.stop.store(true, Ordering::Relaxed);
        self.callers.join_all().await;
    }
}
