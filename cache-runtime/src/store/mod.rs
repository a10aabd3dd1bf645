//! Where entries are kept. A store knows bytes and lifetimes, and nothing of what they mean.

mod client;
mod memory;
mod op;
mod redis;
mod reply;

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;

pub(crate) use self::client::Client;
pub(crate) use self::op::{Action, Change, Op, Ops, Publish};
#[cfg(fuzzing)]
pub(crate) use self::redis::parse_url;
pub(crate) use self::reply::{Pending, Reading, Replies, Reply, StoreError, Watch};
use crate::model::{Error, Family, Millis, Settings, coarse_now};

pub(crate) trait Store: Send + Sync {
    fn capabilities(&self) -> Capabilities;

    /// Starts the ops. They take effect whether or not anyone waits for their replies.
    ///
    /// A read follows the writes to its key that were sent before it from the same runtime, unless
    /// the store has to repeat those. Writes have no order among themselves: to get one, wait for
    /// the first reply.
    fn send(&self, ops: Ops) -> Pending;

    /// Deletes every key of the family that exists from the start of the call to its end.
    fn delete_family<'a>(&'a self, family: &'a Family) -> BoxFuture<'a, Result<(), StoreError>>;

    /// Whether an op on this key would be tried now, rather than failed at once.
    fn is_reachable(&self, _key: &[u8]) -> bool {
        true
    }

    /// Whether every key is reachable.
    fn is_healthy(&self) -> bool {
        true
    }

    /// Asks each server how it is. `unexpiring` names the functions whose entries have no TTL.
    fn report<'a>(&'a self, _unexpiring: &'a [&str]) -> BoxFuture<'a, Vec<NodeReport>> {
        Box::pin(async { Vec::new() })
    }

    /// The clock of [`Watch`]es, and so of the near tier's deadlines.
    fn now(&self) -> Millis {
        coarse_now()
    }
}

/// What a store can do beyond reading, deleting and swapping.
#[derive(Clone, Copy)]
pub(crate) struct Capabilities {
    /// It can tell its [`Observer`] when a key that was read changes.
    pub(crate) watch: bool,
    /// It has [`Action::Slice`], [`Action::SetBits`] and [`Action::Publish`].
    pub(crate) bits: bool,
    /// It has [`Store::delete_family`].
    pub(crate) scan: bool,
    /// It answers before [`Store::send`] returns.
    pub(crate) synchronous: bool,
}

/// What a store tells the layers above it.
pub(crate) trait Observer: Send + Sync {
    /// A watched key has been written or deleted.
    fn changed(&self, key: &[u8]);
    /// Any watched key may have changed without notice.
    fn lost_track(&self);
    /// A server answers again, and takes calls once this has finished.
    fn recovering(&self) -> Option<BoxFuture<'static, ()>>;
}

/// What one server says of itself.
pub(crate) struct NodeReport {
    pub(crate) address: String,
    /// `None` if it is out.
    pub(crate) round_trip: Option<Duration>,
    /// Its settings that work against a cache, and what to change.
    pub(crate) advice: Vec<String>,
}

/// Certificates in PEM, as given to the builder.
#[derive(Clone, Default)]
pub(crate) struct Certificates {
    pub(crate) roots: Option<Vec<u8>>,
    /// A certificate chain and its private key.
    pub(crate) identity: Option<(Vec<u8>, Vec<u8>)>,
}

/// Opens the kind of store that the URL names.
pub(crate) async fn open(
    url: &str,
    settings: &Settings,
    certificates: &Certificates,
    observer: Arc<dyn Observer>,
) -> Result<Client, Error> {
    if url.trim().trim_end_matches('/').eq_ignore_ascii_case("memory:") {
        return Ok(embedded(settings, observer));
    }
    Ok(Client::new("redis", redis::open(url, certificates, settings.timeout, observer).await?))
}

pub(crate) fn embedded(settings: &Settings, observer: Arc<dyn Observer>) -> Client {
    Client::new("memory", memory::Memory::new(settings.memory_capacity as u64, observer))
}
