//! A database of versioned rows, whose reads a test can count, hold and fail.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use cache_runtime::{Cache, CacheScope};
use serde::{Deserialize, Serialize};
use tokio::sync::oneshot;

/// Every id above zero has a row, at version 1 until it is updated.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Row {
    pub id: i64,
    pub version: u32,
}

/// A failed query, and which query it was, counting from 1.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Failure(pub usize);

enum Verdict {
    Answer,
    Fail,
    Panic,
}

#[derive(Default)]
struct State {
    /// `None` for a deleted row.
    changed: HashMap<i64, Option<u32>>,
    queries: Vec<Vec<i64>>,
    running: usize,
    peak: usize,
    delay: Duration,
    failing: bool,
    gates: VecDeque<(oneshot::Sender<()>, oneshot::Receiver<Verdict>)>,
}

/// Clones share the rows. A test wraps one in a repository of its own, or adds cached methods to
/// it through a trait; as a receiver it names its cache.
#[derive(Clone)]
pub struct Origin {
    pub cache: Cache,
    state: Arc<Mutex<State>>,
}

impl CacheScope for Origin {
    fn cache(&self) -> Option<&Cache> {
        Some(&self.cache)
    }
}

/// Holds one query after it has read its rows. Dropping it lets the query answer.
pub struct Gate {
    reached: Option<oneshot::Receiver<()>>,
    verdict: oneshot::Sender<Verdict>,
}

impl Origin {
    pub fn new(cache: &Cache) -> Self {
        Self { cache: cache.clone(), state: Arc::default() }
    }

    /// The same rows behind another cache, as a second process would have them.
    pub fn through(&self, cache: &Cache) -> Self {
        Self { cache: cache.clone(), state: self.state.clone() }
    }

    pub async fn row(&self, id: i64) -> Result<Option<Row>, Failure> {
        Ok(self.rows(&[id]).await?.remove(&id))
    }

    /// One query.
    pub async fn rows(&self, ids: &[i64]) -> Result<HashMap<i64, Row>, Failure> {
        let (rows, failure, delay, failing, gate) = {
            let mut state = self.state();
            state.queries.push(ids.to_vec());
            state.running += 1;
            state.peak = state.peak.max(state.running);
            let rows = ids
                .iter()
                .filter_map(|&id| Some((id, Row { id, version: state.version(id)? })))
                .collect();
            (
                rows,
                Failure(state.queries.len()),
                state.delay,
                state.failing,
                state.gates.pop_front(),
            )
        };
        let _running = Running(self);
        if !delay.is_zero() {
            tokio::time::sleep(delay).await;
        }
        let verdict = match gate {
            Some((reached, verdict)) => {
                let _ = reached.send(());
                verdict.await.unwrap_or(Verdict::Answer)
            }
            None if failing => Verdict::Fail,
            None => Verdict::Answer,
        };
        match verdict {
            Verdict::Answer => Ok(rows),
            Verdict::Fail => Err(failure),
            Verdict::Panic => panic!("the test asked this query to panic"),
        }
    }

    /// Gives the row its next version, creating it if need be, and returns it.
    pub fn update(&self, id: i64) -> Row {
        let mut state = self.state();
        let version = state.version(id).unwrap_or(0) + 1;
        state.changed.insert(id, Some(version));
        Row { id, version }
    }

    pub fn delete(&self, id: i64) {
        self.state().changed.insert(id, None);
    }

    /// Holds the next query that no earlier gate does.
    pub fn gate(&self) -> Gate {
        let ((reach, reached), (verdict, wait)) = (oneshot::channel(), oneshot::channel());
        self.state().gates.push_back((reach, wait));
        Gate { reached: Some(reached), verdict }
    }

    /// Makes every query take this long.
    pub fn set_delay(&self, delay: Duration) {
        self.state().delay = delay;
    }

    pub fn set_failing(&self, failing: bool) {
        self.state().failing = failing;
    }

    /// How many queries have begun.
    pub fn loads(&self) -> usize {
        self.state().queries.len()
    }

    /// The ids of each query so far.
    pub fn queries(&self) -> Vec<Vec<i64>> {
        self.state().queries.clone()
    }

    pub fn running(&self) -> usize {
        self.state().running
    }

    /// The most queries that ran at once since this was last asked.
    pub fn take_peak(&self) -> usize {
        let mut state = self.state();
        let running = state.running;
        std::mem::replace(&mut state.peak, running)
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().expect("nothing panics under this lock")
    }
}

impl State {
    fn version(&self, id: i64) -> Option<u32> {
        self.changed.get(&id).copied().unwrap_or((id > 0).then_some(1))
    }
}

struct Running<'a>(&'a Origin);

impl Drop for Running<'_> {
    fn drop(&mut self) {
        self.0.state().running -= 1;
    }
}

impl Gate {
    /// Waits until the query has read its rows.
    pub async fn reached(&mut self) {
        if let Some(reached) = self.reached.take() {
            let reached = tokio::time::timeout(crate::PATIENT, reached).await;
            reached.expect("no query reached the gate").expect("the origin outlives its gates");
        }
    }

    pub fn answer(self) {
        let _ = self.verdict.send(Verdict::Answer);
    }

    pub fn fail(self) {
        let _ = self.verdict.send(Verdict::Fail);
    }

    pub fn panic(self) {
        let _ = self.verdict.send(Verdict::Panic);
    }
}
