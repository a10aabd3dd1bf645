//! Closed-loop load: each caller is a task that makes its next call when the last has returned.

use std::hint::black_box;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use futures_util::future::try_join_all;
use hdrhistogram::Histogram;
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};
use testbed::Server;

use crate::figure::{Figure, Sample, Unit};
use crate::origin;
use crate::peers::Client;
use crate::runner::Env;
use crate::values::Value;

const ZIPF_KEYS: u64 = 10_000;
/// The callers of a warm-up.
const LANES: u64 = 256;
/// A caller that never has to wait still lets other tasks run this often. Each time may move it to
/// another core, whose caches are cold.
const YIELD_EVERY: u64 = 16_384;
/// Timing every call would add a tenth to the cost of a hit. This shares no factor with the writes'.
const TIME_EVERY: u64 = 7;

/// Who calls for what, and so what must be true afterwards.
#[derive(Clone, Copy)]
pub enum Traffic {
    /// Untimed calls for warm keys, which must not reach Redis.
    NearHits { callers: u64, keys: u64 },
    /// Calls for warm keys, which must reach the store and not the origin.
    Hits { callers: u64, keys: u64 },
    /// Every call is for a new key, which must be loaded and stored.
    Misses { callers: u64 },
    /// Every other call is for a new key, and the rest for 4,000 warm ones.
    HalfMisses { callers: u64 },
    /// 10,000 warm keys by Zipf's law. One call in a hundred is an invalidation.
    Zipf { callers: u64 },
}

impl Traffic {
    pub const HITS: Self = Self::Hits { callers: 256, keys: 4000 };
    pub const MISSES: Self = Self::Misses { callers: 256 };

    /// The callers, and the keys to warm.
    fn shape(self) -> (u64, u64) {
        match self {
            Self::NearHits { callers, keys } | Self::Hits { callers, keys } => (callers, keys),
            Self::Misses { callers } => (callers, 0),
            Self::HalfMisses { callers } => (callers, 4000),
            Self::Zipf { callers } => (callers, ZIPF_KEYS),
        }
    }
}

/// Drawn ahead, so that drawing costs the callers nothing.
static ZIPF: LazyLock<Vec<u16>> = LazyLock::new(|| {
    let mut sum = 0.0;
    let shares = (1..=ZIPF_KEYS).map(|rank| {
        sum += 1.0 / rank as f64;
        sum
    });
    let (shares, mut random) = (shares.collect::<Vec<_>>(), SmallRng::seed_from_u64(0));
    let draws = (0..1 << 20).map(|_| random.random_range(0.0..sum));
    draws.map(|draw| shares.partition_point(|share| *share < draw) as u16).collect()
});

/// Warms, drives and checks a client of the benchmark's main Redis.
pub async fn measure(env: &Env, client: impl Client, traffic: Traffic) -> Result<Sample> {
    measure_on(env, &[&env.server], client, traffic).await
}

/// As [`measure`], for a client of these servers, or of none.
pub async fn measure_on(
    env: &Env,
    servers: &[&Server],
    client: impl Client,
    traffic: Traffic,
) -> Result<Sample> {
    let (client, (callers, keys)) = (Arc::new(client), traffic.shape());
    // The first pass loads. The second makes near copies, where a load does not.
    for _ in 0..2 {
        warm(&client, keys).await?;
    }
    servers.iter().for_each(|server| server.reset_stats());
    origin::take_loads();

    let start = Instant::now();
    let end = start + env.window();
    let tasks = (0..callers).map(|index| tokio::spawn(caller(client.clone(), traffic, index, end)));
    let tallies = try_join_all(tasks).await?;
    let elapsed = start.elapsed();
    let sample = summarize(servers, traffic, tallies, elapsed);
    client.close().await?;
    sample
}

async fn warm<C: Client>(client: &Arc<C>, keys: u64) -> Result<()> {
    let lanes = keys.min(LANES);
    let tasks = (0..lanes).map(|lane| {
        let client = Arc::clone(client);
        tokio::spawn(async move {
            for id in (lane..keys).step_by(lanes as usize) {
                ensure!(client.get(id).await? == C::Value::make(id), "a wrong answer for {id}");
            }
            Ok(())
        })
    });
    try_join_all(tasks).await?.into_iter().collect()
}

struct Tally {
    calls: u64,
    nanos: Histogram<u32>,
}

async fn caller(
    client: Arc<impl Client>,
    traffic: Traffic,
    index: u64,
    end: Instant,
) -> Result<Tally> {
    let (callers, keys) = traffic.shape();
    let times_calls = !matches!(traffic, Traffic::NearHits { .. });
    let (mut calls, mut nanos) = (0, Histogram::new(2)?);
    let (mut cursor, mut now) = (index * keys / callers, Instant::now());
    while now < end || calls == 0 {
        let turn = calls * callers + index;
        let (id, writes) = match traffic {
            Traffic::Misses { .. } => (turn, false),
            Traffic::HalfMisses { .. } => {
                (if (calls + index).is_multiple_of(2) { keys + turn } else { turn % keys }, false)
            }
            Traffic::Zipf { .. } => {
                (ZIPF[turn as usize % ZIPF.len()].into(), (calls + index).is_multiple_of(100))
            }
            Traffic::NearHits { .. } | Traffic::Hits { .. } => {
                cursor = if cursor + 1 == keys { 0 } else { cursor + 1 };
                (cursor, false)
            }
        };
        let began = (times_calls && calls.is_multiple_of(TIME_EVERY)).then(Instant::now);
        if writes {
            client.invalidate(id).await?;
        } else {
            ensure!(black_box(client.get(id).await?).is_for(id), "a wrong answer for {id}");
        }
        calls += 1;
        if let Some(began) = began {
            now = Instant::now();
            nanos.record((now - began).as_nanos() as u64)?;
        }
        if calls.is_multiple_of(YIELD_EVERY) {
            tokio::task::yield_now().await;
            now = Instant::now();
        }
    }
    Ok(Tally { calls, nanos })
}

fn summarize(
    servers: &[&Server],
    traffic: Traffic,
    tallies: Vec<Result<Tally>>,
    elapsed: Duration,
) -> Result<Sample> {
    let (mut calls, mut nanos) = (0, Histogram::<u32>::new(2)?);
    for tally in tallies {
        let tally = tally?;
        calls += tally.calls;
        nanos.add(tally.nanos)?;
    }
    let loads = origin::take_loads();
    check(servers, traffic, calls, loads)?;

    let rate = Figure::rate("calls", calls, elapsed);
    let p99 = Figure::time("p99", Duration::from_nanos(nanos.value_at_quantile(0.99)));
    Ok(match traffic {
        Traffic::NearHits { callers: 1, .. } => {
            vec![Figure::new("a call", Unit::Seconds, 1.0 / rate.value)]
        }
        Traffic::NearHits { .. } => vec![rate],
        Traffic::Hits { .. } | Traffic::Misses { .. } | Traffic::HalfMisses { .. } => {
            vec![rate, p99]
        }
        Traffic::Zipf { .. } => vec![rate, p99, Figure::share("loads", loads, calls)],
    })
}

/// Goes by the origin's count and by Redis's own, never by what a contender says of itself.
fn check(servers: &[&Server], traffic: Traffic, calls: u64, loads: u64) -> Result<()> {
    let (mut reads, mut stored) = (0, 0);
    for server in servers {
        reads += server.info("keyspace_hits").unwrap_or_default().parse::<u64>()?;
        stored += server.query::<u64>(&["DBSIZE"]);
    }
    let holds = match traffic {
        // The warm-up's last locks may still be being released in the background.
        Traffic::NearHits { .. } => loads == 0 && reads <= LANES + calls / 1000,
        // Callers of one key may share a read.
        Traffic::Hits { .. } => loads == 0 && (servers.is_empty() || reads >= calls / 2),
        Traffic::Misses { .. } => loads == calls && (servers.is_empty() || stored >= calls),
        Traffic::HalfMisses { callers } => loads.abs_diff(calls / 2) <= callers && stored >= loads,
        Traffic::Zipf { .. } => loads > 0 && loads < calls / 2,
    };
    ensure!(
        holds,
        "{calls} calls made {loads} loads and {reads} Redis hits, and left {stored} keys"
    );
    Ok(())
}
