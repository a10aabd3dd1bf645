//! What the code that the macros write calls: the thin, generic layer over [`Call`](crate::call::Call).
//!
//! A bound that a user's type may fail is checked by one constructor, which keeps what it needs as
//! function pointers. So a mistake is one compile error, and not one for each later use.

mod batch;
mod detect;
mod lookup;
mod owned;
mod returns;
mod route;
mod rows;
mod single;
mod target;
mod values;

pub use self::batch::Batch;
pub use self::detect::{Detect, Hold, Receiver};
pub use self::lookup::Unanswered;
pub use self::owned::{Lend, Lent, Own, TypeOf, spawn};
pub use self::returns::{HasAbsent, HasError, Returns, Total};
pub use self::route::{Request, near_hit};
pub use self::rows::Layout;
pub use self::single::{Errors, Single, fall_back, never, require_absent};
pub use self::target::cached_call;
pub use self::values::{NearValue, Storable, Values};
