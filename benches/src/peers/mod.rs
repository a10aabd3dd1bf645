//! The contenders, behind one interface that boxes nothing.

mod amalgam;
mod cached;
mod cachekit;
pub mod hand;
mod multi_tier;
pub mod ours;

use std::time::Duration;

use anyhow::{Result, bail};

pub use self::amalgam::Amalgam;
pub use self::cached::Cached;
pub use self::cachekit::Cachekit;
pub use self::hand::{Hand, HandFilter};
pub use self::multi_tier::MultiTier;
pub use self::ours::Ours;
use crate::values::{User, Value};

pub const HAND: &str = "hand-written";
pub const OURS: &str = "ours";

const TTL: Duration = Duration::from_secs(300);
/// In entries: room for every key of any scenario that has an in-process tier.
const NEAR_CAPACITY: usize = 20_000;

/// A cache in front of the origin.
pub trait Client: Send + Sync + 'static {
    type Value: Value;

    fn get(&self, id: u64) -> impl Future<Output = Result<Self::Value>> + Send;

    fn invalidate(&self, _id: u64) -> impl Future<Output = Result<()>> + Send {
        async { bail!("not set up for writes") }
    }

    /// Stops background work that would otherwise run on into the next trial.
    fn close(&self) -> impl Future<Output = Result<()>> {
        async { Ok(()) }
    }
}

/// What a contender is set up for.
#[derive(Clone, Copy, PartialEq)]
pub enum Setup {
    /// With its in-process tier.
    NearHits,
    /// Without it, so that every call reads Redis.
    RedisHits,
    /// With the strongest protection from a stampede that it has.
    Misses,
}

/// A contender in the headline scenarios.
pub trait Peer: Client<Value = User> + Sized {
    const NAME: &str;

    async fn connect(url: &str, setup: Setup) -> Result<Self>;
}
