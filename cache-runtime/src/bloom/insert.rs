//! Adding ids, or else dropping the shards that would deny them.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::layout::{SHARD_COUNTS, shard};
use super::{Bloom, BloomOn, LIVE, SCRATCH, late, shard_of_scratch};
use crate::context::Context;
use crate::invalidation::Owed;
use crate::store::{Action, Op, Ops, SmallBytes};
use crate::{Cache, Error, key};

const IDS_PER_TRIP: usize = 10_000;
/// Keeps one script short.
const BITS_PER_OP: usize = 1024;
/// A transaction that inserts more ids than this drops their shards instead.
const MAX_DEFERRED: usize = 1 << 22;

/// Ids that the filter must learn of. If this is dropped undelivered, they are sent late.
pub(crate) struct Insert {
    bloom: &'static Bloom,
    cache: Cache,
    ids: Vec<u128>,
    owed: Owed,
    late: bool,
}

impl BloomOn {
    /// See [`Bloom::insert`].
    ///
    /// # Errors
    /// As there.
    pub async fn insert<T: Serialize + ?Sized>(&self, id: &T) -> Result<(), Error> {
        self.insert_all([id]).await
    }

    /// See [`Bloom::insert_all`].
    ///
    /// # Errors
    /// As there.
    pub async fn insert_all(&self, ids: impl IntoIterator<Item: Serialize>) -> Result<(), Error> {
        let Some(cache) = &self.cache else { return Ok(()) };
        let mut insert = Insert::new(self.bloom, cache, Vec::new(), false);
        let mut hashed = Ok(());
        for id in ids {
            match key::id_hash(&id) {
                Ok(id) => insert.ids.push(id),
                Err(error) => hashed = Err(Error::misuse(error)),
            }
        }
        match Context::with(|context| context.transaction.clone()) {
            Some(transaction) => transaction.defer_insert(insert),
            None => insert.deliver().await?,
        }
        hashed
    }
}

impl Insert {
    fn new(bloom: &'static Bloom, cache: &Cache, ids: Vec<u128>, late: bool) -> Self {
        Self { bloom, cache: cache.clone(), ids, owed: Owed::new(cache), late }
    }

    /// Adds this to a transaction's inserts.
    pub(crate) fn join(mut self, all: &mut Vec<Self>) {
        // If the transaction is dropped, its commit may still be on its way.
        self.owed.unsure = true;
        let Some(twin) = all.iter_mut().find(|other| {
            std::ptr::eq(other.bloom, self.bloom) && other.cache.id() == self.cache.id()
        }) else {
            return all.push(self);
        };
        twin.ids.append(&mut self.ids);
        if twin.ids.len() > MAX_DEFERRED {
            twin.drop_shards_instead();
        }
    }

    pub(crate) async fn deliver(mut self) -> Result<(), Error> {
        self.owed.unsure = false;
        while !self.ids.is_empty() {
            let rest = self.ids.len().saturating_sub(IDS_PER_TRIP);
            // Once the scratch keys have answered, a rebuild either merges the bits, or has
            // published before the second trip, or has yet to read the row from the database.
            for suffix in [SCRATCH, LIVE] {
                self.send(self.ops(&self.ids[rest..], suffix)).await;
            }
            self.ids.truncate(rest);
        }
        std::mem::replace(&mut self.owed, Owed::new(&self.cache)).discharge().await
    }

    /// Owes the deletion of each key that fails, and of the shard that it could become.
    async fn send(&mut self, ops: Ops) {
        let keys: Vec<_> = ops.iter().map(|op| op.key.clone()).collect();
        for (key, reply) in keys.into_iter().zip(self.cache.0.store.send(ops).await) {
            if reply.into_wrote().is_err() {
                self.owed.targets.keys.extend(shard_of_scratch(self.cache.prefix(), &key));
                self.owed.targets.keys.insert(key);
            }
        }
    }

    fn ops(&self, ids: &[u128], suffix: &str) -> Ops {
        let layout = &self.bloom.layout;
        let key = |shards, shard| self.bloom.shard_key(&self.cache, shards, shard, suffix);
        let mut bits = BTreeMap::<_, Vec<u32>>::new();
        for &id in ids {
            let block = 8 * layout.block(id) as u32;
            bits.entry(shard(id, layout.shards))
                .or_default()
                .extend(layout.bits(id).map(|bit| block + bit));
        }
        let mut ops = Ops::new();
        for (shard, bits) in bits {
            let key = key(layout.shards, shard);
            ops.extend(bits.chunks(BITS_PER_OP).map(|bits| {
                let expect = SmallBytes::from(&layout.digest.to_be_bytes());
                Op::new(&key, Action::SetBits { expect, bits: bits.to_vec() })
            }));
        }
        // A build of the program with other parameters may have a filter of the same name.
        let foreign = shards_of(ids).into_iter().filter(|(shards, _)| *shards != layout.shards);
        ops.extend(foreign.map(|(shards, shard)| Op::delete(&key(shards, shard))));
        ops
    }

    fn drop_shards_instead(&mut self) {
        for (shards, shard) in shards_of(&std::mem::take(&mut self.ids)) {
            let keys = [SCRATCH, LIVE]
                .map(|suffix| self.bloom.shard_key(&self.cache, shards, shard, suffix));
            self.owed.targets.keys.extend(keys);
        }
    }
}

impl Drop for Insert {
    fn drop(&mut self) {
        let copy = || Self::new(self.bloom, &self.cache, self.ids.clone(), true);
        let may_be_late = !self.late && (1..=late::MAX_IDS).contains(&self.ids.len());
        if !(may_be_late && self.cache.0.late_inserts.adopt(copy)) {
            self.drop_shards_instead();
        }
    }
}

/// Each id's shard under every possible number of shards.
fn shards_of(ids: &[u128]) -> BTreeSet<(u32, u32)> {
    ids.iter().flat_map(|&id| SHARD_COUNTS.map(|shards| (shards, shard(id, shards)))).collect()
}
