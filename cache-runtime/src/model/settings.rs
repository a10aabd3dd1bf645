//! The settings of one cache. [`CacheBuilder`](crate::CacheBuilder) explains each.

use std::fmt;
use std::ops::RangeInclusive;
use std::time::Duration;

use crate::model::codec::Limits;
use crate::model::error::Error;

const MIB: usize = 1 << 20;
const HOUR: Duration = Duration::from_hours(1);

#[derive(Debug, Clone)]
pub(crate) struct Settings {
    pub(crate) prefix: String,
    pub(crate) lease: Duration,
    pub(crate) timeout: Duration,
    pub(crate) limits: Limits,
    pub(crate) near_capacity: usize,
    pub(crate) memory_capacity: usize,
    pub(crate) outage_max_loads: usize,
    pub(crate) max_refreshes: usize,
    pub(crate) max_queued_invalidations: usize,
    pub(crate) shutdown_timeout: Duration,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            prefix: "cache".into(),
            lease: Duration::from_secs(3),
            timeout: Duration::from_millis(250),
            limits: Limits { max_bytes: 8 * MIB, max_depth: 64 },
            near_capacity: 64 * MIB,
            memory_capacity: 256 * MIB,
            outage_max_loads: 64,
            max_refreshes: 256,
            max_queued_invalidations: 100_000,
            shutdown_timeout: Duration::from_secs(5),
        }
    }
}

impl Settings {
    pub(crate) fn check(&self) -> Result<(), Error> {
        // Braces would put every key in one Cluster slot.
        if self.prefix.is_empty() || self.prefix.len() > 200 || self.prefix.contains(['{', '}']) {
            return Err(Error::config("`prefix` must be 1 to 200 bytes long, with no `{` or `}`"));
        }
        within("lease", self.lease, Duration::from_millis(10)..=HOUR)?;
        within("timeout", self.timeout, Duration::from_millis(1)..=HOUR)?;
        within("shutdown_timeout", self.shutdown_timeout, Duration::ZERO..=HOUR)?;
        within("max_value_size", self.limits.max_bytes, 1..=256 * MIB)?;
        within("max_depth", self.limits.max_depth, 1..=256)?;
        within("memory_capacity", self.memory_capacity, 4096..=usize::MAX / 2)?;
        within("near_capacity", self.near_capacity, 0..=usize::MAX / 2)?;
        within("outage_max_loads", self.outage_max_loads, 1..=1 << 24)?;
        within("max_refreshes", self.max_refreshes, 1..=1 << 24)?;
        within("max_queued_invalidations", self.max_queued_invalidations, 1..=1 << 28)
    }
}

fn within<T: PartialOrd + fmt::Debug>(
    name: &str,
    value: T,
    range: RangeInclusive<T>,
) -> Result<(), Error> {
    if range.contains(&value) {
        return Ok(());
    }
    Err(Error::config(format!(
        "`{name}` is {value:?}, and must be from {:?} to {:?}",
        range.start(),
        range.end()
    )))
}
