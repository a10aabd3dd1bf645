//! Invalidations to repeat later: for `settle`, and after a write whose outcome is unknown.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::Notify;

use super::Targets;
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

    /// Queues what is due by `moment`, and returns when the next group is.
    fn release_delayed(&self, state: &mut State, moment: Instant) -> Option<Instant> {
        while let Some(group) = state.groups.first_entry().filter(|group| *group.key() <= moment) {
            let targets = group.remove();
            state.size -= targets.len();
            self.queue(targets);
        }
        state.groups.keys().next().copied()
    }

    async fn send_delayed(self) {
        let delayed = &self.0.delayed;
        loop {
            let next = {
                let mut state = delayed.state.lock();
                let next = self.release_delayed(&mut state, Instant::now());
                state.has_task = next.is_some();
                next
            };
            let Some(next) = next else { return };
            let _ = tokio::time::timeout_at(next.into(), delayed.changed.notified()).await;
        }
    }

    /// Waits until every repeat is due, or until `last_call`, and queues them all.
    pub(crate) async fn hasten_delayed(&self, last_call: Instant) {
        let delayed = &self.0.delayed;
        let Some(last) = delayed.state.lock().groups.keys().next_back().copied() else { return };
        tokio::time::sleep_until(last.min(last_call).into()).await;
        let mut state = delayed.state.lock();
        let last = state.groups.keys().next_back().copied().unwrap_or(last);
        self.release_delayed(&mut state, last);
        delayed.changed.notify_one();
    }
}
