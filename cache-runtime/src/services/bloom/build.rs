//! Building a filter from a stream of ids, in one process at a time.
//!
//! 1. Take the lock, and create a scratch key for each shard. Inserts now also set bits there.
//! 2. Read the stream into a bitmap in this process.
//! 3. Publish each shard as the bitmap OR its scratch key, if that is still this build's.
//!
//! The lock only saves work. What keeps a shard whole is the check in the last step.

use std::num::NonZeroU64;
use std::pin::pin;
use std::time::Duration;

use futures_util::{Stream, StreamExt, TryStreamExt};
use serde::Serialize;
use tokio::time::{sleep, timeout};

use super::bitmap::Bitmap;
use super::{BoxError, Filters};
use crate::model::filter::{LIVE, SCRATCH};
use crate::model::{Error, Filter, Key, Kind, Millis, SmallBytes, key, millis};
use crate::store::{Action, Change, Op, Ops, Publish, Reading, Reply};

/// A stream that yields no chunk in this long has hung, and must not keep the lock.
const STALL: Duration = Duration::from_secs(600);
/// Ids hashed before their bits are set together, so that the memory accesses overlap.
const CHUNK: usize = 1024;
const REPORT_EVERY: u64 = 1 << 17;
/// The lock and the scratch keys live this many leases past their last renewal.
const LEASES: u32 = 3;

pub(crate) type Report = Box<dyn FnMut(RebuildProgress) + Send>;

/// How far a rebuild has got.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct RebuildProgress {
    /// Ids read from the stream.
    pub ids: u64,
    /// Shards that have gone live.
    pub shards_published: u32,
    /// Shards in all.
    pub shards: u32,
}

impl RebuildProgress {
    pub(crate) fn start(filter: &Filter) -> Self {
        Self { shards: filter.layout.shards, ..Self::default() }
    }
}

pub(crate) struct Build<'a> {
    filter: &'static Filter,
    filters: &'a Filters,
    /// The layout's digest and this build's id: the lock's value and each scratch key's start.
    stamp: SmallBytes,
    /// The lock, then each shard's scratch key. Empty once they are given up.
    held: Vec<Key>,
}

impl<'a> Build<'a> {
    pub(crate) async fn lock(filter: &'static Filter, filters: &'a Filters) -> Result<Self, Error> {
        let stamp = [filter.layout.digest, rand::random()].map(u64::to_be_bytes);
        let stamp = SmallBytes::from(stamp.as_flattened());
        let build =
            Self { filter, filters, stamp, held: vec![filter.lock_key(&filters.settings.prefix)] };
        build.expect_written(build.filters.store.run(build.create(&build.held[0])).await)?;
        Ok(build)
    }

    pub(crate) async fn run<S, T, E>(
        mut self,
        open: impl FnOnce() -> S,
        mut report: Report,
    ) -> Result<RebuildProgress, Error>
    where
        S: Stream<Item = Result<T, E>>,
        T: Serialize,
        E: Into<BoxError>,
    {
        let (filter, filters, shards) = (self.filter, self.filters, self.filter.layout.shards);
        self.held.extend((0..shards).map(|shard| filters.shard_key(filter, shard, SCRATCH)));
        let mut progress = RebuildProgress::start(filter);
        let work = async {
            let baselines = self.register().await?;
            let bitmap = self.read(open(), &mut progress, &mut report).await?;
            self.publish(&bitmap, &baselines, &mut progress, &mut report).await
        };
        let outcome = tokio::select! {
            biased;
            lost = self.keep_alive() => Err(lost),
            outcome = work => outcome,
        };
        filters.store.send(self.give_up_keys()).await;
        outcome.map(|()| progress)
    }

    /// Returns a reading of each shard's server from before any insert could reach the scratch key.
    /// If that server later loses writes, its epoch changes and the shard's marks no longer match.
    async fn register(&self) -> Result<Vec<(NonZeroU64, Reading)>, Error> {
        let look = |key| Op::new(key, Action::Slice { start: 0, len: 1 });
        let mut baselines = Vec::new();
        for reply in self.filters.store.send(self.scratch().iter().map(look).collect()).await {
            let reading = reply.into_reading().map_err(Error::unavailable)?;
            let epoch = reading
                .epoch
                .ok_or_else(|| Error::unavailable("a Bloom filter needs to know when the store has lost writes: on Redis, allow INFO"))?;
            baselines.push((epoch, reading));
        }
        // In two trips, since writes have no order among themselves.
        for reply in self.filters.store.send(self.scratch().iter().map(Op::delete).collect()).await
        {
            self.expect_written(reply)?;
        }
        let creations = self.scratch().iter().map(|key| self.create(key)).collect();
        for reply in self.filters.store.send(creations).await {
            self.expect_written(reply)?;
        }
        Ok(baselines)
    }

    async fn read<T: Serialize, E: Into<BoxError>>(
        &self,
        ids: impl Stream<Item = Result<T, E>>,
        progress: &mut RebuildProgress,
        report: &mut Report,
    ) -> Result<Bitmap, Error> {
        let mut bitmap = Bitmap::new(self.filter.layout);
        let hash = |id: Result<T, E>| {
            key::id_hash(&id.map_err(|error| Kind::Ids(error.into()))?).map_err(Error::misuse)
        };
        let mut chunks = pin!(ids.map(hash).try_chunks(CHUNK).map_err(|failure| failure.1));
        let stalled = |_| Kind::Ids(format!("it stood still for {STALL:?}").into());
        while let Some(chunk) = timeout(STALL, chunks.try_next()).await.map_err(stalled)?? {
            bitmap.add(&chunk);
            progress.ids += chunk.len() as u64;
            if progress.ids.is_multiple_of(REPORT_EVERY) {
                report(*progress);
            }
            // A stream that is always ready must not starve the renewals, or anyone else.
            tokio::task::yield_now().await;
        }
        Ok(bitmap)
    }

    /// A shard whose scratch key was lost is skipped, and the others still go live.
    async fn publish(
        &self,
        bitmap: &Bitmap,
        baselines: &[(NonZeroU64, Reading)],
        progress: &mut RebuildProgress,
        report: &mut Report,
    ) -> Result<(), Error> {
        let layout = &self.filter.layout;
        for (shard, (scratch, (epoch, then))) in (0..).zip(self.scratch().iter().zip(baselines)) {
            let now = then.now + then.at.elapsed().as_millis() as Millis;
            let action = Action::Publish(Box::new(Publish {
                scratch: scratch.clone(),
                expect: self.stamp.clone(),
                bits: bitmap.seal(shard, &self.stamp, now, layout.mark(*epoch)),
                ttl: millis(self.filter.max_age),
            }));
            let key = self.filters.shard_key(self.filter, shard, LIVE);
            let published = self.filters.store.run(Op::new(&key, action)).await.into_wrote();
            progress.shards_published += u32::from(published.map_err(Error::unavailable)?);
            report(*progress);
        }
        match progress.shards - progress.shards_published {
            0 => Ok(()),
            lost => Err(Error::unavailable(format!(
                "the store lost {lost} of the rebuild's scratch keys, so their shards were not replaced"
            ))),
        }
    }

    /// Ends only if the lock is lost.
    async fn keep_alive(&self) -> Error {
        loop {
            sleep(self.filters.settings.lease / 3).await;
            // `keep` doubles what it is asked for.
            let renewals = self.held.iter().map(|key| Op::keep(key, &self.stamp, self.life() / 2));
            let mut replies = self.filters.store.send(renewals.collect()).await;
            if let Some(Reply::Wrote(false)) = replies.next() {
                return Error::unavailable("the store lost the rebuild's lock");
            }
        }
    }

    fn create(&self, key: &Key) -> Op {
        Op::swap(key, &[], Change::set(&self.stamp, self.life()))
    }

    fn expect_written(&self, reply: Reply) -> Result<(), Error> {
        let written = reply.into_wrote().map_err(Error::unavailable)?;
        written.then_some(()).ok_or_else(|| Kind::RebuildRunning(self.filter.name).into())
    }

    fn give_up_keys(&mut self) -> Ops {
        self.held.drain(..).rev().map(|key| Op::swap(&key, &self.stamp, Change::Delete)).collect()
    }

    fn scratch(&self) -> &[Key] {
        &self.held[1..]
    }

    fn life(&self) -> Millis {
        millis(self.filters.settings.lease * LEASES)
    }
}

impl Drop for Build<'_> {
    /// For a build that is cancelled, or never run.
    fn drop(&mut self) {
        self.filters.store.send(self.give_up_keys());
    }
}
