//! Bloom filters in plain strings, which say "absent" only when they can prove that they are whole.

mod bitmap;
mod build;
mod info;
mod insert;
mod keep;

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use tokio::sync::Semaphore;

pub use self::build::RebuildProgress;
pub(crate) use self::build::{Build, Report};
pub(crate) use self::info::info;
pub use self::info::{BloomInfo, BloomState};
pub(crate) use self::insert::Insert;
pub(crate) use self::keep::keep_built;
use crate::model::filter::LIVE;
use crate::model::filter::layout::{self, BLOCK_LEN};
use crate::model::{Filter, Key, Settings};
use crate::services::invalidation::Invalidator;
use crate::store::{Action, Client, Op, Reply};

pub(crate) type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// How many inserts of cancelled callers may be on their way at once.
const MAX_LATE_INSERTS: u32 = 1024;

/// What one cache needs to use any filter.
pub(crate) struct Filters {
    store: Arc<Client>,
    settings: Arc<Settings>,
    invalidator: Invalidator,
    late_inserts: Arc<Semaphore>,
    /// While a late insert has not been sent once, this process takes no filter at its word.
    unsent_inserts: AtomicUsize,
}

impl Filters {
    pub(crate) fn new(
        store: Arc<Client>,
        settings: Arc<Settings>,
        invalidator: Invalidator,
    ) -> Self {
        let late_inserts = Arc::new(Semaphore::new(MAX_LATE_INSERTS as usize));
        Self { store, settings, invalidator, late_inserts, unsent_inserts: AtomicUsize::new(0) }
    }

    /// The read that answers for an id; `None` if its shard may be about to change.
    pub(crate) fn check(&self, filter: &Filter, id: u128) -> Option<Op> {
        let key = self.shard_key(filter, layout::shard(id, filter.layout.shards), LIVE);
        let action = Action::Slice { start: filter.layout.block(id) as u32, len: BLOCK_LEN as u32 };
        (self.unsent_inserts.load(Ordering::SeqCst) == 0 && !self.invalidator.backlog.covers(&key))
            .then(|| Op::new(&key, action))
    }

    pub(crate) async fn may_contain(&self, filter: &Filter, id: u128) -> bool {
        let Some(check) = self.check(filter, id) else { return true };
        !rules_out(filter, id, self.store.run(check).await)
    }

    pub(crate) async fn finish_late_inserts(&self) {
        let _ = self.late_inserts.acquire_many(MAX_LATE_INSERTS).await;
    }

    fn shard_key(&self, filter: &Filter, shard: u32, suffix: &str) -> Key {
        filter.shard_key(&self.settings.prefix, filter.layout.shards, shard, suffix)
    }
}

/// Whether the reply to a [check](Filters::check) proves the id absent.
pub(crate) fn rules_out(Filter { layout, .. }: &Filter, id: u128, reply: Reply) -> bool {
    let Reply::Read(block) = reply else { return false };
    block.bytes.len() == BLOCK_LEN
        && block.epoch.is_some_and(|epoch| block.bytes.starts_with(&layout.mark(epoch)))
        && layout.bits(id).map(layout::mask).any(|(byte, mask)| block.bytes[byte] & mask == 0)
}
