//! Finding out which node holds which keys, from the sentinels or from the cluster itself.

use std::ops::RangeInclusive;
use std::sync::{Arc, Weak};
use std::time::Duration;

use redis::Value;

use super::connection::{Connection, Connector};
use super::error::ConnectionError;
use super::routes::Routes;
use super::url::Address;

pub(super) const SLOTS: u16 = 16384;

/// How often to ask while all is well, and at most while it is not.
const SENTINEL_INTERVAL: Duration = Duration::from_millis(250);
const CLUSTER_INTERVAL: Duration = Duration::from_secs(1);
const SHORTEST_INTERVAL: Duration = Duration::from_millis(100);
/// For one source, a new connection included. No caller waits for it.
const SOURCE_TIMEOUT: Duration = Duration::from_secs(1);

/// The primary of each range of slots.
pub(super) type SlotMap = Vec<(RangeInclusive<u16>, Address)>;

pub(super) fn slot(key: &[u8]) -> u16 {
    let tag = key.iter().position(|&byte| byte == b'{').and_then(|open| {
        let rest = &key[open + 1..];
        Some(&rest[..rest.iter().position(|&byte| byte == b'}')?]).filter(|tag| !tag.is_empty())
    });
    crc16::State::<crc16::XMODEM>::calculate(tag.unwrap_or(key)) % SLOTS
}

pub(super) struct TopologyWatcher {
    connector: Connector,
    /// The Sentinel service, or `None` for a cluster.
    service: Option<String>,
    seeds: Vec<Address>,
    /// Cluster nodes named by the last answer, replicas included.
    members: Vec<Address>,
    turn: usize,
    /// The source that answered last.
    source: Option<(Address, Connection)>,
}

impl TopologyWatcher {
    pub(super) fn new(connector: Connector, service: Option<String>, seeds: Vec<Address>) -> Self {
        Self { connector, service, seeds, members: Vec::new(), turn: 0, source: None }
    }

    /// Asks each source in turn until one answers. A refusal outranks the other failures.
    pub(super) async fn discover(&mut self, timeout: Duration) -> Result<SlotMap, ConnectionError> {
        let mut worst = ConnectionError::closed();
        for _ in 0..self.seeds.len() + self.members.len() {
            let answer = tokio::time::timeout(timeout, self.ask()).await;
            match answer.unwrap_or_else(|_| Err(ConnectionError::timeout())) {
                Ok(slot_map) => return Ok(slot_map),
                Err(_) if worst.is_refused() => {}
                Err(error) => worst = error,
            }
        }
        Err(worst)
    }

    async fn ask(&mut self) -> Result<SlotMap, ConnectionError> {
        let (address, mut connection) = match self.source.take() {
            Some(source) => source,
            None => {
                let turn = self.turn % (self.seeds.len() + self.members.len());
                self.turn = turn + 1;
                let address = self
                    .seeds
                    .iter()
                    .chain(&self.members)
                    .nth(turn)
                    .ok_or_else(ConnectionError::closed)?;
                (address.clone(), self.connector.connect(address, None, Arc::default()).await?)
            }
        };
        let slot_map = match &self.service {
            Some(service) => {
                let mut question = redis::cmd("SENTINEL");
                question.arg("get-master-addr-by-name").arg(service);
                let answer = connection.ask(&question).await.map_err(|error| match error {
                    ConnectionError::Refused(cause) if cause.contains("unknown command") => {
                        ConnectionError::Refused(
                            "the server is not a sentinel: use a redis:// URL".into(),
                        )
                    }
                    other => other,
                })?;
                let (host, port) = redis::from_redis_value(answer).map_err(|_| {
                    ConnectionError::Refused(format!(
                        "the sentinels know no service called {service:?}"
                    ))
                })?;
                vec![(0..=SLOTS - 1, Address::Tcp(host, port))]
            }
            None => self
                .read_slots(connection.ask(redis::cmd("CLUSTER").arg("SLOTS")).await?, &address)?,
        };
        self.source = Some((address, connection));
        Ok(slot_map)
    }

    fn read_slots(&mut self, answer: Value, source: &Address) -> Result<SlotMap, ConnectionError> {
        let (mut slot_map, mut members) = (SlotMap::new(), Vec::new());
        for range in answer.as_sequence().unwrap_or_default() {
            let Some([Value::Int(first), Value::Int(last), nodes @ ..]) = range.as_sequence()
            else {
                continue;
            };
            let nodes = nodes.iter().map(|node| read_node(node, source));
            if let Some(Some(primary)) = nodes.clone().next() {
                slot_map.push((*first as u16..=*last as u16, primary));
            }
            members.extend(nodes.flatten());
        }
        if slot_map.is_empty() {
            return Err(ConnectionError::Down("the cluster has no slots assigned".into()));
        }
        slot_map.sort_by_key(|(slots, _)| *slots.start());
        self.members =
            members.into_iter().collect::<std::collections::HashSet<_>>().into_iter().collect();
        Ok(slot_map)
    }

    /// Keeps the routes current for as long as the store lives.
    pub(super) async fn run(mut self, routes: Weak<Routes>) {
        // The first connection belongs to the application's runtime.
        self.source = None;
        let interval = if self.service.is_some() { SENTINEL_INTERVAL } else { CLUSTER_INTERVAL };
        while let Some(routes) = routes.upgrade() {
            let shared = routes.shared.clone();
            match self.discover(SOURCE_TIMEOUT).await {
                Ok(slot_map) => routes.update(slot_map),
                Err(error) => shared.warn_if_refused(&error),
            }
            let healthy = routes.is_healthy();
            drop(routes);
            tokio::time::sleep(SHORTEST_INTERVAL).await;
            if healthy {
                let woken = shared.check_topology.notified();
                let _ = tokio::time::timeout(interval - SHORTEST_INTERVAL, woken).await;
            } else {
                // This source may be cut off along with the failed node.
                self.source = None;
            }
        }
    }
}

fn read_node(node: &Value, source: &Address) -> Option<Address> {
    let [host, Value::Int(port), ..] = node.as_sequence()? else { return None };
    let host = redis::from_redis_value_ref::<Option<String>>(host).ok()?.unwrap_or_default();
    Some(Address::Tcp(host, u16::try_from(*port).ok()?).or_host_of(source))
}

impl Address {
    /// A cluster node that does not know a peer's host means the one that it was reached at.
    pub(super) fn or_host_of(self, source: &Self) -> Self {
        match (self, source) {
            (Self::Tcp(host, port), Self::Tcp(reached, _)) if host.is_empty() || host == "?" => {
                Self::Tcp(reached.clone(), port)
            }
            (address, _) => address,
        }
    }
}
