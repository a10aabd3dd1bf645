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
/// What a write costs Redis, in reads.
const WRITE: usize = 3;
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

/// Some callers, by their number and by the work that they make.
#[derive(Clone, Copy, Default)]
pub(super) struct Size {
    pub(super) callers: usize,
    weight: usize,
}

impl Size {
    pub(super) fn of_request(request: &Request) -> Self {
        let weight = match request.ops.first().map(|op| &op.action) {
            Some(Action::Get { .. }) => request.ops.len(),
            _ => request.ops.len() * WRITE,
        };
        Self { callers: 1, weight }
    }

    /// Callers who share a key still take their time to run.
    pub(super) fn of_sheet(sheet: &Sheet) -> Self {
        Self { callers: sheet.callers(), weight: sheet.callers().max(sheet.keys().len()) }
    }

    pub(super) fn add(&mut self, other: Self) {
        self.callers += other.callers;
        self.weight += other.weight;
    }

    pub(super) fn is_a_group(self) -> bool {
        self.weight >= GROUP
    }

    pub(super) fn is_nearly_a_group(self) -> bool {
        self.weight >= GROUP * 3 / 4
    }
}

/// How many callers to wait for, unless an answer comes first, while `away` callers have none.
pub(super) fn company(away: usize, round_trip: Duration) -> usize {
    if away < CROWD || round_trip > SHORT_TRIP { 1 } else { (away / 4).min(CROWD) }
}
