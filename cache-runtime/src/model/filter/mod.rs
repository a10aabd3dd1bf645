//! A Bloom filter as it is stored: its keys and its bits.

pub(crate) mod layout;

use std::time::Duration;

use once_cell::sync::OnceCell;

use self::layout::Layout;
use crate::model::key::{self, Key};

/// The suffix of a shard's key.
pub(crate) const LIVE: &str = "";
/// The suffix of the key that collects the inserts made while a shard is being rebuilt.
pub(crate) const SCRATCH: &str = ":next";

#[derive(Debug)]
pub struct Filter {
    pub(crate) name: &'static str,
    escaped_name: OnceCell<String>,
    pub(crate) layout: Layout,
    pub(crate) max_age: Duration,
}

impl Filter {
    pub(crate) const fn new(name: &'static str, layout: Layout) -> Self {
        Self { name, escaped_name: OnceCell::new(), layout, max_age: Duration::from_hours(24) }
    }

    pub(crate) fn lock_key(&self, prefix: &str) -> Key {
        self.key(prefix, "lock", "")
    }

    /// The key of a shard, in a filter of this name that has so many `shards`.
    pub(crate) fn shard_key(&self, prefix: &str, shards: u32, shard: u32, suffix: &str) -> Key {
        let (mut all, mut one) = (itoa::Buffer::new(), itoa::Buffer::new());
        self.key(prefix, &[all.format(shards), one.format(shard)].join(":"), suffix)
    }

    /// The braces keep a shard and its scratch key on one server.
    fn key(&self, prefix: &str, part: &str, suffix: &str) -> Key {
        let name = self.escaped_name.get_or_init(|| key::escape_name(self.name));
        [prefix, ":#bloom:{", name, ":", part, "}", suffix].concat().as_bytes().into()
    }
}

/// The start of every filter's keys.
pub(crate) fn keys_start(prefix: &str) -> String {
    format!("{prefix}:#bloom")
}

/// The shard that `key` would be published as, if it is a scratch key. Whatever is done to both must
/// be done to the scratch key first and be confirmed, since writes have no order among themselves.
pub(crate) fn shard_of_scratch(prefix: &str, key: &[u8]) -> Option<Key> {
    let shard = key.strip_suffix(SCRATCH.as_bytes())?;
    shard.starts_with(keys_start(prefix).as_bytes()).then(|| shard.into())
}
