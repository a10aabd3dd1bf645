//! Reports when this process was without Redis, and when its queued invalidations had landed.

use std::collections::HashMap;
use std::sync::{LazyLock, Mutex};
use std::time::Duration;

use cache_runtime::Cache;

use super::journal::{self, Activity};
use crate::history::{Event, Reach, nanos, now};

const INTERVAL: Duration = Duration::from_millis(40);
/// No timeout can pass, and no lease lapse, unless two checks are further apart than this.
pub const STALL: Duration = Duration::from_millis(250);

/// The earliest invalidation of each reach that may still be queued.
static QUEUED: LazyLock<Mutex<HashMap<Reach, Activity>>> = LazyLock::new(Mutex::default);

/// Notes an invalidation that did not return `Ok`, and so lands at some later time.
pub fn await_landing(reach: Reach, activity: Activity) {
    let mut queued = QUEUED.lock().unwrap();
    if queued.get(&reach).is_none_or(|other| activity.start < other.start) {
        queued.insert(reach, activity);
    }
}

pub async fn watch(cache: Cache, mut since_last: Activity) {
    let mut was_reachable = false;
    loop {
        let queued = std::mem::take(&mut *QUEUED.lock().unwrap());
        let this_check = journal::begin();
        let health = cache.health().await;
        if !(health.reachable && was_reachable) || now() - since_last.start > nanos(STALL) {
            since_last.record(Event::Outage);
        }
        for (reach, activity) in queued {
            match health.is_ready() {
                true => activity.record(Event::Disturbed(reach)),
                false => await_landing(reach, activity),
            }
        }
        (since_last, was_reachable) = (this_check, health.reachable);
        tokio::time::sleep(INTERVAL).await;
    }
}
