//! The typed half of a call, as single and batch functions share it: decoding what it finds, and
//! encoding what it loads.

use smallvec::SmallVec;

use super::returns::Returns;
use super::route::Route;
use super::{Hold, Values};
use crate::Shed;
use crate::call::{Call, Filling, Loaded, Slot, Step};
use crate::codec::Body;
use crate::store::Pending;

/// Why a call has neither a value nor a load.
pub enum Unanswered {
    /// For `null_as` to answer.
    Absent,
    /// For `fallback` to answer.
    Shed(Shed),
}

pub(super) struct Lookup<T> {
    pub(super) values: Values<T>,
    pub(super) takes_absent: bool,
    pub(super) route: Route,
    /// By place. `Some(None)` is an absence.
    pub(super) found: SmallVec<Option<Option<T>>, 1>,
    pub(super) shed: Option<Shed>,
}

/// What is left to do once the body has ended. It holds nothing that could cost the future `Send`.
pub(super) enum Sequel<Held> {
    /// The result is in `found`, unless it is held here.
    Fill(Filling, Option<Held>),
    /// The load failed, or timed out.
    Fail(Pending, Result<Held, Shed>),
}

impl<T> Lookup<T> {
    #[inline]
    pub(super) fn new(values: Values<T>, takes_absent: bool, entries: usize) -> Self {
        let found = match entries {
            1 => SmallVec::inline([None]),
            _ => (0..entries).map(|_| None).collect(),
        };
        Self { values, takes_absent, route: Route::Direct, found, shed: None }
    }

    /// Returns whether the body has to run.
    #[inline]
    pub(super) async fn look(&mut self) -> bool {
        loop {
            let step = match &mut self.route {
                Route::Done => return false,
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
            let Some(body) = call.offer(index).map(|body| body.map(Body::lend)) else { continue };
            let Some(value) = self.values.read(body, self.takes_absent, call.limits()) else {
                call.reject(index);
                all = false;
                continue;
            };
            if let (true, Some(copier)) = (call.near, &self.values.near) {
                call.keep_near(index, &|| copier.pack(value.as_ref()));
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
                call.finish(filling).await;
                Ok(held.map_or_else(|| assemble(self, state), H::release))
            }
            Sequel::Fail(released, failure) => {
                if call.recover(released).await && self.decode_offers() {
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
        let results: SmallVec<_, 1> = call.open_slots().map(encode).collect();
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
