//! The mechanisms that the engine combines. Each is handed a store and settings, and knows nothing
//! of calls.

pub(crate) mod bloom;
pub(crate) mod counters;
pub(crate) mod flight;
pub(crate) mod invalidation;
pub(crate) mod limits;
pub(crate) mod near;
pub(crate) mod refreshes;

pub(crate) use self::counters::{Count, Counters};
pub(crate) use self::flight::{End, FlightResult, Flights, Follower, Leader, Moment, Role, Signal};
pub(crate) use self::invalidation::{Invalidation, Invalidator};
pub(crate) use self::limits::{Admission, BreakerState, Limiter, Registration, WaitIds, Waiter};
pub(crate) use self::near::{AnyValue, TagStamp, Tracker, Validity, Watches};
pub(crate) use self::refreshes::{RefreshPermit, Refreshes};
