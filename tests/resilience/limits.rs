//! `max_loads`, `rate` and the outage cap. Times are exact, since the clock is paused.

use cache_runtime::{Cache, Shed, cached, invalidate, refresh};
use futures_util::future::join_all;
use tokio::time::{Instant, sleep, timeout};

use crate::repo::{Found, Repo, found, ms};

impl Repo {
    #[cached(ttl = "5m", max_loads = 3, max_wait = "150ms")]
    async fn three_at_once(&self, id: i64) -> Found {
        self.row(id).await
    }

    #[cached(ttl = "5m", max_loads = 100)]
    async fn hundred_at_once(&self, id: i64) -> Found {
        self.row(id).await
    }

    #[cached(ttl = "5m", max_loads = 1, max_wait = "150ms", fallback = Err)]
    async fn one_or_shed(&self, id: i64) -> Result<i64, Shed> {
        self.row(id).await.unwrap();
        Ok(id)
    }

    #[cached(ttl = "5m", rate = "10/s")]
    async fn ten_a_second(&self, id: i64) -> Found {
        self.row(id).await
    }

    #[cached(ttl = "5m", rate = "2/s", max_wait = "700ms", fallback = Err)]
    async fn two_a_second_or_shed(&self, id: i64) -> Result<i64, Shed> {
        Ok(id)
    }

    #[cached(ttl = "5m", error_ttl = "1m", fallback = |_| Ok(None))]
    async fn wary(&self, id: i64) -> Found {
        self.row(id).await
    }

    async fn peak_of_finding(&self, ids: std::ops::Range<i64>) -> usize {
        join_all(ids.map(|id| self.find(id))).await;
        self.take_peak()
    }
}

fn slow(cache: &Cache) -> Repo {
    let repo = Repo::new(cache);
    repo.set_delay(ms(100));
    repo
}

#[tokio::test(start_paused = true)]
async fn the_excess_over_max_loads_queues_even_past_max_wait() {
    let (repo, start) = (slow(&Cache::memory()), Instant::now());
    let rows = join_all((1..=30).map(|id| repo.three_at_once(id))).await;
    assert_eq!(rows, Vec::from_iter((1..=30).map(|id| found(id, 1))));
    assert_eq!((repo.take_peak(), repo.loads(), start.elapsed()), (3, 30, ms(1000)));
}

#[tokio::test(start_paused = true)]
async fn waiters_who_take_a_load_over_stay_under_the_cap() {
    let repo = slow(&Cache::memory());
    repo.set_delay(ms(2000));
    join_all((0..50).map(|caller| repo.three_at_once(1 + caller % 5))).await;
    assert_eq!(repo.take_peak(), 3);
}

#[tokio::test(start_paused = true)]
async fn a_call_that_queues_past_max_wait_gets_the_fallback() {
    let repo = slow(&Cache::memory());
    let rows = join_all((1..=3).map(|id| repo.one_or_shed(id))).await;
    assert_eq!(rows, [Ok(1), Ok(2), Err(Shed::MaxLoads)]);
    assert_eq!(repo.one_or_shed(3).await, Ok(3));
}

#[tokio::test(start_paused = true)]
async fn hits_need_no_permit_and_a_cancelled_load_returns_its_own() {
    let repo = slow(&Cache::memory());
    repo.one_or_shed(1).await.unwrap();
    let _hung = repo.gate();
    let (cancelled, hit) = tokio::join!(timeout(ms(500), repo.one_or_shed(2)), repo.one_or_shed(1));
    assert_eq!((cancelled.ok(), hit), (None, Ok(1)));
    assert_eq!(repo.one_or_shed(3).await, Ok(3));
}

#[tokio::test(start_paused = true)]
async fn a_refresh_tries_a_key_that_has_just_failed() {
    let repo = Repo::new(&Cache::memory());
    repo.gate().fail();
    assert!(repo.wary(1).await.is_err());
    assert_eq!(repo.wary(1).await, Ok(None));
    assert_eq!(refresh(repo.wary(1)).await, found(1, 1));
    invalidate(repo.wary(1)).await.unwrap();
    assert_eq!(repo.wary(1).await, found(1, 1));
}

#[tokio::test(start_paused = true)]
async fn rate_allows_one_burst_and_then_spaces_loads_but_not_hits() {
    let repo = Repo::new(&Cache::memory());
    // Idling earns no more than the burst.
    repo.ten_a_second(100).await.unwrap();
    sleep(ms(60_000)).await;
    let start = Instant::now();
    let finish = async |id| repo.ten_a_second(id).await.map(|_| start.elapsed()).unwrap();
    let times = join_all((1..=30).map(finish)).await;
    assert_eq!(times, Vec::from_iter((1..=30u64).map(|nth| ms(100 * nth.saturating_sub(10)))));
    assert_eq!(join_all((1..=30).map(finish)).await, [ms(2000); 30]);
}

#[tokio::test(start_paused = true)]
async fn a_call_that_rate_holds_past_max_wait_gets_the_fallback() {
    let repo = Repo::new(&Cache::memory());
    let ids = join_all((1..=5).map(|id| repo.two_a_second_or_shed(id))).await;
    assert_eq!(ids, [Ok(1), Ok(2), Ok(3), Err(Shed::Rate), Err(Shed::Rate)]);
}

#[tokio::test(start_paused = true)]
async fn the_outage_cap_lasts_from_the_outage_until_five_seconds_after() {
    let repo = slow(&Cache::memory());
    assert_eq!(repo.peak_of_finding(0..200).await, 200);
    let outage = repo.cache.simulate_outage();
    assert_eq!(repo.peak_of_finding(0..200).await, 64);
    drop(outage);
    assert_eq!(repo.peak_of_finding(200..400).await, 64);
    sleep(ms(5000)).await;
    assert_eq!(repo.peak_of_finding(400..600).await, 200);
}

#[tokio::test(start_paused = true)]
async fn the_builder_sets_the_outage_cap_and_max_loads_overrides_it() {
    let repo = slow(&Cache::builder().outage_max_loads(5).connect("memory://").await.unwrap());
    let _outage = repo.cache.simulate_outage();
    assert_eq!(repo.peak_of_finding(0..200).await, 5);
    join_all((0..200).map(|id| repo.hundred_at_once(id))).await;
    assert_eq!(repo.take_peak(), 100);
}

#[tokio::test]
async fn the_cap_applies_while_redis_grants_leases_but_refuses_values() {
    let server = testbed::Server::start();
    let repo = Repo::at(server.url()).await;
    server.run(&["ACL", "SETUSER", "default", "-eval", "-evalsha"]);
    assert_eq!(repo.find(1000).await, found(1000, 1));
    repo.set_delay(ms(50));
    assert!(repo.peak_of_finding(0..200).await <= 64);
}
