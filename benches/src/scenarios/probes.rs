//! Measurements that several scenarios take.

use std::fmt::Display;

use anyhow::{Context, Result, anyhow, ensure};
use cache_runtime::{Cache, with_cache};
use testbed::{Parent, Proxy, Server, Worker};

use crate::figure::Figure;
use crate::origin;
use crate::runner::Env;

pub const ROUND_TRIPS: &str = "round trips";
pub const SLOWEST: &str = "slowest command";

/// The round trips of a hit, counted by a proxy. The median leaves out heartbeats.
pub async fn round_trips<T>(env: &Env, hit: impl AsyncFn() -> Result<T>) -> Result<Figure> {
    let proxy = Proxy::start(&env.server);
    let cache = Cache::connect(proxy.url()).await?;
    with_cache(&cache, hit()).await?;
    origin::take_loads();
    let mut counts = [0; 5];
    for count in &mut counts {
        proxy.reset_round_trips();
        with_cache(&cache, hit()).await?;
        *count = proxy.round_trips();
    }
    expect_loads(0)?;
    cache.shutdown().await?;
    counts.sort_unstable();
    Ok(Figure::count(ROUND_TRIPS, counts[2]))
}

/// From the slow log, since `reset_stats`. Zero where no command took a millisecond.
pub fn slowest_command(server: &Server) -> Figure {
    Figure::time(SLOWEST, server.slowest_command().map(|slow| slow.duration).unwrap_or_default())
}

/// Checks the loads since they were last taken.
pub fn expect_loads(expected: u64) -> Result<()> {
    let loads = origin::take_loads();
    ensure!(loads == expected, "{loads} loads where {expected} were due");
    Ok(())
}

/// The most memory that this process has had resident, in bytes.
pub fn peak_memory() -> Result<u64> {
    let status = std::fs::read_to_string("/proc/self/status").context("this needs Linux")?;
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB"));
    Ok(peak.context("no VmHWM")?.trim().parse::<u64>()? * 1024)
}

/// Sends a child's figures, or why it has none, for [`receive`].
pub fn answer<const N: usize>(parent: &Parent, figures: Result<[impl Display; N]>) {
    match figures {
        Ok(figures) => parent.send(figures.map(|figure| figure.to_string()).join(" ")),
        Err(error) => parent.send(format!("{error:#}").replace('\n', " ")),
    }
}

pub async fn receive<const N: usize>(worker: &mut Worker) -> Result<[u64; N]> {
    let line = worker.recv().await;
    let figures: Option<Vec<u64>> = line.split(' ').map(|word| word.parse().ok()).collect();
    figures.and_then(|figures| figures.try_into().ok()).ok_or_else(|| anyhow!(line))
}
