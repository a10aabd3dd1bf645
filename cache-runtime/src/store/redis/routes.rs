//! The table from keys to nodes.

use std::collections::HashMap;
use std::ops::RangeInclusive;
use std::sync::Arc;

use arc_swap::ArcSwap;
use parking_lot::Mutex;

use super::Shared;
use super::node::Node;
use super::queue::Status;
use super::request::Request;
use super::topology::{SLOTS, SlotMap, slot};
use super::url::Address;

/// Redirects can name any address, so the nodes that they may add are limited.
const MAX_NODES: usize = 4096;

#[derive(Default)]
pub(super) struct Table(Vec<(RangeInclusive<u16>, Arc<Node>)>);

impl Table {
    /// The node that holds every key, if there is one.
    fn only(&self) -> Option<&Arc<Node>> {
        match &self.0[..] {
            [(_, node)] => Some(node),
            _ => None,
        }
    }

    pub(super) fn node_for(&self, key: &[u8]) -> Option<&Arc<Node>> {
        self.only().or_else(|| {
            let slot = slot(key);
            let (slots, node) =
                self.0.get(self.0.partition_point(|(slots, _)| *slots.end() < slot))?;
            slots.contains(&slot).then_some(node)
        })
    }

    pub(super) fn primaries(&self) -> Vec<Arc<Node>> {
        let by_address: HashMap<_, _> =
            self.0.iter().map(|(_, node)| (&node.address, node)).collect();
        by_address.into_values().cloned().collect()
    }

    pub(super) fn covers_all_slots(&self) -> bool {
        self.0.iter().map(|(slots, _)| slots.len()).sum::<usize>() >= usize::from(SLOTS)
    }
}

pub(super) struct Routes {
    pub(super) table: ArcSwap<Table>,
    /// The table's nodes, and those that redirects have named since it was made.
    nodes: Mutex<HashMap<Address, Arc<Node>>>,
    pub(super) shared: Arc<Shared>,
}

impl Routes {
    pub(super) fn new(shared: Shared) -> Self {
        Self { table: ArcSwap::default(), nodes: Mutex::default(), shared: Arc::new(shared) }
    }

    /// Gives each node its share of one caller's requests together.
    pub(super) fn submit(&self, requests: impl ExactSizeIterator<Item = Request>) {
        let table = self.table.load();
        if let Some(node) = table.only().filter(|_| requests.len() > 0) {
            return node.submit(requests);
        }
        let mut shares = Vec::<(&Arc<Node>, Vec<Request>)>::new();
        for request in requests {
            let Some(node) = table.node_for(&request.op.key) else { continue };
            match shares.iter_mut().find(|(other, _)| Arc::ptr_eq(other, node)) {
                Some((_, share)) => share.push(request),
                None => shares.push((node, vec![request])),
            }
        }
        shares.into_iter().for_each(|(node, share)| node.submit(share.into_iter()));
    }

    /// Follows a `MOVED` or an `ASK`. Outside a cluster the request fails.
    pub(super) fn redirect(&self, mut request: Request, asking: bool, to: Address) {
        if !asking {
            self.shared.check_topology.notify_one();
        }
        if let Some(node) = self.shared.cluster.then(|| self.node_at(to)).flatten() {
            request.asking = asking;
            node.submit(std::iter::once(request));
        }
    }

    fn node_at(&self, address: Address) -> Option<Arc<Node>> {
        let mut nodes = self.nodes.lock();
        if nodes.len() >= MAX_NODES {
            return nodes.get(&address).cloned();
        }
        let node = nodes
            .entry(address)
            .or_insert_with_key(|address| Node::new(address.clone(), self.shared.clone()));
        Some(node.clone())
    }

    pub(super) fn update(&self, slot_map: SlotMap) {
        let old = self.table.load_full();
        let current = old.0.iter().map(|(slots, node)| (slots, &node.address));
        if current.eq(slot_map.iter().map(|(slots, address)| (slots, address))) {
            return;
        }
        self.nodes.lock().retain(|address, node| {
            let primary = slot_map.iter().any(|(_, primary)| primary == address);
            if !primary {
                node.end_queues(Status::Draining);
            }
            primary
        });
        let table = slot_map
            .into_iter()
            .filter_map(|(slots, address)| Some((slots, self.node_at(address)?)));
        self.table.store(Arc::new(Table(table.collect())));
        if !old.0.is_empty() {
            tracing::debug!("Redis's primaries or slots have changed");
            // Nobody watches a key on its new node.
            self.shared.observer.lost_track();
        }
    }

    pub(super) fn is_healthy(&self) -> bool {
        let table = self.table.load();
        table.covers_all_slots() && table.0.iter().all(|(_, node)| node.is_up())
    }
}
