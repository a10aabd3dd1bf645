//! Replaces a shard's primary with its replica.

use super::{Cluster, Node};
use crate::{Server, eventually};

impl Cluster {
    /// Kills the primary of `key`, waits until its replica has taken over, and returns the killed
    /// node.
    pub async fn kill_primary(&self, key: &str) -> &Server {
        let slot = self.slot(key);
        let (old, new) = self.synced_shard(slot).await;
        old.server.kill();
        eventually("the replica to take over", async || self.agrees_on(slot, new)).await;
        &old.server
    }

    /// Makes the primary of `key` and its replica swap roles, and returns the old primary.
    pub async fn failover(&self, key: &str) -> &Server {
        let slot = self.slot(key);
        let (old, new) = self.synced_shard(slot).await;
        new.server.run(&["CLUSTER", "FAILOVER"]);
        eventually("the nodes to swap roles", async || self.agrees_on(slot, new)).await;
        &old.server
    }

    /// The primary of `slot` and its replica, once that is fit to take over.
    async fn synced_shard(&self, slot: u16) -> (&Node, &Node) {
        let primary = self.slot_owner(slot);
        let find_replica = || {
            self.find(|member| member.follows.as_ref() == Some(&primary.id))
                .filter(|replica| replica.server.replicates(&primary.server))
        };
        let mut replica = None;
        eventually("the shard to have a synced replica", async || {
            replica = find_replica();
            replica.is_some()
        })
        .await;
        (primary, replica.expect("just found"))
    }
}
