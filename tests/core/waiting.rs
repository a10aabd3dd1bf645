//! Callers behind a load that fails or takes too long.

use std::collections::HashSet;
use std::time::Duration;

use cache_runtime::{Cache, EntryState, cached};
use support::{Origin, on_both_stores};
use testbed::eventually;
use tokio::time::Instant;

use crate::common::{callers, state_of, until_waiting};
use crate::finders::{Found, Guard, row};

#[tokio::test(start_paused = true)]
async fn a_thousand_callers_of_a_failing_load_are_done_in_a_dozen_load_times() {
    let (origin, load_time) = (Origin::new(&Cache::memory()), Duration::from_millis(50));
    origin.set_failing(true);
    origin.set_delay(load_time);
    let began = Instant::now();
    let results = callers(1000, || Guard::Mutex.find(&origin, 1)).join_all().await;
    let errors: HashSet<_> = results.into_iter().map(|result| result.unwrap_err().0).collect();
    assert_eq!(errors.len(), 1000, "each caller has an error of its own");
    assert!((10 * load_time..=12 * load_time).contains(&began.elapsed()), "{:?}", began.elapsed());
}

on_both_stores!(failures_release_the_waiters_in_doubling_waves);

async fn failures_release_the_waiters_in_doubling_waves(cache: Cache) {
    let origin = Origin::new(&cache);
    let mut gates: Vec<_> = (0..1000).map(|_| origin.gate()).collect();
    let calls = callers(1000, || Guard::Mutex.find(&origin, 1));
    until_waiting(&cache, "row", 999).await;
    for size in [1, 1, 2, 4, 8, 16, 32, 64, 128, 256, 488] {
        let mut wave: Vec<_> = gates.drain(..size).collect();
        for gate in &mut wave {
            gate.reached().await;
        }
        assert_eq!(origin.loads(), 1000 - gates.len());
        wave.into_iter().for_each(support::Gate::fail);
    }
    let errors: HashSet<_> =
        calls.join_all().await.into_iter().map(|result| result.unwrap_err().0).collect();
    assert_eq!(errors.len(), 1000);
}

#[cached(name = "row", ttl = "1h", max_wait = "100ms", cache = origin.cache, skip(origin))]
async fn impatient(origin: Origin) -> Found {
    origin.row(1).await
}

#[tokio::test(start_paused = true)]
async fn a_load_that_always_outlasts_max_wait_still_fills() {
    let origin = Origin::new(&Cache::memory());
    origin.set_delay(Duration::from_millis(350));
    assert_eq!(callers(100, || impatient(origin.clone())).join_all().await, [row(1, 1); 100]);
    assert_eq!(state_of(impatient(origin.clone())).await, EntryState::Fresh);
    assert_eq!(origin.loads(), 4, "one more load for each `max_wait` that passes");
}

#[tokio::test]
async fn the_first_load_to_end_fills_though_another_process_took_over() {
    let server = testbed::Server::start();
    let here = Origin::new(&support::connect(server.url()).await);
    let there = here.through(&support::connect(server.url()).await);
    let mut held = Vec::new();
    for origin in [&here, &there] {
        let mut gate = origin.gate();
        let call = tokio::spawn(impatient(origin.clone()));
        gate.reached().await;
        origin.update(1);
        held.push((call, gate));
    }
    for (version, (call, gate)) in (1..).zip(held) {
        gate.answer();
        assert_eq!(call.await.unwrap(), row(1, version));
        assert_eq!(impatient(there.clone()).await, row(1, 1));
    }
    assert_eq!(here.loads(), 2);
}

on_both_stores!(a_hung_load_blocks_nobody);

async fn a_hung_load_blocks_nobody(cache: Cache) {
    let origin = Origin::new(&cache);
    let mut gate = origin.gate();
    let hung = tokio::spawn(impatient(origin.clone()));
    gate.reached().await;
    assert_eq!(callers(20, || impatient(origin.clone())).join_all().await, [row(1, 1); 20]);
    let filled = async || state_of(impatient(origin.clone())).await == EntryState::Fresh;
    eventually("the entry to be filled", filled).await;
    assert!(!hung.is_finished());
}
