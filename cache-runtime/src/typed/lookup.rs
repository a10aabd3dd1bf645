//! The typed half of a call, as single and batch functions share it: choosing its route, and
//! decoding what it finds.

use std::time::Duration;

use smallvec::SmallVec;

use super::returns::Returns;
use super::{Hold, Values};
use crate::act::{Probe, Target};
use crate::call::{Call, Details, Filling, Loaded, Purpose, Slot, Step};
use crate::context::{self, Context};
use crate::key::{self, KeyWriter};
use crate::policy::{Instance, Names, Site};
use crate::stats::Count;
use crate::store::{Key, Sent};
use crate::{Cache, Shed};

/// What the macro knows of one call.
pub struct Request<'a> {
    pub site: &'static Site,
    pub names: Names<'a>,
    pub cache: Option<&'a Cache>,
    /// The value of `when`.
    pub wanted: bool,
    pub ttl: Duration,
}

/// Why a call has neither a value nor a load.
pub enum Unanswered {
    /// For `null_as` to answer.
    Absent,
    /// For `fallback` to answer.
    Shed(Shed),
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
    /// The near tier had everything.
    Near,
    Cached(Box<Call>),
}

pub(super) struct Lookup<T> {
    pub(super) values: Values<T>,
    pub(super) takes_absent: bool,
    pub(super) route: Route,
    /// By place. `Some(None)` is an absence.
    pub(super) found: SmallVec<[Option<Option<T>>; 1]>,
    pub(super) shed: Option<Shed>,
}

/// What is left to do once the body has ended. It holds nothing that could cost the future `Send`.
pub(super) enum Sequel<Held> {
    /// The result is in `found`, unless it is held here.
    Fill(Filling, Option<Held>),
    /// The load failed, or timed out.
    Fail(Sent, Result<Held, Shed>),
}

impl<T> Lookup<T> {
    #[inline]
    pub(super) fn new(values: Values<T>, takes_absent: bool, entries: usize) -> Self {
        let found = match entries {
            1 => SmallVec::from_buf([None]),
            _ => (0..entries).map(|_| None).collect(),
        };
        Self { values, takes_absent, route: Route::Direct, found, shed: None }
    }

    #[inline]
    pub(super) fn begin(&mut self, request: &Request<'_>, entries: &Entries<'_>) {
        Context::with(|context| self.begin_in(context, request, entries));
    }

    fn begin_in(&mut self, context: &Context, request: &Request<'_>, entries: &Entries<'_>) {
        let instance = request.site.instance(&request.names, std::any::type_name::<T>());
        let cache = context.choose(request.cache);
        if let Some(probe) = &context.probe {
            return self.answer_probe(probe, cache, instance, request, entries);
        }
        let replace = context.refresh.as_ref().is_some_and(|wanted| wanted.take(instance));
        let Some(cache) = cache.filter(|_| request.wanted && !request.ttl.is_zero()) else {
            return;
        };
        if context.bypass {
            if let (true, Some(transaction)) = (replace, &context.transaction) {
                transaction.defer(whole_call(cache, instance, request, entries).owed());
            }
            return;
        }

        // A load that read a lagging near copy could store what it derived for much longer.
        let near = self.values.near.as_ref().filter(|_| !replace && context.load.is_none());
        let near = near.and_then(|copier| Some((copier, cache.0.local.near()?)));
        self.route = Route::Near;
        for (place, found) in self.found.iter_mut().enumerate() {
            let mut writer = KeyWriter::default();
            (entries.key)(place, &mut writer);
            let tail = writer.finish().ok();
            if let (Some((copier, near)), Some(tail)) = (near, tail) {
                let (now, generations) = (cache.near_clock(), &cache.0.local.generations);
                near.visit(instance.stem_digest, tail, instance.kin(), now, generations, |copy| {
                    copier.unpack(copy, self.takes_absent, found)
                });
            }
            if let Some(value) = found {
                let counters = &cache.function(instance).counters;
                counters.add(Count::NearHit);
                if value.is_none() {
                    counters.add(Count::AbsentHit);
                }
                continue;
            }
            if let Route::Near = self.route {
                let mut call = Call::new(context::retain(cache), instance, request.ttl);
                call.slots.reserve_exact(entries.count - place);
                call.near = near.is_some();
                call.nested = context.holds_permit(instance.site);
                call.purpose = if replace { Purpose::Replace } else { Purpose::Read };
                self.route = Route::Cached(call);
            }
            if let Route::Cached(call) = &mut self.route {
                add_slot(call, tail, place, entries, context);
            }
        }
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
            let value = (self.values.decode)(body, call.limits())?;
            request.wanted.then(|| self.values.encode(Some(&value), call.limits()))
        });
        probe.answer(Target { instance, call, proposal });
        self.route = Route::Probed;
    }

    /// Returns whether the body has to run.
    #[inline]
    pub(super) async fn look(&mut self) -> bool {
        loop {
            let step = match &mut self.route {
                Route::Near => return false,
                Route::Direct => return true,
                Route::Probed => return std::future::pending().await,
                Route::Cached(call) => call.advance().await,
            };
            match step {
                Step::Decode => drop(self.decode_offers()),
                Step::Found => return false,
                Step::Load => return true,
                Step::Shed(why) => {
                    self.shed = Some(why);
                    return false;
                }
            }
        }
    }

    /// Returns whether all of them decoded.
    fn decode_offers(&mut self) -> bool {
        let Route::Cached(call) = &mut self.route else { return false };
        let mut all = true;
        for index in 0..call.slots.len() {
            let value = match call.offer(index) {
                None => continue,
                Some(None) => self.takes_absent.then_some(None),
                Some(Some(body)) => (self.values.decode)(body, call.limits()).map(Some),
            };
            let Some(value) = value else {
                call.reject(index);
                all = false;
                continue;
            };
            if let (true, Some(copier)) = (call.near, &self.values.near) {
                call.keep_near(index, || copier.pack(value.as_ref()));
            }
            call.accept(index);
            self.found[call.slots[index].place] = Some(value);
        }
        all
    }

    /// The `logical` refresh that this call should start, if any.
    pub(super) fn background_refresh(&mut self) -> Option<Self> {
        let Route::Cached(call) = &mut self.route else { return None };
        let route = Route::Cached(call.background_refresh()?);
        Some(Self { route, ..Self::new(self.values, self.takes_absent, self.found.len()) })
    }

    /// Runs the body. `store` takes its value apart into `found` and starts the fill; `assemble`
    /// puts a result together from `found`.
    pub(super) async fn load<K: Returns, H: Hold<K::Output>, S>(
        &mut self,
        body: impl Future<Output = K::Output>,
        state: &mut S,
        store: Store<T, K, S>,
        assemble: fn(&mut Self, &mut S) -> K::Output,
    ) -> Result<K::Output, Shed> {
        let output = match &self.route {
            Route::Cached(call) => call.run(body).await,
            _ => return Ok(body.await),
        };
        let sequel = match self.digest::<K, H, S>(output, state, store, assemble) {
            Ok(sequel) => sequel,
            Err(output) => return Ok(output),
        };
        self.conclude::<K, H, S>(sequel, state, assemble).await
    }

    /// `Err` is a result that cannot wait.
    fn digest<K: Returns, H: Hold<K::Output>, S>(
        &mut self,
        output: Option<K::Output>,
        state: &mut S,
        store: Store<T, K, S>,
        assemble: fn(&mut Self, &mut S) -> K::Output,
    ) -> Result<Sequel<H::Held>, K::Output> {
        let Some(output) = output else {
            return Ok(Sequel::Fail(
                self.call().fail(Some(Shed::LoadTimeout)),
                Err(Shed::LoadTimeout),
            ));
        };
        match store(self, state, output) {
            Ok((filling, output)) => Ok(Sequel::Fill(filling, output.map(H::hold).transpose()?)),
            Err(failure) => {
                let released = self.call().fail(None);
                match H::hold(failure) {
                    Ok(held) => Ok(Sequel::Fail(released, Ok(held))),
                    Err(_) if self.call().offer_unchecked_backups() && self.decode_offers() => {
                        Err(assemble(self, state))
                    }
                    Err(failure) => Err(failure),
                }
            }
        }
    }

    async fn conclude<K: Returns, H: Hold<K::Output>, S>(
        &mut self,
        sequel: Sequel<H::Held>,
        state: &mut S,
        assemble: fn(&mut Self, &mut S) -> K::Output,
    ) -> Result<K::Output, Shed> {
        let call = self.call();
        match sequel {
            Sequel::Fill(filling, held) => {
                // What `refresh` cannot deliver is queued, and its caller wants the result.
                let _ = call.confirm(filling).await;
                Ok(held.map_or_else(|| assemble(self, state), H::release))
            }
            Sequel::Fail(released, failure) => {
                released.replies(&call.cache.0.store).await;
                if Box::pin(call.recheck_backups()).await && self.decode_offers() {
                    return Ok(assemble(self, state));
                }
                failure.map(H::release)
            }
        }
    }

    /// Puts the body's values in `found`, one for each open slot, and starts the fill.
    pub(super) fn fill(
        &mut self,
        mut result: impl FnMut(usize) -> (Option<T>, Option<Loaded>),
    ) -> Filling {
        let Route::Cached(call) = &mut self.route else {
            unreachable!("only a cached call is filled")
        };
        let encode = |(index, slot): (usize, &Slot)| {
            let (value, verdict) = result(slot.place);
            let loaded =
                verdict.unwrap_or_else(|| self.values.encode(value.as_ref(), call.limits()));
            self.found[slot.place] = Some(value);
            (index, loaded)
        };
        let results: SmallVec<[_; 1]> = call.open_slots().map(encode).collect();
        call.fill(&results)
    }

    fn call(&mut self) -> &mut Call {
        let Route::Cached(call) = &mut self.route else {
            unreachable!("only a cached call has a sequel")
        };
        call
    }
}

/// Starts the fill, and returns the output too if `found` cannot stand for it. `Err` is a failure.
pub(super) type Store<T, K, S> =
    fn(
        &mut Lookup<T>,
        &mut S,
        <K as Returns>::Output,
    ) -> Result<(Filling, Option<<K as Returns>::Output>), <K as Returns>::Output>;

#[inline(never)]
fn add_slot(
    call: &mut Call,
    tail: Option<&[u8]>,
    place: usize,
    entries: &Entries<'_>,
    context: &Context,
) {
    let (prefix, stem) = (call.cache.prefix(), &call.instance.identity.stem);
    let key = tail.map(|tail| key::entry_key(prefix, stem, tail));
    if key.is_none() {
        call.cache.function(call.instance).counters.add(Count::NotStoredBadKey);
    }
    let describe = |details: &mut Details<'_>| (entries.details)(place, details);
    let mut slot = Slot::new(key.unwrap_or_default(), place, prefix, describe);
    let is_held = |key: &Key| context.holds_key(&call.cache, key);
    slot.private = tail.is_none() || is_held(&slot.key) || slot.tags.iter().any(is_held);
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
    let mut call = Call::new(context::retain(cache), instance, request.ttl);
    for place in 0..entries.count {
        let mut writer = KeyWriter::default();
        (entries.key)(place, &mut writer);
        add_slot(&mut call, writer.finish().ok(), place, entries, &Context::default());
    }
    call
}
