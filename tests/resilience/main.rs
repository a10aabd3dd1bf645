//! Every kind of store, every way in which Redis fails, and the limits that protect the origin.

mod cluster;
mod cold;
mod conformance;
mod connecting;
mod deployments;
mod drills;
mod fills;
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
