//! Opening and authenticating a connection.

use std::future::poll_fn;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::task::Poll;

use redis::{Cmd, InfoDict, Pipeline, RedisConnectionInfo, Value};

use super::socket::Socket;
use super::tls;
use super::trouble::{Trouble, conceal};
use super::url::Address;
use super::wire::Wire;
use crate::store::Observer;

#[derive(Clone)]
pub(super) struct Dialer {
    pub(super) login: RedisConnectionInfo,
    pub(super) tls: Option<tls::Connector>,
}

pub(super) struct Connection {
    pub(super) wire: Wire,
    login: RedisConnectionInfo,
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
        let mut connection = Connection {
            wire,
            login: self.login.clone(),
            tracking: false,
            pushes_into_arrays: true,
        };
        connection.log_in(observer.is_some()).await?;
        Ok(connection)
    }
}

impl Connection {
    async fn log_in(&mut self, resp3: bool) -> Result<(), Trouble> {
        let (login, mut commands) = (&self.login, Pipeline::new());
        // A template with an unset variable leaves an empty one.
        let [user, password] =
            [login.username(), login.password()].map(|part| part.filter(|part| !part.is_empty()));
        if user.or(password).is_some() {
            commands.cmd("AUTH").arg(user).arg(password.unwrap_or_default());
        }
        if resp3 {
            commands.cmd("HELLO").arg(3);
        }
        if login.db() != 0 {
            commands.cmd("SELECT").arg(login.db());
        }
        if commands.is_empty() {
            return Ok(());
        }
        first_error(self.ask_all(&commands).await?)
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
        let wire = &mut self.wire;
        wire.outbox.add_all(commands);
        let count = wire.post();
        let lost = poll_fn(|cx| {
            let written = wire.poll_write(cx);
            // A write fails once the server has hung up, and what it said first explains more.
            match (wire.poll_read(cx), written) {
                _ if wire.inbox.len() >= count => Poll::Ready(None),
                (Poll::Ready(lost), _) | (_, Poll::Ready(Err(lost))) => Poll::Ready(Some(lost)),
                _ => Poll::Pending,
            }
        })
        .await;
        let answers = commands.cmd_iter().zip(wire.inbox.drain(..));
        let answers =
            answers.map(|(command, frame)| conceal(&self.login, command, frame.value())).collect();
        match lost {
            // The last thing that a server says before it hangs up is the reason.
            Some(lost) => first_error(answers).and(Err(lost)),
            None => Ok(answers),
        }
    }
}

fn first_error(answers: Vec<Value>) -> Result<(), Trouble> {
    Ok(answers.into_iter().try_for_each(|answer| answer.extract_error().map(drop))?)
}
