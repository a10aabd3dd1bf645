//! Finding out which node holds which keys, from the sentinels or from the cluster itself.

use std::ops::RangeInclusive;
use std::sync::{Arc, Weak};
use std::time::Duration;

use redis::Value;

use super::Redis;
use super::dial::{Connection, Dialer};
use super::trouble::Trouble;
use super::url::Address;

pub(super) const SLOTS: u16 = 16384;

/// How often to ask while all is well, and at most while it is not.
const SENTINEL_INTERVAL: Duration = Duration::from_millis(250);
const CLUSTER_INTERVAL: Duration = Duration::from_secs(1);
const HURRIED_INTERVAL: Duration = Duration::from_millis(100);
/// For one source, a new connection included. No caller waits for it.
const SURVEY_TIMEOUT: Duration = Duration::from_secs(1);

/// The primary of each range of slots.
pub(super) type Layout = Vec<(RangeInclusive<u16>, Address)>;

pub(super) fn slot(key: &[u8]) -> u16 {
    let tag = key.iter().position(|&byte| byte == b'{').and_then(|open| {
        let rest = &key[open + 1..];
        Some(&rest[..rest.iter().position(|&byte| byte == b'}')?]).filter(|tag| !tag.is_empty())
    });
    crc16::State::<crc16::XMODEM>::calculate(tag.unwrap_or(key)) % SLOTS
}

pub(super) struct Scout {
    dialer: Dialer,
    /// The Sentinel service, or `None` for a cluster.
    service: Option<String>,
    seeds: Vec<Address>,
    /// Cluster nodes named by the last answer, replicas included.
    members: Vec<Address>,
    turn: usize,
    informant: Option<(Address, Connection)>,
}

impl Scout {
    pub(super) fn new(dialer: Dialer, service: Option<String>, seeds: Vec<Address>) -> Self {
        Self { dialer, service, seeds, members: Vec::new(), turn: 0, informant: None }
    }

    /// Asks each source in turn until one answers. A refusal outranks the other failures.
    pub(super) async fn survey(&mut self, timeout: Duration) -> Result<Layout, Trouble> {
        let mut worst = Trouble::closed();
        for _ in 0..self.seeds.len() + self.members.len() {
            let answer = tokio::time::timeout(timeout, self.ask()).await;
            match answer.unwrap_or_else(|_| Err(Trouble::timeout())) {
                Ok(layout) => return Ok(layout),
                Err(_) if matches!(worst, Trouble::Refused(_)) => {}
                Err(trouble) => worst = trouble,
            }
        }
        Err(worst)
    }

    async fn ask(&mut self) -> Result<Layout, Trouble> {
        let (address, mut connection) = match self.informant.take() {
            Some(informant) => informant,
            None => {
                let turn = self.turn % (self.seeds.len() + self.members.len());
                self.turn = turn + 1;
                let address =
                    self.seeds.iter().chain(&self.members).nth(turn).ok_or_else(Trouble::closed)?;
                (address.clone(), self.dialer.dial(address, None, &Arc::default()).await?)
            }
        };
        let layout = match &self.service {
            Some(service) => {
                let mut question = redis::cmd("SENTINEL");
                question.arg("get-master-addr-by-name").arg(service);
                let answer = connection.ask(&question).await.map_err(|trouble| match trouble {
                    Trouble::Refused(cause) if cause.contains("unknown command") => {
                        Trouble::Refused("the server is not a sentinel: use a redis:// URL".into())
                    }
                    other => other,
                })?;
                let (host, port) = redis::from_redis_value(answer).map_err(|_| {
                    Trouble::Refused(format!("the sentinels know no service called {service:?}"))
                })?;
                vec![(0..=SLOTS - 1, Address::Tcp(host, port))]
            }
            None => self
                .read_slots(connection.ask(redis::cmd("CLUSTER").arg("SLOTS")).await?, &address)?,
        };
        self.informant = Some((address, connection));
        Ok(layout)
    }

    fn read_slots(&mut self, answer: Value, informant: &Address) -> Result<Layout, Trouble> {
        let (mut layout, mut members) = (Layout::new(), Vec::new());
        for range in answer.as_sequence().unwrap_or_default() {
            let Some([Value::Int(first), Value::Int(last), nodes @ ..]) = range.as_sequence()
            else {
                continue;
            };
            let nodes = nodes.iter().map(|node| read_node(node, informant));
            if let Some(Some(primary)) = nodes.clone().next() {
                layout.push((*first as u16..=*last as u16, primary));
            }
            members.extend(nodes.flatten());
        }
        if layout.is_empty() {
            return Err(Trouble::Down("the cluster has no slots assigned".into()));
        }
        layout.sort_by_key(|(slots, _)| *slots.start());
        self.members =
            members.into_iter().collect::<std::collections::HashSet<_>>().into_iter().collect();
        Ok(layout)
    }

    /// Keeps the routes current for as long as the store lives.
    pub(super) async fn follow(mut self, redis: Weak<Redis>) {
        // The first survey's connection belongs to the application's runtime.
        self.informant = None;
        let interval = if self.service.is_some() { SENTINEL_INTERVAL } else { CLUSTER_INTERVAL };
        while let Some(redis) = redis.upgrade() {
            let settings = redis.settings.clone();
            match self.survey(SURVEY_TIMEOUT).await {
                Ok(layout) => redis.routes.adopt(layout),
                Err(trouble) => settings.warn_if_refused(&trouble),
            }
            let healthy = redis.routes.is_healthy();
            drop(redis);
            tokio::time::sleep(HURRIED_INTERVAL).await;
            if healthy {
                let doubted = settings.topology_doubted.notified();
                let _ = tokio::time::timeout(interval - HURRIED_INTERVAL, doubted).await;
            } else {
                // This informant may be cut off along with the failed node.
                self.informant = None;
            }
        }
    }
}

fn read_node(node: &Value, informant: &Address) -> Option<Address> {
    let [host, Value::Int(port), ..] = node.as_sequence()? else { return None };
    let host = redis::from_redis_value_ref::<Option<String>>(host).ok()?.unwrap_or_default();
    Some(Address::Tcp(host, u16::try_from(*port).ok()?).or_host_of(informant))
}

impl Address {
    /// A cluster node that does not know a peer's host means the one that it was reached at.
    pub(super) fn or_host_of(self, informant: &Self) -> Self {
        match (self, informant) {
            (Self::Tcp(host, port), Self::Tcp(reached, _)) if host.is_empty() || host == "?" => {
                Self::Tcp(reached.clone(), port)
            }
            (address, _) => address,
        }
    }
}
