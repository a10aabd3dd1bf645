//! Hits and misses, for every contender.

use anyhow::Result;

use crate::drive::{Traffic, measure};
use crate::figure::Sample;
use crate::peers::{Amalgam, Cached, Cachekit, Hand, MultiTier, OURS, Peer, Setup, ours};
use crate::runner::{Bound, Env, Scenario};

pub fn scenarios() -> Vec<Scenario> {
    vec![
        scenario(
            "near-hit",
            "Near hits over 1,000 keys, on one thread.",
            Traffic::NearHits { callers: 1, keys: 1000 },
            2.5,
        ),
        scenario(
            "near-hot-key",
            "Near hits on one hot key, on two threads.",
            Traffic::NearHits { callers: 2, keys: 1 },
            4.0,
        ),
        scenario("redis-hit-256", "Redis hits over 4,000 keys, 256 callers.", Traffic::HITS, 2.0),
        scenario(
            "redis-hit-1",
            "Redis hits over 4,000 keys, one caller.",
            Traffic::Hits { callers: 1, keys: 4000 },
            0.9,
        ),
        scenario(
            "misses",
            "All misses, 256 callers. Ours, amalgam-cache and cachekit-rs lock each key in Redis; \
             the others do not.",
            Traffic::MISSES,
            0.8,
        ),
    ]
}

fn scenario(name: &str, about: &str, traffic: Traffic, target: f64) -> Scenario {
    fn with<P: Peer>(scenario: Scenario, traffic: Traffic) -> Scenario {
        scenario.with(P::NAME, async move |env| trial::<P>(env, traffic).await)
    }
    let others = [with::<Cached>, with::<MultiTier>, with::<Amalgam>, with::<Cachekit>];
    let scenario = with::<Hand>(Scenario::new(format!("headline/{name}"), about), traffic);
    let scenario = scenario.with(OURS, async move |env| match traffic {
        Traffic::NearHits { .. } => measure(env, ours::find_near, traffic).await,
        _ => measure(env, ours::find, traffic).await,
    });
    let scenario = scenario.target(Bound::Speedup(target));
    others.into_iter().fold(scenario, |scenario, with| with(scenario, traffic))
}

async fn trial<P: Peer>(env: &Env, traffic: Traffic) -> Result<Sample> {
    let setup = match traffic {
        Traffic::NearHits { .. } | Traffic::Zipf { .. } => Setup::NearHits,
        Traffic::Hits { .. } => Setup::RedisHits,
        Traffic::Misses { .. } | Traffic::HalfMisses { .. } => Setup::Misses,
    };
    measure(env, P::connect(&env.server.url(), setup).await?, traffic).await
}
