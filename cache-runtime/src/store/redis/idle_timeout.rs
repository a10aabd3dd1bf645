//! The timeout of a connection.
//!
//! It counts only time in which we were listening and the node said nothing. So a runtime that is
//! blocked or overloaded cannot trip the breaker of a healthy node, and no call needs a timer of
//! its own.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::task::Context;
use std::time::{Duration, Instant};

use tokio::time::Sleep;

/// Less traffic than this in one tick is a trickle, not progress.
const PROGRESS_BYTES: usize = 4096;

/// The total silence at the start of some work.
#[derive(Clone, Copy)]
pub(super) struct Mark(Duration);

pub(super) struct IdleTimeout {
    timeout: Duration,
    tick: Duration,
    timer: Pin<Box<Sleep>>,
    /// Whether the timer is set for the next heartbeat rather than the next tick.
    paused: bool,
    last_tick: Instant,
    /// How long the node has been silent in all.
    silence: Duration,
    /// `silence` as of the last tick with any traffic at all.
    at_last_traffic: Duration,
    answered: bool,
    pub(super) traffic: Arc<AtomicUsize>,
}

impl IdleTimeout {
    pub(super) fn new(timeout: Duration) -> Self {
        let tick = (timeout / 25).clamp(Duration::from_millis(1), Duration::from_millis(50));
        Self {
            timeout,
            tick,
            timer: Box::pin(tokio::time::sleep(tick)),
            paused: false,
            last_tick: Instant::now(),
            silence: Duration::ZERO,
            at_last_traffic: Duration::ZERO,
            answered: false,
            traffic: Arc::default(),
        }
    }

    /// Starts the clock on a piece of work.
    pub(super) fn mark(&mut self) -> Mark {
        if std::mem::take(&mut self.paused) {
            self.last_tick = Instant::now();
            self.set_timer(self.tick);
        }
        // Part of the current tick passed before the work came.
        Mark(self.silence + self.tick)
    }

    pub(super) fn note_answer(&mut self) {
        self.answered = true;
    }

    pub(super) fn has_expired(&self, mark: Mark) -> bool {
        self.silence >= mark.0 + self.timeout
    }

    /// Whether not one byte has moved for a whole timeout.
    pub(super) fn is_stalled(&self) -> bool {
        self.has_expired(Mark(self.at_last_traffic + self.tick))
    }

    pub(super) fn had_traffic_since(&self, mark: Mark) -> bool {
        self.at_last_traffic > mark.0
    }

    /// Whether the timer fired. With no work under way, `pause` says how long until it need fire again.
    pub(super) fn poll_tick(
        &mut self,
        cx: &mut Context<'_>,
        pause: impl FnOnce() -> Option<Duration>,
    ) -> bool {
        if self.timer.as_mut().poll(cx).is_pending() {
            return false;
        }
        let elapsed = std::mem::replace(&mut self.last_tick, Instant::now()).elapsed();
        let answered = std::mem::take(&mut self.answered);
        let traffic = self.traffic.swap(0, Ordering::Relaxed);
        if traffic > 0 {
            self.at_last_traffic = self.silence;
        }
        if traffic < PROGRESS_BYTES && !answered {
            // A late tick means that we were not listening.
            self.silence += elapsed.min(2 * self.tick + Duration::from_millis(1));
        }
        let pause = pause().filter(|_| !answered);
        self.paused = pause.is_some();
        self.set_timer(pause.unwrap_or(self.tick));
        if self.timer.as_mut().poll(cx).is_ready() {
            cx.waker().wake_by_ref();
        }
        true
    }

    fn set_timer(&mut self, after: Duration) {
        self.timer.as_mut().reset(tokio::time::Instant::now() + after);
    }
}
