//! The embedded store: a map in this process, within a budget of bytes.

use std::num::NonZeroU64;
use std::sync::Arc;

use bytes::{Bytes, BytesMut};
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use quick_cache::sync::{Cache, DefaultLifecycle, EntryAction};
use quick_cache::{DefaultHashBuilder, OptionsBuilder, Weighter};
use tokio::time::Instant;

use super::{
    Action, Capabilities, Change, Observer, Op, Ops, Pending, Publish, Reading, Reply, Store,
    StoreError, Watch,
};
use crate::model::{Family, Key, Millis};

/// What an item costs beyond its key and bytes: table slots and allocation headers.
const OVERHEAD: u64 = 160;
/// An item must fit in one shard, so only large stores are split.
const SHARD_BYTES: u64 = 32 << 20;
/// Keeps the clock positive when it is read from a runtime whose time is paused.
const ORIGIN: Millis = 1 << 40;

#[derive(Clone)]
struct Stored {
    bytes: Bytes,
    expires: Option<Millis>,
}

#[derive(Clone)]
struct BySize;

impl Weighter<Key, Stored> for BySize {
    fn weight(&self, key: &Key, item: &Stored) -> u64 {
        OVERHEAD + (key.len() + item.bytes.len()) as u64
    }
}

pub(super) struct Memory {
    items: Cache<Key, Stored, BySize>,
    /// Makes each check-then-write atomic. Reads do not take it.
    writing: Mutex<()>,
    started: Instant,
    watch: Arc<Watch>,
    observer: Arc<dyn Observer>,
}

impl Store for Memory {
    fn capabilities(&self) -> Capabilities {
        Capabilities { watch: true, bits: true, scan: true, synchronous: true }
    }

    fn send(&self, ops: Ops) -> Pending {
        ops.into_iter().map(|Op { key, action }| self.apply(&key, action)).collect()
    }

    fn delete_family<'a>(&'a self, family: &'a Family) -> BoxFuture<'a, Result<(), StoreError>> {
        let _writing = self.writing.lock();
        self.items.retain(|key, _| !family.contains(key));
        Box::pin(async { Ok(()) })
    }

    /// Follows Tokio's clock, so that a test can pause and advance it.
    fn now(&self) -> Millis {
        self.time_at(Instant::now())
    }
}

impl Memory {
    pub(super) fn new(capacity: u64, observer: Arc<dyn Observer>) -> Self {
        let estimated_items = (capacity / 1024).clamp(64, 1 << 22) as usize;
        let options = OptionsBuilder::new()
            .weight_capacity(capacity)
            .estimated_items_capacity(estimated_items)
            .shards((capacity / SHARD_BYTES).clamp(1, 64) as usize)
            .build()
            .expect("both capacities are set");
        let hasher = DefaultHashBuilder::default();
        let watch = Arc::<Watch>::default();
        watch.hold_until(Millis::MAX);
        Self {
            items: Cache::with_options(options, BySize, hasher, DefaultLifecycle::default()),
            writing: Mutex::new(()),
            started: Instant::now(),
            watch,
            observer,
        }
    }

    fn time_at(&self, now: Instant) -> Millis {
        match now.checked_duration_since(self.started) {
            Some(ahead) => ORIGIN + ahead.as_millis() as Millis,
            None => ORIGIN.saturating_sub((self.started - now).as_millis() as Millis),
        }
    }

    fn apply(&self, key: &Key, action: Action) -> Reply {
        let at = Instant::now();
        let now = self.time_at(at);
        let read = |bytes, watch: bool| {
            let watch = watch.then(|| self.watch.clone());
            Reply::Read(Reading { bytes, now, at, epoch: Some(NonZeroU64::MIN), watch })
        };
        match action {
            Action::Get { watch } => read(self.bytes(key, now), watch),
            Action::Slice { start, len } => {
                let bytes = self.bytes(key, now);
                let end = bytes.len().min(start as usize + len as usize);
                read(Bytes::copy_from_slice(&bytes[end.min(start as usize)..end]), false)
            }
            Action::Delete => self.write(|| {
                self.items.remove(key);
                self.observer.changed(key);
                true
            }),
            Action::Swap(swap) => self.write(|| self.swap(key, &swap.expect, swap.change, now)),
            Action::SetBits { expect, bits } => {
                self.write(|| self.set_bits(key, &expect, &bits, now))
            }
            Action::Publish(publish) => self.write(|| self.publish(key, *publish, now)),
        }
    }

    fn write(&self, write: impl FnOnce() -> bool) -> Reply {
        let _writing = self.writing.lock();
        Reply::Wrote(write())
    }

    fn item(&self, key: &Key, now: Millis) -> Option<Stored> {
        let item = self.items.get(key)?;
        item.expires.is_none_or(|expires| now < expires).then_some(item)
    }

    fn bytes(&self, key: &Key, now: Millis) -> Bytes {
        self.item(key, now).map(|item| item.bytes).unwrap_or_default()
    }

    /// An item too large for the store replaces the old one with nothing.
    fn replace(&self, key: &Key, bytes: Bytes, expires: Option<Millis>) {
        self.items.insert(key.clone(), Stored { bytes, expires });
    }

    fn swap(&self, key: &Key, expect: &[u8], change: Change, now: Millis) -> bool {
        let Stored { bytes, expires } =
            self.item(key, now).unwrap_or(Stored { bytes: Bytes::new(), expires: None });
        if !bytes.starts_with(expect) || expect.is_empty() != bytes.is_empty() {
            return false;
        }
        match change {
            Change::Set { bytes, ttl } => {
                self.replace(key, bytes.into_vec().into(), ttl.map(|ttl| now + ttl))
            }
            Change::Delete => drop(self.items.remove(key)),
            Change::Patch { start, keep_for } => {
                let expires =
                    expires.map(|at| if at < now + keep_for { now + 2 * keep_for } else { at });
                if start.is_empty() {
                    self.replace(key, bytes, expires);
                    return true;
                }
                let tail = bytes.get(start.len()..).unwrap_or_default();
                self.replace(key, [&start, tail].concat().into(), expires);
            }
        }
        self.observer.changed(key);
        true
    }

    fn set_bits(&self, key: &Key, expect: &[u8], bits: &[u32], now: Millis) -> bool {
        if !self.bytes(key, now).starts_with(expect) {
            self.items.remove(key);
            return false;
        }
        // In place, since a shard is large and its bits are few.
        self.items.entry(key, None, |_, item| {
            let mut bytes = BytesMut::from(std::mem::take(&mut item.bytes));
            for &bit in bits {
                let index = bit as usize / 8;
                bytes.resize(bytes.len().max(index + 1), 0);
                bytes[index] |= 0x80 >> (bit % 8);
            }
            item.bytes = bytes.freeze();
            EntryAction::Retain(())
        });
        true
    }

    fn publish(&self, key: &Key, publish: Publish, now: Millis) -> bool {
        let scratch = self.bytes(&publish.scratch, now);
        if !scratch.starts_with(&publish.expect) {
            return false;
        }
        let mut merged = publish.bits.to_vec();
        merged.resize(merged.len().max(scratch.len()), 0);
        merged.iter_mut().zip(scratch).for_each(|(byte, other)| *byte |= other);
        self.items.remove(&publish.scratch);
        self.replace(key, merged.into(), Some(now + publish.ttl));
        true
    }
}
