//! Cached functions that call each other, under caps and fallbacks. The clock is paused.

use std::collections::HashMap;

use cache_runtime::{Cache, EntryState, cached, inspect, refresh};
use futures_util::future::{BoxFuture, join, join_all};
use tokio::time::{Instant, sleep, timeout};

use crate::repo::{Repo, ms};

impl Repo {
    #[cached(ttl = "5m", max_loads = 1)]
    async fn depth(&self, id: i64) -> i64 {
        sleep(ms(10)).await;
        if id % 10 == 0 { 0 } else { 1 + Box::pin(self.depth(id - 1)).await }
    }

    #[cached(ttl = "5m", max_loads = 4)]
    async fn tree(&self, id: i64) -> usize {
        self.row(id).await.unwrap();
        let children = (1..=30).filter(|_| id == 0).map(|child| Box::pin(self.tree(child)));
        1 + join_all(children).await.into_iter().sum::<usize>()
    }

    #[cached(ttl = "5m")]
    async fn member(&self, id: i64) -> i64 {
        sleep(ms(10)).await;
        if id < 1000 { Box::pin(self.team(id + 1000)).await } else { id }
    }

    #[cached(ttl = "5m")]
    async fn team(&self, id: i64) -> i64 {
        sleep(ms(10)).await;
        if id < 1000 { Box::pin(self.member(id + 1000)).await } else { id }
    }

    #[cached(ttl = "5m")]
    async fn spawning(&self, id: i64) -> i64 {
        fn boxed(repo: Repo, id: i64) -> BoxFuture<'static, i64> {
            Box::pin(async move { repo.spawning(id).await })
        }
        if id < 1000 { tokio::spawn(boxed(self.clone(), id + 1000)).await.unwrap() } else { id }
    }

    #[cached(ttl = "5m", max_loads = 2)]
    async fn stock(&self, id: i64) -> i64 {
        self.currency(id % 3).await;
        self.row(id).await.unwrap();
        id
    }

    #[cached(ttl = "5m")]
    async fn currency(&self, id: i64) -> i64 {
        sleep(ms(10)).await;
        id
    }

    #[cached(ttl = "5m", max_loads = 2)]
    async fn fibonacci(&self, nth: i64) -> i64 {
        self.row(nth).await.unwrap();
        if nth < 2 {
            return nth;
        }
        let (a, b) = Box::pin(join(self.fibonacci(nth - 1), self.fibonacci(nth - 2))).await;
        a + b
    }

    /// Every player but the captain asks for the club, which asks for its captain.
    #[cached(ttl = "5m", max_loads = 4)]
    async fn player(&self, id: i64) -> i64 {
        sleep(ms(10)).await;
        if id == 0 { 0 } else { Box::pin(self.club()).await }
    }

    #[cached(ttl = "5m")]
    async fn club(&self) -> i64 {
        sleep(ms(20)).await;
        1 + Box::pin(self.player(0)).await
    }

    /// A parent asks for the child 100 above it, which takes long.
    #[cached(ttl = "5m", max_loads = 1)]
    async fn family(&self, id: i64) -> i64 {
        if id < 100 {
            sleep(ms(20)).await;
            return Box::pin(self.family(id + 100)).await;
        }
        self.row(id).await.unwrap();
        id
    }

    /// The ids below 10 each wait for row 10 in a way of their own.
    #[cached(name = "knot", ttl = "5m", max_loads = 1)]
    async fn knot(&self, id: i64) -> i64 {
        sleep(ms(if id == 10 { 0 } else { 50 })).await;
        match id {
            1 => {
                let later = async {
                    sleep(ms(80)).await;
                    Box::pin(self.knot(10)).await
                };
                Box::pin(join(self.knot(4), later)).await.0
            }
            2 => Box::pin(self.go_between()).await,
            3 => Box::pin(self.knots(vec![10, 11])).await[&10],
            4 => Box::pin(self.knot(10)).await,
            _ => id,
        }
    }

    #[cached(name = "knot", ttl = "5m", batch = ids)]
    async fn knots(&self, ids: Vec<i64>) -> HashMap<i64, i64> {
        ids.into_iter().map(|id| (id, id)).collect()
    }

    #[cached(ttl = "5m")]
    async fn go_between(&self) -> i64 {
        Box::pin(self.knot(10)).await
    }

    #[cached(ttl = "5m", max_loads = 16)]
    async fn link(&self, id: i64) -> i64 {
        sleep(ms(2)).await;
        if id == 0 { 0 } else { 1 + Box::pin(self.link(id - 1)).await }
    }

    /// Row 1 needs row 2.
    #[cached(ttl = "5m", max_loads = 2)]
    async fn pair(&self, id: i64) -> i64 {
        if id == 1 {
            Box::pin(self.pair(2)).await;
        }
        self.row(id).await.unwrap();
        id
    }

    #[cached(name = "step", ttl = "5m")]
    async fn step(&self, id: i64) -> i64 {
        sleep(ms(10)).await;
        if id == 0 { 0 } else { 1 + Box::pin(self.step(id - 1)).await }
    }

    #[cached(name = "step", ttl = "5m", batch = ids)]
    async fn steps(&self, ids: Vec<i64>) -> HashMap<i64, i64> {
        let step = async |id| (id, if id == 0 { 0 } else { 1 + self.step(id - 1).await });
        join_all(ids.into_iter().map(step)).await.into_iter().collect()
    }

    #[cached(name = "left", ttl = "5m", max_loads = 1)]
    async fn left(&self, id: i64) -> i64 {
        sleep(ms(50)).await;
        if id == 1 { self.right(2).await } else { id }
    }

    #[cached(name = "left", ttl = "5m", batch = ids)]
    async fn lefts(&self, ids: Vec<i64>) -> HashMap<i64, i64> {
        ids.into_iter().map(|id| (id, id)).collect()
    }

    #[cached(name = "right", ttl = "5m")]
    async fn right(&self, id: i64) -> i64 {
        id
    }

    #[cached(name = "right", ttl = "5m", max_loads = 1, batch = ids)]
    async fn rights(&self, ids: Vec<i64>) -> HashMap<i64, i64> {
        sleep(ms(50)).await;
        let row = if ids == [1] { self.lefts(vec![2]).await[&2] } else { ids[0] };
        HashMap::from([(ids[0], row)])
    }

    #[cached(ttl = "5m", max_loads = 50)]
    async fn listing(&self, id: i64) -> i64 {
        self.stock(id).await
    }

    #[cached(ttl = "5m", load_timeout = "50ms", fallback = |_| 0)]
    async fn price(&self) -> i64 {
        self.row(1).await.unwrap();
        499
    }

    #[cached(ttl = "5m")]
    async fn basket(&self) -> i64 {
        self.price().await
    }

    #[cached(ttl = "5m")]
    async fn page(&self, _number: i64) -> i64 {
        self.basket().await
    }
}

fn slow() -> Repo {
    let repo = Repo::new(&Cache::memory());
    repo.set_delay(ms(100));
    repo
}

#[tokio::test(start_paused = true)]
async fn a_nested_call_needs_no_second_permit() {
    let repo = slow();
    let calls = join_all([5, 15, 3].map(|id| repo.depth(id)));
    assert_eq!(timeout(ms(5000), calls).await, Ok(vec![5, 5, 3]));
}

#[tokio::test(start_paused = true)]
async fn nested_calls_that_fan_out_stay_under_the_cap() {
    let repo = slow();
    assert_eq!((repo.tree(0).await, repo.take_peak()), (31, 4));
}

#[tokio::test(start_paused = true)]
async fn a_function_in_a_chain_keeps_its_own_cap_in_and_after_an_outage() {
    let repo = slow();
    let outage = repo.cache.simulate_outage();
    join_all((1..=20).map(|id| repo.listing(id))).await;
    drop(outage);
    join_all((1..=20).map(|id| repo.listing(id))).await;
    assert_eq!(repo.take_peak(), 2);
}

#[tokio::test(start_paused = true)]
async fn recursion_under_a_cap_loads_each_key_once_and_never_stalls() {
    let repo = slow();
    let calls = join_all([16, 3, 12, 16, 7].map(|nth| repo.fibonacci(nth)));
    assert_eq!(timeout(ms(5000), calls).await, Ok(vec![987, 2, 144, 987, 13]));
    assert_eq!((repo.loads(), repo.take_peak()), (17, 2));
}

#[tokio::test(start_paused = true)]
async fn loads_that_hold_every_permit_lend_one_to_the_load_that_they_wait_for() {
    let repo = slow();
    let calls = join(repo.club(), join_all((1..=8).map(|id| repo.player(id))));
    assert_eq!(timeout(ms(200), calls).await, Ok((1, vec![1; 8])));
}

#[tokio::test(start_paused = true)]
async fn a_permit_is_lent_however_its_holder_comes_to_wait() {
    for (holder, refreshes) in [(1, false), (2, false), (3, false), (4, true)] {
        let repo = slow();
        let queued = async {
            sleep(ms(10)).await;
            if refreshes { refresh(repo.knot(10)).await } else { repo.knot(10).await }
        };
        let between = async {
            sleep(ms(20)).await;
            repo.go_between().await
        };
        let calls = async { tokio::join!(repo.knot(holder), queued, between) };
        assert_eq!(timeout(ms(1000), calls).await, Ok((10, 10, 10)), "holder {holder}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_lent_permit_stays_taken_when_its_holder_is_cancelled() {
    let repo = slow();
    repo.set_delay(ms(3000));
    let family = async |id: i64| {
        sleep(ms(200 * id as u64)).await;
        let child = async {
            sleep(ms(5)).await;
            repo.family(id + 100).await
        };
        join(timeout(ms(150), repo.family(id)), child).await.1
    };
    assert_eq!(join_all((0..8).map(family)).await, Vec::from_iter(100..108));
    assert_eq!(repo.take_peak(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_permit_passes_down_a_long_chain_without_delay() {
    let repo = slow();
    let calls = join_all((0..=100).rev().map(|id| repo.link(id)));
    assert_eq!(timeout(ms(400), calls).await, Ok((0..=100).rev().collect()));
}

#[tokio::test(start_paused = true)]
async fn a_permit_is_not_lent_to_another_load_of_the_awaited_key() {
    let repo = slow();
    let at = async |millis, id| {
        sleep(ms(millis)).await;
        if millis == 50 { refresh(repo.pair(id)).await } else { repo.pair(id).await }
    };
    join_all([at(0, 2), at(5, 1), at(50, 2), at(60, 3)]).await;
    assert_eq!(repo.take_peak(), 2);
}

#[tokio::test(start_paused = true)]
async fn a_batch_and_a_load_that_need_each_others_keys_do_not_stall() {
    let repo = slow();
    let calls = join(repo.steps(vec![0, 2]), repo.step(1));
    assert_eq!(timeout(ms(100), calls).await, Ok((HashMap::from([(0, 0), (2, 2)]), 1)));
}

#[tokio::test(start_paused = true)]
async fn a_cycle_through_shared_names_is_found_once_its_queue_is_stuck() {
    let repo = slow();
    let both = async |id: i64| {
        sleep(ms(10 * id as u64)).await;
        let (left, rights) = join(repo.left(id), repo.rights(vec![id])).await;
        left + rights[&id]
    };
    assert_eq!(timeout(ms(4000), join(both(1), both(2))).await, Ok((4, 4)));
}

#[tokio::test(start_paused = true)]
async fn functions_that_call_each_other_do_not_deadlock_in_an_outage() {
    let repo = slow();
    let _outage = repo.cache.simulate_outage();
    let members = join_all((0..200).map(|id| repo.member(id)));
    let teams = join_all((0..200).map(|id| repo.team(id)));
    let expected = Vec::from_iter(1000..1200);
    assert_eq!(timeout(ms(500), join(members, teams)).await, Ok((expected.clone(), expected)));
}

#[tokio::test(start_paused = true)]
async fn a_queue_that_stands_still_is_held_for_the_outage_and_no_longer() {
    let repo = slow();
    let outage = repo.cache.simulate_outage();
    let mut calls = join_all((0..70).map(|id| repo.spawning(id)));
    assert!(timeout(ms(60_000), &mut calls).await.is_err());
    drop(outage);
    assert_eq!(timeout(ms(10_000), calls).await, Ok(Vec::from_iter(1000..1070)));
}

#[tokio::test(start_paused = true)]
async fn a_queue_that_moves_stays_capped_after_the_outage() {
    let (repo, start) = (slow(), Instant::now());
    repo.set_delay(ms(4000));
    let outage = repo.cache.simulate_outage();
    let recovery = async {
        sleep(ms(1000)).await;
        drop(outage);
    };
    join(join_all((0..640).map(|id| repo.find(id))), recovery).await;
    assert_eq!((repo.take_peak(), start.elapsed()), (64, ms(40_000)));
}

#[tokio::test(start_paused = true)]
async fn a_result_made_from_a_fallback_is_not_stored_at_any_level() {
    let repo = slow();
    // The second page gets its basket from the first page's load.
    assert_eq!(join(repo.page(1), repo.page(2)).await, (0, 0));
    for state in [inspect(repo.basket()).await, inspect(repo.page(2)).await] {
        assert_eq!(state.unwrap().state, EntryState::Missing);
    }
    repo.set_delay(ms(10));
    assert_eq!(join(repo.page(1), repo.page(2)).await, (499, 499));
    let degraded =
        repo.cache.stats().iter().map(|(_, stats)| stats.not_stored.degraded).sum::<u64>();
    assert_eq!(degraded, 3);
}
