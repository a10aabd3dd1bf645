//! Faults that wait for a client to send certain bytes.

use std::sync::Arc;

use tokio::sync::watch;

use super::state::Shared;
use crate::wait::DEADLINE;

/// This much of a stream is remembered, to find a pattern that spans two reads.
const LONGEST_PATTERN: usize = 1024;

/// The moment for a fault, from [`Proxy::when_sent`](super::Proxy::when_sent).
///
/// The fault hits the whole read that completes the pattern, and so any commands sent with it.
#[derive(Debug)]
#[must_use]
pub struct Trigger<'a> {
    shared: &'a Arc<Shared>,
    pattern: Vec<u8>,
    nth: usize,
    at_reply: bool,
}

impl<'a> Trigger<'a> {
    pub(super) fn new(shared: &'a Arc<Shared>, pattern: &[u8]) -> Self {
        assert!(
            (1..=LONGEST_PATTERN).contains(&pattern.len()),
            "a pattern has 1 to {LONGEST_PATTERN} bytes"
        );
        Self { shared, pattern: pattern.into(), nth: 1, at_reply: false }
    }

    /// Waits for the `nth` occurrence from now, counted from 1 over all connections.
    pub fn nth(self, nth: usize) -> Self {
        assert!(nth > 0, "occurrences count from 1");
        Self { nth, ..self }
    }

    /// Lets the request through, and hits the server's next bytes on that connection instead.
    pub fn at_reply(self) -> Self {
        Self { at_reply: true, ..self }
    }

    /// Closes that connection, and loses the bytes.
    pub fn cut(self) -> Trap {
        self.arm(Action::Cut)
    }

    /// Silences the whole proxy, these bytes included, until [`resume`](super::Proxy::resume).
    pub fn silence(self) -> Trap {
        self.arm(Action::Silence)
    }

    /// Keeps back these bytes, and all behind them, until the trap is released or dropped.
    pub fn hold(self) -> Trap {
        self.arm(Action::Hold)
    }

    fn arm(self, action: Action) -> Trap {
        let (sender, sprung) = watch::channel(false);
        let fault = Fault { action, at_reply: self.at_reply, sprung: sender };
        self.shared.lock().traps.push(Armed { pattern: self.pattern, remaining: self.nth, fault });
        Trap { shared: self.shared.clone(), sprung: Some(sprung) }
    }
}

/// A fault that happens once. Dropping the trap disarms it, and releases what it holds.
#[derive(Debug)]
#[must_use = "dropping a trap disarms it"]
pub struct Trap {
    shared: Arc<Shared>,
    sprung: Option<watch::Receiver<bool>>,
}

impl Trap {
    /// Waits until the fault has happened.
    pub async fn sprung(&self) {
        let mut sprung = self.sprung.clone().expect("set until dropped");
        let outcome = tokio::time::timeout(DEADLINE, sprung.wait_for(|&sprung| sprung)).await;
        assert!(matches!(outcome, Ok(Ok(_))), "the trap never sprang");
    }

    /// Whether the fault has happened.
    pub fn has_sprung(&self) -> bool {
        self.sprung.as_ref().is_some_and(|sprung| *sprung.borrow())
    }

    /// Lets held bytes go on their way.
    pub fn release(self) {}
}

impl Drop for Trap {
    fn drop(&mut self) {
        self.shared.update(|state| {
            self.sprung = None;
            state.traps.retain(|trap| trap.fault.is_wanted());
            for link in state.links.values_mut() {
                link.on_reply.retain(Fault::is_wanted);
            }
        });
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Action {
    Cut,
    Silence,
    Hold,
}

/// The proxy's end of a [`Trap`].
#[derive(Debug)]
pub(super) struct Fault {
    pub(super) action: Action,
    pub(super) at_reply: bool,
    sprung: watch::Sender<bool>,
}

impl Fault {
    pub(super) fn report(&self) {
        self.sprung.send_replace(true);
    }

    pub(super) fn holds(&self) -> bool {
        self.action == Action::Hold && self.is_wanted()
    }

    fn is_wanted(&self) -> bool {
        !self.sprung.is_closed()
    }
}

#[derive(Debug)]
pub(super) struct Armed {
    pattern: Vec<u8>,
    remaining: usize,
    fault: Fault,
}

/// Removes the traps that `bytes` set off. `recent` carries the stream's end from call to call.
pub(super) fn take_matches(
    traps: &mut Vec<Armed>,
    recent: &mut Vec<u8>,
    bytes: &[u8],
) -> Vec<Fault> {
    let seen = recent.len();
    recent.extend_from_slice(bytes);
    let matched = traps.extract_if(.., |trap| {
        let unsearched = &recent[seen.saturating_sub(trap.pattern.len() - 1)..];
        let found = unsearched.windows(trap.pattern.len()).filter(|&it| it == trap.pattern);
        trap.remaining = trap.remaining.saturating_sub(found.count());
        trap.remaining == 0
    });
    let faults = matched.map(|trap| trap.fault).collect();
    recent.drain(..recent.len().saturating_sub(LONGEST_PATTERN));
    faults
}
