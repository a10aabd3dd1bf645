//! Commands to a server, from outside the code under test.

use redis::{Client, Connection, FromRedisValue, IntoConnectionInfo, RedisResult, Value};

use super::Server;
use crate::port::HOST;
use crate::wait::{DEADLINE, block_until};

impl Server {
    /// A new blocking connection, logged in, for binary arguments or many commands.
    pub fn admin(&self) -> Connection {
        self.try_admin().expect("connect to the server")
    }

    fn try_admin(&self) -> RedisResult<Connection> {
        let info = self.unix_url().into_connection_info()?;
        // `CLIENT SETINFO` would show in the command counts.
        let settings = info.redis_settings().clone().set_skip_set_lib_name();
        let connection = Client::open(info.set_redis_settings(settings))?
            .get_connection_with_timeout(DEADLINE)?;
        connection.set_read_timeout(Some(DEADLINE))?;
        Ok(connection)
    }

    /// Runs one command on a connection of its own, as in `query::<i64>(&["PTTL", key])`.
    #[track_caller]
    pub fn query<T: FromRedisValue>(&self, command: &[&str]) -> T {
        match self.try_query(command) {
            Ok(reply) => reply,
            Err(error) => panic!("{command:?} failed on {}: {error}", self.address()),
        }
    }

    /// As [`query`](Self::query), for a command that may fail.
    pub fn try_query<T: FromRedisValue>(&self, command: &[&str]) -> RedisResult<T> {
        redis::Cmd::new().arg(command).query(&mut self.try_admin()?)
    }

    /// As [`query`](Self::query), for a command whose reply does not matter.
    #[track_caller]
    pub fn run(&self, command: &[&str]) {
        self.query::<Value>(command);
    }

    /// The keys of database 0 that match a glob, sorted. It uses `SCAN`, so that tests can assert
    /// that nothing ran `KEYS`.
    pub fn keys(&self, pattern: &str) -> Vec<String> {
        let mut scan = redis::cmd("SCAN");
        scan.cursor_arg(0).arg(&["MATCH", pattern, "COUNT", "1000"]);
        let mut keys: Vec<String> =
            scan.iter(&mut self.admin()).and_then(Iterator::collect).expect("scan the keys");
        keys.sort_unstable();
        keys.dedup();
        keys
    }

    /// Closes every client's connection. Replication links stay.
    pub fn cut_connections(&self) {
        for kind in ["normal", "pubsub"] {
            self.run(&["CLIENT", "KILL", "TYPE", kind]);
        }
    }

    /// Becomes a read-only replica of a server with the same options, and waits until it has synced.
    pub fn replica_of(&self, primary: &Server) {
        self.run(&["REPLICAOF", &HOST.to_string(), &primary.client_port().to_string()]);
        block_until("the replica to sync", || self.replicates(primary));
    }

    /// Stops being a replica, and keeps the data.
    pub fn promote(&self) {
        self.run(&["REPLICAOF", "NO", "ONE"]);
    }

    /// Whether this server is up and takes writes, by its own account.
    pub fn is_primary(&self) -> bool {
        self.is_up() && self.info("role").as_deref() == Some("master")
    }

    /// Whether `primary` is streaming its writes to this server.
    pub(crate) fn replicates(&self, primary: &Server) -> bool {
        let online = format!("port={},state=online", self.client_port());
        self.is_up()
            && self.info("master_link_status").as_deref() == Some("up")
            && primary.query::<String>(&["INFO", "replication"]).contains(&online)
    }

    pub(super) fn answers(&self) -> bool {
        self.try_query::<String>(&["PING"]).is_ok()
    }
}
