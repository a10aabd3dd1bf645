//! What every store must do, whatever it is and however it is reached.

use std::convert::Infallible;

use cache_runtime::{
    Bloom, BloomState, Cache, CacheBuilder, EntryState, cached, inspect, invalidate,
    invalidate_all, put,
};
use futures_util::future::join_all;
use futures_util::{StreamExt, stream};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use support::{Failure, Row};
use testbed::eventually;
use tokio::time::sleep;

use crate::repo::{Found, Repo, found, is_fresh, ms};

static IDS: Bloom = Bloom::new("ids", 1000, 0.000_001);

impl Repo {
    #[cached(name = "brief", ttl = "100ms")]
    async fn brief(&self, id: i64) -> Found {
        self.row(id).await
    }

    #[cached(name = "logical", ttl = "50ms", guard = "logical")]
    async fn logical(&self, id: i64) -> Found {
        self.row(id).await
    }

    #[cached(name = "filtered", ttl = "5m", bloom = IDS)]
    async fn filtered(&self, id: i64) -> Found {
        self.row(id).await
    }

    /// A name that a glob would misread, and that starts like another.
    #[cached(name = "row[s]*", ttl = "5m")]
    async fn odd(&self, id: i64) -> Found {
        self.row(id).await
    }

    /// Half noise, so that it stays large when compressed.
    #[cached(name = "text", ttl = "5m")]
    async fn text(&self, len: usize) -> String {
        let _ = self.row(1).await;
        let mut random = StdRng::seed_from_u64(1);
        let noise = (0..len / 32).map(|_| format!("{:016x}", random.random::<u64>()));
        noise.collect::<String>() + &"a".repeat(len / 2)
    }
}

/// Runs the suite on the store at `url`. Its keys all start with `cache:`.
pub async fn conform(builder: CacheBuilder, url: &str) {
    let open = async |builder: CacheBuilder| builder.connect(url).await.expect("connect");
    let one = open(builder.clone()).await;
    // A second connection stands for a second process, which the embedded store cannot have.
    let two = if url == "memory://" { one.clone() } else { open(builder.clone()).await };
    let pair = || {
        let repo = Repo::new(&one);
        (repo.peer(&two), repo)
    };
    reads_back_values_and_absences(pair()).await;
    a_lease_makes_others_wait(pair()).await;
    an_invalidation_fences_a_fill(pair()).await;
    a_failed_load_releases_its_lease(pair()).await;
    deletes(pair()).await;
    puts(pair()).await;
    tags(pair()).await;
    batches(pair()).await;
    clears_one_name(pair()).await;
    large_values(pair()).await;
    near_copies_follow_the_store(pair()).await;
    bloom_filters(pair()).await;
    tokio::join!(
        entries_expire(pair()),
        refreshes_keep_the_old_value(pair()),
        leases_are_renewed(open(builder.lease(ms(300))).await),
    );
    for (name, stats) in one.stats().iter().chain(two.stats().iter()) {
        assert_eq!((stats.not_stored.unavailable, stats.undecodable), (0, 0), "{name}");
    }
}

async fn reads_back_values_and_absences((a, b): (Repo, Repo)) {
    for repo in [&a, &b] {
        assert_eq!(repo.find(1).await, found(1, 1));
        assert_eq!(repo.find(-1).await, Ok(None));
    }
    assert_eq!(a.loads(), 2);
    let left = inspect(b.find(1)).await.unwrap().time_left.unwrap();
    assert!((240..=300).contains(&left.as_secs()), "{left:?}");
}

async fn a_lease_makes_others_wait((a, b): (Repo, Repo)) {
    let mut gate = a.gate();
    let holder = a.spawn_find(2);
    gate.reached().await;
    assert!(inspect(b.find(2)).await.unwrap().loading);
    let waiter = b.spawn_find(2);
    b.until_waiting(1).await;
    gate.answer();
    assert_eq!((holder.await.unwrap(), waiter.await.unwrap()), (found(2, 1), found(2, 1)));
    assert_eq!(a.loads(), 1);
}

async fn an_invalidation_fences_a_fill((a, b): (Repo, Repo)) {
    let mut gate = a.gate();
    let outdated = a.spawn_find(3);
    gate.reached().await;
    b.update(3);
    invalidate(b.find(3)).await.unwrap();
    gate.answer();
    assert_eq!(outdated.await.unwrap(), found(3, 1));
    assert_eq!(b.find(3).await, found(3, 2));
}

async fn a_failed_load_releases_its_lease((a, _): (Repo, Repo)) {
    a.set_failing(true);
    assert_eq!(a.find(4).await, Err(Failure(1)));
    let entry = inspect(a.find(4)).await.unwrap();
    assert_eq!((entry.state, entry.loading), (EntryState::Missing, false));
}

async fn deletes((a, b): (Repo, Repo)) {
    a.until_cached(10..30).await;
    invalidate_all((10..29).map(|id| b.find(id))).await.unwrap();
    for id in 10..30 {
        assert_eq!(is_fresh(a.find(id)).await, id == 29, "{id}");
    }
}

async fn puts((a, b): (Repo, Repo)) {
    for version in [7, 8] {
        put(a.find(5), &Row { id: 5, version }).await.unwrap();
        assert_eq!(b.find(5).await, found(5, version));
    }
    assert_eq!(a.loads(), 0);
}

async fn tags((a, b): (Repo, Repo)) {
    let loads_to_read_all = async || {
        let before = a.loads();
        join_all((1..=20).map(|id| a.tagged(id))).await;
        a.loads() - before
    };
    assert_eq!(loads_to_read_all().await, 20);
    assert_eq!(loads_to_read_all().await, 0);
    b.cache.invalidate_tag("row:7").await.unwrap();
    assert_eq!(loads_to_read_all().await, 1);
    b.cache.invalidate_tag("rows").await.unwrap();
    assert_eq!(loads_to_read_all().await, 20);
}

/// More ids than one command takes, in every part of a cluster.
async fn batches((a, b): (Repo, Repo)) {
    assert_eq!(a.find_many((1000..1300).collect()).await.unwrap().len(), 300);
    let rows = b.find_many((1000..1310).collect()).await.unwrap();
    assert!((1000..1310).all(|id| rows[&id] == Row { id, version: 1 }));
    assert_eq!(a.queries()[1..], [Vec::from_iter(1300..1310)]);
}

async fn clears_one_name((a, b): (Repo, Repo)) {
    a.odd(1).await.unwrap();
    a.until_cached(2000..2050).await;
    b.cache.clear("row").await.unwrap();
    assert!(!join_all((2000..2050).map(|id| is_fresh(a.find(id)))).await.contains(&true));
    assert!(is_fresh(a.odd(1)).await);
    b.cache.clear("row[s]*").await.unwrap();
    assert!(!is_fresh(a.odd(1)).await);
}

async fn large_values((a, b): (Repo, Repo)) {
    let len = 600_000;
    assert!(a.text(len).await == b.text(len).await);
    assert_eq!(a.loads(), 1);
    let size = inspect(b.text(len)).await.unwrap().size.unwrap();
    assert!((len / 4..len).contains(&size), "{size}");
}

async fn near_copies_follow_the_store((a, b): (Repo, Repo)) {
    for _ in 0..3 {
        assert_eq!(a.near(1).await, found(1, 1));
    }
    b.update(1);
    invalidate(b.near(1)).await.unwrap();
    eventually("the near copy to go", async || a.near(1).await == found(1, 2)).await;
}

async fn bloom_filters((a, b): (Repo, Repo)) {
    let (built, read) = (IDS.on(&a.cache), IDS.on(&b.cache));
    assert!(read.may_contain(&500).await);
    // An id that the stream misses, and that only the insert during the rebuild carries over.
    let late = stream::once(read.insert(&200)).map(|inserted| inserted.map(|()| 1).unwrap());
    built.rebuild(|| late.chain(stream::iter(2..=100)).map(Ok::<i64, Infallible>)).await.unwrap();
    assert_eq!(read.info().await.unwrap().state, BloomState::Complete);
    for id in [1, 100, 200] {
        assert_eq!(b.filtered(id).await, found(id, 1));
    }
    assert_eq!((b.filtered(500).await, b.loads()), (Ok(None), 3));
    built.insert(&500).await.unwrap();
    assert_eq!(b.filtered(500).await, found(500, 1));
    assert!(!read.may_contain(&501).await);
}

async fn entries_expire((a, b): (Repo, Repo)) {
    assert_eq!(a.brief(1).await, found(1, 1));
    a.update(1);
    sleep(ms(150)).await;
    assert_eq!(b.brief(1).await, found(1, 2));
}

async fn refreshes_keep_the_old_value((a, b): (Repo, Repo)) {
    assert_eq!(a.logical(1).await, found(1, 1));
    a.update(1);
    sleep(ms(100)).await;
    let mut gate = a.gate();
    assert_eq!(a.logical(1).await, found(1, 1));
    gate.reached().await;
    assert_eq!((b.logical(1).await, b.loads()), (found(1, 1), 2));
    gate.answer();
    eventually("the refresh to land", async || b.logical(1).await == found(1, 2)).await;
}

async fn leases_are_renewed(cache: Cache) {
    let repo = Repo::new(&cache);
    let mut gate = repo.gate();
    let holder = repo.spawn_find(6);
    gate.reached().await;
    sleep(ms(350)).await;
    eventually("a renewal", async || inspect(repo.find(6)).await.unwrap().loading).await;
    gate.answer();
    assert_eq!(holder.await.unwrap(), found(6, 1));
    assert!(is_fresh(repo.find(6)).await);
}
