//! The phases of a call. Each is a function that does one thing to the call and names the next.
//! `docs/architecture.md` has the diagram.

mod admit;
mod fill;
mod filter;
mod join;
mod lease;
mod load;
pub(super) mod read;
mod recover;
mod serve;

use std::sync::Arc;

pub(super) use self::admit::admit;
pub(super) use self::fill::{fill, put};
pub(super) use self::filter::filter;
pub(super) use self::join::{Waits, join};
pub(super) use self::lease::{Holders, lease, release};
pub(super) use self::load::{Load, end_load, poll_load};
pub(super) use self::read::read;
pub(super) use self::recover::{fail, recover};
pub(super) use self::serve::{serve, serve_unchecked};
use super::Outcome;
use crate::model::Shed;
use crate::services::FlightResult;
use crate::store::Pending;

pub(super) enum Phase {
    /// Read the entries that are missing, and their tags.
    Read(Attempt),
    /// Decode what has been found.
    Serve(Source),
    /// Ask the Bloom filter about what has not.
    Filter,
    /// Wait for another caller's load, or become the one who loads.
    Join,
    /// Take the leases, which keep other processes waiting and fence the fill.
    Lease,
    /// Pass the function's limits.
    Admit,
    /// Run the body.
    Load,
    /// Wait for the store to take the results.
    Fill(Box<fill::Fill>),
    /// There is no result, since the load was shed or else failed. Wait for its leases to be
    /// released, and look for stale values.
    Recover(Option<Pending>, Option<Shed>),
    Done(Outcome),
}

/// The first read is the one that counts as a hit or a miss.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Attempt {
    First,
    Again,
}

pub(super) enum Source {
    Store(Attempt),
    /// Its refusals are absences.
    Filter,
    Flight(Arc<FlightResult>),
    /// Old values, in place of a load that was shed or else failed.
    Stale(Option<Shed>),
}

impl Phase {
    const READ_AGAIN: Self = Self::Read(Attempt::Again);
}
