//! Four processes of 250 callers each, all at once on one cold key.

use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use anyhow::{Result, bail, ensure};
use futures_util::future::try_join_all;
use testbed::{Parent, Worker};

use super::probes::{answer, receive};
use crate::figure::{Figure, Sample};
use crate::origin;
use crate::peers::{Amalgam, Cached, Cachekit, HAND, Hand, MultiTier, OURS, Ours, Peer, Setup};
use crate::runner::{Bound, Env, Scenario};
use crate::values::{User, Value};

pub const ROLE: &str = "stampede";
const COLD_KEY: u64 = 0;
const LOAD_TIME: Duration = Duration::from_millis(20);
/// Time for every process to hear when to start.
const NOTICE: Duration = Duration::from_millis(20);

pub fn scenarios() -> Vec<Scenario> {
    let with =
        |scenario: Scenario, name| scenario.with(name, async move |env| trial(env, name).await);
    let scenario = Scenario::new(
        "headline/stampede",
        "4 processes x 250 callers on one cold key, with a 20 ms load. cached has no guard for \
         Redis, and multi-tier-cache's covers one process.",
    );
    let scenario = with(with(scenario, HAND), OURS)
        .target(Bound::AtMost("loads", 1.0))
        .target(Bound::AtMost("last caller", 0.035));
    let others = [Cached::NAME, MultiTier::NAME, Amalgam::NAME, Cachekit::NAME];
    vec![others.into_iter().fold(scenario, with)]
}

async fn trial(env: &Env, contender: &str) -> Result<Sample> {
    let mut workers: Vec<_> = (0..4).map(|_| Worker::spawn(ROLE, &env.server.url())).collect();
    workers.iter_mut().for_each(|worker| worker.send(contender));
    for worker in &mut workers {
        let [_ready] = receive(worker).await?;
    }
    let start = clock() + NOTICE;
    workers.iter_mut().for_each(|worker| worker.send(start.as_micros()));
    let (mut loads, mut last) = (0, 0);
    for worker in &mut workers {
        let [its_loads, its_last] = receive(worker).await?;
        (loads, last) = (loads + its_loads, last.max(its_last));
    }
    ensure!(loads > 0, "the key was not cold");
    Ok(vec![
        Figure::time("last caller", Duration::from_micros(last)),
        Figure::count("loads", loads),
    ])
}

pub async fn work(mut parent: Parent) -> Result<()> {
    let figures = match parent.recv().await.as_str() {
        HAND => rush::<Hand>(&mut parent).await,
        OURS => rush::<Ours>(&mut parent).await,
        Cached::NAME => rush::<Cached>(&mut parent).await,
        MultiTier::NAME => rush::<MultiTier>(&mut parent).await,
        Amalgam::NAME => rush::<Amalgam>(&mut parent).await,
        Cachekit::NAME => rush::<Cachekit>(&mut parent).await,
        name => bail!("no such contender: {name}"),
    };
    answer(&parent, figures);
    // Exiting would take the processor from the callers of the other processes.
    std::future::pending().await
}

/// This process's loads, and the microseconds until its last caller returned.
async fn rush<P: Peer>(parent: &mut Parent) -> Result<[u64; 2]> {
    let peer = Arc::new(P::connect(parent.url(), Setup::Misses).await?);
    // A running service has its connections open and its scripts loaded.
    peer.get(std::process::id().into()).await?;
    origin::take_loads();
    origin::slow_down(LOAD_TIME);
    answer(parent, Ok([1]));

    let start = Duration::from_micros(parent.recv().await.parse()?);
    // Tokio's timer would add up to a millisecond, and this thread runs none of the callers.
    std::thread::sleep(start.saturating_sub(clock()));
    let callers = (0..250).map(|_| {
        let peer = Arc::clone(&peer);
        tokio::spawn(async move { (peer.get(COLD_KEY).await, clock()) })
    });
    let mut last = start;
    for (user, returned) in try_join_all(callers).await? {
        ensure!(user? == User::make(COLD_KEY), "a wrong answer");
        last = last.max(returned);
    }
    Ok([origin::take_loads(), (last - start).as_micros() as u64])
}

/// The wall clock, which processes share.
fn clock() -> Duration {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default()
}
