//! One process of the fleet.

mod callers;
mod journal;
mod members;
mod origin;
mod tables;
mod ticket;
mod watchdog;

use std::time::Duration;

use cache_runtime::Cache;
use rand::prelude::*;
use testbed::Parent;

pub use self::members::FOUNDERS;
pub use self::origin::{Origin, exists};
pub use self::tables::{TTL, Table};
pub use self::watchdog::STALL;
use crate::history::Event;

/// The names of the variables that a worker needs.
pub const SEED: &str = "CHECKER_WORKER_SEED";
pub const ORIGIN: &str = "CHECKER_WORKER_ORIGIN";

pub const LEASE: Duration = Duration::from_secs(1);
pub const TIMEOUT: Duration = Duration::from_millis(400);
const CALLERS: usize = 32;

/// Works until it is killed.
pub async fn serve(mut parent: Parent) {
    std::panic::set_hook(Box::new(|panic| {
        eprintln!("{panic}");
        journal::begin().record(Event::Panicked(panic.to_string()));
    }));
    let cache = Cache::builder().lease(LEASE).timeout(TIMEOUT).connect(parent.url()).await.unwrap();
    cache.clone().install().unwrap();

    let mut seeds = StdRng::seed_from_u64(crate::setting(SEED).unwrap());
    tokio::spawn(watchdog::watch(cache.clone(), journal::begin()));
    tokio::spawn(members::keep_rebuilding(StdRng::from_rng(&mut seeds)));
    tokio::spawn(callers::keep_clearing(cache.clone(), StdRng::from_rng(&mut seeds)));
    for _ in 0..CALLERS {
        tokio::spawn(callers::keep_calling(cache.clone(), StdRng::from_rng(&mut seeds)));
    }
    loop {
        parent.recv().await;
        parent.send(serde_json::to_string(&journal::report()).unwrap());
    }
}
