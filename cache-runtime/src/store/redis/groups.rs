//! How a crowd of callers is divided into round trips.
//!
//! In one trip, Redis and this process would take turns at standing idle. In many, each would spend
//! its time being woken: a trip costs both ends as much as fifty reads.

use std::time::Duration;

use super::sheet::Sheet;
use super::trip::Request;
use crate::store::Action;

/// The weight of a group, in reads.
pub(super) const GROUP: usize = 128;
/// Bounds what Redis has to buffer for a connection: 8 MiB of values for each round trip.
const LARGEST_GROUP: usize = (8 << 20) / READ_BYTES;
/// What a write costs Redis, in reads.
const WRITE: usize = 3;
/// So many bytes of a value cost as much as its read.
const READ_BYTES: usize = 2048;
/// With fewer callers than this away, nobody is held back.
const CROWD: usize = 64;
/// Being held back can cost a whole round trip, so it is only for a node this near.
const SHORT_TRIP: Duration = Duration::from_millis(1);

/// What leaves in one round trip.
#[derive(Default)]
pub(super) struct Group {
    pub(super) requests: Vec<Request>,
    pub(super) sheets: Vec<Sheet>,
    pub(super) size: Size,
}

/// How large the values read on a connection have lately been.
#[derive(Clone, Copy, Default)]
pub(super) struct Heft {
    bytes: usize,
}

impl Heft {
    pub(super) fn note(&mut self, bytes: usize, reads: usize) {
        if let Some(each) = bytes.checked_div(reads) {
            self.bytes = self.bytes.midpoint(each);
        }
    }

    /// How many values come to these bytes; at least one.
    pub(super) fn values_in(self, bytes: usize) -> usize {
        (bytes / self.bytes.max(1)).max(1)
    }

    pub(super) fn is_large(self) -> bool {
        self.weight() > 1
    }

    pub(super) fn reads_in_a_group(self) -> usize {
        GROUP.div_ceil(self.weight())
    }

    fn weight(self) -> usize {
        1 + self.bytes / READ_BYTES
    }
}

/// Some callers, by their number and by the work that they make.
#[derive(Clone, Copy, Default)]
pub(super) struct Size {
    pub(super) callers: usize,
    weight: usize,
}

impl Size {
    pub(super) fn of_request(request: &Request, heft: Heft) -> Self {
        let weight = match request.ops.first().map(|op| &op.action) {
            Some(Action::Get { .. }) => request.ops.len() * heft.weight(),
            _ => request.ops.len() * WRITE,
        };
        Self { callers: 1, weight }
    }

    /// Callers who share a key still take their time to run.
    pub(super) fn of_sheet(sheet: &Sheet, heft: Heft) -> Self {
        Self {
            callers: sheet.callers(),
            weight: sheet.callers().max(sheet.keys().len() * heft.weight()),
        }
    }

    pub(super) fn add(&mut self, other: Self) {
        self.callers += other.callers;
        self.weight += other.weight;
    }

    /// For a group that should have at least so many callers.
    pub(super) fn wants_more(self, callers: usize) -> bool {
        self.weight < if self.callers < callers { LARGEST_GROUP } else { GROUP }
    }

    pub(super) fn is_nearly_a_group(self) -> bool {
        self.weight >= GROUP * 3 / 4
    }
}

/// How many callers to wait for, unless an answer comes first, while `away` callers have none.
pub(super) fn company(away: usize, round_trip: Duration) -> usize {
    if away < CROWD || round_trip > SHORT_TRIP { 1 } else { (away / 4).min(CROWD) }
}
