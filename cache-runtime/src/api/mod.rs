//! What users call.

mod bloom;
mod builder;
mod cache;
mod context;
mod entries;
mod health;
mod scope;
mod stats;

pub use self::bloom::{Bloom, BloomOn, KeptBuilt, Rebuild};
pub use self::builder::CacheBuilder;
pub use self::cache::{Cache, SimulatedOutage, engine_of};
pub use self::context::{bypass, in_transaction, with_cache};
pub use self::entries::{inspect, invalidate, invalidate_all, put, refresh};
pub use self::health::{Health, NodeHealth};
pub use self::scope::{CacheScope, Receiver};
pub use self::stats::{NameStats, NotStored, Sheds, Stats};
