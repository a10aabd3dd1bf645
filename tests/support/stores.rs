//! Caches for tests.

use std::time::Duration;

use cache_runtime::{Cache, CacheBuilder};

/// A timeout that a busy test machine cannot reach by accident.
pub const PATIENT: Duration = Duration::from_secs(20);

/// The default settings, but for a timeout and a lease that only a real fault outlasts.
pub fn builder() -> CacheBuilder {
    Cache::builder().timeout(PATIENT).lease(PATIENT)
}

/// A cache with the settings of [`builder`].
pub async fn connect(url: impl AsRef<str>) -> Cache {
    builder().connect(url).await.expect("the test's own server accepts it")
}

/// Turns each `async fn name(cache: Cache)` into the tests `name::redis` and `name::memory`.
#[macro_export]
macro_rules! on_both_stores {
    ($($name:ident),* $(,)?) => {$(
        mod $name {
            #[tokio::test(flavor = "multi_thread", worker_threads = 2)]
            async fn redis() {
                let server = testbed::Server::start();
                super::$name($crate::connect(server.url()).await).await;
            }

            #[tokio::test(flavor = "multi_thread", worker_threads = 2)]
            async fn memory() {
                super::$name($crate::connect("memory://").await).await;
            }
        }
    )*};
}
