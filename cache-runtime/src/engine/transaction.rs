//! Holding invalidations and Bloom inserts back until a database transaction has ended.

use futures_util::future::join_all;
use parking_lot::Mutex;

use super::Context;
use crate::model::{Error, Throttle};
use crate::services::Invalidation;
use crate::services::bloom::Insert;

/// What is held back. If this is dropped early, all of it is queued, and again a little later.
#[derive(Default)]
pub(crate) struct Transaction {
    invalidations: Mutex<Vec<Invalidation>>,
    inserts: Mutex<Vec<Insert>>,
}

impl Transaction {
    pub(super) fn defer(&self, invalidation: Invalidation) {
        invalidation.merge_into(&mut self.invalidations.lock()).bound();
    }

    pub(crate) async fn end(&self) {
        // Inserts first: an invalidated absence must not turn into a refusal.
        let inserts = std::mem::take(&mut *self.inserts.lock());
        let inserted = join_all(inserts.into_iter().map(Insert::flush)).await;
        let invalidations = std::mem::take(&mut *self.invalidations.lock());
        let invalidated = Invalidation::flush_all(invalidations).await;
        warn_if_queued(inserted.into_iter().chain([invalidated]).collect());
    }
}

impl Drop for Transaction {
    fn drop(&mut self) {
        self.invalidations.get_mut().iter_mut().for_each(|it| it.maybe_uncommitted = true);
    }
}

/// Leaves the invalidations to the transaction that this task is in, or with none gives them back.
pub(crate) fn defer(mut invalidations: Vec<Invalidation>) -> Vec<Invalidation> {
    if let Some(transaction) = Context::with(|context| context.transaction.clone()) {
        invalidations.drain(..).for_each(|invalidation| transaction.defer(invalidation));
    }
    invalidations
}

/// Flushes the invalidations now, or at the end of the transaction that this task is in.
pub(crate) async fn invalidate(invalidations: Vec<Invalidation>) -> Result<(), Error> {
    Invalidation::flush_all(defer(invalidations)).await
}

/// The same for a Bloom insert.
pub(crate) async fn insert(insert: Insert) -> Result<(), Error> {
    match Context::with(|context| context.transaction.clone()) {
        Some(transaction) => insert.merge_into(&mut transaction.inserts.lock()),
        None => insert.flush().await?,
    }
    Ok(())
}

/// For an error that the caller's own signature has no room for.
pub(crate) fn warn_if_queued(flushed: Result<(), Error>) {
    static THROTTLE: Throttle = Throttle::new();
    if let Err(error) = flushed
        && THROTTLE.admits()
    {
        tracing::warn!(%error, "a write's invalidation has not reached the store yet");
    }
}
