//! `#[cached]` itself: what it accepts, how it names entries, what it stores and who loads.

#[macro_use]
mod common;

mod attribute;
mod choosing;
mod finders;
mod formats;
mod hygiene;
mod invalidate;
mod keys;
mod layers;
mod leases;
mod lifetimes;
mod limits;
mod logical;
mod lookalikes;
mod properties;
mod released;
mod repository;
mod returns;
mod signatures;
mod values;
mod waiting;
