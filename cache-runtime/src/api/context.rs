//! Running a future so that the cached calls inside it behave differently.

use std::sync::Arc;

use super::Cache;
use crate::engine::Context;
use crate::engine::transaction::Transaction;

/// Runs `future` with `cache` in place of any other: the way to give each test a cache of its own.
///
/// Tasks that the future spawns do not inherit it.
///
/// ```
/// use cache_runtime::{Cache, cached, with_cache};
///
/// #[cached(ttl = "1m")]
/// async fn lucky_number() -> u64 { rand::random() }
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() {
/// with_cache(&Cache::memory(), async {
///     assert_eq!(lucky_number().await, lucky_number().await);
/// })
/// .await;
/// # }
/// ```
pub fn with_cache<F: Future>(cache: &Cache, future: F) -> impl Future<Output = F::Output> + use<F> {
    let engine = Some(cache.engine.clone());
    async move { Context { engine, ..Context::current() }.scope(future).await }
}

/// Runs `future` so that the cached calls inside it neither read nor write the cache.
/// Invalidations still take effect.
///
/// ```
/// use cache_runtime::{Cache, bypass, cached};
///
/// #[cached(ttl = "1m")]
/// async fn lucky_number() -> u64 { rand::random() }
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() {
/// # Cache::memory().install().unwrap();
/// let cached = lucky_number().await;
/// assert_ne!(bypass(lucky_number()).await, cached);
/// # }
/// ```
pub async fn bypass<F: Future>(future: F) -> F::Output {
    Context { bypass: true, ..Context::current() }.scope(future).await
}

/// Runs a database transaction, from its start to its commit or rollback.
///
/// Cached calls inside it neither read nor write the cache, so nothing uncommitted is stored.
/// Invalidations and Bloom inserts wait until it ends, so no reader can refill an entry between
/// the update and the commit. One that cannot be delivered then is queued and logged.
///
/// ```
/// use cache_runtime::{cached, in_transaction, invalidate};
///
/// #[cached(ttl = "5m")]
/// async fn stock(item: u32) -> u32 { 3 }
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), cache_runtime::Error> {
/// # cache_runtime::Cache::memory().install()?;
/// in_transaction(async {
///     // Begin, and update the row.
///     invalidate(stock(7)).await
///     // Commit.
/// })
/// .await?;
/// # Ok(()) }
/// ```
pub async fn in_transaction<F: Future>(transaction: F) -> F::Output {
    let context = Context { bypass: true, ..Context::current() };
    if context.transaction.is_some() {
        return context.scope(transaction).await;
    }
    let deferred = Arc::<Transaction>::default();
    let output =
        Context { transaction: Some(deferred.clone()), ..context }.scope(transaction).await;
    deferred.end().await;
    output
}
