//! Joins fresh nodes into a cluster.

use super::view::{is_serving, members};
use super::{Cluster, Node, PRIMARIES};
use crate::ServerBuilder;
use crate::port::HOST;
use crate::wait::block_until;

const SLOTS: usize = 16_384;

/// A validity factor of zero lets a replica take over however long ago it heard from its primary.
const CONFIG: &str = "cluster-enabled yes
cluster-node-timeout 1500
cluster-require-full-coverage no
cluster-replica-validity-factor 0
cluster-allow-replica-migration no";

pub(super) fn form(mut options: ServerBuilder, with_replicas: bool) -> Cluster {
    // First, so that the caller's lines override these.
    options.lines.insert(0, CONFIG.into());
    let count = if with_replicas { 2 * PRIMARIES } else { PRIMARIES };
    let nodes: Vec<Node> = (0..count).map(|index| start_node(options.clone(), index)).collect();
    introduce(&nodes);
    let (primaries, replicas) = nodes.split_at(PRIMARIES);
    attach(replicas, primaries);
    block_until("every node to serve and know every role", || {
        nodes.iter().all(|node| {
            let followers = members(&node.server).into_iter().filter_map(|member| member.follows);
            followers.count() == replicas.len() && is_serving(&node.server)
        })
    });
    Cluster { nodes }
}

fn start_node(options: ServerBuilder, index: usize) -> Node {
    let server = options.start();
    // Distinct epochs save the rounds of gossip that would settle a tie.
    server.run(&["CLUSTER", "SET-CONFIG-EPOCH", &(index + 1).to_string()]);
    if index < PRIMARIES {
        let slots: Vec<usize> =
            (index * SLOTS / PRIMARIES..(index + 1) * SLOTS / PRIMARIES).collect();
        redis::cmd("CLUSTER")
            .arg("ADDSLOTS")
            .arg(slots)
            .exec(&mut server.admin())
            .expect("assign slots");
    }
    Node { id: server.query(&["CLUSTER", "MYID"]), server }
}

/// Introduces every pair, which is quicker than leaving it to gossip.
fn introduce(nodes: &[Node]) {
    for (index, node) in nodes.iter().enumerate() {
        for other in &nodes[..index] {
            let port = other.server.client_port().to_string();
            node.server.run(&["CLUSTER", "MEET", &HOST.to_string(), &port]);
        }
    }
    block_until("the nodes to meet", || {
        nodes.iter().all(|node| {
            let known = members(&node.server);
            nodes.iter().all(|other| known.iter().any(|member| member.id == other.id))
        })
    });
}

fn attach(replicas: &[Node], primaries: &[Node]) {
    let pairs = || replicas.iter().zip(primaries);
    for (replica, primary) in pairs() {
        replica.server.run(&["CLUSTER", "REPLICATE", &primary.id]);
    }
    block_until("the replicas to sync", || {
        pairs().all(|(replica, primary)| replica.server.replicates(&primary.server))
    });
}
