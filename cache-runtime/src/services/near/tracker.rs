//! What this process has heard of changes to keys, and the near copies that depend on that.

use futures_util::future::BoxFuture;
use once_cell::sync::OnceCell;

use super::{Generations, Near};
use crate::model::{Family, Key, Settings, key};
use crate::store::Observer;

pub(crate) struct Tracker {
    /// Counts every change that is heard of, from any process.
    pub(crate) changes: Generations,
    /// Counts only this process's invalidations, so a lease does not move it. Made when first read.
    invalidations: OnceCell<Generations>,
    /// Made by the first `near = true` call.
    near: OnceCell<Near>,
    near_capacity: usize,
    prefix_len: usize,
    /// Replays the queued invalidations. It is set later, since the store is made in between.
    pub(crate) on_recovery: OnceCell<Box<Recovery>>,
}

type Recovery = dyn Fn() -> Option<BoxFuture<'static, ()>> + Send + Sync;

impl Tracker {
    pub(crate) fn new(settings: &Settings) -> Self {
        let tag = key::tag_key(&settings.prefix, "");
        Self {
            changes: Generations::new(&tag[..key::name_end(&settings.prefix, &tag)]),
            invalidations: OnceCell::new(),
            near: OnceCell::new(),
            near_capacity: settings.near_capacity,
            prefix_len: settings.prefix.len(),
            on_recovery: OnceCell::new(),
        }
    }

    #[inline]
    pub(crate) fn near(&self) -> Option<&Near> {
        let new = || Near::new(self.near_capacity, self.prefix_len);
        self.near.get().or_else(|| (self.near_capacity > 0).then(|| self.near.get_or_init(new)))
    }

    /// Stays the same only while this process invalidates neither the entry nor its tags.
    pub(crate) fn invalidation_stamp(&self, key: &Key, tags: &[Key]) -> u64 {
        self.invalidations.get_or_init(|| Generations::new(b"")).stamp(key, tags)
    }

    pub(crate) fn invalidated(&self, key: &[u8]) {
        self.invalidations.get().inspect(|invalidations| invalidations.advance(key));
        self.changed(key);
    }

    pub(crate) fn invalidated_family(&self, family: &Family) {
        self.invalidations.get().inspect(|invalidations| invalidations.advance_all());
        self.changes.advance_all();
        // A copy's own key does not show which tags it has.
        let is_tags = family.0.ends_with(b":#tag");
        self.near.get().inspect(|near| near.clear((!is_tags).then_some(family)));
    }
}

impl Observer for Tracker {
    fn changed(&self, key: &[u8]) {
        self.changes.advance(key);
        self.near.get().inspect(|near| near.remove(key));
    }

    fn lost_track(&self) {
        self.changes.advance_all();
        self.near.get().inspect(|near| near.clear(None));
    }

    fn recovering(&self) -> Option<BoxFuture<'static, ()>> {
        self.on_recovery.get()?()
    }
}
