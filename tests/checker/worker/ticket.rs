//! The body of every cached function, which does as its caller's ticket says.

use std::collections::HashMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::journal::{self, Activity};
use super::origin::{exists, origin};
use crate::history::{CallId, Ending, Event, Key, Kind, Load, Stamp, now};

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Row {
    pub stamp: Stamp,
    text: String,
}

impl Row {
    /// The text follows from the stamp. Now and then it is long enough to be compressed.
    pub fn new(stamp: Stamp) -> Self {
        let digest = BuildHasherDefault::<DefaultHasher>::new().hash_one(stamp);
        let copies = if digest.is_multiple_of(32) { 200 } else { 1 };
        Self { stamp, text: format!("{digest:016x}").repeat(copies) }
    }

    pub fn is_intact(&self) -> bool {
        *self == Self::new(self.stamp)
    }
}

/// The error of this call's body.
pub struct Failure(pub CallId);

/// The payload of a panic that a body was told to raise.
pub struct Planned;

pub type Ticket = Arc<Orders>;

pub struct Orders {
    call: CallId,
    kind: Kind,
    pause: Duration,
    fate: Ending,
    runs: AtomicU32,
    ending: OnceLock<Ending>,
}

impl Orders {
    pub fn new(call: &Activity, kind: Kind, pause: Duration, fate: Ending) -> Ticket {
        let (runs, ending) = Default::default();
        Arc::new(Self { call: call.id(), kind, pause, fate, runs, ending })
    }

    pub fn ending(&self) -> Option<Ending> {
        self.ending.get().copied()
    }

    pub fn failure(&self) -> Failure {
        Failure(self.call)
    }

    /// Reads first and pauses after, so that writes overtake it.
    pub async fn load(&self, keys: &[Key]) -> Result<HashMap<u8, Row>, Failure> {
        let mut run = Run {
            orders: self,
            keys,
            activity: journal::begin(),
            earlier_runs: self.runs.fetch_add(1, Ordering::SeqCst),
            ending: Ending::Dropped,
        };
        let versions: Vec<_> = keys.iter().map(|&key| (key, origin().version(key))).collect();
        if !self.pause.is_zero() {
            tokio::time::sleep(self.pause).await;
        }
        run.ending = self.fate;
        match self.fate {
            Ending::Returned => {}
            Ending::Failed => return Err(self.failure()),
            Ending::Dropped => std::panic::resume_unwind(Box::new(Planned)),
        }
        let (by, loaded) = (self.call, Some((run.activity.start, now())));
        let rows = versions.into_iter().filter(|(_, version)| exists(*version));
        Ok(rows
            .map(|(key, version)| (key.id, Row::new(Stamp { key, version, by, loaded })))
            .collect())
    }
}

/// Records a load however it ends.
struct Run<'a> {
    orders: &'a Orders,
    keys: &'a [Key],
    activity: Activity,
    earlier_runs: u32,
    ending: Ending,
}

impl Drop for Run<'_> {
    fn drop(&mut self) {
        let Self { orders, earlier_runs, ending, .. } = *self;
        let _ = orders.ending.set(ending);
        for &key in self.keys {
            let (kind, called_at) = (orders.kind, orders.call.1);
            self.activity.record(Event::Load(Load { key, kind, called_at, earlier_runs, ending }));
        }
    }
}
