//! Building a filter from a stream of ids, in one process at a time.
//!
//! 1. Take the lock, and create a scratch key for each shard. Inserts now also set bits there.
//! 2. Read the stream into a bitmap in this process.
//! 3. Publish each shard as the bitmap OR its scratch key, if that is still this build's.

use std::error::Error as StdError;
use std::fmt;
use std::num::NonZeroU64;
use std::pin::{Pin, pin};
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::BufMut;
use futures_util::future::BoxFuture;
use futures_util::{Stream, StreamExt};
use serde::Serialize;
use tokio::time::{Instant, sleep};

use super::layout::{BLOCK_LEN, HEADER_LEN, MARK_LEN, mask, shard};
use super::{Bloom, BloomOn, BloomState, LIVE, SCRATCH};
use crate::error::Kind;
use crate::store::{Action, Change, Key, Op, Ops, Prefix, Publish, Reading};
use crate::time::{Millis, Throttle, millis};
use crate::{Cache, Error, key};

type BoxError = Box<dyn StdError + Send + Sync>;
type Building<'a> = BoxFuture<'a, Result<RebuildProgress, Error>>;
type Report = Box<dyn FnMut(RebuildProgress) + Send>;

/// Ids hashed before their bits are set together, so that the memory accesses overlap.
const CHUNK: usize = 1024;
const REPORT_EVERY: u64 = 1 << 17;
/// The lock and the scratch keys live this many leases past their last renewal.
const LEASES: u32 = 3;
/// How often `keep_built` looks at the filter, at the least.
const CHECK_INTERVAL: Duration = Duration::from_secs(1);
/// After a rebuild, `keep_built` rests this many times as long as it took. A filter that keeps
/// being lost then costs the database a bounded share of its time.
const REST: u32 = 10;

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

/// A rebuild that starts when it is awaited. See [`Bloom::rebuild`].
///
/// It fails if the stream does, if Redis is [unavailable](Error::is_unavailable) or loses a key of
/// the build, or if [another is running](Error::is_rebuild_running). No partial shard goes live.
///
/// ```
/// # use cache_runtime::{Bloom, Cache};
/// static IDS: Bloom = Bloom::new("ids", 1000, 0.01);
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), cache_runtime::Error> {
/// # Cache::memory().install()?;
/// let ids = || futures_util::stream::iter((0..1000).map(Ok::<u32, std::io::Error>));
/// let done = IDS.rebuild(ids).on_progress(|progress| println!("{} ids", progress.ids)).await?;
/// assert_eq!(done.ids, 1000);
/// # Ok(()) }
/// ```
#[must_use = "a rebuild does nothing until it is awaited"]
pub struct Rebuild<'a> {
    start: Option<Box<dyn FnOnce(Report) -> Building<'a> + Send + 'a>>,
    report: Option<Report>,
    running: Option<Building<'a>>,
}

impl<'a> Rebuild<'a> {
    pub(super) fn new<S, T, E>(
        filter: impl FnOnce() -> BloomOn + Send + 'a,
        open: impl FnOnce() -> S + Send + 'a,
    ) -> Self
    where
        S: Stream<Item = Result<T, E>> + Send + 'a,
        T: Serialize + 'a,
        E: Into<BoxError> + 'a,
    {
        let start = move |report| -> Building<'a> {
            Box::pin(async move { filter().build(open, report).await })
        };
        Self { start: Some(Box::new(start)), report: None, running: None }
    }

    /// Calls `report` after every 131,072 ids and after every shard.
    pub fn on_progress(mut self, report: impl FnMut(RebuildProgress) + Send + 'static) -> Self {
        self.report = Some(Box::new(report));
        self
    }
}

impl Future for Rebuild<'_> {
    type Output = Result<RebuildProgress, Error>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        if let Some(start) = self.start.take() {
            let report = self.report.take().unwrap_or_else(|| Box::new(drop));
            self.running = Some(start(report));
        }
        self.running.as_mut().map_or(Poll::Pending, |running| running.as_mut().poll(cx))
    }
}

impl fmt::Debug for Rebuild<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Rebuild").finish_non_exhaustive()
    }
}

/// The task that [`Bloom::keep_built`] started. It runs on when this is dropped.
#[derive(Debug)]
pub struct KeptBuilt(tokio::task::AbortHandle);

impl KeptBuilt {
    /// Stops the task, and any rebuild that it is in.
    pub fn stop(self) {
        self.0.abort();
    }
}

impl BloomOn {
    /// See [`Bloom::keep_built`].
    ///
    /// # Panics
    /// Outside a Tokio runtime.
    pub fn keep_built<F, S, T, E>(&self, mut open: F) -> KeptBuilt
    where
        F: FnMut() -> S + Send + 'static,
        S: Stream<Item = Result<T, E>> + Send,
        T: Serialize,
        E: Into<BoxError>,
    {
        let (filter, warnings) = (self.clone(), Throttle::default());
        let interval =
            CHECK_INTERVAL.min(self.bloom.max_age / 10) * (1 + self.bloom.layout.shards / 64);
        let task = tokio::spawn(async move {
            while filter.cache.is_some() {
                let mut rest = interval;
                if filter.needs_rebuild().await {
                    let began = Instant::now();
                    match filter.build(&mut open, Box::new(drop)).await {
                        Err(error) if !error.is_rebuild_running() && warnings.admits() => {
                            tracing::warn!(filter = filter.bloom.name, %error, "cannot rebuild a Bloom filter");
                        }
                        _ => {
                            rest = rest.max((began.elapsed() * REST).min(filter.bloom.max_age / 4))
                        }
                    }
                }
                sleep(rest).await;
            }
        });
        KeptBuilt(task.abort_handle())
    }

    async fn needs_rebuild(&self) -> bool {
        self.survey(0).await.is_ok_and(|info| {
            !info.rebuilding
                && (info.state != BloomState::Complete || info.age > Some(self.bloom.max_age / 2))
        })
    }

    async fn build<S, T, E>(
        &self,
        open: impl FnOnce() -> S,
        mut report: Report,
    ) -> Result<RebuildProgress, Error>
    where
        S: Stream<Item = Result<T, E>>,
        T: Serialize,
        E: Into<BoxError>,
    {
        let mut progress =
            RebuildProgress { shards: self.bloom.layout.shards, ..Default::default() };
        let Some(cache) = &self.cache else { return Ok(progress) };
        let build = Build::lock(self.bloom, cache).await?;
        let work = async {
            let origins = build.register().await?;
            let bitmap = build.read(open(), &mut progress, &mut report).await?;
            build.publish(bitmap, &origins, &mut progress, &mut report).await
        };
        let outcome = tokio::select! {
            biased;
            lost = build.keep_alive() => Err(lost),
            outcome = work => outcome,
        };
        cache.0.store.ask(build.clean_up()).await;
        outcome.map(|()| progress)
    }
}

impl Bloom {
    pub(super) fn lock_key(&self, cache: &Cache) -> Key {
        self.key(cache, &["lock"], "")
    }
}

struct Build<'a> {
    bloom: &'static Bloom,
    cache: &'a Cache,
    /// The layout's digest and this build's id: the lock's value and each scratch key's start.
    stamp: Prefix,
    lock: Key,
    scratch: Vec<Key>,
}

impl<'a> Build<'a> {
    async fn lock(bloom: &'static Bloom, cache: &'a Cache) -> Result<Self, Error> {
        let layout = &bloom.layout;
        let stamp =
            [layout.digest, rand::random()].iter().flat_map(|word| word.to_be_bytes()).collect();
        let scratch = (0..layout.shards)
            .map(|shard| bloom.shard_key(cache, layout.shards, shard, SCRATCH))
            .collect();
        let build = Self { bloom, cache, stamp, lock: bloom.lock_key(cache), scratch };
        let take = Op::swap(&build.lock, &[], Change::set(&build.stamp, build.life()));
        match cache.0.store.run(take).await.into_wrote().map_err(Error::unavailable)? {
            true => Ok(build),
            false => Err(Kind::RebuildRunning(bloom.name).into()),
        }
    }

    fn life(&self) -> Millis {
        millis(self.cache.0.settings.lease * LEASES)
    }

    /// Returns each shard's node as it was before any insert could reach the scratch key. If that
    /// node later loses writes, its history changes and the shard's marks no longer match.
    async fn register(&self) -> Result<Vec<(NonZeroU64, Reading)>, Error> {
        let store = &self.cache.0.store;
        let mut origins = Vec::new();
        let look = |key| Op::new(key, Action::Slice { start: 0, len: 1 });
        for reply in store.ask(self.scratch.iter().map(look).collect()).await {
            let reading = reply.into_reading().map_err(Error::unavailable)?;
            let history = reading
                .history
                .ok_or_else(|| Error::unavailable("a Bloom filter needs the INFO command"))?;
            origins.push((history, reading));
        }
        let create =
            |key| [Op::delete(key), Op::swap(key, &[], Change::set(&self.stamp, self.life()))];
        for reply in store.ask(self.scratch.iter().flat_map(create).collect()).await {
            reply
                .into_wrote()
                .map_err(Error::unavailable)?
                .then_some(())
                .ok_or(Kind::RebuildRunning(self.bloom.name))?;
        }
        Ok(origins)
    }

    /// Ends only if the lock is lost.
    async fn keep_alive(&self) -> Error {
        loop {
            sleep(self.cache.0.settings.lease / 3).await;
            let keys = std::iter::once(&self.lock).chain(&self.scratch);
            // `keep` doubles what it is asked for.
            let mut replies = self
                .cache
                .0
                .store
                .ask(keys.map(|key| Op::keep(key, &self.stamp, self.life() / 2)).collect())
                .await;
            if let Ok(false) = replies.swap_remove(0).into_wrote() {
                return Error::unavailable("Redis lost the rebuild's lock");
            }
        }
    }

    async fn read<T: Serialize, E: Into<BoxError>>(
        &self,
        ids: impl Stream<Item = Result<T, E>>,
        progress: &mut RebuildProgress,
        report: &mut Report,
    ) -> Result<Vec<u8>, Error> {
        let layout = &self.bloom.layout;
        let mut bitmap = vec![0; layout.shards as usize * layout.shard_len()];
        let hash = |id: Result<T, E>| {
            key::id_hash(&id.map_err(|error| Kind::Ids(error.into()))?).map_err(Error::misuse)
        };
        let mut chunks = pin!(ids.map(hash).chunks(CHUNK));
        while let Some(chunk) = chunks.next().await {
            for id in chunk {
                let id = id?;
                let block =
                    shard(id, layout.shards) as usize * layout.shard_len() + layout.block(id);
                layout.bits(id).map(mask).for_each(|(byte, mask)| bitmap[block + byte] |= mask);
                progress.ids += 1;
            }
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
        mut bitmap: Vec<u8>,
        origins: &[(NonZeroU64, Reading)],
        progress: &mut RebuildProgress,
        report: &mut Report,
    ) -> Result<(), Error> {
        let layout = &self.bloom.layout;
        for (shard, (bits, (history, origin))) in
            bitmap.chunks_exact_mut(layout.shard_len()).zip(origins).enumerate()
        {
            let (mut header, blocks) = bits.split_at_mut(HEADER_LEN);
            header.put_slice(&self.stamp);
            header.put_u64(origin.now + origin.at.elapsed().as_millis() as Millis);
            let mark = layout.mark(*history);
            blocks
                .chunks_exact_mut(BLOCK_LEN)
                .for_each(|block| block[..MARK_LEN].copy_from_slice(&mark));

            let (scratch, expect, ttl) =
                (self.scratch[shard].clone(), self.stamp.clone(), millis(self.bloom.max_age));
            let action = Action::Publish(Box::new(Publish {
                scratch,
                expect,
                bits: bytes::Bytes::copy_from_slice(bits),
                ttl,
            }));
            let key = self.bloom.shard_key(self.cache, layout.shards, shard as u32, LIVE);
            let published = self
                .cache
                .0
                .store
                .run(Op { key, action })
                .await
                .into_wrote()
                .map_err(Error::unavailable)?;
            progress.shards_published += u32::from(published);
            report(*progress);
        }
        match progress.shards - progress.shards_published {
            0 => Ok(()),
            lost => Err(Error::unavailable(format!(
                "Redis lost {lost} of the rebuild's scratch keys, so their shards were not replaced"
            ))),
        }
    }

    fn clean_up(&self) -> Ops {
        self.scratch
            .iter()
            .chain([&self.lock])
            .map(|key| Op::swap(key, &self.stamp, Change::Delete))
            .collect()
    }
}

impl Drop for Build<'_> {
    /// For a rebuild that is cancelled. After a normal end nothing matches.
    fn drop(&mut self) {
        self.cache.0.store.send(self.clean_up());
    }
}
