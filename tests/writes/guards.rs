//! One lookup and its batch, under each guard. All have the name `row`, and so one key for each id.

use std::collections::HashMap;

use cache_runtime::cached;
use futures_util::future::BoxFuture;
use support::{Failure, Origin, Row};

use crate::world::Found;

pub type Rows = Result<HashMap<i64, Row>, Failure>;

macro_rules! guards {
    ($($guard:ident($($arguments:tt)*),)*) => {
        #[derive(Debug, Clone, Copy, PartialEq, Eq)]
        pub enum Guard {
            $($guard),*
        }

        impl Guard {
            pub fn one(self, origin: &Origin, id: i64) -> BoxFuture<'static, Found> {
                match self {$(Self::$guard => {
                    #[cached(name = "row", ttl = "10m", null_ttl = "1m", max_wait = "2m", skip(origin),
                        cache = &origin.cache, tags("row:{id}", "rows"), $($arguments)*)]
                    async fn one(origin: Origin, id: i64) -> Found {
                        origin.row(id).await
                    }
                    Box::pin(one(origin.clone(), id))
                })*}
            }

            pub fn many(self, origin: &Origin, ids: &[i64]) -> BoxFuture<'static, Rows> {
                match self {$(Self::$guard => {
                    #[cached(name = "row", ttl = "10m", null_ttl = "1m", max_wait = "2m", skip(origin),
                        cache = &origin.cache, tags("row:{ids}", "rows"), batch = ids, $($arguments)*)]
                    async fn many(origin: Origin, ids: Vec<i64>) -> Rows {
                        origin.rows(&ids).await
                    }
                    Box::pin(many(origin.clone(), ids.to_vec()))
                })*}
            }
        }
    };
}

guards! {
    None(guard = "none", stale = "1h"),
    Local(guard = "local"),
    Mutex(guard = "mutex"),
    Early(guard = "early"),
    Logical(guard = "logical"),
    Stale(stale = "1h"),
    Unstored(store_if = |_| false),
}

impl Guard {
    pub const ALL: [Self; 5] = [Self::None, Self::Local, Self::Mutex, Self::Early, Self::Logical];
    /// The guards that allow one load across processes.
    pub const SHARED: [Self; 3] = [Self::Mutex, Self::Early, Self::Logical];
}

/// The lookup with no tags and no options.
#[cached(name = "row", ttl = "10m", max_wait = "2m", skip(origin), cache = &origin.cache)]
pub async fn plain(origin: Origin, id: i64) -> Found {
    origin.row(id).await
}

#[cached(name = "row", ttl = "10m", skip(origin), cache = &origin.cache, batch = ids)]
pub async fn plain_batch(origin: &Origin, ids: &[i64]) -> Rows {
    origin.rows(ids).await
}

/// What a batch returns for these ids and versions.
pub fn rows(versions: impl IntoIterator<Item = (i64, u32)>) -> Rows {
    Ok(versions.into_iter().map(|(id, version)| (id, Row { id, version })).collect())
}
