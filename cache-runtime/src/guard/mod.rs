//! What keeps loads of one key apart inside this process. Across processes that is the lease,
//! which lives in the entry itself (`call/claim.rs`).

mod flight;
mod refreshes;
mod tokens;

pub(crate) use self::flight::{Boarding, Flights, Landing, Parcel, Pilot, Run, Seat, Signal};
pub(crate) use self::refreshes::{RefreshPermit, Refreshes};
pub(crate) use self::tokens::Tokens;
