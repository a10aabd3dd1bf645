//! Whether a result is stored, and for how long.

use std::time::Duration;

use cache_runtime::{EntryState, cached, inspect};
use futures_util::future::join_all;
use support::Origin;
use tokio::time::advance;

use crate::common::{Redis, stamp, state_of};

const MINUTE: Duration = Duration::from_secs(60);

async fn time_left(call: impl Future) -> Option<Duration> {
    inspect(call).await.unwrap().time_left
}

#[cached(ttl = "1m")]
async fn fixed(found: bool) -> Option<u64> {
    found.then(stamp)
}

#[cached(ttl = MINUTE * minutes)]
async fn computed(minutes: u32) -> u64 {
    stamp()
}

#[cached(name = "spread", ttl = "5m", jitter = "1..5m", null_ttl = "30s")]
async fn spread(id: i64) -> Option<i64> {
    (id > 0).then_some(id)
}

#[derive(Debug, PartialEq)]
enum Error {
    NotFound(&'static str),
    Broken(u64),
}

#[cached(
    ttl = "1h",
    null_ttl = "1m",
    null_if = |error| matches!(error, Error::NotFound(_)),
    null_as = || Error::NotFound("remembered"),
)]
async fn strict(id: i64) -> Result<u64, Error> {
    match id {
        0 => Err(Error::NotFound("looked")),
        ..0 => Err(Error::Broken(stamp())),
        _ => Ok(stamp()),
    }
}

#[cached(name = "conditional", ttl = "1m", when = !fresh, skip(fresh))]
async fn conditional(fresh: bool) -> u64 {
    stamp()
}

#[cached(ttl = "1m", store_if = |(complete, _)| *complete)]
async fn partial(complete: bool) -> Result<(bool, u64), ()> {
    Ok((complete, stamp()))
}

#[cached(ttl = "1m", ttl_from = |token| token.0)]
async fn token(valid_for: Duration) -> Option<(Duration, u64)> {
    Some((valid_for, stamp()))
}

in_memory! {
    async fn a_value_is_fresh_for_its_ttl_and_no_longer() {
        let first = fixed(true).await;
        advance(MINUTE - Duration::from_millis(1)).await;
        assert_eq!(fixed(true).await, first);
        advance(Duration::from_millis(1)).await;
        assert_ne!(hits!(fixed(true)), first);
    }

    async fn a_ttl_may_come_from_the_arguments_and_zero_is_not_cached() {
        hits!(computed(3));
        assert_eq!(time_left(computed(3)).await, Some(3 * MINUTE));
        reloads!(computed(0));
    }

    async fn an_absence_is_stored_only_with_null_ttl_and_without_jitter() {
        assert_eq!((fixed(false).await, spread(0).await), (None, None));
        assert_eq!(state_of(fixed(false)).await, EntryState::Missing);
        assert_eq!(time_left(spread(0)).await, Some(MINUTE / 2));
        advance(MINUTE / 2).await;
        assert_eq!(state_of(spread(0)).await, EntryState::Missing);
    }

    async fn null_if_stores_one_kind_of_error_as_an_absence() {
        assert_eq!(strict(0).await, Err(Error::NotFound("looked")));
        assert_eq!(strict(0).await, Err(Error::NotFound("remembered")));
        reloads!(strict(-1));
        hits!(strict(1)).unwrap();
        advance(MINUTE).await;
        assert_eq!(strict(0).await, Err(Error::NotFound("looked")));
    }

    async fn a_call_that_fails_when_neither_reads_nor_writes() {
        let stored = conditional(false).await;
        assert_ne!(conditional(true).await, stored);
        assert_eq!(conditional(false).await, stored);
    }

    async fn store_if_decides_by_the_value() {
        hits!(partial(true)).unwrap();
        reloads!(partial(false));
    }

    async fn ttl_from_decides_by_the_value() {
        hits!(token(7 * MINUTE));
        assert_eq!(time_left(token(7 * MINUTE)).await, Some(7 * MINUTE));
        reloads!(token(Duration::ZERO));
    }
}

#[tokio::test]
async fn redis_ttls_spread_over_the_whole_jitter() {
    let redis = Redis::start().await;
    let began = std::time::Instant::now();
    redis.run(join_all((1..=1000).map(spread))).await;
    let mut ask = redis::pipe();
    for id in 1..=1000 {
        ask.pttl(format!("cache:spread:{id}"));
    }
    let ttls: Vec<u64> = ask.query(&mut redis.server.admin()).unwrap();
    let passed = began.elapsed().as_millis() as u64 + 1;

    assert!(ttls.iter().all(|ttl| (360_000 - passed..=600_000).contains(ttl)), "{ttls:?}");
    for start in (360_000..600_000).step_by(30_000) {
        let count = ttls.iter().filter(|ttl| (start..start + 30_000).contains(*ttl)).count();
        assert!((30..250).contains(&count), "{count} of 1,000 in the 30 s from {start} ms");
    }
}

#[tokio::test]
async fn an_absence_has_a_redis_ttl_under_every_guard() {
    #[cached(name = "gone", ttl = "1h", null_ttl = "1m", guard = "logical", skip(origin))]
    async fn find(origin: &Origin) -> Option<i64> {
        origin.row(0).await.unwrap().map(|row| row.id)
    }
    let redis = Redis::start().await;
    let origin = Origin::new(&redis.cache);
    assert_eq!((hits!(redis.run(find(&origin))), origin.loads()), (None, 1));
    assert!((1..=60_000).contains(&redis.server.query::<i64>(&["PTTL", "cache:gone"])));
}

#[tokio::test]
async fn extreme_lifetimes_are_accepted_by_redis() {
    let redis = Redis::start().await;
    hits!(redis.run(token(Duration::MAX)));
    redis.run(token(Duration::from_nanos(1))).await.unwrap();
    let stats = redis.cache.stats();
    assert!(stats.iter().all(|(_, stats)| stats.not_stored.unavailable == 0), "{stats:?}");
}
