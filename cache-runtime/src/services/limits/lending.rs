//! Lending permits, so that recursive functions cannot deadlock under a cap on loads.
//!
//! A load keeps its permit while it waits for a nested call. If that call needs a permit of the
//! same function, or of one that calls back into it, every permit may be held by a load that waits
//! for a queued one. With `max_loads = 1`:
//!
//! ```text
//! depth(2), which has the permit ──waits for──▶ depth(1), which queues for the permit
//! ```
//!
//! So a queued load may borrow the permit of a load that cannot end before it does, provided that
//! their functions call each other. Elsewhere waiting cannot deadlock, and a loan would only exceed
//! the cap. Two graphs decide this:
//!
//! - The *call graph* says which functions have been seen to wait for which.
//! - The *wait graph* says which loads wait for which right now: as a parent for its nested call,
//!   or for another caller's flight or lease. It also tells a call that a wait would never end.
//!
//! Both are shared by all caches, since a load in one cache can wait for a load in another.

use std::collections::{BTreeMap, HashSet};
use std::sync::{Arc, Weak};

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use parking_lot::Mutex;
use smallvec::SmallVec;
use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore};

use crate::model::Instance;

/// What others wait for a load by: the id of its flight, and the token of each of its leases.
pub(crate) type WaitIds = SmallVec<u64, 2>;

/// A load, as a node of the wait graph.
pub(crate) struct Waiter {
    function: &'static Instance,
    ids: WaitIds,
    loan: Option<Loan>,
    /// The load that this one is nested in, and which therefore waits for it.
    parent: Option<Arc<Self>>,
}

/// The right to run one load. A lent one stays taken until lender and borrower have both ended.
pub(crate) struct Permit {
    _place: OwnedSemaphorePermit,
    _lender: Option<Arc<Self>>,
}

/// A permit on offer to one borrower at a time.
#[derive(Clone)]
struct Loan {
    permit: Weak<Permit>,
    turn: Arc<Semaphore>,
}

/// Keeps edges in the wait graph until it is dropped.
#[derive(Default)]
pub(crate) struct Registration {
    ids: WaitIds,
    number: u64,
}

/// By a wait id, and the number of a [`Registration`].
type Edges<T> = BTreeMap<(u64, u64), T>;

struct Graphs {
    /// By site, the functions that its loads have waited for.
    callees: BTreeMap<usize, Vec<&'static Instance>>,
    /// Who waits for the load with an id.
    waiters: Edges<Arc<Waiter>>,
    /// The queued loads to wake when the load with an id gains a waiter.
    borrowers: Edges<Arc<Notify>>,
    registrations: u64,
}

static GRAPHS: Mutex<Graphs> = Mutex::new(Graphs {
    callees: BTreeMap::new(),
    waiters: BTreeMap::new(),
    borrowers: BTreeMap::new(),
    registrations: 0,
});

impl Waiter {
    pub(crate) fn new(
        function: &'static Instance,
        ids: WaitIds,
        parent: Option<Arc<Self>>,
    ) -> Self {
        Self { function, ids, loan: None, parent }
    }

    pub(crate) fn lending(self, permit: Option<&Arc<Permit>>) -> Self {
        let offer =
            |permit| Loan { permit: Arc::downgrade(permit), turn: Semaphore::new(1).into() };
        Self { loan: permit.map(offer), ..self }
    }

    /// Notes that this load has a miss in `callee` to wait for.
    pub(crate) fn calls(&self, callee: &'static Instance) {
        add_new(GRAPHS.lock().callees.entry(self.function.site).or_default(), callee);
    }

    /// Registers a wait for the loads of `callee` that have these ids. `None` if they are waiting
    /// for this load, so that the wait would never end.
    pub(crate) fn wait_for(
        self: &Arc<Self>,
        callee: &'static Instance,
        mut ids: WaitIds,
    ) -> Option<Registration> {
        ids.sort_unstable();
        let mut graphs = GRAPHS.lock();
        if may_recurse(callee, &graphs.reachable_from(callee)) {
            let blocked = graphs.blocked_by(self);
            if blocked.iter().flat_map(|load| &load.ids).any(|id| ids.binary_search(id).is_ok()) {
                return None;
            }
            if blocked.iter().any(|load| load.loan.is_some()) {
                let borrowers = ids.iter().flat_map(|id| edges_of(&graphs.borrowers, *id));
                borrowers.for_each(|borrower| borrower.notify_one());
            }
        }
        let registration = graphs.register(ids);
        graphs.waiters.extend(registration.edges().map(|edge| (edge, self.clone())));
        Some(registration)
    }

    /// Waits for the permit of a load that cannot end before this queued one. A function that is
    /// not known to recurse is spared the search until its queue is `stuck`.
    pub(super) async fn borrow(&self, stuck: bool) -> Arc<Permit> {
        let reachable = GRAPHS.lock().reachable_from(self.function);
        if !stuck && !may_recurse(self.function, &reachable) {
            return std::future::pending().await;
        }
        let in_cycle = |lender: &Instance| {
            reachable.iter().chain([&self.function]).any(|function| function.site == lender.site)
        };
        let new_waiter = Arc::new(Notify::new());
        loop {
            let offers = FuturesUnordered::new();
            let _registration = {
                let (mut graphs, mut watched, mut lenders) =
                    (GRAPHS.lock(), WaitIds::new(), vec![]);
                for load in graphs.blocked_by(self) {
                    watched.extend(&load.ids);
                    lenders.extend(load.loan.clone().map(|loan| (load.function, loan)));
                }
                for (lender, loan) in lenders {
                    add_new(graphs.callees.entry(lender.site).or_default(), self.function);
                    if in_cycle(lender) {
                        offers.push(loan.take());
                    }
                }
                let registration = graphs.register(watched);
                graphs
                    .borrowers
                    .extend(registration.edges().map(|edge| (edge, new_waiter.clone())));
                registration
            };
            let mut offers = offers.filter_map(std::future::ready);
            tokio::select! {
                biased;
                Some(permit) = offers.next() => return permit,
                () = new_waiter.notified() => {}
            }
        }
    }
}

impl Graphs {
    /// The functions that a function's loads may wait for, at any remove.
    fn reachable_from(&self, function: &Instance) -> Vec<&'static Instance> {
        let (mut reached, mut site, mut next) = (Vec::new(), Some(function.site), 0);
        while let Some(caller) = site {
            self.callees
                .get(&caller)
                .into_iter()
                .flatten()
                .for_each(|to| add_new(&mut reached, to));
            site = reached.get(next).map(|function| function.site);
            next += 1;
        }
        reached
    }

    /// The load, and every load that waits for it at any remove.
    fn blocked_by<'a>(&'a self, load: &'a Waiter) -> Vec<&'a Waiter> {
        let (mut blocked, mut seen, mut next) = (Vec::new(), HashSet::new(), vec![load]);
        while let Some(load) = next.pop() {
            if seen.insert(std::ptr::from_ref(load)) {
                let waiters = load.ids.iter().flat_map(|id| edges_of(&self.waiters, *id));
                next.extend(waiters.chain(&load.parent).map(Arc::as_ref));
                blocked.push(load);
            }
        }
        blocked
    }

    fn register(&mut self, ids: WaitIds) -> Registration {
        self.registrations += 1;
        Registration { ids, number: self.registrations }
    }
}

/// Functions of one name wait for each other's loads, so reaching a namesake counts too.
fn may_recurse(function: &Instance, reachable: &[&Instance]) -> bool {
    let is_namesake =
        |other: &Instance| function.policy.name.is_some_and(|name| other.policy.name == Some(name));
    reachable.iter().any(|other| other.site == function.site || is_namesake(other))
}

fn add_new(all: &mut Vec<&'static Instance>, one: &'static Instance) {
    if all.iter().all(|known| known.site != one.site) {
        all.push(one);
    }
}

fn edges_of<T>(edges: &Edges<T>, id: u64) -> impl Iterator<Item = &T> {
    edges.range((id, 0)..=(id, u64::MAX)).map(|(_, to)| to)
}

impl Permit {
    pub(super) fn own(place: OwnedSemaphorePermit) -> Arc<Self> {
        Arc::new(Self { _place: place, _lender: None })
    }
}

impl Loan {
    /// `None` if the lender has given up its permit meanwhile.
    async fn take(self) -> Option<Arc<Permit>> {
        let turn = self.turn.acquire_owned().await.ok()?;
        Some(Arc::new(Permit { _place: turn, _lender: Some(self.permit.upgrade()?) }))
    }
}

impl Registration {
    fn edges(&self) -> impl Iterator<Item = (u64, u64)> {
        self.ids.iter().map(|id| (*id, self.number))
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        if !self.ids.is_empty() {
            let mut graphs = GRAPHS.lock();
            for edge in self.edges() {
                graphs.waiters.remove(&edge);
                graphs.borrowers.remove(&edge);
            }
        }
    }
}
