//! Ours against hand-written code, on other keys, values, traffic, options and stores.

use std::sync::{Arc, LazyLock};

use anyhow::Result;
use async_trait::async_trait;
use cache_runtime::{Cache, CacheScope, cached};
use serde::Serialize;
use testbed::{Cluster, Server};
use tokio::sync::OnceCell;

use super::batches;
use crate::drive::{Traffic, measure, measure_on};
use crate::origin;
use crate::peers::ours::{self, Injected};
use crate::peers::{Client, HAND, Hand, OURS};
use crate::runner::Scenario;
use crate::values::{Noise, Prose, User, Value};

const KIB: usize = 1024;

pub fn scenarios() -> Vec<Scenario> {
    let mut all = Vec::new();
    all.extend(keys());
    all.extend(values());
    all.extend(zipf());
    all.push(half_misses());
    for (kind, traffic) in [("hits", Traffic::HITS), ("misses", Traffic::MISSES)] {
        all.extend([options(kind, traffic), batch(kind, traffic), embedded(kind, traffic)]);
        all.push(cluster(kind, traffic));
    }
    all
}

fn scenario(name: &str, about: &str) -> Scenario {
    Scenario::new(format!("wide/{name}"), about).rounds(3)
}

/// Hand-written code for the same values, with `adapt` applied to it, and then `client`.
fn pair<C: Client + Copy>(
    scenario: Scenario,
    traffic: Traffic,
    adapt: fn(Hand<C::Value>) -> Hand<C::Value>,
    client: C,
) -> Scenario {
    let scenario = scenario.with(HAND, async move |env| {
        measure(env, adapt(Hand::new(&env.server.url()).await?), traffic).await
    });
    with(scenario, OURS, traffic, client)
}

fn with(
    scenario: Scenario,
    name: &'static str,
    traffic: Traffic,
    client: impl Client + Copy,
) -> Scenario {
    scenario.with(name, async move |env| measure(env, client, traffic).await)
}

#[derive(Serialize)]
struct Query {
    tenant: u32,
    email: String,
    active: bool,
}

static QUERIES: LazyLock<Vec<Query>> = LazyLock::new(|| {
    let query =
        |id: u32| Query { tenant: id % 7, email: format!("user{id}@example.com"), active: true };
    (0..4000).map(query).collect()
});

#[cached(name = "by-email", ttl = "5m", key(email))]
async fn by_email(email: &str, id: u64) -> Result<User> {
    Ok(origin::load(id).await)
}

#[cached(name = "by-query", ttl = "5m", key(query))]
async fn by_query(query: &Query, id: u64) -> Result<User> {
    Ok(origin::load(id).await)
}

fn keys() -> [Scenario; 2] {
    fn email_key(id: u64) -> String {
        format!("cache:by-email:{}", QUERIES[id as usize].email)
    }
    fn query_key(id: u64) -> String {
        let Query { tenant, email, active } = &QUERIES[id as usize];
        format!("cache:by-query:{tenant}:{email}:{active}")
    }
    [
        pair(
            scenario("key-string", "Redis hits keyed by an email address, 256 callers."),
            Traffic::HITS,
            |hand| hand.with_key(email_key),
            |id| by_email(&QUERIES[id as usize].email, id),
        ),
        pair(
            scenario("key-struct", "Redis hits keyed by a struct of three fields, 256 callers."),
            Traffic::HITS,
            |hand| hand.with_key(query_key),
            |id| by_query(&QUERIES[id as usize], id),
        ),
    ]
}

#[cached(name = "value", ttl = "5m")]
async fn value<V: Value>(id: u64) -> Result<V> {
    Ok(origin::load(id).await)
}

fn values() -> [Scenario; 6] {
    fn of<V: Value>(name: &str, what: &str, callers: u64, keys: u64) -> Scenario {
        let about = format!("Redis hits on {what}, {callers} callers over {keys} keys.");
        let scenario = scenario(&format!("value-{name}"), &about);
        pair(scenario, Traffic::Hits { callers, keys }, |hand| hand, value::<V>)
    }
    [
        of::<Noise<16>>("16b", "16 bytes", 256, 4000),
        of::<Prose<{ 4 * KIB }>>("4k-prose", "4 KiB of text that compresses", 256, 4000),
        of::<Noise<{ 4 * KIB }>>("4k-noise", "4 KiB that does not compress", 256, 4000),
        of::<Prose<{ KIB * KIB }>>("1m-prose", "1 MiB of text that compresses", 4, 16),
        of::<Noise<{ KIB * KIB }>>("1m-noise", "1 MiB that does not compress", 4, 16),
        of::<Vec<User>>("100-rows", "a list of 100 rows", 256, 1000),
    ]
}

fn zipf() -> [Scenario; 2] {
    let traffic = Traffic::Zipf { callers: 256 };
    let about = "10,000 keys by Zipf's law, with 1% invalidations, 256 callers.";
    let near = format!("{about} The hand-written near tier misses other processes' writes.");
    [
        pair(scenario("zipf", about), traffic, |hand| hand, ours::find),
        pair(scenario("zipf-near", &near), traffic, Hand::with_near, ours::find_near),
    ]
}

fn half_misses() -> Scenario {
    let scenario = scenario("half-misses", "Hits and misses in turn, 256 callers.");
    pair(scenario, Traffic::HalfMisses { callers: 256 }, |hand| hand, ours::find)
}

macro_rules! guarded {
    ($($function:ident: $guard:literal),*) => {$(
        #[cached(name = $guard, ttl = "5m", guard = $guard)]
        async fn $function(id: u64) -> Result<User> {
            Ok(origin::load(id).await)
        }
    )*};
}
guarded!(none: "none", local: "local", early: "early", logical: "logical");

#[async_trait]
trait Repository: Sync {
    async fn find(&self, id: u64) -> Result<User>;
}

struct Users;

impl CacheScope for Users {}

#[async_trait]
impl Repository for Users {
    #[cached(name = "boxed", ttl = "5m")]
    async fn find(&self, id: u64) -> Result<User> {
        Ok(origin::load(id).await)
    }
}

fn options(kind: &str, traffic: Traffic) -> Scenario {
    let about =
        format!("Redis {kind} under each guard, with a tag and through `dyn`, 256 callers.");
    let all = pair(scenario(&format!("options-{kind}"), &about), traffic, |hand| hand, ours::find);
    let all = with(all, "ours, guard none", traffic, none);
    let all = with(all, "ours, guard local", traffic, local);
    let all = with(all, "ours, guard early", traffic, early);
    let all = with(all, "ours, guard logical", traffic, logical);
    let all = with(all, "ours, one tag", traffic, ours::find_tagged);
    with(all, "ours, async_trait", traffic, |id| (&Users as &dyn Repository).find(id))
}

/// The same kind of traffic, from fewer callers over `keys` keys.
fn narrow(traffic: Traffic, callers: u64, keys: u64) -> Traffic {
    match traffic {
        Traffic::Misses { .. } => Traffic::Misses { callers },
        _ => Traffic::Hits { callers, keys },
    }
}

fn batch(kind: &str, traffic: Traffic) -> Scenario {
    let traffic = narrow(traffic, 16, 40);
    let about = format!("Batches of 100 {kind}, 16 callers, against `MGET` and a pipeline.");
    let scenario = scenario(&format!("batch-{kind}"), &about)
        .with(HAND, async move |env| measure(env, batches::by_hand(env).await?, traffic).await);
    with(scenario, OURS, traffic, batches::at_once)
}

fn embedded(kind: &str, traffic: Traffic) -> Scenario {
    let traffic = narrow(traffic, 2, 4000);
    let about =
        format!("The embedded store's {kind}, on two threads, against encoded values in moka.");
    scenario(&format!("embedded-{kind}"), &about)
        .with(HAND, async move |env| measure_on(env, &[], Hand::embedded(), traffic).await)
        .with(OURS, async move |env| measure_on(env, &[], Injected(Cache::memory()), traffic).await)
}

fn cluster(kind: &str, traffic: Traffic) -> Scenario {
    /// The cluster starts with the first trial, and stops with the scenario.
    async fn emptied(shared: &OnceCell<Cluster>) -> (&Cluster, Vec<&Server>) {
        let cluster =
            shared.get_or_init(async || Cluster::without_replicas(Server::builder())).await;
        cluster.nodes().for_each(|node| node.run(&["FLUSHALL"]));
        (cluster, cluster.nodes().collect())
    }
    let shared = Arc::new(OnceCell::new());
    let same = Arc::clone(&shared);
    let about =
        format!("Cluster {kind} on 3 primaries, 256 callers, against redis-rs's cluster client.");
    scenario(&format!("cluster-{kind}"), &about)
        .with(HAND, async move |env| {
            let (_, nodes) = emptied(&shared).await;
            let hand = Hand::cluster(nodes.iter().map(|node| node.url()).collect()).await?;
            measure_on(env, &nodes, hand, traffic).await
        })
        .with(OURS, async move |env| {
            let (cluster, nodes) = emptied(&same).await;
            measure_on(env, &nodes, Injected(Cache::connect(cluster.url()).await?), traffic).await
        })
}
