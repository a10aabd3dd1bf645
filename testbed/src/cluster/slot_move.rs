//! Resharding, one step at a time.

use super::{Cluster, Node};
use crate::Server;
use crate::port::HOST;
use crate::wait::block_until;

/// A slot on its way to another primary. Its source answers `ASK` for keys that it does not hold.
#[derive(Debug)]
#[must_use = "the slot stays on the move until `finish`"]
pub struct SlotMove<'a> {
    cluster: &'a Cluster,
    slot: u16,
    source: &'a Node,
    target: &'a Node,
}

impl Cluster {
    /// Starts to move the slot of `key` to another primary. No key moves yet.
    pub fn begin_move(&self, key: &str) -> SlotMove<'_> {
        let slot = self.slot(key);
        let source = self.slot_owner(slot);
        let target =
            self.nodes.iter().find(|node| node.id != source.id && node.server.is_primary());
        let target = target.expect("another live primary");
        let moving = SlotMove { cluster: self, slot, source, target };
        moving.set_slot(&target.server, "IMPORTING", source);
        moving.set_slot(&source.server, "MIGRATING", target);
        moving
    }
}

impl<'a> SlotMove<'a> {
    /// The primary that gives the slot up.
    pub fn source(&self) -> &'a Server {
        &self.source.server
    }

    /// The primary that gets the slot.
    pub fn target(&self) -> &'a Server {
        &self.target.server
    }

    /// Moves the slot's keys. The source still owns the slot, and answers `ASK` for all of them.
    pub fn migrate_keys(&self) {
        loop {
            let keys: Vec<Vec<u8>> =
                self.source().query(&["CLUSTER", "GETKEYSINSLOT", &self.slot.to_string(), "100"]);
            if keys.is_empty() {
                return;
            }
            let mut migrate = redis::cmd("MIGRATE");
            migrate.arg(HOST.to_string()).arg(self.target().client_port());
            migrate.arg(&["", "0", "10000", "REPLACE"]);
            if let Some(password) = self.target().password() {
                migrate.arg("AUTH").arg(password);
            }
            migrate.arg("KEYS").arg(keys).exec(&mut self.source().admin()).expect("migrate keys");
        }
    }

    /// Moves any keys that are left and hands the slot over. The source then answers `MOVED`.
    pub fn finish(self) {
        self.migrate_keys();
        // The target goes first, or the two would send clients back and forth.
        self.set_slot(self.target(), "NODE", self.target);
        self.set_slot(self.source(), "NODE", self.target);
        block_until("every node to learn of the move", || {
            self.cluster.agrees_on(self.slot, self.target)
        });
    }

    fn set_slot(&self, on: &Server, state: &str, peer: &Node) {
        on.run(&["CLUSTER", "SETSLOT", &self.slot.to_string(), state, &peer.id]);
    }
}
