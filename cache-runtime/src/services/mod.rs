//! The mechanisms that the engine combines. Each is handed a store and settings, and knows nothing
//! of calls.

pub(crate) mod bloom;
pub(crate) mod counters;
pub(crate) mod flight;
pub(crate) mod invalidation;
pub(crate) mod limits;
pub(crate) mod near;
pub(crate) mod refreshes;
