//! Durations as a number of seconds, which dashboards can read where serde's own form is a struct.

use std::time::Duration;

use serde::{Serialize, Serializer};

/// For `serialize_with`, on a `Duration` or an `Option` of one.
pub(crate) fn seconds<S: Serializer>(
    span: &(impl Copy + Into<Option<Duration>>),
    serializer: S,
) -> Result<S::Ok, S::Error> {
    (*span).into().map(|span| span.as_secs_f64()).serialize(serializer)
}
