//! A very large Bloom filter, and how fast a filter turns ids away.

use std::convert::Infallible;
use std::ops::Range;
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Result, ensure};
use cache_runtime::{Bloom, cached};
use futures_util::{StreamExt, stream};

use super::probes::{SLOWEST, slowest_command};
use crate::drive::{Traffic, measure};
use crate::figure::{Figure, Sample};
use crate::origin;
use crate::peers::{HAND, HandFilter, OURS};
use crate::runner::{Bound, Env, Scenario};
use crate::values::{Refused, User};

const RATE: f64 = 0.03;
const LARGE_IDS: u64 = 100_000_000;
const SMALL_IDS: u64 = 1_000_000;
static LARGE: Bloom = Bloom::new("large", LARGE_IDS, RATE);
static SMALL: Bloom = Bloom::new("small", SMALL_IDS, RATE);

#[cached(name = "filtered", ttl = "5m", bloom = SMALL)]
async fn find(id: u64) -> Option<User> {
    Some(origin::load(id).await)
}

pub fn scenarios() -> Vec<Scenario> {
    vec![
        Scenario::new("bloom/100-million", "A filter of 100 million ids at 3%.")
            .rounds(1)
            .with(OURS, large)
            .target(Bound::AtLeast("rebuild", 5e6))
            .target(Bound::AtMost("false positives", 100.0 * RATE))
            .target(Bound::AtMost("Redis memory", 110e6))
            .target(Bound::AtMost("largest key", 1_048_576.0))
            .target(Bound::AtMost(SLOWEST, 0.01)),
        Scenario::new(
            "bloom/refusals",
            "256 callers ask for ids that a filter of a million at 3% turns away, against a \
             pipeline of one `GETBIT` per hash.",
        )
        .with(HAND, async |env| {
            let filter = Arc::new(HandFilter::build(&env.server.url(), SMALL_IDS, RATE).await?);
            refusals(env, move |id| {
                let filter = Arc::clone(&filter);
                async move { filter.may_contain(id).await }
            })
            .await
        })
        .with("ours, may_contain", async |env| {
            rebuild(&SMALL, SMALL_IDS).await?;
            refusals(env, |id| async move { Ok(SMALL.may_contain(&id).await) }).await
        })
        .target(Bound::Speedup(2.0))
        .with("ours, #[cached(bloom)]", async |env| {
            rebuild(&SMALL, SMALL_IDS).await?;
            refusals(env, |id| async move { Ok(find(id).await.is_some()) }).await
        })
        .target(Bound::Speedup(2.0)),
    ]
}

async fn rebuild(filter: &'static Bloom, ids: u64) -> Result<()> {
    let built = filter.rebuild(|| stream::iter((0..ids).map(Ok::<_, Infallible>))).await?;
    ensure!(built.ids == ids, "the rebuild read {} ids", built.ids);
    Ok(())
}

async fn large(env: &Env) -> Result<Sample> {
    let ids = env.pick(LARGE_IDS, SMALL_IDS);
    let empty = env.server.used_memory();
    env.server.reset_stats();
    let start = Instant::now();
    rebuild(&LARGE, ids).await?;
    let rate = Figure::rate("rebuild", ids, start.elapsed());

    let known = (0..ids).step_by(ids as usize / 50_000);
    ensure!(maybes(known).await == 50_000, "the filter turned away an id that it holds");
    let unknown = env.pick(500_000, 50_000);
    let passed = maybes(ids..ids + unknown).await;
    let slowest = slowest_command(&env.server);
    let sizes = env.server.keys("*").into_iter();
    let sizes = sizes.map(|key| env.server.query::<u64>(&["MEMORY", "USAGE", &key]));
    Ok(vec![
        rate,
        Figure::share("false positives", passed, unknown),
        Figure::bytes("Redis memory", env.server.used_memory().saturating_sub(empty)),
        Figure::bytes("largest key", sizes.max().unwrap_or_default()),
        slowest,
    ])
}

async fn maybes(ids: impl Iterator<Item = u64>) -> u64 {
    let answers = stream::iter(ids).map(async |id| LARGE.may_contain(&id).await);
    answers.buffer_unordered(256).fold(0, async |count, maybe| count + u64::from(maybe)).await
}

/// Drives `passes` with 4,000 unknown ids, none of them a false positive of that filter.
async fn refusals<Answer>(
    env: &Env,
    passes: impl Fn(u64) -> Answer + Send + Sync + 'static,
) -> Result<Sample>
where
    Answer: Future<Output = Result<bool>> + Send,
{
    const UNKNOWN: Range<u64> = SMALL_IDS..SMALL_IDS + 4400;
    for id in 0..100 {
        ensure!(passes(id).await?, "the filter turned away an id that it holds");
    }
    let mut refused = Vec::new();
    for id in UNKNOWN {
        if !passes(id).await? {
            refused.push(id);
        }
    }
    ensure!(refused.len() >= 4000, "the filter turned away only {} ids", refused.len());
    let client = move |nth: u64| {
        let answer = passes(refused[nth as usize]);
        async move { Ok(Refused(!answer.await?)) }
    };
    measure(env, client, Traffic::HITS).await
}
