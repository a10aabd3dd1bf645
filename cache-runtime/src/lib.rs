//! One attribute puts a Redis cache in front of an async function, and keeps the cache from taking
//! the database down: by lookups of rows that do not exist, by a hot key expiring under load, or by
//! many keys expiring together or Redis failing.
//!
//! ```
//! use cache_runtime::{Cache, CacheScope, cached, invalidates};
//!
//! # #[derive(serde::Serialize, serde::Deserialize)] struct User { name: String }
//! # type DbError = std::io::Error;
//! struct Users { /* a database pool */ }
//! impl CacheScope for Users {} // every `Users` reads the same data
//!
//! impl Users {
//!     #[cached(ttl = "5m", jitter = "1..5m", null_ttl = "5m", guard = "mutex")]
//!     async fn find(&self, id: i64) -> Result<Option<User>, DbError> {
//!         // The query.
//! #       Ok(None)
//!     }
//!
//!     #[invalidates(self.find(id))]
//!     async fn rename(&self, id: i64, name: &str) -> Result<(), DbError> {
//!         // The update.
//! #       Ok(())
//!     }
//! }
//!
//! # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let url = "memory://";
//! Cache::connect(url).await?.install()?; // "redis://127.0.0.1:6379"
//! let user = Users {}.find(7).await?;
//! # Ok(()) }
//! ```
//!
//! | to | see |
//! |---|---|
//! | cache a function | [`cached`], [`CacheScope`] |
//! | connect | [`Cache`], [`CacheBuilder`] |
//! | keep entries right after a write | [`invalidates`], [`invalidate`], [`put`], [`in_transaction`] |
//! | turn away ids that do not exist | [`Bloom`] |
//! | test | [`with_cache`], [`Cache::memory`], [`bypass`], [`Cache::simulate_outage`] |
//! | operate | [`Cache::stats`], [`Cache::health`], [`inspect`], [`Cache::shutdown`] |
//!
//! Cached functions must run on Tokio, with its I/O and time drivers enabled.
//!
//! # Features
//!
//! - `tls`: `rediss://` URLs, by rustls.
//! - `metrics`: the counters of [`Cache::stats`], through the `metrics` facade.

#![warn(missing_docs, unreachable_pub)]

mod act;
mod background;
mod bloom;
mod cache;
mod call;
mod codec;
mod context;
mod entry;
mod error;
#[cfg(fuzzing)]
#[doc(hidden)]
pub mod fuzz;
mod guard;
mod invalidation;
mod key;
mod near;
#[allow(missing_docs, reason = "public only for the macros")]
mod policy;
mod protect;
mod scope;
mod stats;
mod store;
mod time;
#[allow(missing_docs, reason = "public only for the macros")]
mod typed;

#[doc = include_str!("cached.md")]
pub use cache_macros::cached;
#[doc = include_str!("invalidates.md")]
pub use cache_macros::invalidates;

pub use crate::act::{EntryState, Inspection, inspect, invalidate, invalidate_all, put, refresh};
pub use crate::bloom::{
    Bloom, BloomInfo, BloomOn, BloomState, KeptBuilt, Rebuild, RebuildProgress,
};
pub use crate::cache::{Cache, CacheBuilder, Health, NodeHealth, SimulatedOutage};
pub use crate::context::{bypass, with_cache};
pub use crate::error::Error;
pub use crate::invalidation::in_transaction;
pub use crate::protect::{BreakerState, Shed};
pub use crate::scope::CacheScope;
pub use crate::stats::{NameStats, NotStored, Sheds, Stats};

/// For the code that the macros write. It changes without notice.
#[doc(hidden)]
pub mod __private {
    pub use crate::call::Details;
    pub use crate::invalidation::Invalidates;
    pub use crate::key::{KeyPart, KeyWriter};
    pub use crate::policy::{Guard, Names, Policy, Site};
    pub use crate::typed::*;
}
