//! Opening and authenticating a connection.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;

use futures_util::future::BoxFuture;
use redis::aio::MultiplexedConnection;
use redis::{
    AsyncConnectionConfig, Cmd, ErrorKind, InfoDict, Pipeline, ProtocolVersion, PushInfo, PushKind,
    RedisConnectionInfo, RedisError, Value,
};

use super::socket::{Alert, Socket};
use super::tls;
use super::url::Address;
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

    pub(super) fn timeout() -> Self {
        Self::Down("no answer within the timeout".into())
    }

    fn or_alert(self, alert: &Alert) -> Self {
        alert.get().map_or(self, |alert| Self::Refused(format!("TLS failed: {alert}")))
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

impl From<RedisError> for Trouble {
    fn from(error: RedisError) -> Self {
        let text = error.to_string().replace(" - Server(ResponseError)", "");
        let passing =
            matches!(error.code(), Some("LOADING" | "BUSY" | "MASTERDOWN" | "CLUSTERDOWN"))
                || text.contains("max number of clients");
        if passing || error.is_io_error() {
            Self::Down(text)
        } else if error.kind() == ErrorKind::AuthenticationFailed
            || error.code() == Some("WRONGPASS")
        {
            Self::Refused("authentication failed: check the user name and the password".into())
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

/// A connection whose I/O happens only while `driver` is polled, which ends when it is lost.
pub(super) struct Connection {
    pub(super) commands: MultiplexedConnection,
    pub(super) driver: BoxFuture<'static, ()>,
    /// Whether the server pushes changes of the keys that this connection asks it to watch.
    pub(super) tracking: bool,
    /// Before 7.0, Redis writes the push for a key that has expired into the middle of the `MGET`
    /// that finds it so. That would deal every later value to the wrong key.
    pub(super) pushes_into_arrays: bool,
    alert: Alert,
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
                // Dropped unread: a server that lacks `HELLO` quotes its arguments, password included.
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
        let mut config = AsyncConnectionConfig::new().set_response_timeout(None);
        let mut login =
            self.login.clone().set_skip_set_lib_name().set_protocol(ProtocolVersion::RESP2);
        if let Some(observer) = observer.cloned() {
            login = login.set_protocol(ProtocolVersion::RESP3);
            config = config.set_push_sender(move |push| {
                report(&*observer, push);
                Ok::<(), redis::aio::SendError>(())
            });
        }
        let alert = socket.alert.clone();
        let (commands, driver) = MultiplexedConnection::new_with_config(&login, socket, config)
            .await
            .map_err(|error| Trouble::from(error).or_alert(&alert))?;
        Ok(Connection {
            commands,
            driver: Box::pin(driver),
            tracking: false,
            pushes_into_arrays: true,
            alert,
        })
    }
}

fn report(observer: &dyn Observer, push: PushInfo) {
    match (push.kind, push.data.first()) {
        (PushKind::Invalidate, Some(Value::Array(keys))) => {
            for key in keys {
                if let Value::BulkString(key) = key {
                    observer.changed(key);
                }
            }
        }
        // A flush.
        (PushKind::Invalidate, _) => observer.lost_track(),
        _ => {}
    }
}

impl Connection {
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

    pub(super) async fn ask_all(&mut self, pipeline: &Pipeline) -> Result<Vec<Value>, Trouble> {
        self.exchange(pipeline).await.map_err(|trouble| trouble.or_alert(&self.alert))
    }

    async fn exchange(&mut self, pipeline: &Pipeline) -> Result<Vec<Value>, Trouble> {
        let answers = self.commands.send_packed_commands(pipeline, 0, pipeline.len());
        let mut answers = std::pin::pin!(answers);
        tokio::select! {
            biased;
            answers = &mut answers => Ok(answers?),
            // The last thing that a server says before it hangs up is the reason.
            () = &mut self.driver => {
                self.driver = Box::pin(std::future::ready(()));
                let last = futures_util::FutureExt::now_or_never(answers);
                last.ok_or_else(Trouble::closed)?.map_err(Trouble::from).and_then(|answers| {
                    answers.into_iter().try_for_each(|answer| answer.extract_error().map(drop))?;
                    Err(Trouble::closed())
                })
            }
        }
    }
}
