//! Why a call did not reach its body.

use serde::Serialize;

/// Why a call got its `fallback`.
///
/// ```
/// use cache_runtime::{Shed, cached};
///
/// #[cached(ttl = "1m", on_outage = "fallback", fallback = |why| match why {
///     Shed::Outage => Ok("Welcome".to_owned()),
///     other => Err(other.to_string()),
/// })]
/// async fn banner() -> Result<String, String> { Ok("Sale today".to_owned()) }
/// ```
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, thiserror::Error)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Shed {
    /// Another caller's load took longer than `max_wait`.
    #[error("another caller's load took too long")]
    MaxWait,
    /// No permit came free within `max_wait`, under `max_loads` or the outage cap.
    #[error("too many loads are running")]
    MaxLoads,
    /// `rate` allowed no load within `max_wait`.
    #[error("loads are over their rate limit")]
    Rate,
    /// The load outlasted `load_timeout`.
    #[error("the load timed out")]
    LoadTimeout,
    /// The origin keeps failing, and `breaker` is open.
    #[error("the origin keeps failing")]
    BreakerOpen,
    /// This key failed within `error_ttl`.
    #[error("this key failed a moment ago")]
    RecentError,
    /// Redis is out, and `on_outage` is `"fallback"`.
    #[error("the cache is unavailable")]
    Outage,
}
