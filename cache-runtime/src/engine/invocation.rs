//! The start of a call, before its first `await`: its cache, its keys, and whether it is cached.

use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;

use super::phase::{Attempt, Phase};
use super::probe::EntryRef;
use super::{Call, Context, Driver, Engine, Item, Purpose, Values};
use crate::model::{Instance, Key, KeyWriter, Site, TypeNames, key};
use crate::services::{AnyValue, Count};

/// What the macro knows of one call.
pub struct Invocation<'a> {
    pub site: &'static Site,
    pub names: TypeNames<'a>,
    /// The cache that the function or its receiver names.
    pub engine: Option<&'a Arc<Engine>>,
    /// The value of `when`.
    pub wanted: bool,
    pub ttl: Duration,
}

/// How to work out the entries of a call, by the places of their ids.
pub(crate) struct Entries<'a> {
    /// Those that the near tier has not served.
    pub(crate) places: &'a [usize],
    pub(crate) key: &'a dyn Fn(usize, &mut KeyWriter),
    pub(crate) details: &'a dyn Fn(usize, &mut Details<'_>),
}

/// The parts of an entry's name that a near hit never works out.
pub struct Details<'a> {
    prefix: &'a str,
    tags: Vec<Key>,
    bloom_id: Option<u128>,
}

impl Details<'_> {
    pub fn tag(&mut self, tag: &dyn Display) {
        self.tags.push(key::tag_key(self.prefix, &tag.to_string()));
    }

    /// The id to ask the Bloom filter about.
    pub fn bloom<T: Serialize + ?Sized>(&mut self, id: &T) {
        self.bloom_id = key::id_hash(id).ok();
    }
}

/// Everything that names one entry.
pub(super) struct EntryKey {
    /// Empty if an argument does not serialize.
    pub(super) key: Key,
    /// Sorted, each once.
    pub(super) tags: Vec<Key>,
    pub(super) bloom_id: Option<u128>,
}

impl Invocation<'_> {
    /// `None` if the call goes straight to its body.
    #[inline]
    fn caching_engine<'a>(&'a self, context: &'a Context) -> Option<&'a Arc<Engine>> {
        context
            .engine(self.engine)
            .filter(|_| self.wanted && !self.ttl.is_zero() && !context.bypass)
    }

    /// Offers an entry's near copy to `take`, which says whether it will do. This is inlined into
    /// each function, where most of writing the key can be done at compile time.
    #[inline(always)]
    pub(crate) fn near_copy(
        &self,
        key: impl Fn(&mut KeyWriter),
        mut take: impl FnMut(&AnyValue) -> bool,
    ) -> bool {
        let taken = Context::with(|context| {
            let engine = self.caching_engine(context).filter(|_| context.allows_near())?;
            let (near, instance) = (engine.tracker.near()?, self.site.instance(&self.names));
            let mut writer = KeyWriter::default();
            key(&mut writer);
            let (tail, now) = (writer.split().ok()?, engine.store.now());
            let take = |copy: &AnyValue| take(copy).then_some(copy.is_none());
            let absent = near.visit(instance, tail, now, &engine.tracker.changes, take)?;
            engine.functions.get(instance).counters.add_hit(Count::NearHit, absent);
            Some(())
        });
        taken.is_some()
    }

    pub(crate) fn start(&self, entries: &Entries<'_>, values: &mut dyn Values) -> Driver {
        Context::with(|context| self.start_in(context, entries, values))
    }

    fn start_in(
        &self,
        context: &Context,
        entries: &Entries<'_>,
        values: &mut dyn Values,
    ) -> Driver {
        let instance = self.site.instance(&self.names);
        if let Some(probe) = &context.probe {
            probe.answer(self.entry_ref(context, instance, entries), self.wanted, values);
            return Driver::PROBED;
        }
        let refresh = context.refresh.as_ref().is_some_and(|request| request.take(instance));
        let Some(engine) = self.caching_engine(context) else {
            // A refresh cannot store what is uncommitted, so it invalidates instead.
            if let Some(transaction) = context.transaction.as_ref().filter(|_| refresh)
                && let Some(stale) = self.entry_ref(context, instance, entries).invalidation()
            {
                transaction.defer(stale);
            }
            return Driver::UNCACHED;
        };
        if entries.places.is_empty() {
            return Driver::SERVED;
        }
        let purpose = if refresh { Purpose::Replace } else { Purpose::Read };
        let mut call = Call::new(engine, instance, self.ttl, purpose);
        call.near = instance.policy.near
            && context.allows_near()
            && engine.store.capabilities.watch
            && engine.tracker.near().is_some();
        call.items.reserve(entries.places.len());
        for &place in entries.places {
            let entry = entries.entry_key(place, engine, instance);
            let is_held = |key| context.holds_key(engine, key);
            let held = is_held(&entry.key) || entry.tags.iter().any(is_held);
            call.items.push(Item::new(place, entry, held));
        }
        Driver::at(call, Phase::Read(Attempt::First))
    }

    fn entry_ref(
        &self,
        context: &Context,
        instance: &'static Instance,
        entries: &Entries<'_>,
    ) -> EntryRef {
        let (engine, mut keys) = (context.engine(self.engine).cloned(), Vec::new());
        if let Some(engine) = &engine {
            // Registers the function, so that `settle` also applies to its name and its tags.
            engine.functions.get(instance);
            keys.extend(entries.places.iter().map(|at| entries.entry_key(*at, engine, instance)));
        }
        EntryRef { engine, instance, ttl: self.ttl, keys, proposal: None }
    }
}

impl Entries<'_> {
    fn entry_key(&self, place: usize, engine: &Engine, instance: &'static Instance) -> EntryKey {
        let (prefix, mut writer) = (&engine.settings.prefix, KeyWriter::default());
        (self.key)(place, &mut writer);
        let key = writer.finish().map(|tail| key::entry_key(prefix, &instance.identity.stem, tail));
        if key.is_err() {
            engine.functions.get(instance).counters.add(Count::NotStoredBadKey);
        }
        let mut details = Details { prefix, tags: Vec::new(), bloom_id: None };
        (self.details)(place, &mut details);
        details.tags.sort_unstable();
        details.tags.dedup();
        EntryKey { key: key.unwrap_or_default(), tags: details.tags, bloom_id: details.bloom_id }
    }
}
