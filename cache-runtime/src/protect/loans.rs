//! Permits that waiting loads lend, so that recursion under a cap cannot deadlock.
//!
//! A load that waits for a nested call keeps its permit. If the nested call needs a permit of the
//! same function, or of one that calls back into it, all could be held by loads that wait for
//! each other. So within such a cycle, and nowhere else, a load may run on its waiter's permit.

use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::policy::Instance;

/// The functions that one function's loads have been seen to wait for.
pub(crate) struct Callees(Mutex<Vec<&'static Instance>>);

impl Callees {
    pub(crate) const fn new() -> Self {
        Self(Mutex::new(Vec::new()))
    }

    pub(crate) fn add(&self, callee: &'static Instance) {
        add_new(&mut self.0.lock(), callee);
    }
}

/// The functions that a function's loads may wait for, at any remove.
pub(crate) struct Reach {
    from: &'static Instance,
    reached: Vec<&'static Instance>,
}

impl Reach {
    pub(crate) fn of(from: &'static Instance) -> Self {
        let (mut reached, mut next) = (from.callees.0.lock().clone(), 0);
        while let Some(&function) = reached.get(next) {
            function.callees.0.lock().iter().for_each(|callee| add_new(&mut reached, callee));
            next += 1;
        }
        Self { from, reached }
    }

    /// Functions of one name wait for each other's loads.
    pub(crate) fn may_recurse(&self) -> bool {
        let name = self.from.policy.name;
        let shares_name = |function: &Instance| name.is_some() && function.policy.name == name;
        self.reached.iter().any(|function| function.site == self.from.site || shares_name(function))
    }

    /// If so, and that function is waiting for this one, they form a cycle.
    pub(crate) fn includes(&self, other: &Instance) -> bool {
        self.reached.iter().chain([&self.from]).any(|function| function.site == other.site)
    }
}

fn add_new(all: &mut Vec<&'static Instance>, one: &'static Instance) {
    if all.iter().all(|known| known.site != one.site) {
        all.push(one);
    }
}

/// A place under a cap. It is given up when its load has ended, and so has the one that borrows it.
pub(crate) struct Permit {
    _place: OwnedSemaphorePermit,
    _lender: Option<Arc<Permit>>,
}

impl Permit {
    pub(super) fn own(place: OwnedSemaphorePermit) -> Arc<Self> {
        Arc::new(Self { _place: place, _lender: None })
    }
}

/// A load's permit, on offer to one other load at a time.
#[derive(Clone)]
pub(crate) struct Loan {
    permit: Weak<Permit>,
    turn: Arc<Semaphore>,
}

impl Loan {
    pub(crate) fn new(permit: &Arc<Permit>) -> Self {
        Self { permit: Arc::downgrade(permit), turn: Arc::new(Semaphore::new(1)) }
    }

    pub(crate) fn try_take(&self) -> Option<Arc<Permit>> {
        self.permit_for(self.turn.clone().try_acquire_owned().ok()?)
    }

    /// `None` if the permit has been given up meanwhile.
    pub(crate) async fn take(self) -> Option<Arc<Permit>> {
        self.permit_for(self.turn.clone().acquire_owned().await.ok()?)
    }

    fn permit_for(&self, turn: OwnedSemaphorePermit) -> Option<Arc<Permit>> {
        Some(Arc::new(Permit { _place: turn, _lender: Some(self.permit.upgrade()?) }))
    }
}
