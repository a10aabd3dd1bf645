//! Which cache a call uses, if any.

use cache_runtime::{Cache, CacheScope, EntryState, bypass, cached, invalidate, with_cache};
use support::Logs;
use testbed::{Server, Worker};
use tokio::runtime::{Builder, Runtime};

use crate::common::{Redis, stamp, state_of, stats};

#[cached(name = "free", ttl = "1h")]
async fn free(id: u32) -> u64 {
    stamp()
}

#[cached(name = "outer", ttl = "1h")]
async fn outer(id: u32) -> u64 {
    free(id).await
}

struct Service {
    own: Option<Cache>,
    other: Cache,
}

impl CacheScope for Service {
    fn cache(&self) -> Option<&Cache> {
        self.own.as_ref()
    }
}

impl Service {
    #[cached(name = "method", ttl = "1h")]
    async fn scoped(&self) {}

    #[cached(name = "method", ttl = "1h", skip(self))]
    async fn skipped(&self) {}

    #[cached(name = "method", ttl = "1h", cache = self.other)]
    async fn field(&self) {}

    #[cached(name = "method", ttl = "1h", cache = cache, skip(cache))]
    async fn argument(&self, cache: &Cache) {}
}

/// Installing is for good, so a test that does it runs again in a process of its own.
async fn in_its_own_process(test: impl AsyncFnOnce()) {
    match Worker::parent() {
        Some(_parent) => test().await,
        None => Worker::spawn("alone", "memory://").join().await,
    }
}

#[tokio::test]
async fn with_cache_comes_before_the_argument_the_scope_and_the_installed_cache() {
    in_its_own_process(async || {
        let caches @ [around, named, scoped, installed] = &[(); 4].map(|()| Cache::memory());
        installed.install().unwrap();
        let calls = || {
            let counted = caches.each_ref().map(|cache| stats(cache, "method"));
            counted.map(|counted| counted.hits + counted.misses)
        };
        let service = Service { own: Some(scoped.clone()), other: named.clone() };

        with_cache(around, async { (service.field().await, service.scoped().await) }).await;
        assert_eq!(calls(), [2, 0, 0, 0]);
        service.field().await;
        service.argument(named).await;
        assert_eq!(calls(), [2, 2, 0, 0]);
        service.scoped().await;
        service.skipped().await;
        assert_eq!(calls(), [2, 2, 2, 0]);
        Service { own: None, ..service }.scoped().await;
        assert_eq!(calls(), [2, 2, 2, 1]);
    })
    .await;
}

#[tokio::test]
async fn with_no_cache_calls_run_their_bodies_and_one_warning_says_so() {
    in_its_own_process(async || {
        let logs = Logs::capture();
        reloads!(free(1));
        reloads!(outer(1));
        invalidate(free(1)).await.unwrap();
        assert!(Cache::installed().is_none());
        let warnings = logs.lines_with("WARN");
        assert!(matches!(&warnings[..], [only] if only.contains(".install()")), "{warnings:?}");

        Cache::memory().install().unwrap();
        let first = hits!(free(1));
        assert!(Cache::memory().install().unwrap_err().is_already_installed());
        assert_eq!(free(1).await, first);
    })
    .await;
}

#[test]
fn the_installed_cache_outlives_runtimes() {
    let runtime = || Builder::new_current_thread().enable_all().build().unwrap();
    let Some(parent) = Worker::parent() else {
        let server = Server::start();
        return runtime().block_on(Worker::spawn("alone", &server.url()).join());
    };
    let first = runtime().block_on(async {
        support::connect(parent.url()).await.install().unwrap();
        free(0).await
    });
    let check = |runtime: &Runtime, id| {
        runtime.block_on(async {
            assert_eq!(free(0).await, first);
            hits!(free(id));
        });
    };
    // One that has ended, one that is alive but idle, and several at once.
    check(&runtime(), 1);
    let idle = runtime();
    check(&idle, 2);
    std::thread::scope(|threads| {
        for id in 3..7 {
            threads.spawn(move || check(&Runtime::new().unwrap(), id));
        }
    });
    check(&idle, 7);
    assert_eq!(stats(Cache::installed().unwrap(), "free").loads, 8);
}

#[tokio::test]
async fn the_innermost_with_cache_wins_and_reaches_nested_calls() {
    let (outside, inside) = (Cache::memory(), Cache::memory());
    let calls = async { (with_cache(&inside, outer(1)).await, free(1).await) };
    let (first, second) = with_cache(&outside, calls).await;
    assert_eq!(with_cache(&inside, free(1)).await, first);
    assert_ne!(second, first);
}

#[tokio::test]
async fn a_disabled_cache_runs_every_body() {
    let cache = Cache::disabled();
    reloads!(with_cache(&cache, free(1)));
    with_cache(&cache, invalidate(free(1))).await.unwrap();
}

#[tokio::test]
async fn prefixes_keep_caches_on_one_server_apart() {
    let redis = Redis::start().await;
    let shop = support::builder().prefix("shop").connect(redis.server.url()).await.unwrap();
    an_entry_each!(redis.run(free(1)), with_cache(&shop, free(1)));
    assert_eq!(redis.server.keys("*"), ["cache:free:1", "shop:free:1"]);
}

in_memory! {
    async fn bypass_neither_reads_nor_writes_at_any_depth() {
        let stored = free(1).await;
        assert_ne!(bypass(outer(1)).await, stored);
        assert_eq!(state_of(outer(1)).await, EntryState::Missing);
        assert_eq!(free(1).await, stored);

        let other = Cache::memory();
        reloads!(bypass(with_cache(&other, free(1))));
    }

    async fn an_invalidation_inside_bypass_takes_effect() {
        let stored = free(1).await;
        bypass(invalidate(free(1))).await.unwrap();
        assert_ne!(free(1).await, stored);
    }
}
