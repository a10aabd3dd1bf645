//! A Redis Cluster of three shards.

mod failover;
mod form;
mod slot_move;
mod view;

pub use self::slot_move::SlotMove;
use self::view::{Member, members};
use crate::{Certificates, Server, ServerBuilder};

const PRIMARIES: usize = 3;

/// Three primaries, with or without a replica each. One dead shard leaves the others serving.
///
/// A node counts as failed after 1.5 seconds of silence.
#[derive(Debug)]
pub struct Cluster {
    nodes: Vec<Node>,
}

#[derive(Debug)]
struct Node {
    id: String,
    server: Server,
}

impl Cluster {
    /// Starts three primaries and three replicas.
    pub fn start() -> Self {
        Self::start_with(Server::builder())
    }

    /// Starts three primaries and three replicas that all have `options`.
    pub fn start_with(options: ServerBuilder) -> Self {
        form::form(options, true)
    }

    /// Starts only three primaries, which is cheaper and keeps a dead shard dead.
    pub fn without_replicas(options: ServerBuilder) -> Self {
        form::form(options, false)
    }

    /// `redis+cluster://h:p,h:p,h:p`, with the password if there is one; `rediss+cluster://` under
    /// TLS.
    pub fn url(&self) -> String {
        let seeds: Vec<String> = self.nodes().take(PRIMARIES).map(Server::address).collect();
        self.nodes[0].server.url_of("+cluster", &seeds.join(","))
    }

    /// The PEMs that a TLS client needs. Panics without TLS.
    pub fn certificates(&self) -> &Certificates {
        self.nodes[0].server.certificates()
    }

    /// Every node, dead or alive.
    pub fn nodes(&self) -> impl Iterator<Item = &Server> {
        self.nodes.iter().map(|node| &node.server)
    }

    /// The primaries that are up.
    pub fn primaries(&self) -> Vec<&Server> {
        self.nodes().filter(|server| server.is_primary()).collect()
    }

    /// The slot that `key` hashes to.
    pub fn slot(&self, key: &str) -> u16 {
        self.witness().query(&["CLUSTER", "KEYSLOT", key])
    }

    /// The primary of `key`'s slot, which may be down.
    pub fn owner(&self, key: &str) -> &Server {
        &self.slot_owner(self.slot(key)).server
    }

    /// The keys that match a glob on all the primaries that are up, sorted.
    pub fn keys(&self, pattern: &str) -> Vec<String> {
        let mut keys: Vec<String> =
            self.primaries().iter().flat_map(|node| node.keys(pattern)).collect();
        keys.sort_unstable();
        keys
    }

    fn slot_owner(&self, slot: u16) -> &Node {
        self.find(|member| member.owns(slot)).expect("an owner for every slot")
    }

    fn find(&self, wanted: impl Fn(&Member) -> bool) -> Option<&Node> {
        let member = members(self.witness()).into_iter().find(wanted)?;
        self.nodes.iter().find(|node| node.id == member.id)
    }

    /// Whether every node that is up serves, and sends clients to `owner` for `slot`.
    fn agrees_on(&self, slot: u16, owner: &Node) -> bool {
        self.nodes().filter(|server| server.is_up()).all(|server| {
            view::is_serving(server)
                && members(server).iter().any(|it| it.id == owner.id && it.owns(slot))
        })
    }

    fn witness(&self) -> &Server {
        self.nodes().find(|server| server.is_up()).expect("a live node")
    }
}
