//! Batches against single calls, and as they grow.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use cache_runtime::Cache;
use testbed::{Parent, Worker};

use super::probes::{
    ROUND_TRIPS, SLOWEST, answer, expect_loads, peak_memory, receive, round_trips, slowest_command,
};
use crate::drive::{Traffic, measure};
use crate::figure::{Figure, Sample};
use crate::peers::{Client, Hand, ours};
use crate::runner::{Bound, Env, Scenario};
use crate::values::{Batch, User, Value, page};

pub const ROLE: &str = "batch";
const LONE: Traffic = Traffic::Hits { callers: 1, keys: 40 };

pub fn scenarios() -> Vec<Scenario> {
    let hundred = Scenario::new("batch/100-hits", "One caller fetches 100 cached rows at a time.")
        .with("ours, 100 calls in turn", async |env| with_round_trips(env, in_turn).await)
        .with("ours, one batch", async |env| with_round_trips(env, at_once).await)
        .target(Bound::Speedup(10.0))
        .target(Bound::AtMost(ROUND_TRIPS, 1.0))
        .with("hand-written MGET", async |env| measure(env, by_hand(env).await?, LONE).await);

    let mut growth = Scenario::new(
        "batch/growth",
        "One batch in a new process, cold and then warm. Growth is linear where the figures for \
         each id hold steady.",
    );
    let sizes =
        [("ours, 1,000 ids", 1000), ("ours, 10,000 ids", 10_000), ("ours, 100,000 ids", 100_000)];
    for (name, ids) in sizes {
        growth = growth
            .with(name, async move |env| grow(env, ids).await)
            .target(Bound::AtMost(SLOWEST, 0.01));
    }
    vec![hundred, growth.target(Bound::Speedup(0.5))]
}

async fn in_turn(number: u64) -> Result<Batch> {
    let mut users = Batch::with_capacity(100);
    for id in page(number) {
        users.insert(id, ours::find(id).await?);
    }
    Ok(users)
}

pub fn at_once(number: u64) -> impl Future<Output = Result<Batch>> {
    ours::find_many(page(number).collect())
}

pub async fn by_hand(env: &Env) -> Result<impl Client + use<>> {
    let hand = Arc::new(Hand::new(&env.server.url()).await?);
    Ok(move |number| {
        let hand = Arc::clone(&hand);
        async move { hand.get_many(page(number).collect()).await }
    })
}

async fn with_round_trips(env: &Env, client: impl Client + Copy) -> Result<Sample> {
    let mut sample = measure(env, client, LONE).await?;
    sample.push(round_trips(env, async || client.get(0).await).await?);
    Ok(sample)
}

async fn grow(env: &Env, ids: u32) -> Result<Sample> {
    env.server.reset_stats();
    let mut worker = Worker::spawn(ROLE, &env.server.url());
    worker.send(ids);
    let [cold, warm, memory] = receive(&mut worker).await?;
    Ok(vec![
        Figure::time("cold, each id", Duration::from_nanos(cold) / ids),
        Figure::time("warm, each id", Duration::from_nanos(warm) / ids),
        Figure::bytes("peak memory, each id", memory / u64::from(ids)),
        slowest_command(&env.server),
    ])
}

pub async fn work(mut parent: Parent) -> Result<()> {
    let ids = parent.recv().await.parse()?;
    Cache::connect(parent.url()).await?.install()?;
    answer(&parent, tokio::spawn(cold_then_warm(ids)).await?);
    Ok(())
}

async fn cold_then_warm(ids: u64) -> Result<[u64; 3]> {
    // Opens the connection and loads the script.
    ours::find_many(vec![ids]).await?;
    expect_loads(1)?;
    let idle = peak_memory()?;
    let pass = async |loads| {
        let start = Instant::now();
        let users = ours::find_many((0..ids).collect()).await?;
        let time = start.elapsed();
        ensure!((0..ids).all(|id| users.get(&id) == Some(&User::make(id))), "a wrong answer");
        expect_loads(loads).map(|()| time.as_nanos() as u64)
    };
    Ok([pass(1).await?, pass(0).await?, peak_memory()? - idle])
}
