//! What the tests share beyond their servers, which `testbed` provides.

mod logs;
mod origin;
mod stores;

pub use self::logs::Logs;
pub use self::origin::{Failure, Gate, Origin, Row};
pub use self::stores::{PATIENT, builder, connect};
