//! Learning which entry a call names, without running it.
//!
//! The future is polled once with a [`Probe`] in its context. A cached function checks for that
//! before anything else, hands over its keys and stays pending; the future is then dropped.

use std::any::type_name;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{self, Waker};

use parking_lot::Mutex;

use crate::Error;
use crate::call::{Call, Loaded};
use crate::codec::Body;
use crate::context::Context;
use crate::invalidation::Owed;
use crate::policy::Instance;

pub(crate) struct Probe {
    /// For `put`: the value, and the name of its type.
    proposal: Option<(Body, &'static str)>,
    /// The first cached call reached, and how many were.
    answers: Mutex<(Option<Target>, usize)>,
}

pub(crate) struct Target {
    pub(crate) instance: &'static Instance,
    /// `None` where there is no cache.
    pub(crate) call: Option<Box<Call>>,
    /// The proposed value, as the function would store it.
    pub(crate) proposal: Option<Loaded>,
}

impl Probe {
    pub(crate) fn proposal(&self, instance: &Instance) -> Option<&Body> {
        self.proposal
            .as_ref()
            .filter(|(_, name)| *name == instance.value_type)
            .map(|(body, _)| body)
    }

    pub(crate) fn answer(&self, target: Target) {
        let (first, count) = &mut *self.answers.lock();
        first.get_or_insert(target);
        *count += 1;
    }
}

impl Target {
    /// Adds this call's keys to what its cache is owed.
    pub(crate) fn owe(self, all: &mut Vec<Owed>) {
        if let Some(call) = self.call {
            Owed::to(&call.cache, all).absorb(call.owed());
        }
    }
}

pub(crate) fn probe<F: Future>(
    future: F,
    proposal: Option<(Body, &'static str)>,
) -> Result<Target, Error> {
    let probe = Arc::new(Probe { proposal, answers: Mutex::default() });
    Context { probe: Some(probe.clone()), ..Context::current() }.enter(|| {
        let _ = std::pin::pin!(future).poll(&mut task::Context::from_waker(Waker::noop()));
    });
    let (target, count) = std::mem::take(&mut *probe.answers.lock());
    match target {
        Some(target) if count == 1 && target.instance.output == type_name::<F::Output>() => {
            Ok(target)
        }
        Some(target) => Err(Error::misuse(format!(
            "the future is not itself a cached call, though it leads to `{}`; write that call instead",
            target.instance.label()
        ))),
        None => Err(Error::misuse("the future is not a call to a #[cached] function")),
    }
}

/// A request to `refresh`, for the first cached call that returns the right type.
pub(crate) struct Wanted {
    output: &'static str,
    open: AtomicBool,
}

impl Wanted {
    pub(super) fn new<F: Future>() -> Self {
        Self { output: type_name::<F::Output>(), open: AtomicBool::new(true) }
    }

    pub(crate) fn take(&self, instance: &Instance) -> bool {
        instance.output == self.output && self.open.swap(false, Ordering::Relaxed)
    }
}
