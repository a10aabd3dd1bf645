//! Permits that waiting loads lend, so that recursion under a cap cannot deadlock.
//!
//! A load that waits for a nested call keeps its permit. If the nested call needs a permit of the
//! same function, or of one that calls back into it, all could be held by loads that wait for
//! each other. So within such a cycle, and nowhere else, a load may run on its waiter's permit.

use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::policy::Instance;

/// The functions that one function's loads have been seen to miss in.
pub(crate) struct Callees(Mutex<Vec<&'static Instance>>);

impl Callees {
    pub(crate) const fn new() -> Self {
        Self(Mutex::new(Vec::new()))
    }

    pub(crate) fn add(&self, callee: &'static Instance) {
        add_new(&mut self.0.lock(), callee);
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
    lender: &'static Instance,
    permit: Weak<Permit>,
    turn: Arc<Semaphore>,
}

impl Loan {
    pub(crate) fn new(lender: &'static Instance, permit: &Arc<Permit>) -> Self {
        Self { lender, permit: Arc::downgrade(permit), turn: Arc::new(Semaphore::new(1)) }
    }

    /// The lender is waiting for `borrower`, so they form a cycle if that leads back to it.
    pub(crate) fn is_for(&self, borrower: &'static Instance) -> bool {
        let (mut reached, mut next) = (vec![borrower], 0);
        while let Some(&function) = reached.get(next) {
            if function.site == self.lender.site {
                return true;
            }
            function.callees.0.lock().iter().for_each(|callee| add_new(&mut reached, callee));
            next += 1;
        }
        false
    }

    /// `None` if the permit has been given up meanwhile.
    pub(super) async fn take(self) -> Option<Arc<Permit>> {
        let place = self.turn.acquire_owned().await.ok()?;
        Some(Arc::new(Permit { _place: place, _lender: Some(self.permit.upgrade()?) }))
    }
}
