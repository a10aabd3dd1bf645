//! Every way of declaring an async function.

use std::fmt::Display;
use std::pin::Pin;
use std::sync::Arc;

use async_trait::async_trait;
use cache_runtime::{Cache, CacheScope, cached, invalidate, with_cache};
use futures_util::future::BoxFuture;
use serde::Serialize;
use tracing::instrument;

use crate::common::{key_of, stamp};

#[derive(Debug, Default)]
struct Repo {
    runs: u32,
}

impl CacheScope for Repo {}

/// Declares the same three methods wherever it is written.
macro_rules! methods {
    ($shared:ident, $exclusive:ident, $counted:ident) => {
        #[cached(ttl = "1m")]
        async fn $shared(&self, id: u32) -> u64 {
            stamp()
        }

        #[cached(ttl = "1m")]
        async fn $exclusive(&mut self, id: u32) -> u64 {
            stamp()
        }

        #[cached(ttl = "1m")]
        async fn $counted(self: Arc<Self>, id: u32) -> u64 {
            stamp()
        }
    };
}

impl Repo {
    methods!(shared, exclusive, counted);

    #[cached(ttl = "1m")]
    async fn count(&mut self) -> u32 {
        self.runs += 1;
        self.runs
    }

    #[cached(ttl = "1m")]
    async fn consume(mut self) -> u64 {
        self.runs += 1;
        stamp() * u64::from(self.runs)
    }

    #[cached(ttl = "1m")]
    async fn pinned(self: Pin<&mut Self>) -> u64 {
        stamp()
    }

    #[cached(ttl = "1m")]
    async fn boxed(self: Box<Self>) -> u64 {
        stamp()
    }

    #[cached(ttl = "1m")]
    async fn associated() -> u64 {
        stamp()
    }
}

trait Native: CacheScope {
    async fn required(&self, id: u32) -> u64;
    async fn required_mut(&mut self, id: u32) -> u64;
    async fn required_arc(self: Arc<Self>, id: u32) -> u64;
    methods!(provided, provided_mut, provided_arc);
}

impl Native for Repo {
    methods!(required, required_mut, required_arc);
}

#[async_trait]
trait Boxed: Send + Sync {
    async fn find(&self, name: &str) -> u64;
    async fn traced_inside(&self, id: u32) -> u64;
    async fn traced_outside(&self, id: u32) -> u64;
    async fn patterns(&mut self, pair: (u32, u32), unused: u8, id: u32) -> u64;
    async fn counted_dyn(self: Arc<Self>) -> u64;

    #[cached(ttl = "1m", skip(self))]
    async fn by_default(&self, id: u32) -> u64 {
        stamp()
    }
}

#[async_trait]
impl Boxed for Repo {
    #[cached(ttl = "1m", when = self.runs == 0)]
    async fn find(&self, name: &str) -> u64 {
        stamp() + u64::from(self.runs)
    }

    #[cached(ttl = "1m")]
    #[instrument]
    async fn traced_inside(&self, id: u32) -> u64 {
        stamp() + u64::from(self.runs)
    }

    #[instrument]
    #[cached(ttl = "1m")]
    async fn traced_outside(&self, id: u32) -> u64 {
        stamp() + u64::from(self.runs * id)
    }

    #[cached(name = "patterns", ttl = "1m")]
    async fn patterns(&mut self, (a, b): (u32, u32), _: u8, mut id: u32) -> u64 {
        id += a + b;
        self.runs += id;
        stamp()
    }

    #[cached(ttl = "1m")]
    async fn counted_dyn(self: Arc<Self>) -> u64 {
        stamp() + u64::from(self.runs)
    }
}

#[cached(ttl = "1m")]
#[instrument(ret)]
async fn traced_inside(id: u32) -> u64 {
    stamp()
}

#[instrument(ret)]
#[cached(ttl = "1m")]
async fn traced_outside(id: u32) -> u64 {
    stamp()
}

#[cached(ttl = "1m")]
async fn generic<'a, 'b: 'a, T, const N: usize>(_text: &'a &'b str, _value: T) -> u64
where
    T: Serialize,
{
    stamp()
}

#[cached(ttl = "1m")]
async fn anonymous(_value: impl Serialize + Display) -> u64 {
    stamp()
}

struct Permit;

#[cached(ttl = "1m")]
async fn shapes(_name: Option<&str>, _bytes: &[u8], (_x, _y): (u8, u8), _: Permit) -> u64 {
    stamp()
}

struct Point {
    x: u8,
    y: u8,
}

#[cached(name = "point", ttl = "1m")]
async fn destructured(Point { x, y: r#type }: Point, &z: &u8) -> u8 {
    x + r#type + z
}

#[cached(ttl = "1m")]
async fn doubled(mut id: u32) -> (u32, u64) {
    id *= 2;
    (id, stamp())
}

#[cached(ttl = "1m")]
#[expect(clippy::manual_async_fn)]
fn opaque(name: &str) -> impl Future<Output = u64> + Send {
    async move { stamp() }
}

#[cached(ttl = "1m")]
fn pinned(name: &str) -> BoxFuture<'_, u64> {
    Box::pin(async move { stamp() })
}

#[cached(ttl = "1m")]
async fn fibonacci(n: u64) -> u64 {
    if n < 2 { n } else { Box::pin(fibonacci(n - 1)).await + Box::pin(fibonacci(n - 2)).await }
}

macro_rules! finder {
    ($name:ident($argument:ident: $type:ty) -> $output:ty, $ttl:literal, $when:expr, $body:block) => {
        #[cached(ttl = $ttl, when = $when, key($argument, extra))]
        async fn $name($argument: $type, extra: u8) -> $output $body
    };
}

finder!(by_id(id: u32) -> Option<u64>, "1m", id > 0, { Some(stamp()) });
finder!(by_name(extra: &str) -> Result<u64, ()>, "1m", true, { Ok(stamp()) });

in_memory! {
    async fn every_receiver_caches_in_impls_and_in_traits() {
        let (mut repo, arc) = (Repo::default(), Arc::new(Repo::default()));
        for id in [1, 2] {
            an_entry_each!(
                repo.shared(id),
                repo.exclusive(id),
                arc.clone().counted(id),
                repo.required(id),
                repo.required_mut(id),
                arc.clone().required_arc(id),
                repo.provided(id),
                repo.provided_mut(id),
                arc.clone().provided_arc(id),
            );
        }
        an_entry_each!(
            Repo::default().consume(),
            Pin::new(&mut repo).pinned(),
            Box::<Repo>::default().boxed(),
            Repo::associated(),
        );
    }

    async fn a_hit_leaves_a_mutable_receiver_alone() {
        let mut repo = Repo::default();
        assert_eq!((hits!(repo.count()), repo.runs), (1, 1));
    }

    async fn async_trait_and_instrument_go_in_either_order() {
        let repo: Arc<dyn Boxed> = Arc::new(Repo::default());
        an_entry_each!(
            repo.find("a"),
            repo.find("b"),
            repo.traced_inside(1),
            repo.traced_inside(2),
            repo.traced_outside(1),
            repo.traced_outside(2),
            repo.by_default(1),
            repo.by_default(2),
            repo.clone().counted_dyn(),
            traced_inside(1),
            traced_outside(1),
        );
    }

    async fn invalidate_sees_through_dyn_async_trait_and_instrument() {
        let repo: &dyn Boxed = &Repo::default();
        for call in [Boxed::traced_inside, Boxed::traced_outside, Boxed::by_default] {
            let before = hits!(call(repo, 1));
            invalidate(call(repo, 1)).await.unwrap();
            assert_ne!(call(repo, 1).await, before);
        }
    }

    async fn async_trait_keeps_the_patterns_as_they_were_written() {
        let mut repo = Repo::default();
        hits!(repo.patterns((1, 2), 9, 3));
        assert_eq!(repo.runs, 6);
        assert_eq!(key_of(repo.patterns((1, 2), 9, 3)).await, "cache:patterns:1:2:3");
    }

    async fn type_and_const_parameters_count() {
        an_entry_each!(
            generic::<u8, 1>(&"a", 1),
            generic::<u8, 2>(&"a", 1),
            generic::<u16, 1>(&"a", 1),
            generic::<u8, 1>(&"b", 1),
            anonymous(1u8),
            anonymous(1u16),
            anonymous(2u8),
        );
    }

    async fn borrowed_arguments_and_patterns_are_keyed() {
        an_entry_each!(
            shapes(None, b"", (0, 0), Permit),
            shapes(Some(""), b"", (0, 0), Permit),
            shapes(None, b"\0", (0, 0), Permit),
            shapes(None, b"", (0, 1), Permit),
            shapes(None, b"", (1, 0), Permit),
        );
        assert_eq!(key_of(destructured(Point { x: 1, y: 2 }, &3)).await, "cache:point:1:2:3");
    }

    async fn an_argument_that_the_body_changes_is_keyed_as_it_was_passed() {
        assert_eq!(hits!(doubled(1)).0, 2);
        assert_eq!(doubled(2).await.0, 4);
    }

    async fn a_function_that_returns_an_async_block_caches_its_output() {
        an_entry_each!(opaque("a"), opaque("b"), pinned("a"), pinned("b"));
    }

    async fn recursion_is_memoised() {
        for n in 0..=80 {
            fibonacci(n).await;
        }
        assert_eq!(fibonacci(80).await, 23_416_728_348_467_685);
    }

    async fn functions_that_a_macro_writes_are_cached() {
        an_entry_each!(by_id(1, 0), by_id(2, 0), by_id(1, 1));
        reloads!(by_id(0, 0));
        an_entry_each!(by_name("a", 0), by_name("b", 0), by_name("a", 1));
    }
}

#[tokio::test]
async fn calls_can_be_spawned() {
    let (cache, repo) = (Cache::memory(), Arc::new(Repo::default()));
    let spawn = |call: BoxFuture<'static, u64>| async {
        tokio::spawn(with_cache(&cache, call)).await.unwrap()
    };
    an_entry_each!(
        spawn(Box::pin(repo.clone().counted(1))),
        spawn(Box::pin(generic::<_, 1>(&"a", 1))),
        spawn(Box::pin(shapes(Some("a"), b"b", (1, 2), Permit))),
        spawn(Box::pin(traced_inside(1))),
        spawn(Box::pin(traced_outside(1))),
    );
}
