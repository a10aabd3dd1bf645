//! A primary and a replica, watched by three sentinels.

use std::collections::HashMap;

use crate::port::HOST;
use crate::server::quote;
use crate::wait::{block_until, eventually};
use crate::{Certificates, Server, ServerBuilder};

const NAME: &str = "mymaster";

/// A Sentinel group named `mymaster`, which gives up on a primary after one second.
#[derive(Debug)]
pub struct Sentinel {
    sentinels: [Server; 3],
    nodes: [Server; 2],
}

impl Sentinel {
    /// Starts a group with the default options.
    pub fn start() -> Self {
        Self::start_with(Server::builder(), None)
    }

    /// Starts a group whose data nodes have `options`. The sentinels share their TLS settings, but
    /// ask for a password only if given their own.
    pub fn start_with(options: ServerBuilder, sentinel_password: Option<&str>) -> Self {
        let primary = options.clone().start();
        let replica = options.clone().following(&primary).start();
        // Sentinels look for replicas at once, and then only every ten seconds.
        block_until("the replica to sync", || replica.replicates(&primary));

        let watcher = watcher_of(&primary, options, sentinel_password);
        let group = Self {
            sentinels: std::array::from_fn(|_| watcher.clone().start()),
            nodes: [primary, replica],
        };
        block_until("the sentinels to meet", || group.sentinels.iter().all(can_fail_over));
        group
    }

    /// `redis+sentinel://h:p,h:p,h:p/mymaster`, with the data nodes' password if they have one;
    /// `rediss+sentinel://` under TLS.
    pub fn url(&self) -> String {
        let addresses = self.sentinels.each_ref().map(Server::address).join(",");
        self.nodes[0].url_of("+sentinel", &format!("{addresses}/{NAME}"))
    }

    /// The PEMs that a TLS client needs. Panics without TLS.
    pub fn certificates(&self) -> &Certificates {
        self.nodes[0].certificates()
    }

    /// The three sentinels.
    pub fn sentinels(&self) -> &[Server] {
        &self.sentinels
    }

    /// The node that the first live sentinel names as the primary.
    pub fn primary(&self) -> &Server {
        let port = named_port(self.live_sentinels().next().expect("a live sentinel"));
        self.nodes.iter().find(|node| node.client_port() == port).expect("one of our nodes")
    }

    /// The node that is not the primary.
    pub fn replica(&self) -> &Server {
        let primary = self.primary().port();
        &self.nodes[usize::from(self.nodes[0].port() == primary)]
    }

    /// Kills the primary, waits until the replica has taken over, and returns the killed node.
    pub async fn kill_primary(&self) -> &Server {
        let (old, new) = (self.primary(), self.replica());
        old.kill();
        self.promotion_of(new).await;
        old
    }

    /// Promotes the replica while the primary lives, and returns the old primary. That one goes on
    /// taking writes until the sentinels demote it, which can take ten seconds more.
    pub async fn failover(&self) -> &Server {
        let (old, new) = (self.primary(), self.replica());
        let leader = self.live_sentinels().next().expect("a live sentinel");
        eventually("a sentinel to accept the failover", async || {
            leader.try_query::<()>(&["SENTINEL", "FAILOVER", NAME]).is_ok()
        })
        .await;
        self.promotion_of(new).await;
        old
    }

    async fn promotion_of(&self, node: &Server) {
        eventually("every sentinel to name the new primary", async || {
            node.is_primary()
                && self.live_sentinels().all(|it| named_port(it) == node.client_port())
        })
        .await;
    }

    fn live_sentinels(&self) -> impl Iterator<Item = &Server> {
        self.sentinels.iter().filter(|sentinel| sentinel.is_up())
    }
}

fn watcher_of(primary: &Server, options: ServerBuilder, password: Option<&str>) -> ServerBuilder {
    let mut lines = vec![
        format!("sentinel monitor {NAME} {HOST} {} 2", primary.client_port()),
        format!("sentinel down-after-milliseconds {NAME} 1000"),
        format!("sentinel failover-timeout {NAME} 3000"),
    ];
    lines.extend(primary.password().map(|it| format!("sentinel auth-pass {NAME} {}", quote(it))));
    ServerBuilder {
        lines,
        password: password.map(Into::into),
        refuse_tracking: false,
        sentinel: true,
        ..options
    }
}

fn named_port(sentinel: &Server) -> u16 {
    sentinel.query::<(String, u16)>(&["SENTINEL", "GET-MASTER-ADDR-BY-NAME", NAME]).1
}

fn can_fail_over(sentinel: &Server) -> bool {
    let linked = |kind, role| {
        let peers: Vec<HashMap<String, String>> = sentinel.query(&["SENTINEL", kind, NAME]);
        peers.iter().filter(|peer| peer["flags"] == role).count()
    };
    linked("SENTINELS", "sentinel") == 2 && linked("REPLICAS", "slave") == 1
}
