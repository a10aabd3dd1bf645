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
use tokio::time::{Instant, sleep, timeout};

use super::bitmap::Bitmap;
use super::rebuild::{RebuildProgress, Report};
use super::{Bloom, BoxError, LIVE, SCRATCH};
use crate::error::Kind;
use crate::store::{Action, Change, Client, Key, Op, Ops, Publish, Reply, SmallBytes};
use crate::time::{Millis, millis};
use crate::{Cache, Error, key};

/// A stream that yields no chunk in this long has hung, and must not keep the lock.
const STALL: Duration = Duration::from_secs(600);
/// Ids hashed before their bits are set together, so that the memory accesses overlap.
const CHUNK: usize = 1024;
const REPORT_EVERY: u64 = 1 << 17;
/// The lock and the scratch keys live this many leases past their last renewal.
const LEASES: u32 = 3;

pub(super) struct Build<'a> {
    bloom: &'static Bloom,
    cache: &'a Cache,
    /// The layout's digest and this build's id: the lock's value and each scratch key's start.
    stamp: SmallBytes,
    /// The lock, then each shard's scratch key. Empty once they are given up.
    held: Vec<Key>,
}

/// A shard's node as it was before any insert could reach the scratch key. If that node later loses
/// writes, its history changes and the shard's marks no longer match.
struct Origin {
    history: NonZeroU64,
    clock: (Millis, Instant),
}

impl<'a> Build<'a> {
    pub(super) async fn lock(bloom: &'static Bloom, cache: &'a Cache) -> Result<Self, Error> {
        let stamp = [bloom.layout.digest, rand::random()].map(u64::to_be_bytes);
        let stamp = SmallBytes::from(stamp.as_flattened());
        let build = Self { bloom, cache, stamp, held: vec![bloom.lock_key(cache)] };
        build.expect_written(build.store().run(build.create(&build.held[0])).await)?;
        Ok(build)
    }

    pub(super) async fn run<S, T, E>(
        mut self,
        open: impl FnOnce() -> S,
        mut report: Report,
    ) -> Result<RebuildProgress, Error>
    where
        S: Stream<Item = Result<T, E>>,
        T: Serialize,
        E: Into<BoxError>,
    {
        let (bloom, cache, shards) = (self.bloom, self.cache, self.bloom.layout.shards);
        self.held.extend((0..shards).map(|shard| bloom.shard_key(cache, shards, shard, SCRATCH)));
        let mut progress = RebuildProgress::start(bloom);
        let work = async {
            let origins = self.register().await?;
            let bitmap = self.read(open(), &mut progress, &mut report).await?;
            self.publish(&bitmap, &origins, &mut progress, &mut report).await
        };
        let outcome = tokio::select! {
            biased;
            lost = self.keep_alive() => Err(lost),
            outcome = work => outcome,
        };
        cache.0.store.send(self.give_up_keys()).await;
        outcome.map(|()| progress)
    }

    async fn register(&self) -> Result<Vec<Origin>, Error> {
        let look = |key| Op::new(key, Action::Slice { start: 0, len: 1 });
        let mut origins = Vec::new();
        for reply in self.store().send(self.scratch().iter().map(look).collect()).await {
            let reading = reply.into_reading().map_err(Error::unavailable)?;
            let history = reading
                .epoch
                .ok_or_else(|| Error::unavailable("a Bloom filter needs the INFO command"))?;
            origins.push(Origin { history, clock: (reading.now, reading.at) });
        }
        // In two trips, since a redirect could put a deletion after its creation.
        for reply in self.store().send(self.scratch().iter().map(Op::delete).collect()).await {
            self.expect_written(reply)?;
        }
        let creations = self.scratch().iter().map(|key| self.create(key)).collect();
        for reply in self.store().send(creations).await {
            self.expect_written(reply)?;
        }
        Ok(origins)
    }

    async fn read<T: Serialize, E: Into<BoxError>>(
        &self,
        ids: impl Stream<Item = Result<T, E>>,
        progress: &mut RebuildProgress,
        report: &mut Report,
    ) -> Result<Bitmap, Error> {
        let mut bitmap = Bitmap::new(self.bloom.layout);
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
        origins: &[Origin],
        progress: &mut RebuildProgress,
        report: &mut Report,
    ) -> Result<(), Error> {
        let layout = &self.bloom.layout;
        for (shard, (scratch, origin)) in (0..).zip(self.scratch().iter().zip(origins)) {
            let now = origin.clock.0 + origin.clock.1.elapsed().as_millis() as Millis;
            let action = Action::Publish(Box::new(Publish {
                scratch: scratch.clone(),
                expect: self.stamp.clone(),
                bits: bitmap.seal(shard, &self.stamp, now, layout.mark(origin.history)),
                ttl: millis(self.bloom.max_age),
            }));
            let key = self.bloom.shard_key(self.cache, layout.shards, shard, LIVE);
            let published = self.store().run(Op::new(&key, action)).await.into_wrote();
            progress.shards_published += u32::from(published.map_err(Error::unavailable)?);
            report(*progress);
        }
        match progress.shards - progress.shards_published {
            0 => Ok(()),
            lost => Err(Error::unavailable(format!(
                "Redis lost {lost} of the rebuild's scratch keys, so their shards were not replaced"
            ))),
        }
    }

    /// Ends only if the lock is lost.
    async fn keep_alive(&self) -> Error {
        loop {
            sleep(self.cache.0.settings.lease / 3).await;
            // `keep` doubles what it is asked for.
            let renewals = self.held.iter().map(|key| Op::keep(key, &self.stamp, self.life() / 2));
            let mut replies = self.store().send(renewals.collect()).await;
            if let Some(Reply::Wrote(false)) = replies.next() {
                return Error::unavailable("Redis lost the rebuild's lock");
            }
        }
    }

    fn create(&self, key: &Key) -> Op {
        Op::swap(key, &[], Change::set(&self.stamp, self.life()))
    }

    fn expect_written(&self, reply: Reply) -> Result<(), Error> {
        let written = reply.into_wrote().map_err(Error::unavailable)?;
        written.then_some(()).ok_or_else(|| Kind::RebuildRunning(self.bloom.name).into())
    }

    fn give_up_keys(&mut self) -> Ops {
        self.held.drain(..).rev().map(|key| Op::swap(&key, &self.stamp, Change::Delete)).collect()
    }

    fn scratch(&self) -> &[Key] {
        &self.held[1..]
    }

    fn life(&self) -> Millis {
        millis(self.cache.0.settings.lease * LEASES)
    }

    fn store(&self) -> &Client {
        &self.cache.0.store
    }
}

impl Drop for Build<'_> {
    /// For a build that is cancelled, or never run.
    fn drop(&mut self) {
        self.cache.0.store.send(self.give_up_keys());
    }
}
