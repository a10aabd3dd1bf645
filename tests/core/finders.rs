//! The same query under each guard.

use cache_runtime::cached;
use support::{Failure, Origin, Row};
use tokio::task::JoinHandle;

pub type Found = Result<Option<Row>, Failure>;

#[derive(Debug, Clone, Copy)]
pub enum Guard {
    None,
    Local,
    Mutex,
}

impl Guard {
    pub const ALL: [Self; 3] = [Self::None, Self::Local, Self::Mutex];

    /// Owns its copy of the origin, so that it can be spawned.
    pub fn find(self, origin: &Origin, id: i64) -> impl Future<Output = Found> + use<> {
        let origin = origin.clone();
        async move {
            match self {
                Self::None => unguarded(&origin, id).await,
                Self::Local => local(&origin, id).await,
                Self::Mutex => mutex(&origin, id).await,
            }
        }
    }

    /// Starts a call, and returns once its query has read the row and is held.
    pub async fn hold(self, origin: &Origin, id: i64) -> (JoinHandle<Found>, support::Gate) {
        let mut gate = origin.gate();
        let call = tokio::spawn(self.find(origin, id));
        gate.reached().await;
        (call, gate)
    }
}

/// The result for a row at this version.
pub fn row(id: i64, version: u32) -> Found {
    Ok(Some(Row { id, version }))
}

#[cached(name = "row", ttl = "1h", guard = "none", cache = origin.cache, skip(origin))]
async fn unguarded(origin: &Origin, id: i64) -> Found {
    origin.row(id).await
}

macro_rules! guarded {
    ($($name:ident = $guard:literal),*) => {$(
        /// Its callers never run out of patience, so a test that ends has not relied on that.
        #[cached(name = "row", ttl = "1h", guard = $guard, max_wait = "1h", cache = origin.cache, skip(origin))]
        async fn $name(origin: &Origin, id: i64) -> Found {
            origin.row(id).await
        }
    )*};
}
guarded!(local = "local", mutex = "mutex");
