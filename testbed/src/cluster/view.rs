//! The cluster as one node sees it.

use std::ops::RangeInclusive;

use crate::Server;

/// A line of `CLUSTER NODES`.
pub(super) struct Member {
    pub(super) id: String,
    /// The id of the primary, if this is a replica.
    pub(super) follows: Option<String>,
    pub(super) slots: Vec<RangeInclusive<u16>>,
}

impl Member {
    fn parse(line: &str) -> Self {
        let fields: Vec<&str> = line.split(' ').collect();
        // Slots on the move are in brackets, and do not parse.
        let slots = fields[8..].iter().filter_map(|range| {
            let (first, last) = range.split_once('-').unwrap_or((range, range));
            Some(first.parse().ok()?..=last.parse().ok()?)
        });
        Self {
            id: fields[0].into(),
            follows: (fields[3] != "-").then(|| fields[3].into()),
            slots: slots.collect(),
        }
    }

    pub(super) fn owns(&self, slot: u16) -> bool {
        self.slots.iter().any(|range| range.contains(&slot))
    }
}

pub(super) fn members(node: &Server) -> Vec<Member> {
    node.query::<String>(&["CLUSTER", "NODES"]).lines().map(Member::parse).collect()
}

pub(super) fn is_serving(node: &Server) -> bool {
    let info: String = node.query(&["CLUSTER", "INFO"]);
    info.contains("cluster_state:ok") && info.contains("cluster_slots_assigned:16384")
}
