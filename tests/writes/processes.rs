//! What only several operating-system processes can show.

use std::time::{Duration, SystemTime};

use cache_runtime::{EntryState, cached, inspect};
use futures_util::future::join_all;
use rand::rngs::StdRng;
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};
use support::Origin;
use testbed::{Parent, Worker, eventually};
use tokio::sync::mpsc::unbounded_channel;

use crate::guards::{Guard, rows};
use crate::world::{AGEING, EXPIRED, Found, TTL, World, stats, version};

const PROCESSES: usize = 4;
const CALLERS: usize = 250;

async fn origin_of(parent: &Parent) -> Origin {
    Origin::new(&crate::world::builder().connect(parent.url()).await.unwrap())
}

/// Reports how many callers had an answer, and how many loads had begun, at the point where every
/// caller has either an answer or a held load to wait for.
async fn crowd(mut parent: Parent, guard: Guard) {
    let origin = origin_of(&parent).await;
    origin.update(1);
    let gate = origin.gate();
    parent.send("ready");
    parent.recv().await;
    let (answer, mut answers) = unbounded_channel();
    for _ in 0..CALLERS {
        let (answer, call) = (answer.clone(), guard.one(&origin, 1));
        tokio::spawn(async move { answer.send(call.await) });
    }
    eventually("every caller to be answered or waiting", async || {
        let loading = if guard == Guard::Logical { 0 } else { origin.loads() };
        answers.len() + stats(&origin).waits as usize + loading >= CALLERS
    })
    .await;
    let at_once = answers.len();
    parent.send(at_once);
    parent.recv().await;
    gate.answer();
    for caller in 0..CALLERS {
        assert_eq!(answers.recv().await.unwrap(), version(1, if caller < at_once { 1 } else { 2 }));
    }
    origin.cache.shutdown().await.unwrap();
    parent.send(origin.loads());
}

/// Sends each worker a line, and adds up their answers.
async fn ask_all(workers: &mut [Worker]) -> usize {
    workers.iter_mut().for_each(|worker| worker.send("go"));
    let answers = join_all(workers.iter_mut().map(Worker::recv)).await;
    answers.iter().map(|answer| answer.parse::<usize>().unwrap()).sum()
}

async fn start_workers(world: &World) -> Vec<Worker> {
    let spawn = |index: usize| Worker::spawn(&index.to_string(), &world.server().url());
    let mut workers: Vec<_> = (0..PROCESSES).map(spawn).collect();
    join_all(workers.iter_mut().map(Worker::recv)).await;
    workers
}

async fn hot_key(guard: Guard, age: Duration, callers_who_wait: usize) {
    if let Some(parent) = Worker::parent() {
        return crowd(parent, guard).await;
    }
    let world = World::redis().await;
    let mut workers = start_workers(&world).await;
    world.outdate(guard, 1, age).await;
    assert_eq!(PROCESSES * CALLERS - ask_all(&mut workers).await, callers_who_wait);
    assert_eq!(ask_all(&mut workers).await, 1, "loads");
    join_all(workers.into_iter().map(Worker::join)).await;
    assert_eq!(guard.one(&world.origin, 1).await, version(1, 2));
    assert_eq!(world.origin.loads(), 1);
}

#[tokio::test]
async fn a_hot_key_under_mutex_costs_one_load() {
    hot_key(Guard::Mutex, EXPIRED, PROCESSES * CALLERS).await;
}

#[tokio::test]
async fn a_hot_key_under_early_costs_one_load_and_one_wait() {
    hot_key(Guard::Early, AGEING, 1).await;
}

#[tokio::test]
async fn a_hot_key_under_logical_costs_one_load_and_no_wait() {
    hot_key(Guard::Logical, EXPIRED, 0).await;
}

#[cached(name = "brief", ttl = "1s", guard = "logical", skip(origin), cache = &origin.cache)]
async fn brief(origin: &Origin, id: i64) -> Found {
    origin.row(id).await
}

async fn turns_stale(origin: &Origin, id: i64) {
    let is_stale = async || inspect(brief(origin, id)).await.unwrap().state == EntryState::Stale;
    eventually("the entry to turn stale", is_stale).await;
}

#[tokio::test]
async fn hosts_whose_clocks_differ_agree_on_what_is_fresh() {
    let minutes = || SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs() as i64 / 60;
    // Every host stores two entries, and judges those of the others.
    let store = async |origin: &Origin, id| {
        Guard::Early.one(origin, id).await.unwrap();
        brief(origin, id).await.unwrap();
    };
    let judge = async |origin: &Origin| {
        for id in 1..=3 {
            Guard::Early.one(origin, id).await.unwrap();
            let entry = inspect(Guard::Early.one(origin, id)).await.unwrap();
            assert!(
                (TTL * 4 / 5..TTL + TTL / 100).contains(&entry.time_left.unwrap()),
                "{entry:?}"
            );
            turns_stale(origin, id).await;
        }
        assert_eq!(origin.loads(), 2);
    };
    if let Some(mut parent) = Worker::parent() {
        let origin = origin_of(&parent).await;
        store(&origin, parent.role().parse().unwrap()).await;
        parent.send(minutes());
        parent.recv().await;
        return judge(&origin).await;
    }
    let world = World::redis().await;
    let mut workers = Vec::new();
    for (id, shift) in [("1", 10), ("2", -10)] {
        let mut worker =
            Worker::builder(id, &world.server().url()).shift_clock_minutes(shift).spawn();
        let skew = worker.recv().await.parse::<i64>().unwrap() - minutes();
        assert!(skew.abs_diff(shift.into()) <= 1, "the clock is {skew} minutes off");
        workers.push(worker);
    }
    store(&world.origin, 3).await;
    workers.iter_mut().for_each(|worker| worker.send("go"));
    judge(&world.origin).await;
    join_all(workers.into_iter().map(Worker::join)).await;
}

/// `max_wait` is longer than a worker may be silent, so a cycle of waits would fail the test.
#[tokio::test]
async fn overlapping_batches_never_deadlock() {
    if let Some(mut parent) = Worker::parent() {
        let origin = origin_of(&parent).await;
        origin.set_delay(Duration::from_millis(5));
        let mut random = StdRng::seed_from_u64(parent.role().parse().unwrap());
        parent.send("ready");
        for (round, guard) in (0..10).zip(Guard::ALL.into_iter().cycle()) {
            parent.recv().await;
            let batches = (0..6).map(|_| {
                let mut ids = Vec::from_iter(round * 30 + 1..=round * 30 + 30);
                ids.shuffle(&mut random);
                ids.truncate(random.random_range(1..=20));
                let call = guard.many(&origin, &ids);
                async move { assert_eq!(call.await, rows(ids.into_iter().map(|id| (id, 1)))) }
            });
            parent.send(join_all(batches).await.len());
        }
        return;
    }
    let world = World::redis().await;
    let mut workers = start_workers(&world).await;
    for _ in 0..10 {
        assert_eq!(ask_all(&mut workers).await, PROCESSES * 6);
    }
    join_all(workers.into_iter().map(Worker::join)).await;
    for id in 1..=300 {
        assert!(!world.entry(Guard::Mutex, id).await.loading, "the lease on {id} was left behind");
    }
}
