//! What workers tell the judge.

use std::fmt;
use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};
use serde::{Deserialize, Serialize};

use crate::soak::Resources;
use crate::worker::Table;

/// Nanoseconds on a clock that all processes share.
pub type Time = u64;
/// A process id.
pub type Process = u32;

pub fn now() -> Time {
    let time = clock_gettime(ClockId::Monotonic);
    time.tv_sec as Time * 1_000_000_000 + time.tv_nsec as Time
}

pub const fn nanos(duration: Duration) -> Time {
    duration.as_nanos() as Time
}

pub const fn millis(count: u64) -> Time {
    count * 1_000_000
}

/// Encloses something: the start is taken before it, and the end after.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Span {
    pub start: Time,
    pub end: Time,
}

/// A row of the origin, and its entry.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Key {
    pub table: Table,
    pub tenant: u8,
    pub id: u8,
}

/// The entries that something touches.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Reach {
    Key(Key),
    /// Those with this id, in every tenant of every tagged table.
    Tag(u8),
    Table(Table),
    Everything,
}

impl Key {
    pub fn reaches(self) -> impl Iterator<Item = Reach> {
        let tag = self.table.is_tagged().then_some(Reach::Tag(self.id));
        [Reach::Key(self), Reach::Table(self.table), Reach::Everything].into_iter().chain(tag)
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}:{}", self.table.name(), self.tenant, self.id)
    }
}

/// Names a call, since no two in a process start at the same time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct CallId(pub Process, pub Time);

/// Where a value came from. Every value carries one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Stamp {
    pub key: Key,
    pub version: u64,
    pub by: CallId,
    /// When its body began and ended; `None` for a value that was `put`.
    pub loaded: Option<(Time, Time)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Kind {
    Single,
    Batch,
    Refresh,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Ending {
    Returned,
    Failed,
    /// By a panic or a cancellation.
    Dropped,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Answer {
    Value(Stamp),
    /// A value whose contents do not go with its stamp.
    Mangled(Stamp),
    /// With the row's version just after the call.
    Absent(u64),
    Error(CallId),
}

/// What a call gave for one key.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Read {
    pub key: Key,
    pub kind: Kind,
    pub answer: Answer,
    /// How the call's own body ended, if it has.
    pub body: Option<Ending>,
}

/// A run of a body, for one of its keys.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Load {
    pub key: Key,
    pub kind: Kind,
    pub called_at: Time,
    /// How often the same call had run its body before.
    pub earlier_runs: u32,
    pub ending: Ending,
}

/// A question to the Bloom filter about an id that exists.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Probe {
    pub id: u64,
    pub refused: bool,
    /// Whether the filter refused an id that does not exist, and so was in force.
    pub in_force: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Event {
    Read(Read),
    Load(Load),
    Probe(Probe),
    /// A row took this version.
    Wrote(Key, u64),
    /// An invalidation or a `put` returned `Ok`.
    Invalidated(Reach),
    /// A `put`, however it ended.
    Put(Key),
    /// Something that may rightly cost another load, such as a cancelled call.
    Disturbed(Reach),
    /// Redis was out for some process, or that process stalled too long to tell.
    Outage,
    /// An insert into the filter returned `Ok`.
    Inserted(u64),
    Rebuilt,
    Panicked(String),
}

/// A worker's events since its last report.
#[derive(Serialize, Deserialize)]
pub struct Report {
    pub process: Process,
    pub events: Vec<(Span, Event)>,
    pub operations: u64,
    /// Everything that began before this has now been reported.
    pub horizon: Time,
    pub resources: Resources,
}
