//! The start of a call, before its first `await`: its cache, its keys and the way that it takes.

use std::time::{Duration, Instant};

use super::lookup::Lookup;
use super::{Returns, Values};
use crate::Cache;
use crate::act::{Probe, Target};
use crate::call::{Call, Details, Glance, Purpose, Slot};
use crate::context::{self, Context};
use crate::key::{self, KeyWriter};
use crate::near::{self, Near, Parts};
use crate::policy::{Instance, Names, Site};
use crate::stats::Count;
use crate::store::{Key, Op, Ops, Sent};

/// What the macro knows of one call.
pub struct Request<'a> {
    pub site: &'static Site,
    pub names: Names<'a>,
    pub cache: Option<&'a Cache>,
    /// The value of `when`.
    pub wanted: bool,
    pub ttl: Duration,
}

/// How to work out the entries of a call, by their places.
pub(super) struct Entries<'a> {
    pub(super) count: usize,
    pub(super) key: &'a dyn Fn(usize, &mut KeyWriter),
    pub(super) details: &'a dyn Fn(usize, &mut Details<'_>),
}

pub(super) enum Route {
    /// Straight to the body.
    Direct,
    /// The caller only wanted to know the keys, and is about to drop the future.
    Probed,
    /// Everything has been found.
    Done,
    Glancing(Glance, Sent),
    Cached(Box<Call>),
}

impl Request<'_> {
    #[inline]
    fn instance<T>(&self) -> &'static Instance {
        self.site.instance(&self.names, std::any::type_name::<T>())
    }

    #[inline]
    fn is_wanted(&self) -> bool {
        self.wanted && !self.ttl.is_zero()
    }
}

impl Entries<'_> {
    #[inline]
    fn write(&self, place: usize) -> KeyWriter {
        let mut writer = KeyWriter::default();
        (self.key)(place, &mut writer);
        writer
    }

    fn key(&self, place: usize, cache: &Cache, instance: &Instance) -> Option<Key> {
        let mut writer = KeyWriter::default();
        (self.key)(place, &mut writer);
        Some(key::entry_key(cache.prefix(), &instance.identity.stem, writer.finish().ok()?))
    }
}

/// A short cut for one entry, inlined into its function. It finds only what `begin` would.
#[inline(always)]
pub fn near_hit<K: Returns>(
    _: K,
    values: &Values<K::Value>,
    request: &Request<'_>,
    key: impl Fn(&mut KeyWriter),
) -> Option<K::Output> {
    let (unpack, mut found) = (values.near.as_ref()?.unpack, None);
    Context::with(|context| {
        let cache = context.choose(request.cache).filter(|_| request.is_wanted())?;
        let near = cache.0.local.near().filter(|_| context.is_plain())?;
        let mut writer = KeyWriter::default();
        key(&mut writer);
        let unpack = |copy: &_| unpack(copy, K::HAS_ABSENT, &mut found);
        find_near(cache, near, request.instance::<K::Value>(), &mut writer, unpack).then_some(())
    })?;
    K::join(found?)
}

impl<T> Lookup<T> {
    #[inline]
    pub(super) fn begin(&mut self, request: &Request<'_>, entries: &Entries<'_>) {
        Context::with(|context| self.begin_in(context, request, entries));
    }

    fn begin_in(&mut self, context: &Context, request: &Request<'_>, entries: &Entries<'_>) {
        let (instance, cache) = (request.instance::<T>(), context.choose(request.cache));
        if let Some(probe) = &context.probe {
            return self.answer_probe(probe, cache, instance, request, entries);
        }
        let replace = context.refresh.as_ref().is_some_and(|wanted| wanted.take(instance));
        let Some(cache) = cache.filter(|_| request.is_wanted()) else { return };
        if context.bypass {
            if let (true, Some(transaction)) = (replace, &context.transaction) {
                transaction.defer(whole_call(cache, instance, request, entries).owed());
            }
            return;
        }

        // A load that read a lagging near copy could store what it derived for much longer.
        let plain = !replace && context.load.is_none();
        let near = self.values.near.filter(|_| plain);
        let near = near.and_then(|copier| Some((copier, cache.0.local.near()?)));
        if plain
            && near.is_none()
            && let Some(route) = glance(cache, instance, request, entries)
        {
            return self.route = route;
        }
        let mut rest = None;
        for (place, found) in self.found.iter_mut().enumerate() {
            if let Some((copier, near)) = near {
                let unpack = |copy: &_| (copier.unpack)(copy, self.takes_absent, found);
                if find_near(cache, near, instance, &mut entries.write(place), unpack) {
                    continue;
                }
            }
            let call = rest.get_or_insert_with(|| {
                let mut call = new_call(cache, instance, request, entries.count - place);
                call.near = near.is_some();
                call.purpose = if replace { Purpose::Replace } else { Purpose::Read };
                call
            });
            add_slot(call, place, entries, context);
        }
        self.route = rest.map_or(Route::Done, Route::Cached);
    }

    #[cold]
    fn answer_probe(
        &mut self,
        probe: &Probe,
        cache: Option<&Cache>,
        instance: &'static Instance,
        request: &Request<'_>,
        entries: &Entries<'_>,
    ) {
        let call = cache.map(|cache| whole_call(cache, instance, request, entries));
        let proposal = call.as_ref().zip(probe.proposal(instance)).and_then(|(call, body)| {
            let value = (self.values.decode)(body.lend(), call.limits())?;
            request.wanted.then(|| self.values.encode(Some(&value), call.limits()))
        });
        probe.answer(Target { instance, call, proposal });
        self.route = Route::Probed;
    }
}

/// `unpack` says whether it took the copy.
#[inline(always)]
fn find_near(
    cache: &Cache,
    near: &Near,
    instance: &'static Instance,
    writer: &mut KeyWriter,
    unpack: impl FnOnce(&near::Value) -> bool,
) -> bool {
    let Ok((text, number)) = writer.split() else { return false };
    let parts = Parts { stem: instance.stem_digest, text, number };
    let mut taken = false;
    near.visit(parts, instance.kin(), cache.near_clock(), &cache.0.local.generations, |copy| {
        taken = unpack(copy);
        if taken {
            cache.function(instance).counters.add_hit(Count::NearHit, copy.is_none());
        }
    });
    taken
}

/// Sends the first read, unless the entries need a whole call from the start.
fn glance(
    cache: &Cache,
    instance: &'static Instance,
    request: &Request<'_>,
    entries: &Entries<'_>,
) -> Option<Route> {
    Glance::suffices(cache, instance).then_some(())?;
    let (arrived, mut ops) = (Instant::now(), Ops::with_capacity(entries.count));
    for place in 0..entries.count {
        ops.push(Op::get(entries.key(place, cache, instance)?, false));
    }
    let glance = Glance { cache: context::retain(cache), instance, ttl: request.ttl, arrived };
    Some(Route::Glancing(glance, cache.0.store.send(ops)))
}

fn new_call(
    cache: &Cache,
    instance: &'static Instance,
    request: &Request<'_>,
    slots: usize,
) -> Box<Call> {
    let mut call = Call::new(context::retain(cache), instance, request.ttl, Instant::now());
    call.slots.reserve_exact(slots);
    call
}

fn add_slot(call: &mut Call, place: usize, entries: &Entries<'_>, context: &Context) {
    let key = entries.key(place, &call.cache, call.instance);
    let keyless = key.is_none();
    if keyless {
        call.cache.function(call.instance).counters.add(Count::NotStoredBadKey);
    }
    let describe = |details: &mut Details<'_>| (entries.details)(place, details);
    let mut slot = Slot::new(key.unwrap_or_default(), place, call.cache.prefix(), describe);
    let is_held = |key: &Key| context.holds_key(&call.cache, key);
    slot.private = keyless || is_held(&slot.key) || slot.tags.iter().any(is_held);
    call.slots.push(slot);
}

/// A call with a slot for every entry, to act on rather than to run.
fn whole_call(
    cache: &Cache,
    instance: &'static Instance,
    request: &Request<'_>,
    entries: &Entries<'_>,
) -> Box<Call> {
    // Registers the function, so that `settle` also applies to its name and its tags.
    cache.function(instance);
    let mut call = new_call(cache, instance, request, entries.count);
    (0..entries.count).for_each(|place| add_slot(&mut call, place, entries, &Context::default()));
    call
}
