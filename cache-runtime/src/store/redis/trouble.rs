//! Why a connection failed, in words that never hold the password.

use redis::{Arg, Cmd, RedisConnectionInfo, RedisError, Value};

use super::frame::Garbled;

const NO_ROOM: &str = "max number of clients";
const NO_PASSWORD: &str = "without any password configured";

/// Why a connection is of no use.
#[derive(Debug, Clone, thiserror::Error)]
pub(super) enum Trouble {
    /// May pass by itself.
    #[error("{0}")]
    Down(String),
    /// Needs a change of configuration.
    #[error("{0}")]
    Refused(String),
}

impl Trouble {
    pub(super) fn closed() -> Self {
        Self::Down("the connection was closed".into())
    }

    pub(super) fn timeout() -> Self {
        Self::Down("no answer within the timeout".into())
    }
}

impl From<std::io::Error> for Trouble {
    fn from(error: std::io::Error) -> Self {
        match error.kind() {
            // How rustls reports a certificate or a handshake that it will not accept.
            std::io::ErrorKind::InvalidData => Self::Refused(format!("TLS failed: {error}")),
            _ => Self::Down(error.to_string()),
        }
    }
}

impl From<Garbled> for Trouble {
    fn from(error: Garbled) -> Self {
        Self::Refused(error.to_string())
    }
}

impl From<RedisError> for Trouble {
    fn from(error: RedisError) -> Self {
        let text = error.to_string().replace(" - Server(ResponseError)", "");
        let passing =
            matches!(error.code(), Some("LOADING" | "BUSY" | "MASTERDOWN" | "CLUSTERDOWN"))
                || text.contains(NO_ROOM);
        if passing {
            Self::Down(text)
        } else if error.code() == Some("WRONGPASS") {
            Self::Refused("authentication failed: check the user name and the password".into())
        } else if text.contains(NO_PASSWORD) {
            Self::Refused("authentication failed: the server has no password".into())
        } else if text.contains("DB index") {
            Self::Refused("the server has no database of that number".into())
        } else if error.code() == Some("NOAUTH") {
            Self::Refused("authentication failed: the server needs a password".into())
        } else {
            Self::Refused(text)
        }
    }
}

/// Replaces an error that may quote the password: one in answer to `AUTH`, or to any command if
/// the server is not Redis.
pub(super) fn conceal(login: &RedisConnectionInfo, command: &Cmd, answer: Value) -> Value {
    let Value::ServerError(error) = &answer else { return answer };
    let details = error.details().unwrap_or_default();
    let is_auth = matches!(command.args_iter().next(), Some(Arg::Simple(b"AUTH")));
    let is_known =
        error.code() != "ERR" || [NO_ROOM, NO_PASSWORD].iter().any(|text| details.contains(text));
    let password = login.password().filter(|password| !password.is_empty());
    let may_quote = is_auth || password.is_some_and(|password| details.contains(password));
    if is_known || !may_quote {
        return answer;
    }
    let reason = b"-ERR authentication failed: the server does not take AUTH as Redis does\r\n";
    redis::parse_redis_value(reason).unwrap_or_default()
}
