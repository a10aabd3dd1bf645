//! The near tier's resident memory while far more keys pass through it than it can hold.
//!
//! Loading that many keys would take minutes, so each is given a copy of one real entry instead.
//! Its first call is then the Redis hit that makes the near copy.

use std::ops::Range;

use anyhow::{Context, Result, ensure};
use cache_runtime::{Cache, cached};
use redis::AsyncCommands;
use redis::aio::MultiplexedConnection;
use testbed::{Parent, Worker};

use super::probes::{answer, expect_loads, peak_memory, receive};
use crate::figure::{Figure, Sample};
use crate::origin;
use crate::peers::{OURS, hand};
use crate::runner::{Bound, Env, Scenario};
use crate::values::{Batch, Value};

pub const ROLE: &str = "memory";
const BUDGET: usize = 64 << 20;
const KEYS: u64 = 10_000_000;
/// The id whose entry is copied.
const MODEL: u64 = KEYS;
/// How many keys stay in Redis. Deleting one drops its near copy, so this is well over what fits
/// in the budget.
const KEPT: u64 = 500_000;
const BATCH: u64 = 1000;
/// The keys that the child is asked for at a time, so that it is never silent for long.
const STEP: u64 = 100_000;
const PEAK: &str = "peak resident memory";

#[cached(name = "n", ttl = "1h", near = true, batch = ids)]
async fn find_many(ids: Vec<u64>) -> Batch {
    origin::load_many(&ids)
}

fn key(id: u64) -> String {
    format!("cache:n:{id}")
}

pub fn scenarios() -> Vec<Scenario> {
    let about = "A process reads 10 million distinct keys into a near tier of 64 MiB.";
    let scenario = Scenario::new("memory/near", about).rounds(1).with(OURS, trial);
    vec![scenario.target(Bound::AtMost(PEAK, 2.0 * BUDGET as f64))]
}

async fn trial(env: &Env) -> Result<Sample> {
    let mut worker = Worker::spawn(ROLE, &env.server.url());
    let keys = env.pick(KEYS, KEPT + STEP);
    let (mut peak, mut hits, mut copies) = (0, 0, 0);
    for first in (0..keys).step_by(STEP as usize) {
        worker.send(first);
        let sampled;
        [peak, hits, sampled] = receive(&mut worker).await?;
        copies += sampled;
    }
    ensure!(hits >= keys, "only {hits} keys were read from Redis");
    let copied = Figure::share("sampled keys with a copy", copies, keys / STEP * BATCH);
    ensure!(copied.value >= 90.0, "only {:.0}% of the keys became near copies", copied.value);
    Ok(vec![Figure::bytes(PEAK, peak), copied])
}

pub async fn work(mut parent: Parent) -> Result<()> {
    let cache = Cache::builder().near_capacity(BUDGET).connect(parent.url()).await?;
    cache.install()?;
    let mut redis = hand::connect(parent.url()).await?;
    find_many(vec![MODEL]).await;
    expect_loads(1)?;
    let entry: Vec<u8> = redis.get(key(MODEL)).await?;
    loop {
        let first: u64 = parent.recv().await.parse()?;
        // Between the reads, since a read that races many invalidations may make no copy.
        let old = first.saturating_sub(KEPT)..(first + STEP).saturating_sub(KEPT);
        for old in old.step_by(BATCH as usize) {
            let () = redis.del((old..old + BATCH).map(key).collect::<Vec<_>>()).await?;
        }
        let lane = |ids| tokio::spawn(copy(redis.clone(), entry.clone(), ids));
        // Redis works on one lane's batch while this process works on the other's.
        let (middle, end) = (first + STEP / 2, first + STEP);
        let (low, high) = tokio::try_join!(lane(first..middle), lane(middle..end - BATCH))?;
        // The sample goes last, or the slower lane's keys could push it out.
        let sample = lane(end - BATCH..end).await?;
        answer(&parent, low.and(high).and(sample).and(figures(&cache, end).await));
    }
}

async fn copy(mut redis: MultiplexedConnection, entry: Vec<u8>, ids: Range<u64>) -> Result<()> {
    for first in ids.step_by(BATCH as usize) {
        let ids = first..first + BATCH;
        let () = redis.mset(&ids.clone().map(|id| (key(id), &entry)).collect::<Vec<_>>()).await?;
        let users = find_many(ids.collect()).await;
        let right = users.values().filter(|user| user.is_for(MODEL)).count();
        ensure!(right as u64 == BATCH, "a wrong answer");
    }
    Ok(())
}

/// The peak memory, the Redis hits so far, and how many of the last batch's keys have near copies.
async fn figures(cache: &Cache, end: u64) -> Result<[u64; 3]> {
    let stats = || cache.stats().get("n").cloned().context("no statistics");
    let before = stats()?;
    find_many((end - BATCH..end).collect()).await;
    expect_loads(0)?;
    Ok([peak_memory()?, before.hits, stats()?.near_hits - before.near_hits])
}
