//! The one error type of the crate.

use std::error::Error as StdError;

/// Why an explicit operation on the cache failed.
///
/// A cached function never returns one of these: its faults end in a call to its body.
///
/// ```
/// # #[tokio::main(flavor = "current_thread")] async fn main() {
/// let error = cache_runtime::Cache::connect("http://localhost").await.unwrap_err();
/// assert!(error.is_config());
/// # }
/// ```
#[derive(Debug, thiserror::Error)]
#[error(transparent)]
pub struct Error(#[from] Kind);

#[derive(Debug, thiserror::Error)]
pub(crate) enum Kind {
    #[error("invalid cache configuration: {0}")]
    Config(String),
    #[error("Redis refused the connection: {0}")]
    Refused(String),
    #[error("a cache is already installed")]
    AlreadyInstalled,
    #[error("the invalidation is queued, and will be sent when it can be: {0}")]
    Queued(String),
    #[error("invalidations still queued at the shutdown deadline, and lost on exit: {0}")]
    Undelivered(usize),
    #[error("{0}")]
    Unavailable(String),
    #[error("{0}")]
    Misuse(String),
    #[error("the Bloom filter `{0}` is being rebuilt elsewhere")]
    RebuildRunning(&'static str),
    #[error("the stream of ids failed: {0}")]
    Ids(#[source] Box<dyn StdError + Send + Sync>),
}

impl Error {
    pub(crate) fn config(cause: impl Into<String>) -> Self {
        Self(Kind::Config(cause.into()))
    }

    pub(crate) fn misuse(cause: impl ToString) -> Self {
        Self(Kind::Misuse(cause.to_string()))
    }

    pub(crate) fn unavailable(cause: impl ToString) -> Self {
        Self(Kind::Unavailable(cause.to_string()))
    }

    /// The URL or a builder setting is wrong.
    pub fn is_config(&self) -> bool {
        matches!(self.0, Kind::Config(_))
    }

    /// The server was reached and turned the connection down: credentials, certificate,
    /// database number or kind of deployment.
    pub fn is_refused(&self) -> bool {
        matches!(self.0, Kind::Refused(_))
    }

    /// [`Cache::install`](crate::Cache::install) was called a second time.
    pub fn is_already_installed(&self) -> bool {
        matches!(self.0, Kind::AlreadyInstalled)
    }

    /// An invalidation could not be delivered yet. This process already honours it and keeps
    /// sending it; other processes may serve the old value until it arrives.
    pub fn is_queued(&self) -> bool {
        matches!(self.0, Kind::Queued(_) | Kind::Undelivered(_))
    }

    /// Redis did not do what was asked, and nothing was queued.
    pub fn is_unavailable(&self) -> bool {
        matches!(self.0, Kind::Unavailable(_))
    }

    /// The call itself is wrong: a future that is not a cached call, a value of another type, an
    /// id that does not serialize.
    pub fn is_misuse(&self) -> bool {
        matches!(self.0, Kind::Misuse(_))
    }

    /// Another task or process is rebuilding the same Bloom filter.
    pub fn is_rebuild_running(&self) -> bool {
        matches!(self.0, Kind::RebuildRunning(_))
    }
}
