//! Opening a connection of redis-rs on a socket of ours.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Fuse, try_join_all};
use redis::aio::MultiplexedConnection;
use redis::{
    AsyncConnectionConfig, Cmd, InfoDict, Pipeline, ProtocolVersion, PushInfo, PushKind,
    RedisConnectionInfo, RedisResult, Value,
};

use super::error::ConnectionError;
use super::socket::Socket;
use super::tls::Tls;
use super::url::Address;
use crate::store::Observer;

#[derive(Clone)]
pub(super) struct Connector {
    pub(super) login: RedisConnectionInfo,
    pub(super) tls: Option<Tls>,
}

pub(super) struct Connection {
    commands: MultiplexedConnection,
    /// Nothing is read or written unless this is polled. It ends when the connection is lost.
    pub(super) io: Fuse<BoxFuture<'static, ()>>,
    password: Option<String>,
}

/// What the server at the other end of a connection can do.
#[derive(Clone, Copy)]
pub(super) struct Features {
    /// A cluster takes only one slot's keys in a command, and neighbours seldom share a slot.
    pub(super) many_keys: bool,
    /// Whether it pushes changes of the keys that the connection asks it to watch.
    pub(super) tracking: bool,
    /// Before 7.0, Redis writes the push for a key that has expired into the middle of the `MGET`
    /// that finds it so. That would deal every later value to the wrong key.
    pub(super) pushes_into_arrays: bool,
}

impl Connector {
    /// With an observer this asks for RESP3, and reports the server's pushes to it.
    pub(super) async fn connect(
        &self,
        address: &Address,
        observer: Option<Arc<dyn Observer>>,
        traffic: Arc<AtomicUsize>,
    ) -> Result<Connection, ConnectionError> {
        let socket = Socket::open(address, self.tls.as_ref(), traffic).await;
        let socket = socket.map_err(|error| ConnectionError::from(&error))?;
        let mut login = self.login.clone().set_skip_set_lib_name();
        let mut config = AsyncConnectionConfig::new().set_response_timeout(None);
        if let Some(observer) = observer {
            login = login.set_protocol(ProtocolVersion::RESP3);
            config = config.set_push_sender(move |push| {
                report(&*observer, push);
                Ok::<_, Infallible>(())
            });
        }
        let connected = MultiplexedConnection::new_with_config(&login, socket, config).await;
        let (commands, io) = connected.map_err(ConnectionError::from_login)?;
        let password = login.password().filter(|text| !text.is_empty()).map(str::to_owned);
        Ok(Connection { commands, io: io.boxed().fuse(), password })
    }
}

impl Connection {
    /// The pipeline is handed to `io` when the future is first polled.
    pub(super) fn send(&self, pipeline: Pipeline) -> BoxFuture<'static, RedisResult<Vec<Value>>> {
        let mut commands = self.commands.clone();
        let answers =
            async move { commands.send_packed_commands(&pipeline, 0, pipeline.len()).await };
        // Tokio's budget could put off one pipeline and not the next, and so reorder them.
        Box::pin(tokio::task::unconstrained(answers))
    }

    /// After an error that is not a refusal, the connection must be dropped.
    pub(super) async fn ask(&mut self, command: &Cmd) -> Result<Value, ConnectionError> {
        let mut pipeline = Pipeline::new();
        pipeline.add_command(command.clone());
        Ok(self.ask_all(pipeline).await?.pop().unwrap_or_default().extract_error()?)
    }

    pub(super) async fn ask_all(&mut self, all: Pipeline) -> Result<Vec<Value>, ConnectionError> {
        // Not as a pipeline, for which redis-rs loses the reason why a connection broke.
        let mut answers = try_join_all(all.cmd_iter().map(|command| {
            let mut commands = self.commands.clone();
            async move { commands.send_packed_command(command).await }
        }));
        let answers = tokio::select! {
            biased;
            answers = &mut answers => answers?,
            () = &mut self.io => answers.now_or_never().ok_or_else(ConnectionError::closed)??,
        };
        let quotes_password = |answer: &Value| match (answer, &self.password) {
            (Value::ServerError(error), Some(password)) => {
                error.code() == "ERR" && error.to_string().contains(password)
            }
            _ => false,
        };
        if answers.iter().any(quotes_password) {
            Err(ConnectionError::no_auth())
        } else {
            Ok(answers)
        }
    }

    /// Asks for pushes, and notes in `features` what the server made of that.
    pub(super) async fn start_tracking(
        &mut self,
        features: &mut Features,
    ) -> Result<(), ConnectionError> {
        let mut both = Pipeline::new();
        both.cmd("CLIENT").arg(&["TRACKING", "ON", "OPTIN"]).cmd("INFO").arg("server");
        let mut answers = self.ask_all(both).await?.into_iter();
        features.tracking =
            match answers.next().unwrap_or_default().extract_error().map_err(Into::into) {
                Err(down @ ConnectionError::Down(_)) => return Err(down),
                answer => answer.is_ok(),
            };
        let info = answers.next().and_then(|info| redis::from_redis_value::<InfoDict>(info).ok());
        let version = info.and_then(|info| info.get::<String>("redis_version"));
        let major = version.and_then(|version| version.split('.').next()?.parse::<u32>().ok());
        features.pushes_into_arrays = major.is_none_or(|major| major < 7);
        Ok(())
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
        // A flush names no keys.
        (PushKind::Invalidate, _) => observer.lost_track(),
        _ => {}
    }
}
