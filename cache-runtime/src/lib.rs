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

mod api;
mod engine;
mod model;
mod services;
mod store;
mod support;

#[cfg(fuzzing)]
#[doc(hidden)]
pub mod fuzz;

#[doc = include_str!("cached.md")]
pub use cache_macros::cached;
#[doc = include_str!("invalidates.md")]
pub use cache_macros::invalidates;

pub use crate::api::{
    Bloom, BloomOn, Cache, CacheBuilder, CacheScope, Health, KeptBuilt, NameStats, NodeHealth,
    NotStored, Rebuild, Sheds, SimulatedOutage, Stats, bypass, in_transaction, inspect, invalidate,
    invalidate_all, put, refresh, with_cache,
};
pub use crate::engine::{EntryState, Inspection};
pub use crate::model::error::Error;
pub use crate::model::shed::Shed;
pub use crate::services::bloom::{BloomInfo, BloomState, RebuildProgress};
pub use crate::services::limits::BreakerState;

/// For the code that the macros write. It changes without notice.
#[doc(hidden)]
pub mod __private {
    pub use crate::api::{Receiver, engine_of};
    pub use crate::engine::{Details, Invocation, Missing};
    pub use crate::model::key::{KeyPart, KeyWriter};
    pub use crate::model::policy::{Guard, Policy};
    pub use crate::model::site::{Site, TypeNames};
    pub use crate::support::*;
}
