//! How a crowd of callers is divided into round trips.
//!
//! In one trip, Redis and this process would take turns at standing idle. In many, each would spend
//! its time being woken: a trip costs both ends as much as fifty reads.

use std::time::Duration;

use super::trip::Request;
use crate::store::Action;

/// The weight of a group, in reads.
const GROUP: usize = 128;
/// What a write costs Redis, in reads.
const WRITE: usize = 3;
/// With fewer callers than this away, nobody is held back.
const CROWD: usize = 64;
/// Being held back can cost a whole round trip, so it is only for a node this near.
const SHORT_TRIP: Duration = Duration::from_millis(1);

/// Some requests, by their number and by the work that they make.
#[derive(Clone, Copy, Default)]
pub(super) struct Size {
    pub(super) callers: usize,
    weight: usize,
}

impl Size {
    pub(super) fn add(&mut self, other: Self) {
        self.callers += other.callers;
        self.weight += other.weight;
    }

    pub(super) fn is_nearly_a_group(self) -> bool {
        self.weight >= GROUP * 3 / 4
    }
}

/// How many requests to wait for, unless an answer comes first, while `away` callers have none.
pub(super) fn company(away: usize, round_trip: Duration) -> usize {
    if away < CROWD || round_trip > SHORT_TRIP { 1 } else { (away / 4).min(CROWD) }
}

/// Takes the next group. It is larger than usual if the queue must leave in `trips` or fewer.
pub(super) fn take(queue: &mut Vec<Request>, trips: usize) -> (Vec<Request>, Size) {
    let weight = |request: &Request| match request.ops.first().map(|op| &op.action) {
        Some(Action::Get { .. }) => request.ops.len(),
        _ => request.ops.len() * WRITE,
    };
    let least = queue.len().div_ceil(trips);
    let mut size = Size::default();
    for request in queue.iter() {
        if size.weight >= GROUP && size.callers >= least {
            break;
        }
        size.add(Size { callers: 1, weight: weight(request) });
    }
    let group = queue.drain(..size.callers).collect();
    if queue.is_empty() {
        queue.shrink_to(4 * GROUP);
    }
    (group, size)
}
