//! Invalidations to repeat later: for `settle`, and after a write whose outcome is unknown.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::Notify;

use super::{Backlog, Targets};
use crate::model::background;

/// Repeats are grouped by the moment they are due, in steps of this or of a hundredth of their
/// delay. That bounds the number of groups.
const LEAST_STEP: Duration = Duration::from_millis(10);

pub(crate) struct Repeats {
    backlog: Arc<Backlog>,
    state: Mutex<State>,
    changed: Notify,
}

#[derive(Default)]
struct State {
    groups: BTreeMap<Instant, Targets>,
    /// The number of targets in all groups.
    size: usize,
    /// What is due and on its way, for `shutdown` to find.
    sending: Targets,
    has_task: bool,
}

impl Repeats {
    pub(super) fn new(backlog: Arc<Backlog>) -> Self {
        Self { backlog, state: Mutex::default(), changed: Notify::new() }
    }

    pub(super) fn schedule(self: &Arc<Self>, targets: Targets, delay: Duration) {
        let state = &mut *self.state.lock();
        let earliest = Instant::now() + delay;
        let latest = earliest + (delay / 100).max(LEAST_STEP);
        let due = state.groups.range(earliest..=latest).next().map_or(latest, |(due, _)| *due);
        if state.groups.first_key_value().is_some_and(|(first, _)| due < *first) {
            self.changed.notify_one();
        }
        let group = state.groups.entry(due).or_default();
        state.size -= group.len();
        group.absorb(targets, &self.backlog.settings);
        if state.size + group.len() > self.backlog.settings.max_queued_invalidations {
            group.collapse(&self.backlog.settings.prefix);
        }
        state.size += group.len();
        if !std::mem::replace(&mut state.has_task, true) {
            background::spawn(self.clone().send_when_due());
        }
    }

    /// Takes out what is due by `moment`.
    fn take_due(&self, state: &mut State, moment: Instant) -> Targets {
        let mut due = Targets::default();
        while let Some(group) = state.groups.first_entry().filter(|group| *group.key() <= moment) {
            let targets = group.remove();
            state.size -= targets.len();
            due.absorb(targets, &self.backlog.settings);
        }
        due
    }

    /// A repeat is queued only if it fails. While it is queued, every caller of its keys goes to
    /// the origin without a lease.
    async fn send_when_due(self: Arc<Self>) {
        loop {
            let (due, next) = {
                let mut state = self.state.lock();
                let due = self.take_due(&mut state, Instant::now());
                state.sending = due.clone();
                let next = state.groups.keys().next().copied();
                state.has_task = next.is_some() || !due.is_empty();
                (due, next)
            };
            if !due.is_empty() {
                let _ = self.backlog.deliver(&due).await;
            } else if let Some(next) = next {
                let _ = tokio::time::timeout_at(next.into(), self.changed.notified()).await;
            } else {
                return;
            }
        }
    }

    /// Waits until every repeat is due, or until `deadline`, and queues them all.
    pub(crate) async fn finish(&self, deadline: Instant) {
        let last = |state: &State| state.groups.keys().next_back().copied();
        let due = last(&self.state.lock());
        if let Some(due) = due {
            tokio::time::sleep_until(due.min(deadline).into()).await;
        }
        let state = &mut *self.state.lock();
        let mut left = std::mem::take(&mut state.sending);
        left.extend(self.take_due(state, last(state).unwrap_or(deadline)));
        if !left.is_empty() {
            self.backlog.push(left);
            self.changed.notify_one();
        }
    }
}
