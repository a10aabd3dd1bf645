//! A filter on one particular cache.

use std::fmt;
use std::sync::Arc;

use futures_util::stream::BoxStream;
use futures_util::{Stream, StreamExt};
use serde::Serialize;

#[cfg(doc)]
use super::Bloom;
use super::Rebuild;
use crate::engine::{Engine, transaction};
use crate::model::key::id_hash;
use crate::model::{Error, Filter};
use crate::services::bloom::{self, BloomInfo, BoxError, Filters, Insert};

/// A [`Bloom`] filter on one particular cache. Its methods are those of the filter, with the same
/// errors and panics.
#[derive(Clone)]
pub struct BloomOn {
    pub(super) filter: &'static Filter,
    /// `None` where there is no cache.
    pub(super) filters: Option<Arc<Filters>>,
}

/// The task that [`Bloom::keep_built`] started. It runs on when this is
/// dropped.
#[derive(Debug)]
pub struct KeptBuilt(tokio::task::AbortHandle);

impl KeptBuilt {
    /// Stops the task, and any rebuild that it is in.
    pub fn stop(self) {
        self.0.abort();
    }
}

impl BloomOn {
    pub(super) fn new(filter: &'static Filter, engine: Option<&Arc<Engine>>) -> Self {
        Self { filter, filters: engine.map(|engine| engine.filters.clone()) }
    }

    /// See [`Bloom::may_contain`].
    pub async fn may_contain<T: Serialize + ?Sized>(&self, id: &T) -> bool {
        let (Some(filters), Ok(id)) = (&self.filters, id_hash(id)) else { return true };
        filters.may_contain(self.filter, id).await
    }

    /// See [`Bloom::insert`].
    pub async fn insert<T: Serialize + ?Sized>(&self, id: &T) -> Result<(), Error> {
        self.insert_all([id]).await
    }

    /// See [`Bloom::insert_all`].
    pub async fn insert_all(&self, ids: impl IntoIterator<Item: Serialize>) -> Result<(), Error> {
        let Some(filters) = &self.filters else { return Ok(()) };
        let (mut insert, mut hashed) = (Insert::new(self.filter, filters, Vec::new()), Ok(()));
        for id in ids {
            match id_hash(&id) {
                Ok(id) => insert.ids.push(id),
                Err(error) => hashed = Err(Error::misuse(error)),
            }
        }
        transaction::insert(insert).await.and(hashed)
    }

    /// See [`Bloom::rebuild`].
    pub fn rebuild<'a, S, T, E>(&self, open: impl FnOnce() -> S + Send + 'a) -> Rebuild<'a>
    where
        S: Stream<Item = Result<T, E>> + Send + 'a,
        T: Serialize + 'a,
        E: Into<BoxError> + 'a,
    {
        let filter = self.clone();
        Rebuild::new(|| filter, open)
    }

    /// See [`Bloom::keep_built`].
    pub fn keep_built<F, S, T, E>(&self, mut open: F) -> KeptBuilt
    where
        F: FnMut() -> S + Send + 'static,
        S: Stream<Item = Result<T, E>> + Send + 'static,
        T: Serialize + 'static,
        E: Into<BoxError> + 'static,
    {
        self.keep_built_from((), move |()| open().boxed())
    }

    /// See [`Bloom::keep_built_from`].
    pub fn keep_built_from<D, F, T, E>(&self, source: D, open: F) -> KeptBuilt
    where
        D: Send + Sync + 'static,
        F: FnMut(&D) -> BoxStream<'_, Result<T, E>> + Send + 'static,
        T: Serialize + 'static,
        E: Into<BoxError> + 'static,
    {
        let Self { filter, filters } = self.clone();
        let task = tokio::spawn(async move {
            if let Some(filters) = filters {
                bloom::keep_built(filter, &filters, source, open).await;
            }
        });
        KeptBuilt(task.abort_handle())
    }

    /// See [`Bloom::info`].
    pub async fn info(&self) -> Result<BloomInfo, Error> {
        bloom::info(self.filter, self.filters.as_deref()).await
    }
}

impl fmt::Debug for BloomOn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("BloomOn").field("filter", self.filter).finish_non_exhaustive()
    }
}
