//! This process's own share of an invalidation: its near copies and its unfenced loads.

use std::sync::{Arc, Weak};

use futures_util::future::BoxFuture;
use once_cell::sync::OnceCell;

use super::Targets;
use crate::cache::{Inner, Settings};
use crate::near::{Generations, Near};
use crate::store::{Key, Observer};
use crate::{Cache, key};

pub(crate) struct Local {
    pub(crate) generations: Generations,
    /// Unlike `generations`, these are not moved by a lease. Made by the first reload.
    invalidations: OnceCell<Generations>,
    /// Made by the first `near = true` call.
    near: OnceCell<Near>,
    near_capacity: usize,
    prefix_len: usize,
    cache: OnceCell<Weak<Inner>>,
}

impl Local {
    pub(crate) fn new(settings: &Settings) -> Arc<Self> {
        let tag = key::tag_key(&settings.prefix, "");
        let generations = Generations::new(&tag[..key::name_end(&settings.prefix, &tag)]);
        Arc::new(Self {
            generations,
            invalidations: OnceCell::new(),
            near: OnceCell::new(),
            near_capacity: settings.near_capacity,
            prefix_len: settings.prefix.len(),
            cache: OnceCell::new(),
        })
    }

    pub(crate) fn attach(&self, cache: &Cache) {
        let _ = self.cache.set(Arc::downgrade(&cache.0));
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

    pub(crate) fn forget(&self, targets: &Targets) {
        if let Some(invalidations) = self.invalidations.get() {
            targets.keys.iter().for_each(|key| invalidations.advance(key));
            targets.families.iter().for_each(|_| invalidations.advance_all());
        }
        targets.keys.iter().for_each(|key| self.changed(key));
        for family in &targets.families {
            self.generations.advance_all();
            if let Some(near) = self.near.get() {
                // A copy's own key does not show which tags it has.
                let is_tags = family.0.ends_with(b":#tag");
                near.clear((!is_tags).then_some(family));
            }
        }
    }
}

impl Observer for Local {
    fn changed(&self, key: &[u8]) {
        self.generations.advance(key);
        if let Some(near) = self.near.get() {
            near.remove(key);
        }
    }

    fn lost_track(&self) {
        self.generations.advance_all();
        if let Some(near) = self.near.get() {
            near.clear(None);
        }
    }

    fn recovering(&self) -> BoxFuture<'static, ()> {
        let cache = self.cache.get().and_then(Weak::upgrade).map(Cache);
        Box::pin(async move {
            if let Some(cache) = cache {
                cache.replay().await;
            }
        })
    }
}
