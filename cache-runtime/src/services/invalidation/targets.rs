//! A bounded set of things to delete.

use std::collections::{BTreeSet, HashSet};

use crate::model::{Family, Key, Settings, key};

/// Past this many names, the whole prefix is cleared instead.
const MAX_FAMILIES: usize = 256;

#[derive(Clone, Default)]
pub(crate) struct Targets {
    pub(crate) keys: BTreeSet<Key>,
    pub(crate) families: HashSet<Family>,
}

impl Targets {
    pub(super) fn len(&self) -> usize {
        self.keys.len() + self.families.len()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub(super) fn covers(&self, key: &[u8]) -> bool {
        self.keys.contains(key) || self.in_family(key)
    }

    fn in_family(&self, key: &[u8]) -> bool {
        self.families.iter().any(|family| family.contains(key))
    }

    pub(super) fn extend(&mut self, other: Self) {
        self.families.extend(other.families);
        for key in other.keys {
            if !self.in_family(&key) {
                self.keys.insert(key);
            }
        }
    }

    /// Adds `other`, and stays within the cache's bound by deleting more, never less.
    pub(super) fn absorb(&mut self, other: Self, settings: &Settings) {
        self.extend(other);
        self.bound(settings);
    }

    pub(super) fn bound(&mut self, settings: &Settings) {
        if self.keys.len() > settings.max_queued_invalidations || self.families.len() > MAX_FAMILIES
        {
            self.collapse(&settings.prefix);
        }
    }

    /// Replaces each key by its whole name.
    pub(super) fn collapse(&mut self, prefix: &str) {
        let keys = std::mem::take(&mut self.keys);
        self.families
            .extend(keys.iter().map(|key| Family(key[..key::name_end(prefix, key)].into())));
        if self.families.len() > MAX_FAMILIES {
            self.families = HashSet::from([Family(format!("{prefix}:").as_bytes().into())]);
        }
    }
}
