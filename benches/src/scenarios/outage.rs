//! Callers of distinct keys while Redis is frozen.

use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use cache_runtime::Cache;
use futures_util::future::join_all;
use testbed::Server;

use super::probes::expect_loads;
use crate::figure::{Figure, Sample};
use crate::origin;
use crate::peers::ours::Injected;
use crate::peers::{Amalgam, Cached, Cachekit, Client, MultiTier, OURS, Ours, Peer, Setup};
use crate::runner::{Bound, Env, Scenario};
use crate::values::{User, Value};

const CALLERS: u64 = 1000;
/// When a caller gives up.
const PATIENCE: Duration = Duration::from_secs(1);
const FIRST: &str = "first burst";
const ADDED: &str = "added to a later call";

pub fn scenarios() -> Vec<Scenario> {
    fn with<P: Peer>(scenario: Scenario) -> Scenario {
        scenario.with(P::NAME, answered::<P>)
    }
    let cost = Scenario::new(
        "outage/frozen",
        "Redis freezes. Two bursts of 1,000 callers, each until its last caller returns, and then \
         calls in turn. The timeout is 250 ms.",
    )
    .rounds(3)
    .with(OURS, frozen)
    .target(Bound::AtMost(FIRST, 0.3))
    .target(Bound::AtMost(ADDED, 50e-6));

    let peers = Scenario::new(
        "outage/answered",
        "Redis freezes. The share of 1,000 callers who get their value within a second.",
    )
    .rounds(1);
    let all = [with::<Ours>, with::<Cached>, with::<MultiTier>, with::<Amalgam>, with::<Cachekit>];
    vec![cost, all.into_iter().fold(peers, |scenario, with| with(scenario))]
}

async fn frozen(_: &Env) -> Result<Sample> {
    const CALLS: u32 = 10_000;
    let server = Server::start();
    let client = freeze(&server, Injected(Cache::connect(server.url()).await?)).await?;
    let mut sample = Vec::new();
    for (label, ids) in bursts() {
        let start = Instant::now();
        let answered = burst(&client, ids).await;
        sample.push(Figure::time(label, start.elapsed()));
        ensure!(answered == CALLERS, "only {answered} callers got their value");
        expect_loads(CALLERS)?;
    }

    let ids = 2 * CALLERS..2 * CALLERS + u64::from(CALLS);
    let start = Instant::now();
    for id in ids.clone() {
        ensure!(client.get(id).await?.is_for(id), "a wrong answer");
    }
    let cached = start.elapsed();
    expect_loads(CALLS.into())?;
    let start = Instant::now();
    for id in ids {
        std::hint::black_box(origin::load::<User>(id).await);
    }
    sample.push(Figure::time(ADDED, cached.saturating_sub(start.elapsed()) / CALLS));
    Ok(sample)
}

/// On the main Redis, because some of the peers would keep reconnecting to a server that had gone.
async fn answered<P: Peer>(env: &Env) -> Result<Sample> {
    let client = freeze(&env.server, P::connect(&env.server.url(), Setup::Misses).await?).await?;
    let mut sample = Vec::new();
    for (label, ids) in bursts() {
        sample.push(Figure::share(label, burst(&client, ids).await, CALLERS));
    }
    env.server.thaw();
    // It may report the calls that failed, which are already counted.
    let _ = client.close().await;
    Ok(sample)
}

async fn freeze<C: Client>(server: &Server, client: C) -> Result<Arc<C>> {
    client.get(u64::MAX).await?;
    origin::take_loads();
    server.freeze();
    Ok(Arc::new(client))
}

fn bursts() -> [(&'static str, Range<u64>); 2] {
    [(FIRST, 0..CALLERS), ("second burst", CALLERS..2 * CALLERS)]
}

/// How many callers got the right value in time.
async fn burst(client: &Arc<impl Client>, ids: Range<u64>) -> u64 {
    let callers = ids.map(|id| {
        let client = Arc::clone(client);
        tokio::spawn(async move {
            let answer = tokio::time::timeout(PATIENCE, client.get(id)).await;
            u64::from(matches!(answer, Ok(Ok(value)) if value.is_for(id)))
        })
    });
    join_all(callers).await.into_iter().flatten().sum()
}
