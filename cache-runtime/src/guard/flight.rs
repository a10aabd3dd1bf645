//! Callers in this process who miss the same keys: one pilot acts, and the rest wait.
//!
//! A flight only decides who waits. Whether a waiter may take the result is for the waiter to
//! judge, from what the [`Landing`] says of the load.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, VecDeque};
use std::hash::{BuildHasher, Hash};
use std::sync::Arc;
use std::time::Duration;

use foldhash::fast::RandomState;
use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio::time::Instant;

use crate::Shed;
use crate::codec::Body;
use crate::store::Key;

const SHARDS: usize = 32;

/// Holds one flight for each set of keys that some caller is missing now.
#[derive(Default)]
pub(crate) struct Flights {
    shards: [Arc<Shard>; SHARDS],
    hasher: RandomState,
}

type Shard = Mutex<HashMap<u64, Arc<Flight>, RandomState>>;

struct Flight {
    id: u64,
    /// Which lists it until its last pilot has gone.
    shard: Arc<Shard>,
    state: Mutex<State>,
}

struct State {
    pilots: usize,
    failures: usize,
    run: Option<Run>,
    /// When a pilot last got somewhere.
    active: Instant,
    waiters: VecDeque<oneshot::Sender<Signal>>,
    over: bool,
}

/// A load, or a caller's view of the keys.
#[derive(Clone, Copy)]
pub(crate) struct Run {
    /// When the body began, or the caller arrived.
    pub(crate) at: std::time::Instant,
    /// Changes with every invalidation; `None` where there is no telling.
    pub(crate) fence: Option<u64>,
}

impl Run {
    /// Whether no invalidation can have both followed this load's start and preceded the caller.
    pub(crate) fn serves(&self, caller: &Self) -> bool {
        caller.at < self.at || (self.fence.is_some() && self.fence == caller.fence)
    }
}

/// One key's result.
pub(crate) struct Parcel {
    pub(crate) run: Run,
    /// `None` for an absent result.
    pub(crate) body: Option<Body>,
}

pub(crate) struct Landing {
    pub(crate) shape: u64,
    /// Whether the results were made from a fallback.
    pub(crate) degraded: bool,
    pub(crate) parcels: HashMap<Key, Parcel, RandomState>,
}

#[derive(Clone)]
enum Ending {
    LookAgain,
    Landed(Arc<Landing>),
    Shed(Shed),
}

pub(crate) enum Signal {
    Lead(Pilot),
    LookAgain,
    Landed(Arc<Landing>),
    Shed(Shed),
}

pub(crate) enum Boarding {
    Pilot(Pilot),
    Seat(Seat),
}

/// The right to act for a flight. Dropping it hands that on.
pub(crate) struct Pilot {
    flight: Arc<Flight>,
    began: bool,
    /// Whether to load at once, without waiting for anyone's lease.
    pub(crate) hurried: bool,
}

pub(crate) struct Seat {
    flight: Arc<Flight>,
    pub(crate) signal: oneshot::Receiver<Signal>,
}

impl Flights {
    pub(crate) fn id(&self, keys: impl Hash) -> u64 {
        self.hasher.hash_one(keys)
    }

    pub(crate) fn board(&self, id: u64, caller: &Run) -> Boarding {
        let home = &self.shards[id as usize % SHARDS];
        let mut shard = home.lock();
        if let Some(flight) = shard.get(&id) {
            let mut state = flight.state.lock();
            // A load that is known to be outdated is not worth waiting for.
            if !state.over && state.run.is_none_or(|run| run.fence.is_none() || run.serves(caller))
            {
                if state.waiters.len() == state.waiters.capacity() {
                    state.waiters.retain(|waiter| !waiter.is_closed());
                    let room = state.waiters.len();
                    state.waiters.reserve(room);
                }
                let (waiter, signal) = oneshot::channel();
                state.waiters.push_back(waiter);
                return Boarding::Seat(Seat { flight: flight.clone(), signal });
            }
        }
        let state = State {
            pilots: 1,
            failures: 0,
            run: None,
            active: Instant::now(),
            waiters: VecDeque::new(),
            over: false,
        };
        let flight = Arc::new(Flight { id, shard: home.clone(), state: Mutex::new(state) });
        shard.insert(id, flight.clone());
        Boarding::Pilot(Pilot::new(flight, false))
    }
}

impl Flight {
    fn name(&self) -> u64 {
        std::ptr::from_ref(self).addr() as u64
    }

    fn unlist(self: &Arc<Self>) {
        let mut shard = self.shard.lock();
        if let Entry::Occupied(listed) = shard.entry(self.id)
            && Arc::ptr_eq(listed.get(), self)
        {
            listed.remove();
        }
    }
}

impl Seat {
    pub(crate) fn name(&self) -> u64 {
        self.flight.name()
    }

    /// Becomes one more pilot if none has got anywhere for `patience`, or says when to ask again.
    /// So a hung load costs one more load, not one for each waiter.
    pub(crate) fn overtake(&self, patience: Duration) -> Result<Pilot, Instant> {
        let (mut state, now) = (self.flight.state.lock(), Instant::now());
        if now < state.active + patience {
            return Err(state.active + patience);
        }
        state.active = now;
        state.pilots += 1;
        Ok(Pilot::new(self.flight.clone(), true))
    }
}

impl Pilot {
    fn new(flight: Arc<Flight>, hurried: bool) -> Self {
        Self { flight, began: false, hurried }
    }

    pub(crate) fn name(&self) -> u64 {
        self.flight.name()
    }

    pub(crate) fn stay_active(&self) {
        self.flight.state.lock().active = Instant::now();
    }

    pub(crate) fn begin(&mut self, run: Run) {
        self.began = true;
        let mut state = self.flight.state.lock();
        (state.run, state.active) = (Some(run), Instant::now());
    }

    /// Ends the flight with a result, which is only packed if someone waits for it.
    pub(crate) fn land(self, landing: impl FnOnce() -> Landing) {
        self.end(|| Ending::Landed(Arc::new(landing())));
    }

    /// Ends the flight, and has its waiters read for themselves.
    pub(crate) fn dismiss(self) {
        self.end(|| Ending::LookAgain);
    }

    pub(crate) fn shed(self, why: Shed) {
        self.end(|| Ending::Shed(why));
    }

    fn end(self, ending: impl FnOnce() -> Ending) {
        let waiters = {
            let mut state = self.flight.state.lock();
            state.over = true;
            std::mem::take(&mut state.waiters)
        };
        if !waiters.is_empty() {
            let ending = ending();
            for waiter in waiters {
                let _ = waiter.send(match ending.clone() {
                    Ending::LookAgain => Signal::LookAgain,
                    Ending::Landed(landing) => Signal::Landed(landing),
                    Ending::Shed(why) => Signal::Shed(why),
                });
            }
        }
    }
}

impl Drop for Pilot {
    /// The first failure releases one waiter and each later failure two, so the waves double: a
    /// passing fault costs one more load, and a lasting one keeps nobody in a long line.
    fn drop(&mut self) {
        let mut state = self.flight.state.lock();
        state.pilots -= 1;
        if self.began {
            state.failures += 1;
            state.run = None;
        }
        let hurried = state.failures > 1;
        let wave =
            if self.began && hurried { 2 } else { usize::from(self.began || state.pilots == 0) };
        let next =
            std::iter::from_fn(|| state.waiters.pop_front()).filter(|waiter| !waiter.is_closed());
        let next: Vec<_> = next.take(wave).collect();
        state.pilots += next.len();
        state.over |= state.pilots == 0;
        let over = state.over;
        if !next.is_empty() {
            state.active = Instant::now();
        }
        drop(state);

        if over {
            self.flight.unlist();
        }
        for waiter in next {
            let _ = waiter.send(Signal::Lead(Pilot::new(self.flight.clone(), hurried)));
        }
    }
}
