//! Single flight: of the callers in this process who miss the same keys, one leads and the rest
//! follow.
//!
//! A flight only decides who waits. Whether a follower may take the leader's result is for the
//! follower to judge, by [`Moment::serves`].

#[cfg(test)]
mod tests;

use std::collections::hash_map::Entry;
use std::collections::{HashMap, VecDeque};
use std::hash::{BuildHasher, Hash};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use foldhash::fast::RandomState;
use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio::time::Instant;

use crate::model::{Body, Key, Shed};

const SHARDS: usize = 32;

/// Holds one flight for each set of keys that some caller is missing now.
#[derive(Default)]
pub(crate) struct Flights {
    shards: [Arc<Shard>; SHARDS],
    hasher: RandomState,
    /// How many loads have begun. It orders them with the arrivals of callers.
    loads: AtomicU64,
}

type Shard = Mutex<HashMap<u64, Arc<Flight>, RandomState>>;

struct Flight {
    hash: u64,
    /// Lists the flight until its last leader has gone.
    shard: Arc<Shard>,
    state: Mutex<State>,
}

struct State {
    /// More than one after a takeover, or after loads have failed.
    leaders: usize,
    failures: usize,
    /// The load under way, if one has begun.
    load: Option<Moment>,
    last_progress: Instant,
    followers: VecDeque<oneshot::Sender<Signal>>,
    over: bool,
}

/// When a load began or a caller arrived, and what it then saw at its keys.
#[derive(Clone, Copy)]
pub(crate) struct Moment {
    /// From [`Flights::now`] or [`Flights::next_load`].
    pub(crate) order: u64,
    /// Changes with every invalidation; `None` where there is no telling.
    pub(crate) fence: Option<u64>,
}

impl Moment {
    /// Whether no invalidation can have come between this load's start and the caller's arrival.
    pub(crate) fn serves(&self, caller: &Self) -> bool {
        caller.order < self.order || (self.fence.is_some() && self.fence == caller.fence)
    }
}

pub(crate) struct FlightResult {
    /// Of the values' type.
    pub(crate) fingerprint: u64,
    /// Whether the values were made from a fallback.
    pub(crate) degraded: bool,
    /// For each key, its load and its value or absence.
    pub(crate) values: HashMap<Key, (Moment, Option<Body>), RandomState>,
}

/// How a flight ends for its followers.
#[derive(Clone)]
pub(crate) enum End {
    Loaded(Arc<FlightResult>),
    Shed(Shed),
    /// The leader had no need to load, or may not.
    ReadAgain,
}

pub(crate) enum Signal {
    Lead(Leader),
    End(End),
}

pub(crate) enum Role {
    Leader(Leader),
    Follower(Follower),
}

/// The right to act for a flight. Dropping it passes that on to a follower.
pub(crate) struct Leader {
    flight: Arc<Flight>,
    loading: bool,
    /// Whether to load at once, without waiting for anyone's lease.
    pub(crate) takes_over: bool,
}

pub(crate) struct Follower {
    flight: Arc<Flight>,
    pub(crate) signal: oneshot::Receiver<Signal>,
}

impl Flights {
    pub(crate) fn now(&self) -> u64 {
        self.loads.load(Ordering::SeqCst)
    }

    /// Greater than every earlier answer of [`now`](Self::now), and than no later one.
    pub(crate) fn next_load(&self) -> u64 {
        self.loads.fetch_add(1, Ordering::SeqCst) + 1
    }

    pub(crate) fn hash(&self, keys: impl Hash) -> u64 {
        self.hasher.hash_one(keys)
    }

    pub(crate) fn join(&self, hash: u64, caller: &Moment) -> Role {
        let shard = &self.shards[hash as usize % SHARDS];
        let mut flights = shard.lock();
        if let Some(follower) = flights.get(&hash).and_then(|flight| flight.follow(caller)) {
            return Role::Follower(follower);
        }
        let state = State {
            leaders: 1,
            failures: 0,
            load: None,
            last_progress: Instant::now(),
            followers: VecDeque::new(),
            over: false,
        };
        let flight = Arc::new(Flight { hash, shard: shard.clone(), state: Mutex::new(state) });
        flights.insert(hash, flight.clone());
        Role::Leader(Leader::new(flight, false))
    }
}

impl Flight {
    /// `None` if the flight is over, or its load is known to be too old for this caller.
    fn follow(self: &Arc<Self>, caller: &Moment) -> Option<Follower> {
        let mut state = self.state.lock();
        if state.over || state.load.is_some_and(|load| load.fence.is_some() && !load.serves(caller))
        {
            return None;
        }
        // Cancelled followers are swept out whenever the list would grow.
        if state.followers.len() == state.followers.capacity() {
            state.followers.retain(|follower| !follower.is_closed());
            let room = state.followers.len();
            state.followers.reserve(room);
        }
        let (follower, signal) = oneshot::channel();
        state.followers.push_back(follower);
        Some(Follower { flight: self.clone(), signal })
    }
}

impl Follower {
    pub(crate) fn flight_id(&self) -> u64 {
        Arc::as_ptr(&self.flight).addr() as u64
    }

    /// Becomes one more leader if none has made progress for `wait`, or says when to ask again. So
    /// a load that hangs costs one more load, and not one for each follower.
    pub(crate) fn take_over(&self, wait: Duration) -> Result<Leader, Instant> {
        let (mut state, now) = (self.flight.state.lock(), Instant::now());
        if now < state.last_progress + wait {
            return Err(state.last_progress + wait);
        }
        state.last_progress = now;
        state.leaders += 1;
        Ok(Leader::new(self.flight.clone(), true))
    }
}

impl Leader {
    fn new(flight: Arc<Flight>, takes_over: bool) -> Self {
        Self { flight, loading: false, takes_over }
    }

    pub(crate) fn flight_id(&self) -> u64 {
        Arc::as_ptr(&self.flight).addr() as u64
    }

    pub(crate) fn note_progress(&self) {
        self.flight.state.lock().last_progress = Instant::now();
    }

    pub(crate) fn begin_load(&mut self, load: Moment) {
        self.loading = true;
        let mut state = self.flight.state.lock();
        (state.load, state.last_progress) = (Some(load), Instant::now());
    }

    /// Ends the flight. `end` is only called if someone follows.
    pub(crate) fn end(self, end: impl FnOnce() -> End) {
        let followers = {
            let mut state = self.flight.state.lock();
            state.over = true;
            std::mem::take(&mut state.followers)
        };
        if !followers.is_empty() {
            let end = end();
            followers
                .into_iter()
                .for_each(|follower| drop(follower.send(Signal::End(end.clone()))));
        }
    }
}

impl Drop for Leader {
    /// The first failed load promotes one follower and each later one two, so the waves double. A
    /// passing fault then costs one more load, and a lasting one keeps nobody in a long queue.
    fn drop(&mut self) {
        let mut state = self.flight.state.lock();
        state.leaders -= 1;
        if self.loading {
            state.failures += 1;
            state.load = None;
        }
        let keeps_failing = state.failures > 1;
        let wave = match self.loading {
            true => 1 + usize::from(keeps_failing),
            false => usize::from(state.leaders == 0),
        };
        let waiting = std::iter::from_fn(|| state.followers.pop_front());
        let promoted: Vec<_> =
            waiting.filter(|follower| !follower.is_closed()).take(wave).collect();
        state.leaders += promoted.len();
        state.over |= state.leaders == 0;
        if !promoted.is_empty() {
            state.last_progress = Instant::now();
        }
        let over = state.over;
        drop(state);

        if over
            && let Entry::Occupied(listed) = self.flight.shard.lock().entry(self.flight.hash)
            && Arc::ptr_eq(listed.get(), &self.flight)
        {
            listed.remove();
        }
        for follower in promoted {
            let _ = follower.send(Signal::Lead(Self::new(self.flight.clone(), keeps_failing)));
        }
    }
}
