//! `load_timeout`, `breaker`, `error_ttl` and `on_outage`, and what a shed call gets.

use cache_runtime::{BreakerState, Cache, Shed, cached, invalidate};
use futures_util::future::join_all;
use support::Failure;
use tokio::time::{Instant, sleep};

use crate::repo::{Repo, ms};

#[derive(Debug, Clone, Copy, PartialEq)]
enum Miss {
    Failed,
    Shed(Shed),
}

type Version = Result<u32, Miss>;

fn shed(why: Shed) -> Version {
    Err(Miss::Shed(why))
}

impl Repo {
    async fn version(&self, id: i64) -> Version {
        self.row(id).await.map(|row| row.unwrap().version).map_err(|Failure(_)| Miss::Failed)
    }

    #[cached(name = "timed", ttl = "5m", load_timeout = "2s", fallback = |_| Ok(0))]
    async fn timed(&self, id: i64) -> Version {
        self.version(id).await
    }

    #[cached(name = "fused", ttl = "5m", breaker = true, load_timeout = "2s", fallback = shed)]
    async fn fused(&self, id: i64) -> Version {
        self.version(id).await
    }

    #[cached(ttl = "5m", error_ttl = "5s", fallback = shed)]
    async fn remembering(&self, id: i64) -> Version {
        self.version(id).await
    }

    #[cached(ttl = "5m", on_outage = "fallback", fallback = shed)]
    async fn banner(&self, id: i64) -> Version {
        self.version(id).await
    }

    #[cached(
        ttl = "1s",
        stale = "10m",
        max_loads = 1,
        max_wait = "500ms",
        load_timeout = "2s",
        breaker = true,
        error_ttl = "5s",
        fallback = shed
    )]
    async fn with_stale(&self, id: i64) -> Version {
        self.version(id).await
    }

    fn breaker(&self) -> BreakerState {
        self.cache.stats().get("fused").unwrap().breaker.unwrap()
    }

    async fn trip_breaker(&self) {
        self.set_failing(true);
        for id in 101..=105 {
            assert_eq!(self.fused(id).await, Err(Miss::Failed));
        }
    }
}

fn repo() -> Repo {
    Repo::new(&Cache::memory())
}

#[tokio::test(start_paused = true)]
async fn a_slow_load_is_dropped_and_all_its_callers_get_a_fallback_that_is_not_stored() {
    let (repo, start) = (repo(), Instant::now());
    let _hung = repo.gate();
    assert_eq!(join_all((0..10).map(|_| repo.timed(1))).await, [Ok(0); 10]);
    assert_eq!((start.elapsed(), repo.loads(), repo.running()), (ms(2000), 1, 0));
    assert_eq!(repo.cache.stats().get("timed").unwrap().shed.load_timeout, 10);
    assert_eq!(repo.timed(1).await, Ok(1));
}

#[tokio::test(start_paused = true)]
async fn an_error_is_returned_and_not_replaced_by_the_fallback() {
    let repo = repo();
    repo.set_failing(true);
    assert_eq!(repo.timed(1).await, Err(Miss::Failed));
}

#[tokio::test(start_paused = true)]
async fn five_failures_open_the_breaker_which_sheds_misses_but_serves_hits() {
    let repo = repo();
    assert_eq!(repo.fused(1).await, Ok(1));
    repo.trip_breaker().await;
    assert_eq!(repo.breaker(), BreakerState::Open);
    assert_eq!((repo.fused(1).await, repo.fused(2).await), (Ok(1), shed(Shed::BreakerOpen)));
    assert_eq!(repo.loads(), 6);
}

#[tokio::test(start_paused = true)]
async fn half_of_the_last_twenty_loads_failing_opens_the_breaker() {
    let repo = repo();
    for id in 1..=20 {
        repo.set_failing(id % 2 == 0);
        assert_ne!(repo.fused(id).await, shed(Shed::BreakerOpen), "{id}");
    }
    assert_eq!(repo.breaker(), BreakerState::Open);
}

#[tokio::test(start_paused = true)]
async fn timeouts_count_as_failures() {
    let repo = repo();
    repo.set_delay(ms(3000));
    assert_eq!(join_all((1..=5).map(|id| repo.fused(id))).await, [shed(Shed::LoadTimeout); 5]);
    assert_eq!(repo.breaker(), BreakerState::Open);
}

#[tokio::test(start_paused = true)]
async fn one_trial_stands_for_all_and_each_failed_one_doubles_the_rest() {
    let repo = repo();
    repo.trip_breaker().await;
    repo.set_delay(ms(10));
    for seconds in [1, 2, 4, 8, 16, 16] {
        sleep(ms(seconds * 1000 - 1)).await;
        assert_eq!(repo.fused(1).await, shed(Shed::BreakerOpen));
        sleep(ms(1)).await;
        assert_eq!(repo.breaker(), BreakerState::HalfOpen);
        let before = repo.loads();
        join_all((1..=10).map(|id| repo.fused(id))).await;
        assert_eq!(repo.loads(), before + 1);
    }
    repo.set_failing(false);
    sleep(ms(16_000)).await;
    assert_eq!((repo.fused(1).await, repo.breaker()), (Ok(1), BreakerState::Closed));
    assert_eq!(join_all((1..=10).map(|id| repo.fused(id))).await, [Ok(1); 10]);
}

#[tokio::test(start_paused = true)]
async fn a_cancelled_trial_is_followed_by_another() {
    let repo = repo();
    repo.trip_breaker().await;
    repo.set_failing(false);
    sleep(ms(1000)).await;
    let _hung = repo.gate();
    tokio::time::timeout(ms(10), repo.fused(1)).await.unwrap_err();
    sleep(ms(1000)).await;
    assert_eq!(repo.fused(1).await, Ok(1));
}

#[tokio::test(start_paused = true)]
async fn a_key_that_failed_is_shed_for_error_ttl_and_no_other_is() {
    let repo = repo();
    repo.set_delay(ms(10));
    repo.set_failing(true);
    let results = join_all((0..10).map(|_| repo.remembering(1))).await;
    assert_eq!((results[0], repo.loads()), (Err(Miss::Failed), 1));
    assert_eq!(results[1..], [shed(Shed::RecentError); 9]);

    repo.set_failing(false);
    assert_eq!(repo.remembering(2).await, Ok(1));
    sleep(ms(4989)).await;
    assert_eq!(repo.remembering(1).await, shed(Shed::RecentError));
    sleep(ms(1)).await;
    assert_eq!(repo.remembering(1).await, Ok(1));
}

#[tokio::test]
async fn in_an_outage_banners_degrade_while_core_data_still_loads() {
    let server = testbed::Server::start();
    let repo = Repo::at(server.url()).await;
    assert_eq!(repo.banner(1).await, Ok(1));
    server.kill();
    assert_eq!((repo.banner(1).await, repo.timed(1).await), (shed(Shed::Outage), Ok(1)));
    assert_eq!(repo.loads(), 2);
    server.restart();
    repo.until_ready().await;
    assert_eq!(repo.banner(1).await, Ok(1));
}

#[tokio::test(start_paused = true)]
async fn a_stale_value_beats_the_fallback_whatever_sheds_the_call() {
    let repo = repo();
    for id in 1..=3 {
        assert_eq!(repo.with_stale(id).await, Ok(1));
        repo.update(id);
    }
    sleep(ms(1000)).await;

    // The first times out, the second tires of waiting for it, and the others get no permit.
    let _hung = repo.gate();
    let results = join_all([1, 1, 2, 9].map(|id| repo.with_stale(id))).await;
    assert_eq!(results, [Ok(1), Ok(1), Ok(1), shed(Shed::MaxLoads)]);

    repo.set_failing(true);
    assert_eq!(repo.with_stale(2).await, Ok(1));
    let before = repo.loads();
    assert_eq!((repo.with_stale(2).await, repo.loads()), (Ok(1), before));

    for id in 10..15 {
        let _ = repo.with_stale(id).await;
    }
    assert_eq!(
        (repo.with_stale(3).await, repo.with_stale(9).await),
        (Ok(1), shed(Shed::BreakerOpen))
    );
    invalidate(repo.with_stale(3)).await.unwrap();
    assert_eq!(repo.with_stale(3).await, shed(Shed::BreakerOpen));
}
