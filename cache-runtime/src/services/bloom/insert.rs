//! Adding ids, or else dropping the shards that would deny them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::Filters;
use crate::model::filter::layout::{SHARD_COUNTS, shard};
use crate::model::filter::{LIVE, SCRATCH, shard_of_scratch};
use crate::model::{Error, Filter, Key, background};
use crate::services::invalidation::{COMMIT_DELAY, Invalidation};
use crate::store::{Action, Op, Ops};

const IDS_PER_TRIP: usize = 10_000;
/// Keeps one op short.
const BITS_PER_OP: usize = 1024;
/// A transaction that inserts more ids than this drops their shards instead.
const MAX_DEFERRED: usize = 1 << 22;

/// Ids that the filter must learn of. If this is dropped before it is flushed, they are sent late.
pub(crate) struct Insert {
    filter: &'static Filter,
    filters: Arc<Filters>,
    pub(crate) ids: Vec<u128>,
    /// Of the shards that could not be given their ids.
    deletion: Invalidation,
    late: bool,
}

impl Insert {
    pub(crate) fn new(filter: &'static Filter, filters: &Arc<Filters>, ids: Vec<u128>) -> Self {
        let deletion = filters.invalidator.start();
        Self { filter, filters: filters.clone(), ids, deletion, late: false }
    }

    /// Adds this to a transaction's inserts.
    pub(crate) fn merge_into(mut self, all: &mut Vec<Self>) {
        // If the transaction is dropped, its commit may still be on its way.
        self.deletion.maybe_uncommitted = true;
        let Some(same) = all.iter_mut().find(|other| {
            std::ptr::eq(other.filter, self.filter) && Arc::ptr_eq(&other.filters, &self.filters)
        }) else {
            return all.push(self);
        };
        same.ids.append(&mut self.ids);
        if same.ids.len() > MAX_DEFERRED {
            same.drop_shards_instead();
        }
    }

    pub(crate) async fn flush(mut self) -> Result<(), Error> {
        self.deletion.maybe_uncommitted = false;
        while !self.ids.is_empty() {
            let rest = self.ids.len().saturating_sub(IDS_PER_TRIP);
            // Once the scratch keys have answered, a rebuild either merges the bits, or has
            // published before the second trip, or has yet to read the row from the database.
            for suffix in [SCRATCH, LIVE] {
                self.send(self.ops(&self.ids[rest..], suffix)).await;
            }
            self.ids.truncate(rest);
        }
        std::mem::replace(&mut self.deletion, self.filters.invalidator.start()).flush().await
    }

    /// A key that fails is to be deleted, and so is the shard that it could become.
    async fn send(&mut self, ops: Ops) {
        let keys: Vec<_> = ops.iter().map(|op| op.key.clone()).collect();
        for (key, reply) in keys.into_iter().zip(self.filters.store.send(ops).await) {
            if reply.into_wrote().is_err() {
                let shard = shard_of_scratch(&self.filters.settings.prefix, &key);
                self.deletion.targets.keys.extend(shard.into_iter().chain([key]));
            }
        }
    }

    fn ops(&self, ids: &[u128], suffix: &str) -> Ops {
        let layout = &self.filter.layout;
        let mut bits = BTreeMap::<_, Vec<u32>>::new();
        for &id in ids {
            let block = 8 * layout.block(id) as u32;
            let in_shard = bits.entry(shard(id, layout.shards)).or_default();
            in_shard.extend(layout.bits(id).map(|bit| block + bit));
        }
        let mut ops = Ops::new();
        for (shard, bits) in bits {
            let key = self.key((layout.shards, shard), suffix);
            ops.extend(bits.chunks(BITS_PER_OP).map(|bits| {
                let expect = layout.digest.to_be_bytes();
                Op::new(&key, Action::SetBits { expect, bits: bits.into() })
            }));
        }
        // A build of the program with other parameters may have a filter of the same name.
        let foreign = shards_of(ids).into_iter().filter(|(shards, _)| *shards != layout.shards);
        ops.extend(foreign.map(|shard| Op::delete(&self.key(shard, suffix))));
        ops
    }

    fn key(&self, (shards, shard): (u32, u32), suffix: &str) -> Key {
        self.filter.shard_key(&self.filters.settings.prefix, shards, shard, suffix)
    }

    fn drop_shards_instead(&mut self) {
        for shard in shards_of(&std::mem::take(&mut self.ids)) {
            let keys = [SCRATCH, LIVE].map(|suffix| self.key(shard, suffix));
            self.deletion.targets.keys.extend(keys);
        }
    }
}

impl Drop for Insert {
    /// Dropping the shards would always be safe, but then a few cancelled requests could switch a
    /// filter off. So the ids are sent now, and again once the commit has had time to land: a
    /// rebuild that begins in between may miss the row.
    fn drop(&mut self) {
        let may_be_late = !self.late && (1..=IDS_PER_TRIP).contains(&self.ids.len());
        let room = may_be_late.then(|| self.filters.late_inserts.clone().try_acquire_owned());
        let Some(Ok(room)) = room else { return self.drop_shards_instead() };
        let [first, second] = [(); 2].map(|()| {
            let mut copy = Self::new(self.filter, &self.filters, self.ids.clone());
            copy.late = true;
            copy
        });
        self.filters.unsent_inserts.fetch_add(1, Ordering::SeqCst);
        background::spawn(async move {
            // What fails is queued.
            let _ = first.flush().await;
            second.filters.unsent_inserts.fetch_sub(1, Ordering::SeqCst);
            tokio::time::sleep(COMMIT_DELAY).await;
            let _ = second.flush().await;
            drop(room);
        });
    }
}

/// Each id's shard under every possible number of shards.
fn shards_of(ids: &[u128]) -> BTreeSet<(u32, u32)> {
    ids.iter().flat_map(|&id| SHARD_COUNTS.map(|shards| (shards, shard(id, shards)))).collect()
}
