//! Several processes use one Redis under faults, and their history is held against the promises.
//!
//! ```text
//! worker/   a process: its callers, their cached functions and the origin that all share
//! history   what the workers report, timed by the system's monotonic clock
//! faults    what is done to Redis, the network and the workers meanwhile
//! judge/    the promises as rules, and how much each had to say
//! soak      whether a worker's resources stay flat
//! ```
//!
//! | variable | meaning | default |
//! |---|---|---|
//! | `CHECKER_SEED` | fixes each caller's choices and the faults, though not how they interleave | 1 |
//! | `CHECKER_OPERATIONS` | run at least this many operations | 0 |
//! | `CHECKER_SECONDS` | run at least this long; from 60, memory must be flat too | 0 |
//!
//! Every run goes on until each fault has happened and each rule has been put to the test.
//!
//! ```sh
//! CHECKER_OPERATIONS=10000000 cargo test --release --test checker promises -- --nocapture
//! CHECKER_SECONDS=600 cargo test --release --test checker promises -- --nocapture
//! ```

#![cfg(target_os = "linux")]

mod faults;
mod fleet;
mod history;
mod judge;
mod soak;
mod unfenced;
mod worker;

use std::time::{Duration, Instant};

use testbed::{Proxy, Server, Worker};

use crate::faults::Faults;
use crate::fleet::Fleet;
use crate::judge::Promise;
use crate::soak::Soak;

/// How long a run may go on for the sake of something that has not happened yet.
const OVERTIME: Duration = Duration::from_secs(180);

fn setting(name: &str) -> Option<u64> {
    let text = std::env::var(name).ok()?;
    Some(text.replace('_', "").parse().unwrap_or_else(|_| panic!("{name} must be a number")))
}

fn seed() -> u64 {
    setting("CHECKER_SEED").unwrap_or(1)
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn the_promises_hold_and_nothing_leaks_under_faults() {
    if let Some(parent) = Worker::parent() {
        return worker::serve(parent).await;
    }
    let operations = setting("CHECKER_OPERATIONS").unwrap_or(0);
    let duration = Duration::from_secs(setting("CHECKER_SECONDS").unwrap_or(0));
    let server = Server::start();
    let proxy = Proxy::start(&server);
    let mut fleet = Fleet::start(seed(), [server.url(), proxy.url(), server.url()]);
    let mut faults = Faults::new(seed(), &server, &proxy);
    let mut soak = Soak::default();

    let began = Instant::now();
    let mut due = began;
    while fleet.judge.tally.violations.is_empty() && due.elapsed() < OVERTIME {
        faults.inject_next(&mut fleet).await;
        soak.sample(began.elapsed(), &fleet, server.client_count());
        if fleet.judge.tally.operations < operations || began.elapsed() < duration {
            due = Instant::now();
        } else if faults.all_happened() && fleet.judge.tally.untested().is_empty() {
            break;
        }
    }
    let tally = fleet.stop().await;

    println!("{soak}\nseed {}, {:.0?}\n{faults}\n{tally}", seed(), began.elapsed());
    assert!(tally.violations.is_empty(), "a promise was broken");
    assert_eq!(tally.untested(), [], "these never came up");
    assert_eq!(soak.growing(), [""; 0], "these are not flat");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn without_the_fence_an_invalidation_is_seen_to_lose() {
    if let Some(parent) = Worker::parent() {
        return worker::serve(parent).await;
    }
    let server = Server::start();
    let url = unfenced::proxy(&server);
    let mut fleet = Fleet::start(seed(), [url.clone(), url.clone(), url]);

    let began = Instant::now();
    while !fleet.judge.tally.violations.contains_key(&Promise::InvalidationWins) {
        assert!(began.elapsed() < OVERTIME, "the fault went unnoticed\n{}", fleet.judge.tally);
        fleet.run_for(Duration::from_millis(100)).await;
    }
    println!("{}", fleet.judge.tally);
}
