//! Holding invalidations back until a database transaction has ended.

use std::sync::Arc;

use parking_lot::Mutex;

use super::Owed;
use crate::bloom::Insert;
use crate::context::Context;

/// What a transaction owes. Dropped early, it queues all of it, and again a little later.
#[derive(Default)]
pub(crate) struct Deferred {
    invalidations: Mutex<Vec<Owed>>,
    inserts: Mutex<Vec<Insert>>,
}

impl Deferred {
    pub(crate) fn defer(&self, owed: Owed) {
        let (cache, mut invalidations) = (owed.cache.clone(), self.invalidations.lock());
        let all = Owed::to(&cache, &mut invalidations);
        all.absorb(owed);
        all.targets.bound(&cache);
    }

    pub(crate) fn defer_insert(&self, insert: Insert) {
        insert.join(&mut self.inserts.lock());
    }
}

impl Drop for Deferred {
    fn drop(&mut self) {
        // The commit may be on its way.
        self.invalidations.get_mut().iter_mut().for_each(|owed| owed.unsure = true);
    }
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
    let deferred = Arc::<Deferred>::default();
    let output =
        Context { transaction: Some(deferred.clone()), ..context }.scope(transaction).await;

    // Inserts first: an invalidated absence must not turn into a refusal.
    let inserts = std::mem::take(&mut *deferred.inserts.lock());
    let inserted = futures_util::future::join_all(inserts.into_iter().map(Insert::deliver)).await;
    let invalidations = std::mem::take(&mut *deferred.invalidations.lock());
    let invalidated = Owed::discharge_all(invalidations).await;
    if let Some(error) = inserted.into_iter().chain([invalidated]).find_map(Result::err) {
        super::attribute::report(&error);
    }
    output
}
