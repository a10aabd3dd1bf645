//! Which loads of this process wait for which. That is how a queued load finds the permits that it
//! holds up, and a nested call finds that it would wait for ever.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use parking_lot::Mutex;
use smallvec::SmallVec;
use tokio::sync::Notify;

use super::{Context, Frame, Loading};
use crate::policy::Instance;
use crate::protect::{Permit, Reach};

/// What a load is waited for by: its flight's address, and the token of each of its leases.
pub(crate) type Names = SmallVec<u64, 2>;
/// By a name, and the number of a [`Listing`].
type Table<T> = BTreeMap<(u64, u64), T>;

struct Board {
    waiters: Table<Arc<Frame>>,
    /// Queued loads, under the names of the loads that they hold up.
    queued: Table<Arc<Notify>>,
}

/// One for all caches, since a load in one can wait for a load in another.
static BOARD: Mutex<Board> =
    Mutex::new(Board { waiters: BTreeMap::new(), queued: BTreeMap::new() });

/// Keeps something on the board.
#[derive(Default)]
pub(crate) struct Listing {
    names: Names,
    number: u64,
}

impl Frame {
    /// Lists this frame as waiting in a call of `callee`. `None` if the named loads wait for it.
    pub(crate) fn wait_for(
        self: &Arc<Self>,
        callee: &'static Instance,
        mut names: Names,
    ) -> Option<Listing> {
        names.sort_unstable();
        let may_recurse = Reach::of(callee).may_recurse();
        let mut board = BOARD.lock();
        let mut has_loan = false;
        for load in board.held_up(Some(self), &[]).take_while(|_| may_recurse) {
            if load.names.iter().any(|name| names.binary_search(name).is_ok()) {
                return None;
            }
            has_loan |= load.loan.is_some();
        }
        if has_loan {
            names
                .iter()
                .flat_map(|name| under(&board.queued, *name))
                .for_each(|news| news.notify_one());
        }
        Some(Listing::new(&mut board.waiters, names, self))
    }
}

impl Context {
    /// Waits for the permit of a load that cannot end before the queued load with these names.
    /// The search is spared a function that is not known to recurse, until its queue is `stuck`.
    pub(crate) async fn borrow(
        &self,
        borrower: &'static Instance,
        names: &Names,
        stuck: bool,
    ) -> Arc<Permit> {
        let reach = Reach::of(borrower);
        if !stuck && !reach.may_recurse() {
            return std::future::pending().await;
        }
        let news = Arc::new(Notify::new());
        loop {
            let offers = FuturesUnordered::new();
            let _listing = {
                let (mut board, mut watched) = (BOARD.lock(), names.clone());
                for load in board.held_up(self.frame.as_ref(), names) {
                    watched.extend(&load.names);
                    let Some(loan) = &load.loan else { continue };
                    load.instance.callees.add(borrower);
                    if reach.includes(load.instance) {
                        match loan.try_take() {
                            Some(permit) => return permit,
                            None => offers.push(loan.clone().take()),
                        }
                    }
                }
                Listing::new(&mut board.queued, watched, &news)
            };
            let mut offers = offers.filter_map(std::future::ready);
            tokio::select! {
                Some(permit) = offers.next() => return permit,
                () = news.notified() => {}
            }
        }
    }
}

impl Board {
    /// The loads that wait, at any remove, for code in `frame` or for the named loads.
    fn held_up<'a>(
        &'a self,
        frame: Option<&'a Arc<Frame>>,
        names: &[u64],
    ) -> impl Iterator<Item = &'a Loading> + use<'a> {
        let mut next: Vec<_> = names.iter().flat_map(|name| under(&self.waiters, *name)).collect();
        next.extend(frame);
        let mut seen = HashSet::new();
        let frames = std::iter::from_fn(move || {
            let frame =
                std::iter::from_fn(|| next.pop()).find(|frame| seen.insert(Arc::as_ptr(frame)))?;
            let names = frame.load.iter().flat_map(|load| &load.names);
            next.extend(names.flat_map(|name| under(&self.waiters, *name)).chain(&frame.parent));
            Some(frame)
        });
        frames.filter_map(|frame| frame.load.as_ref())
    }
}

fn under<T>(table: &Table<T>, name: u64) -> impl Iterator<Item = &T> {
    table.range((name, 0)..=(name, u64::MAX)).map(|(_, listed)| listed)
}

impl Listing {
    fn new<T: Clone>(table: &mut Table<T>, names: Names, listed: &T) -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        let number = NEXT.fetch_add(1, Ordering::Relaxed);
        table.extend(names.iter().map(|name| ((*name, number), listed.clone())));
        Self { names, number }
    }
}

impl Drop for Listing {
    fn drop(&mut self) {
        if self.names.is_empty() {
            return;
        }
        let mut board = BOARD.lock();
        for name in &self.names {
            board.waiters.remove(&(*name, self.number));
            board.queued.remove(&(*name, self.number));
        }
    }
}
