//! Learning which entries a call names without running it, and acting on them.
//!
//! The future is polled once with a [`Probe`] in its context. A cached function checks for that
//! before anything else, hands over an [`EntryRef`] and stays pending; the future is then dropped.

use std::any::type_name;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{self, Waker};
use std::time::Duration;

use parking_lot::Mutex;

use super::invocation::EntryKey;
use super::{Call, Context, Engine, Item, Loaded, Purpose, Values, phase, transaction};
use crate::model::{Body, Error, Instance};
use crate::services::Invalidation;

pub(crate) struct Probe {
    /// For `put`: the value, and the name of its type.
    proposal: Option<(Body, &'static str)>,
    /// The first cached call reached, and how many were.
    answers: Mutex<(Option<EntryRef>, usize)>,
}

/// The entries of one call: one for each id of a batch.
pub(crate) struct EntryRef {
    /// With no cache, there are no `keys` either.
    pub(super) engine: Option<Arc<Engine>>,
    pub(super) instance: &'static Instance,
    pub(super) ttl: Duration,
    pub(super) keys: Vec<EntryKey>,
    /// The value given to `put`, as the function would store it.
    pub(super) proposal: Option<Loaded>,
}

pub(crate) fn probe<F: Future>(
    future: F,
    proposal: Option<(Body, &'static str)>,
) -> Result<EntryRef, Error> {
    let poll =
        |future: Pin<&mut F>| drop(future.poll(&mut task::Context::from_waker(Waker::noop())));
    let mut future = pin!(future);
    Probe::run(proposal, type_name::<F::Output>(), &mut || poll(future.as_mut()))
}

impl Probe {
    fn run(
        proposal: Option<(Body, &'static str)>,
        output: &str,
        poll: &mut dyn FnMut(),
    ) -> Result<EntryRef, Error> {
        let probe = Arc::new(Self { proposal, answers: Mutex::default() });
        Context { probe: Some(probe.clone()), ..Context::current() }.enter(poll);
        match std::mem::take(&mut *probe.answers.lock()) {
            (Some(entries), 1) if entries.instance.output == output => Ok(entries),
            (Some(entries), _) => Err(Error::misuse(format!(
                "the future is not itself a cached call, though it leads to `{}`; write that call instead",
                entries.instance.label()
            ))),
            (None, _) => Err(Error::misuse("the future is not a call to a #[cached] function")),
        }
    }

    pub(super) fn answer(&self, mut entries: EntryRef, wanted: bool, values: &mut dyn Values) {
        // The function decodes the proposal, so that its own rules apply as they do to a load.
        if let (Some((body, name)), Some(engine), [_]) =
            (&self.proposal, &entries.engine, &entries.keys[..])
            && wanted
            && *name == entries.instance.value_type
            && values.decode(0, Some(body), engine.settings.limits)
        {
            entries.proposal = Some(values.encode(0, engine.settings.limits));
        }
        let (first, count) = &mut *self.answers.lock();
        first.get_or_insert(entries);
        *count += 1;
    }
}

impl EntryRef {
    pub(crate) fn invalidation(&self) -> Option<Invalidation> {
        let keys = self.keys.iter().map(|entry| &entry.key);
        Some(super::call::invalidation(self.engine.as_ref()?, self.instance, keys))
    }

    /// Stores the proposed value, whose type has this name, or else invalidates.
    pub(crate) async fn put(mut self, given: &str) -> Result<(), Error> {
        let (label, cached) = (self.instance.label(), self.instance.value_type);
        let misuse = if given != cached {
            Err(Error::misuse(format!(
                "`{label}` caches `{cached}`, and `put` was given `{given}`"
            )))
        } else if self.engine.is_some() && self.keys.len() != 1 {
            Err(Error::misuse("`put` takes a call for exactly one id"))
        } else {
            Ok(())
        };
        let uncommitted = Context::with(|context| context.transaction.is_some());
        let done = match (self.proposal.take(), self.engine.clone()) {
            (Some(loaded), Some(engine)) if !uncommitted => {
                phase::put(&mut self.into_call(&engine), loaded).await
            }
            _ => transaction::invalidate(self.invalidation().into_iter().collect()).await,
        };
        misuse.and(done)
    }

    pub(super) fn into_call(self, engine: &Arc<Engine>) -> Box<Call> {
        let mut call = Call::new(engine, self.instance, self.ttl, Purpose::Replace);
        call.items.extend(self.keys.into_iter().map(|entry| Item::new(0, entry, false)));
        call
    }
}

/// A request to `refresh`, for the first cached call that returns the right type.
pub(crate) struct RefreshRequest {
    output: &'static str,
    open: AtomicBool,
}

impl RefreshRequest {
    pub(crate) fn new(output: &'static str) -> Self {
        Self { output, open: AtomicBool::new(true) }
    }

    pub(super) fn take(&self, instance: &Instance) -> bool {
        instance.output == self.output && self.open.swap(false, Ordering::Relaxed)
    }
}
