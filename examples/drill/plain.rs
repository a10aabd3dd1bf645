//! Cache-aside as it is usually written by hand, and written with care: one multiplexed
//! connection, the same timeout as ours, reconnection, and the database whenever Redis fails.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use redis::aio::MultiplexedConnection;
use redis::{AsyncConnectionConfig, Client, Cmd, FromRedisValue};
use tokio::sync::Mutex;

use crate::database::Database;

const TIMEOUT: Option<Duration> = Some(Duration::from_millis(250));

pub struct Plain {
    db: Arc<Database>,
    ttl: Duration,
    client: Client,
    connection: Mutex<Option<MultiplexedConnection>>,
}

impl Plain {
    pub fn new(url: &str, db: Arc<Database>, ttl: Duration) -> Result<Self> {
        Ok(Self { db, ttl, client: Client::open(url)?, connection: Mutex::default() })
    }

    pub async fn find(&self, id: i64) -> Result<Option<String>> {
        let key = format!("item:{id}");
        if let Some(Some(name)) = self.send(Cmd::get(&key)).await {
            return Ok(Some(name));
        }
        let name = self.db.find(id).await?;
        if let Some(name) = &name {
            self.send::<()>(Cmd::pset_ex(&key, name, self.ttl.as_millis().try_into()?)).await;
        }
        Ok(name)
    }

    /// `None` if Redis failed.
    async fn send<T: FromRedisValue>(&self, command: Cmd) -> Option<T> {
        let reply = command.query_async(&mut self.connect().await?).await;
        if reply.as_ref().is_err_and(|error| error.is_unrecoverable_error()) {
            *self.connection.lock().await = None;
        }
        reply.ok()
    }

    async fn connect(&self) -> Option<MultiplexedConnection> {
        let mut connection = self.connection.lock().await;
        if connection.is_none() {
            let config = AsyncConnectionConfig::new()
                .set_connection_timeout(TIMEOUT)
                .set_response_timeout(TIMEOUT);
            *connection =
                self.client.get_multiplexed_async_connection_with_config(&config).await.ok();
        }
        connection.clone()
    }
}
