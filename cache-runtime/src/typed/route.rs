//! The start of a call, before its first `await`: its cache, its keys and the way that it takes.

use std::time::{Duration, Instant};

use super::lookup::Lookup;
use super::{Returns, Values};
use crate::Cache;
use crate::act::Target;
use crate::call::{Call, Details, Loaded, Purpose, Slot};
use crate::codec::{Body, Limits};
use crate::context::{self, Context};
use crate::key::{self, KeyWriter};
use crate::near::{self, Near, Parts};
use crate::policy::{Instance, Names, Site};
use crate::stats::Count;
use crate::store::Key;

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
    Cached(Box<Call>),
}

impl Request<'_> {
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
        let mut writer = self.write(place);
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
        let instance = request.site.instance(&request.names, std::any::type_name::<K::Value>());
        let mut writer = KeyWriter::default();
        key(&mut writer);
        let unpack = |copy: &_| unpack(copy, K::HAS_ABSENT, &mut found);
        find_near(cache, near, instance, &mut writer, unpack).then_some(())
    })?;
    K::join(found?)
}

type Unpack<'a> = dyn FnMut(usize, &near::Value) -> bool + 'a;

/// What [`choose`] needs of the value's type. It is compiled once, and not for each function.
struct Typed<'a> {
    name: &'static str,
    /// Takes a near copy for a place, if it will do.
    unpack: Option<&'a mut Unpack<'a>>,
    /// What the function would store for a value that `put` has encoded.
    adopt: &'a dyn Fn(&Body, Limits) -> Option<Loaded>,
}

impl<T> Lookup<T> {
    pub(super) fn begin(&mut self, request: &Request<'_>, entries: &Entries<'_>) {
        let values = &self.values;
        let mut unpack = |place: usize, copy: &_| {
            let found = &mut self.found[place];
            values.near.as_ref().is_some_and(|near| (near.unpack)(copy, self.takes_absent, found))
        };
        let adopt = |body: &Body, limits| {
            Some(values.encode(Some(&(values.decode)(body.lend(), limits)?), limits))
        };
        let unpack = values.near.is_some().then_some(&mut unpack as _);
        let mut typed = Typed { name: std::any::type_name::<T>(), unpack, adopt: &adopt };
        self.route = choose(request, entries, &mut typed);
    }
}

#[inline(never)]
fn choose(request: &Request<'_>, entries: &Entries<'_>, typed: &mut Typed<'_>) -> Route {
    Context::with(|context| choose_in(context, request, entries, typed))
}

fn choose_in(
    context: &Context,
    request: &Request<'_>,
    entries: &Entries<'_>,
    typed: &mut Typed<'_>,
) -> Route {
    let instance = request.site.instance(&request.names, typed.name);
    let cache = context.choose(request.cache);
    if let Some(probe) = &context.probe {
        let call = cache.map(|cache| whole_call(cache, instance, request, entries));
        let proposal = call.as_ref().zip(probe.proposal(instance)).filter(|_| request.wanted);
        let proposal = proposal.and_then(|(call, body)| (typed.adopt)(body, call.limits()));
        probe.answer(Target { instance, call, proposal });
        return Route::Probed;
    }
    let replace = context.refresh.as_ref().is_some_and(|wanted| wanted.take(instance));
    let Some(cache) = cache.filter(|_| request.is_wanted()) else { return Route::Direct };
    if context.bypass {
        if let (true, Some(transaction)) = (replace, &context.transaction) {
            transaction.defer(whole_call(cache, instance, request, entries).owed());
        }
        return Route::Direct;
    }

    // A load that read a lagging near copy could store what it derived for much longer.
    let plain = !replace && context.frame.is_none();
    let unpack = typed.unpack.as_mut().filter(|_| plain && cache.0.store.capabilities.watch);
    let mut near = unpack.and_then(|unpack| Some((unpack, cache.0.local.near()?)));
    let mut rest = None;
    for place in 0..entries.count {
        if let Some((unpack, near)) = &mut near
            && find_near(cache, near, instance, &mut entries.write(place), |copy| {
                unpack(place, copy)
            })
        {
            continue;
        }
        let call = rest.get_or_insert_with(|| {
            let mut call = new_call(cache, instance, request, entries.count - place);
            call.near = near.is_some();
            call.purpose = if replace { Purpose::Replace } else { Purpose::Read };
            call
        });
        add_slot(call, place, entries, context);
    }
    rest.map_or(Route::Done, Route::Cached)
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

fn new_call(
    cache: &Cache,
    instance: &'static Instance,
    request: &Request<'_>,
    slots: usize,
) -> Box<Call> {
    Call::new(context::retain(cache), instance, request.ttl, Instant::now(), slots)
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
