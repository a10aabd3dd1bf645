//! Why a connection failed, in words that never hold the password.

use std::error::Error as _;
use std::io;
use std::sync::Arc;

use redis::{ErrorKind, RedisError};

const NO_ROOM: &str = "max number of clients";
const NO_PASSWORD: &str = "without any password configured";

#[derive(Debug, Clone, thiserror::Error)]
pub(super) enum ConnectionError {
    /// May pass by itself.
    #[error("{0}")]
    Down(String),
    /// Needs a change of configuration.
    #[error("{0}")]
    Refused(String),
}

impl ConnectionError {
    pub(super) fn closed() -> Self {
        Self::Down("the connection was closed".into())
    }

    pub(super) fn timeout() -> Self {
        Self::Down("no answer within the timeout".into())
    }

    pub(super) fn is_refused(&self) -> bool {
        matches!(self, Self::Refused(_))
    }

    /// For a server that quotes what it was sent, and so perhaps the password.
    pub(super) fn no_auth() -> Self {
        Self::Refused("authentication failed: the server does not take AUTH as Redis does".into())
    }

    /// Repeats nothing that the server said of a login, unless it is one of Redis's own messages.
    pub(super) fn from_login(error: RedisError) -> Self {
        let is_known = [NO_ROOM, NO_PASSWORD].iter().any(|text| error.to_string().contains(text));
        match error.code() {
            Some("ERR") if !is_known && !error.to_string().contains("switch database") => {
                Self::no_auth()
            }
            _ => error.into(),
        }
    }
}

impl From<&io::Error> for ConnectionError {
    fn from(error: &io::Error) -> Self {
        match error.kind() {
            // How rustls reports a certificate or a handshake that it will not accept.
            io::ErrorKind::InvalidData => Self::Refused(format!("TLS failed: {error}")),
            _ => Self::Down(error.to_string()),
        }
    }
}

impl From<RedisError> for ConnectionError {
    fn from(error: RedisError) -> Self {
        type Source = Arc<dyn std::error::Error + Send + Sync>;
        let source = error.source().and_then(|source| source.downcast_ref::<Source>());
        if let Some(error) = source.and_then(|source| source.downcast_ref::<io::Error>()) {
            return error.into();
        }
        let text = error.to_string().replace(" - Server(ResponseError)", "");
        let refusal = match error.code() {
            Some("LOADING" | "BUSY" | "MASTERDOWN" | "CLUSTERDOWN") => return Self::Down(text),
            _ if error.is_io_error() || text.contains(NO_ROOM) => return Self::Down(text),
            _ if error.kind() == ErrorKind::Parse => "the server does not speak Redis's protocol",
            Some("WRONGPASS") => "authentication failed: check the user name and the password",
            Some("NOAUTH") => "authentication failed: the server needs a password",
            _ if text.contains(NO_PASSWORD) => "authentication failed: the server has no password",
            _ if text.contains("DB index") => "the server has no database of that number",
            _ => &text,
        };
        Self::Refused(refusal.to_owned())
    }
}
