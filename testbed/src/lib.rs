//! Real Redis servers, network faults and worker processes for the tests, examples and benchmarks.
//!
//! Everything listens on loopback only, stops when dropped, and panics when it cannot do what it
//! was asked. Constructors and quick operations block. Waits that the caller's other tasks must
//! keep running through, such as a failover, are `async`.
//!
//! The `REDIS_SERVER` environment variable picks the server binary.

#![warn(missing_docs, unreachable_pub)]

mod certificates;
mod cluster;
mod port;
mod proxy;
mod sentinel;
mod server;
mod wait;
mod worker;

pub use certificates::Certificates;
pub use cluster::{Cluster, SlotMove};
pub use proxy::{Proxy, Trap, Trigger};
pub use sentinel::Sentinel;
pub use server::{Server, ServerBuilder, SlowCommand};
pub use wait::eventually;
pub use worker::{Parent, Worker, WorkerBuilder};
