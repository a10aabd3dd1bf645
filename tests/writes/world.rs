//! An origin behind a cache, on either store, whose entries a test can age at will.

use std::time::Duration;

use cache_runtime::{CacheBuilder, Inspection, NameStats, inspect};
use support::{Failure, Origin, PATIENT, Row};
use testbed::{Proxy, Server, eventually};
use tokio::task::JoinHandle;

use crate::guards::Guard;

pub type Found = Result<Option<Row>, Failure>;

/// The `ttl` of nearly every function here: no test outlasts it without [`World::pass`].
pub const TTL: Duration = Duration::from_secs(600);
pub const EXPIRED: Duration = Duration::from_secs(601);
/// Into the last fifth of [`TTL`].
pub const AGEING: Duration = Duration::from_secs(490);

/// Where an entry keeps the time it was stored and the end of its freshness, in six bytes each.
const TIMES_AT: usize = 50;

pub struct World {
    pub origin: Origin,
    /// The same rows through a second `Cache`. An embedded store has only the one.
    pub elsewhere: Origin,
    server: Option<Server>,
}

impl World {
    pub async fn redis() -> Self {
        Self::redis_with(builder()).await
    }

    pub async fn redis_with(builder: CacheBuilder) -> Self {
        let server = Server::start();
        let origin = Origin::new(&builder.clone().connect(server.url()).await.unwrap());
        let elsewhere = origin.through(&builder.connect(server.url()).await.unwrap());
        Self { origin, elsewhere, server: Some(server) }
    }

    pub async fn memory_with(builder: CacheBuilder) -> Self {
        let origin = Origin::new(&builder.connect("memory://").await.unwrap());
        Self { elsewhere: origin.clone(), origin, server: None }
    }

    pub fn server(&self) -> &Server {
        self.server.as_ref().expect("a world on Redis")
    }

    /// Makes every entry older. Redis's clock cannot be set, so there the times in the entries are
    /// moved back.
    pub async fn pass(&self, time: Duration) {
        let Some(server) = &self.server else {
            tokio::time::pause();
            tokio::time::advance(time).await;
            return tokio::time::resume();
        };
        let mut admin = server.admin();
        for key in server.keys("*") {
            let entry: Vec<u8> = redis::cmd("GET").arg(&key).query(&mut admin).unwrap();
            let Some(times) = entry.get(TIMES_AT..TIMES_AT + 12) else { continue };
            let earlier = times.chunks(6).flat_map(|bytes| {
                let moment = bytes.iter().fold(0, |sum, &byte| sum << 8 | u64::from(byte));
                (moment - time.as_millis() as u64).to_be_bytes().into_iter().skip(2)
            });
            let earlier: Vec<u8> = earlier.collect();
            redis::cmd("SETRANGE").arg(&key).arg(TIMES_AT).arg(earlier).exec(&mut admin).unwrap();
        }
    }

    /// Caches version 1 of a row, ages it, and gives the origin version 2.
    pub async fn outdate(&self, guard: Guard, id: i64, age: Duration) {
        assert_eq!(guard.one(&self.origin, id).await, version(id, 1));
        self.pass(age).await;
        self.origin.update(id);
    }

    pub async fn entry(&self, guard: Guard, id: i64) -> Inspection {
        inspect(guard.one(&self.origin, id)).await.unwrap()
    }

    /// Waits until no background refresh is left, since `shutdown` leaves a cache usable.
    pub async fn refreshes_end(&self) {
        self.origin.cache.shutdown().await.unwrap();
        self.elsewhere.cache.shutdown().await.unwrap();
    }

    /// A cache whose traffic a proxy can count.
    pub async fn proxied(&self) -> (Proxy, Origin) {
        let proxy = Proxy::start(self.server());
        let origin = self.origin.through(&support::connect(proxy.url()).await);
        (proxy, origin)
    }
}

/// Patient in `shutdown` too, which is how a test waits for refreshes.
pub fn builder() -> CacheBuilder {
    support::builder().shutdown_timeout(PATIENT)
}

pub fn version(id: i64, version: u32) -> Found {
    Ok(Some(Row { id, version }))
}

pub fn stats(origin: &Origin) -> NameStats {
    origin.cache.stats().get("row").cloned().unwrap_or_default()
}

/// Starts a call, and returns once it is waiting for another's load.
pub async fn waiting<T: Send + 'static>(
    origin: &Origin,
    call: impl Future<Output = T> + Send + 'static,
) -> JoinHandle<T> {
    let before = stats(origin).waits;
    let call = tokio::spawn(call);
    eventually("the caller to wait", async || stats(origin).waits > before).await;
    call
}

/// For a call that must end while a gate holds some load.
pub async fn unblocked<F: Future>(call: F) -> F::Output {
    tokio::time::timeout(PATIENT, call).await.expect("the call waited for a load that is held")
}

/// The fewest of a few tries, since a heartbeat may fall into any one.
pub async fn round_trips(proxy: &Proxy, mut action: impl AsyncFnMut()) -> u64 {
    let mut fewest = u64::MAX;
    for _ in 0..8 {
        proxy.reset_round_trips();
        action().await;
        fewest = fewest.min(proxy.round_trips());
    }
    fewest
}

/// Turns each `async fn name(world: World)` into the tests `name::redis` and `name::memory`.
macro_rules! in_both_worlds {
    ($($name:ident),* $(,)?) => {
        crate::world::in_both_worlds!(crate::world::builder() => $($name),*);
    };
    ($builder:expr => $($name:ident),* $(,)?) => {$(
        mod $name {
            #[allow(unused_imports, reason = "for the builder's settings")]
            use super::*;

            #[tokio::test(flavor = "multi_thread", worker_threads = 2)]
            async fn redis() {
                super::$name(World::redis_with($builder).await).await;
            }

            #[tokio::test]
            async fn memory() {
                super::$name(World::memory_with($builder).await).await;
            }
        }
    )*};
}
pub(crate) use in_both_worlds;
