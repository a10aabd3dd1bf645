//! Invalidating where the call cannot be written: by name, by tag, or a whole name.

use std::fmt::Display;
use std::time::Duration;

use serde::Serialize;

use super::Owed;
use crate::key::{self, KeyWriter};
use crate::policy::Instance;
use crate::store::Family;
use crate::{Cache, Error};

/// How many of a key's last segments are tried both plain and as digests.
const MAX_GUESSED: usize = 8;

impl Cache {
    /// Invalidates one entry of the functions called `name`. `key` is a tuple: the receiver's
    /// scope, if it has one, then the arguments.
    ///
    /// Prefer [`invalidate`](crate::invalidate), which the compiler checks. This does not reach a
    /// function whose type parameters count in its key. Give a `secret` argument as it is. Unless
    /// this process has called the function, it is then sent to Redis both plain and digested.
    ///
    /// ```
    /// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), cache_runtime::Error> {
    /// # let cache = cache_runtime::Cache::memory();
    /// cache.invalidate_key("user", &(7,)).await?;
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    /// If the invalidation had to be [queued](Error::is_queued), or `key` does not serialize.
    pub async fn invalidate_key<K: Serialize + ?Sized>(
        &self,
        name: &str,
        key: &K,
    ) -> Result<(), Error> {
        let mut owed = self.owed_for(name)?;
        let mut writer = KeyWriter::default();
        writer.scope(key);
        let stem = self.resolve(name);
        for secrets in self.secrets_of(name, writer.segments()) {
            let mut writer = writer.concealing(secrets);
            let tail = writer.finish().map_err(Error::misuse)?;
            owed.targets.keys.insert(key::entry_key(self.prefix(), &stem, tail));
        }
        self.discharge(owed).await
    }

    /// Invalidates every entry that has this tag, in constant time.
    ///
    /// ```
    /// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), cache_runtime::Error> {
    /// # let cache = cache_runtime::Cache::memory();
    /// cache.invalidate_tag("user:7").await?;
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    /// If the invalidation had to be [queued](Error::is_queued).
    pub async fn invalidate_tag(&self, tag: impl AsRef<str>) -> Result<(), Error> {
        let mut owed = Owed::new(self);
        owed.add_tag(&tag.as_ref());
        self.discharge(owed).await
    }

    /// Invalidates every entry of the functions called `name`, as [`stats`](Self::stats) spells
    /// it. This scans the whole of Redis in small steps; a tag is quicker.
    ///
    /// ```
    /// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), cache_runtime::Error> {
    /// # let cache = cache_runtime::Cache::memory();
    /// cache.clear("user").await?;
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    /// If the invalidation had to be [queued](Error::is_queued), or `name` is empty.
    pub async fn clear(&self, name: &str) -> Result<(), Error> {
        let mut owed = self.owed_for(name)?;
        let family = format!("{}:{}", self.prefix(), self.resolve(name));
        owed.targets.families.insert(Family(family.as_bytes().into()));
        self.discharge(owed).await
    }

    /// Which segments are digests. Of a function that this process has not called, any may be.
    fn secrets_of(&self, name: &str, segments: usize) -> Vec<u64> {
        let instances = self.0.functions.iter().map(|function| function.instance);
        let named = instances.filter(|instance| instance.label() == name);
        let known: Vec<_> = named.map(|instance| instance.policy.secrets).collect();
        if known.is_empty() { (0..1 << segments.min(MAX_GUESSED)).collect() } else { known }
    }

    /// A function's path is key text already; any other name is a user's text.
    fn resolve(&self, name: &str) -> String {
        let is_path =
            |instance: &Instance| instance.policy.name.is_none() && instance.identity.name == name;
        if self.0.functions.iter().any(|function| is_path(function.instance)) {
            name.to_owned()
        } else {
            key::escape_name(name)
        }
    }

    fn owed_for(&self, name: &str) -> Result<Owed, Error> {
        if name.is_empty() {
            return Err(Error::misuse("the name of a cached function cannot be empty"));
        }
        let mut owed = Owed::new(self);
        owed.settle = self.longest_settle(|instance| instance.label() == name);
        Ok(owed)
    }

    /// Only the functions that this process has called are known.
    fn longest_settle(&self, applies: impl Fn(&Instance) -> bool) -> Option<Duration> {
        let instances = self.0.functions.iter().map(|function| function.instance);
        instances.filter_map(|instance| instance.policy.settle.filter(|_| applies(instance))).max()
    }

    async fn discharge(&self, mut owed: Owed) -> Result<(), Error> {
        if !self.is_enabled() {
            owed.targets = Default::default();
            return Ok(());
        }
        owed.discharge().await
    }
}

impl Owed {
    pub(super) fn add_tag(&mut self, tag: &dyn Display) {
        self.targets.keys.insert((*key::tag_key(self.cache.prefix(), &tag.to_string())).into());
        self.settle = self.settle.max(self.cache.longest_settle(|instance| instance.policy.tagged));
    }
}
