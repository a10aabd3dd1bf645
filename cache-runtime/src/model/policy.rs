//! What an attribute says, as the macro hands it over.

use std::time::Duration;

use crate::model::filter::Filter;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Guard {
    None,
    Local,
    Mutex,
    Early,
    Logical,
}

/// The arguments that are fixed at compile time. The manual's page on arguments explains each.
#[derive(Debug)]
pub struct Policy {
    pub name: Option<&'static str>,
    pub version: u32,
    pub guard: Guard,
    pub jitter: Option<(Duration, Duration)>,
    pub null_ttl: Option<Duration>,
    pub stale: Option<Duration>,
    pub settle: Option<Duration>,
    pub tagged: bool,
    pub near: bool,
    /// Which segments of the key are digests. Bit 0 is the last.
    pub secrets: u64,
    pub bloom: Option<&'static Filter>,
    pub max_loads: Option<u32>,
    /// So many loads in so much time.
    pub rate: Option<(u32, Duration)>,
    pub max_wait: Duration,
    pub load_timeout: Option<Duration>,
    pub breaker: bool,
    pub error_ttl: Option<Duration>,
    pub shed_on_outage: bool,
    pub has_fallback: bool,
}

impl Policy {
    pub const DEFAULT: Self = Self {
        name: None,
        version: 0,
        guard: Guard::Mutex,
        jitter: None,
        null_ttl: None,
        stale: None,
        settle: None,
        tagged: false,
        near: false,
        secrets: 0,
        bloom: None,
        max_loads: None,
        rate: None,
        max_wait: Duration::from_secs(10),
        load_timeout: None,
        breaker: false,
        error_ttl: None,
        shed_on_outage: false,
        has_fallback: false,
    };

    /// How long a value may be served past its freshness; `None` is for ever.
    pub(crate) fn grace(&self) -> Option<Duration> {
        self.stale.or((self.guard != Guard::Logical).then_some(Duration::ZERO))
    }
}
