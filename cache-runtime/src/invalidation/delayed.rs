//! Invalidations to repeat later: for `settle`, and after a write whose outcome is unknown.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::Notify;

use super::{Owed, Targets};
use crate::{Cache, background};

/// Repeats are grouped by the moment they are due, in steps of this or of a hundredth of their
/// delay. That bounds the number of groups.
const LEAST_STEP: Duration = Duration::from_millis(10);

#[derive(Default)]
pub(crate) struct Delayed {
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

impl Cache {
    pub(super) fn delay(&self, targets: Targets, delay: Duration) {
        let delayed = &self.0.delayed;
        let state = &mut *delayed.state.lock();
        let earliest = Instant::now() + delay;
        let latest = earliest + (delay / 100).max(LEAST_STEP);
        let due = state.groups.range(earliest..=latest).next().map_or(latest, |(due, _)| *due);
        if state.groups.first_key_value().is_some_and(|(first, _)| due < *first) {
            delayed.changed.notify_one();
        }
        let group = state.groups.entry(due).or_default();
        state.size -= group.len();
        group.absorb(targets, self);
        if state.size + group.len() > self.0.settings.max_queued_invalidations {
            group.collapse(self.prefix());
        }
        state.size += group.len();
        if !std::mem::replace(&mut state.has_task, true) {
            background::spawn(self.clone().send_delayed());
        }
    }

    /// Takes out what is due by `moment`.
    fn take_delayed(&self, state: &mut State, moment: Instant) -> Targets {
        let mut due = Targets::default();
        while let Some(group) = state.groups.first_entry().filter(|group| *group.key() <= moment) {
            let targets = group.remove();
            state.size -= targets.len();
            due.absorb(targets, self);
        }
        due
    }

    /// A repeat is queued only if it fails. While it is queued, every caller of its keys goes to
    /// the origin without a lease.
    async fn send_delayed(self) {
        let delayed = &self.0.delayed;
        loop {
            let mut due = Owed::new(&self);
            let next = {
                let mut state = delayed.state.lock();
                due.targets = self.take_delayed(&mut state, Instant::now());
                state.sending = due.targets.clone();
                let next = state.groups.keys().next().copied();
                state.has_task = next.is_some() || !due.targets.is_empty();
                next
            };
            if !due.targets.is_empty() {
                let _ = due.deliver().await;
            } else if let Some(next) = next {
                let _ = tokio::time::timeout_at(next.into(), delayed.changed.notified()).await;
            } else {
                return;
            }
        }
    }

    /// Waits until every repeat is due, or until `last_call`, and queues them all.
    pub(crate) async fn hasten_delayed(&self, last_call: Instant) {
        let delayed = &self.0.delayed;
        let last = |state: &State| state.groups.keys().next_back().copied();
        let due = last(&delayed.state.lock());
        if let Some(due) = due {
            tokio::time::sleep_until(due.min(last_call).into()).await;
        }
        let state = &mut *delayed.state.lock();
        let mut left = std::mem::take(&mut state.sending);
        left.extend(self.take_delayed(state, last(state).unwrap_or(last_call)));
        if !left.is_empty() {
            self.queue(left);
            delayed.changed.notify_one();
        }
    }
}
