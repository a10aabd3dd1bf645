//! What tags and `clear` cost.

use std::time::Instant;

use anyhow::{Result, ensure};
use cache_runtime::cached;

use super::probes::{ROUND_TRIPS, SLOWEST, expect_loads, round_trips, slowest_command};
use crate::figure::{Figure, Sample};
use crate::origin;
use crate::peers::{OURS, ours};
use crate::runner::{Bound, Env, Scenario};
use crate::values::Batch;

#[cached(name = "member", ttl = "5m", batch = ids, tags("members"))]
async fn members(ids: Vec<u64>) -> Batch {
    origin::load_many(&ids)
}

pub fn scenarios() -> Vec<Scenario> {
    vec![
        Scenario::new("invalidation/tag", "One `invalidate_tag` of live entries.")
            .with("ours, 10 entries", async |env| tag(env, 10).await)
            .with("ours, 100,000 entries", async |env| tag(env, 100_000).await)
            .target(Bound::Speedup(0.5)),
        Scenario::new("invalidation/tagged-hit", "The round trips of a hit.")
            .rounds(1)
            .with("ours, no tag", async |env| Ok(vec![round_trips(env, || ours::find(0)).await?]))
            .with("ours, one tag", async |env| {
                Ok(vec![round_trips(env, || ours::find_tagged(0)).await?])
            })
            .target(Bound::AtMost(ROUND_TRIPS, 1.0)),
        Scenario::new("invalidation/clear", "`clear` of 100,000 entries.")
            .rounds(3)
            .with(OURS, clear)
            .target(Bound::AtMost(SLOWEST, 0.01)),
    ]
}

async fn fill(entries: u64) -> Result<()> {
    members((0..entries).collect()).await;
    origin::take_loads();
    members(vec![0, entries - 1]).await;
    expect_loads(0)
}

async fn tag(env: &Env, entries: u64) -> Result<Sample> {
    fill(entries).await?;
    // Both sizes start from the same warm processor caches.
    for _ in 0..100 {
        env.cache.invalidate_tag("unused").await?;
    }
    let start = Instant::now();
    env.cache.invalidate_tag("members").await?;
    let time = start.elapsed();
    for id in [0, entries - 1] {
        members(vec![id]).await;
        expect_loads(1)?;
    }
    Ok(vec![Figure::time("time", time)])
}

async fn clear(env: &Env) -> Result<Sample> {
    fill(100_000).await?;
    env.server.reset_stats();
    let start = Instant::now();
    env.cache.clear("member").await?;
    let sample = vec![Figure::time("time", start.elapsed()), slowest_command(&env.server)];
    let left = env.server.keys("cache:member:*").len();
    ensure!(left == 0, "{left} entries are left");
    members(vec![0]).await;
    expect_loads(1).map(|()| sample)
}
