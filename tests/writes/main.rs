//! Hot keys never stall, and writes keep the cache right: guards, invalidation, tags and batches.

mod acting;
mod attribute;
mod batch_loading;
mod batch_shapes;
mod clear;
mod early;
mod guards;
mod lifetimes;
mod logical;
mod processes;
mod races;
mod repeats;
mod stale;
mod tags;
mod transactions;
mod world;
