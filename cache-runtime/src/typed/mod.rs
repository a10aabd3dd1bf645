//! What the code that the macros write calls: the thin, generic layer over [`Call`](crate::call::Call).

mod batch;
mod detect;
mod lookup;
mod owned;
mod returns;
mod single;
mod values;

pub use self::batch::{Batch, Layout, Rows};
pub use self::detect::{Detect, Hold, Receiver};
pub use self::lookup::{Request, Unanswered};
pub use self::owned::{Lend, Lent, Own, spawn};
pub use self::returns::{HasAbsent, HasError, Returns, Total};
pub use self::single::{Single, error_matches, fall_back, never, require_absent};
pub use self::values::{NearValue, Storable, Values};
