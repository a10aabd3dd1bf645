//! Every kind of store, every way in which Redis fails, and the limits that protect the origin.

mod cluster;
mod conformance;
mod connecting;
mod deployments;
mod drills;
mod fills;
mod flushed;
mod footprint;
mod limits;
mod nesting;
mod network;
mod outages;
mod queued;
mod repo;
mod sentinel;
mod shedding;
mod steps;
mod traffic;
