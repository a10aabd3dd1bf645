//! Opening and authenticating a connection.

use std::future::poll_fn;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::task::Poll;

use redis::{Arg, Cmd, InfoDict, Pipeline, RedisConnectionInfo, RedisError, Value};

use super::frame::Garbled;
use super::socket::Socket;
use super::tls;
use super::url::Address;
use super::wire::Wire;
use crate::store::Observer;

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

    fn wrong_password() -> Self {
        Self::Refused("authentication failed: check the user name and the password".into())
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
                || text.contains("max number of clients");
        if passing {
            Self::Down(text)
        } else if error.code() == Some("WRONGPASS") {
            Self::wrong_password()
        } else if error.code() == Some("NOAUTH") {
            Self::Refused("authentication failed: the server needs a password".into())
        } else {
            Self::Refused(text)
        }
    }
}

#[derive(Clone)]
pub(super) struct Dialer {
    pub(super) login: RedisConnectionInfo,
    pub(super) tls: Option<tls::Connector>,
}

pub(super) struct Connection {
    pub(super) wire: Wire,
    /// Whether the server pushes changes of the keys that this connection asks it to watch.
    pub(super) tracking: bool,
    /// Before 7.0, Redis writes the push for a key that has expired into the middle of the `MGET`
    /// that finds it so. That would deal every later value to the wrong key.
    pub(super) pushes_into_arrays: bool,
}

impl Dialer {
    /// With an observer, asks for tracking and does without if the server refuses it or RESP3.
    pub(super) async fn dial(
        &self,
        address: &Address,
        observer: Option<&Arc<dyn Observer>>,
        traffic: &Arc<AtomicUsize>,
    ) -> Result<Connection, Trouble> {
        if observer.is_some() {
            match self.open(address, observer, traffic).await {
                Ok(mut connection) => {
                    connection.start_tracking().await?;
                    return Ok(connection);
                }
                Err(down @ Trouble::Down(_)) => return Err(down),
                Err(Trouble::Refused(_)) => {}
            }
        }
        self.open(address, None, traffic).await
    }

    async fn open(
        &self,
        address: &Address,
        observer: Option<&Arc<dyn Observer>>,
        traffic: &Arc<AtomicUsize>,
    ) -> Result<Connection, Trouble> {
        let socket = Socket::open(address, self.tls.as_ref(), traffic.clone()).await?;
        let wire = Wire::new(socket, observer.cloned());
        let mut connection = Connection { wire, tracking: false, pushes_into_arrays: true };
        connection.log_in(&self.login, observer.is_some()).await?;
        Ok(connection)
    }
}

impl Connection {
    async fn log_in(&mut self, login: &RedisConnectionInfo, resp3: bool) -> Result<(), Trouble> {
        let mut commands = Pipeline::new();
        if let Some(password) = login.password() {
            commands.cmd("AUTH").arg(login.username()).arg(password);
        }
        if resp3 {
            commands.cmd("HELLO").arg(3);
        }
        if login.db() != 0 {
            commands.cmd("SELECT").arg(login.db());
        }
        let (answers, lost) = self.exchange(&commands).await;
        for (name, answer) in
            commands.cmd_iter().map(|command| command.args_iter().next()).zip(answers)
        {
            match (name, answer.extract_error().map_err(Trouble::from)) {
                // Not in the server's words, which may quote the password.
                (Some(Arg::Simple(b"AUTH")), Err(Trouble::Refused(_))) => {
                    return Err(Trouble::wrong_password());
                }
                (Some(Arg::Simple(b"SELECT")), Err(Trouble::Refused(cause))) => {
                    return Err(Trouble::Refused(format!("cannot select the database: {cause}")));
                }
                (_, answer) => drop(answer?),
            }
        }
        lost.map_or(Ok(()), Err)
    }

    /// A refusal is no error.
    async fn start_tracking(&mut self) -> Result<(), Trouble> {
        let mut both = Pipeline::new();
        both.cmd("CLIENT").arg(&["TRACKING", "ON", "OPTIN"]).cmd("INFO").arg("server");
        let mut answers = self.ask_all(&both).await?.into_iter();
        self.tracking = match answers.next().unwrap_or_default().extract_error().map_err(Into::into)
        {
            Err(down @ Trouble::Down(_)) => return Err(down),
            answer => answer.is_ok(),
        };
        let info = answers.next().and_then(|info| redis::from_redis_value::<InfoDict>(info).ok());
        let version = info.and_then(|info| info.get::<String>("redis_version"));
        let major = version.and_then(|version| version.split('.').next()?.parse::<u32>().ok());
        self.pushes_into_arrays = major.is_none_or(|major| major < 7);
        Ok(())
    }

    /// After a [`Trouble::Down`] the connection must be dropped.
    pub(super) async fn ask(&mut self, command: &Cmd) -> Result<Value, Trouble> {
        let mut pipeline = Pipeline::new();
        let answer = self.ask_all(pipeline.add_command(command.clone())).await?.pop();
        Ok(answer.unwrap_or_default().extract_error()?)
    }

    pub(super) async fn ask_all(&mut self, commands: &Pipeline) -> Result<Vec<Value>, Trouble> {
        let (answers, lost) = self.exchange(commands).await;
        let Some(lost) = lost else { return Ok(answers) };
        // The last thing that a server says before it hangs up is the reason.
        answers.into_iter().try_for_each(|answer| answer.extract_error().map(drop))?;
        Err(lost)
    }

    /// The answers, and why there are no more if some are missing.
    async fn exchange(&mut self, commands: &Pipeline) -> (Vec<Value>, Option<Trouble>) {
        let wire = &mut self.wire;
        commands.cmd_iter().for_each(|command| wire.outbox.add(command));
        let count = wire.post();
        let lost = poll_fn(|cx| {
            if count == 0 {
                return Poll::Ready(None);
            }
            let written = wire.poll_write(cx);
            // A write fails once the server has hung up, and what it said first explains more.
            match (wire.poll_read(cx), written) {
                _ if wire.inbox.len() >= count => Poll::Ready(None),
                (Poll::Ready(lost), _) | (_, Poll::Ready(Err(lost))) => Poll::Ready(Some(lost)),
                _ => Poll::Pending,
            }
        })
        .await;
        (wire.inbox.drain(..).map(|frame| frame.value()).collect(), lost)
    }
}
