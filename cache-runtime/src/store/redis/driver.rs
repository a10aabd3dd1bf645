//! The task behind a link: it connects, sends what is queued, and keeps a heartbeat.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::sync::{Arc, Weak};
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use redis::Value;
use tokio::sync::oneshot;

use super::Settings;
use super::batch::Batch;
use super::command::Dialect;
use super::dial::Connection;
use super::frame::Frame;
use super::groups::{self, Group, Size};
use super::link::{Link, Phase};
use super::node::Node;
use super::patience::{Mark, Patience};
use super::trouble::Trouble;
use super::url::Address;
use super::verdict::Verdict;
use super::vitals::Vitals;
use super::wire::Wire;
use crate::time::{Millis, coarse_now};

const HEARTBEAT: Duration = Duration::from_millis(500);
/// How long after a heartbeat was sent its answer vouches for the near tier.
const VOUCHES_FOR: Millis = 1800;
/// Batches in flight. Callers who find the window full share the next batch.
const WINDOW: usize = 8;
/// One for each round trip of the longest handshake.
const HANDSHAKE_TIMEOUTS: u8 = 8;

enum Work {
    Batch(Batch, Size),
    Query(oneshot::Sender<Value>),
    Heartbeat { asked: Instant, coarse: Millis },
}

impl Work {
    fn callers(&self) -> usize {
        if let Self::Batch(_, size) = self { size.callers } else { 0 }
    }
}

struct InFlight {
    work: Work,
    replies: usize,
    since: Mark,
}

/// Closes the link however the task ends, including with its runtime.
struct Closer(Arc<Link>, Arc<Settings>);

impl Drop for Closer {
    fn drop(&mut self) {
        self.0.advance_to(Phase::Closed);
        self.0.vitals.store(None);
        // The driver's, the link's, and one for each near copy.
        if Arc::strong_count(&self.0.watch) > 1 {
            self.1.observer.lost_track();
        }
    }
}

pub(super) fn drive(
    link: Arc<Link>,
    node: Weak<Node>,
    address: Address,
    settings: Arc<Settings>,
) -> impl Future<Output = ()> {
    let closer = Closer(link.clone(), settings.clone());
    async move {
        let _closer = closer;
        let mut patience = Patience::new(settings.timeout);
        let mut driver = None;
        let ended = match connect(&link, &address, &settings, &mut patience).await {
            Err(trouble) => Err(trouble),
            Ok((connection, vitals, coarse)) => {
                let heft = *settings.heft.lock();
                let driver = driver.insert(Driver {
                    dialect: Dialect {
                        merges: !settings.cluster,
                        tracking: connection.tracking,
                        pushes_into_arrays: connection.pushes_into_arrays,
                        has_watched: false,
                        heft,
                        known_scripts: Default::default(),
                    },
                    link: link.clone(),
                    settings,
                    wire: connection.wire,
                    vitals,
                    patience,
                    in_flight: VecDeque::new(),
                    queued_since: None,
                    last_heartbeat: Instant::now(),
                });
                driver.vouch(coarse);
                poll_fn(|cx| driver.poll(cx)).await
            }
        };
        // The breaker opens before `driver` is dropped, which is when its callers hear.
        if let (Err(trouble), Some(node), true) = (ended, node.upgrade(), link.is_open()) {
            node.trip(&trouble);
        }
    }
}

/// A handshake takes several round trips, so a distant node can need more than one timeout for it.
/// Callers are let go after one, but the handshake goes on for as long as the node keeps answering.
async fn connect(
    link: &Link,
    address: &Address,
    settings: &Settings,
    patience: &mut Patience,
) -> Result<(Connection, Vitals, Millis), Trouble> {
    let traffic = patience.traffic.clone();
    let mut connecting = std::pin::pin!(async {
        let observer = (!settings.resp2).then_some(&settings.observer);
        let mut connection = settings.dialer.dial(address, observer, &traffic).await?;
        let (asked, coarse) = (Instant::now(), coarse_now());
        let vitals = Vitals::read(
            connection.ask_all(&Vitals::question(settings.cluster)).await?,
            asked,
            None,
        )?;
        Ok((connection, vitals, coarse))
    });
    let (mut since, mut timeouts) = (patience.mark(), 0);
    poll_fn(|cx| {
        let progress = connecting.as_mut().poll(cx);
        if progress.is_ready() || !patience.poll_tick(cx, || None) {
            return progress;
        }
        if patience.is_stalled() || timeouts == HANDSHAKE_TIMEOUTS || link.is_closed() {
            return Poll::Ready(Err(Trouble::timeout()));
        }
        if patience.ran_out_since(since) && patience.has_stirred_since(since) {
            (since, timeouts) = (patience.mark(), timeouts + 1);
            link.fail_queued();
        }
        Poll::Pending
    })
    .await
}

struct Driver {
    link: Arc<Link>,
    settings: Arc<Settings>,
    wire: Wire,
    dialect: Dialect,
    vitals: Vitals,
    patience: Patience,
    in_flight: VecDeque<InFlight>,
    /// When the oldest work that is still queued was first seen.
    queued_since: Option<Mark>,
    last_heartbeat: Instant,
}

impl Driver {
    fn poll(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Trouble>> {
        if let Poll::Ready(lost) = self.wire.poll_read(cx) {
            return Poll::Ready(self.end(lost));
        }
        // Before the write: Redis may take over this core then, and the others should have work.
        let woke_crowd = self.receive()?;
        self.keep_time(cx)?;
        if self.send_queued(cx, woke_crowd) {
            return Poll::Ready(Ok(()));
        }
        if let Poll::Ready(Err(lost)) = self.wire.poll_write(cx) {
            return Poll::Ready(self.end(lost));
        }
        if woke_crowd {
            // Comes back when they have run. A lone caller is never held up.
            cx.waker().wake_by_ref();
        }
        Poll::Pending
    }

    fn end(&mut self, lost: Trouble) -> Result<(), Trouble> {
        while self.receive()? {}
        // If nobody was let down, the next call reconnects, or finds out that it cannot.
        if self.link.queue.lock().is_empty() && self.is_idle() { Ok(()) } else { Err(lost) }
    }

    fn is_idle(&self) -> bool {
        self.in_flight.iter().all(|sent| matches!(sent.work, Work::Heartbeat { .. }))
    }

    /// Answers up to a group. Returns whether its callers should run before anything else is done.
    fn receive(&mut self) -> Result<bool, Trouble> {
        let mut answered = Size::default();
        while let Some(InFlight { work, replies, .. }) =
            self.in_flight.pop_front_if(|oldest| oldest.replies <= self.wire.inbox.len())
        {
            self.patience.note_answer();
            match work {
                Work::Batch(batch, size) => {
                    let bytes = self.wire.inbox.range(..replies).map(Frame::len).sum();
                    self.dialect.heft.note(bytes, batch.reads());
                    let frames = self.wire.inbox.drain(..replies);
                    let verdict = batch.answer(frames, &self.vitals.blank(), &self.link.watch);
                    self.heed(verdict)?;
                    answered.add(size);
                    if answered.is_nearly_a_group() {
                        return Ok(true);
                    }
                }
                Work::Query(done) => {
                    drop(done.send(self.wire.inbox.pop_front().unwrap_or_default().value()))
                }
                Work::Heartbeat { asked, coarse } => {
                    let answers =
                        self.wire.inbox.drain(..replies).map(|frame| frame.value()).collect();
                    self.vitals = Vitals::read(answers, asked, Some(&self.vitals))?;
                    self.vouch(coarse);
                }
            }
        }
        Ok(answered.callers > 1)
    }

    fn heed(&mut self, verdict: Verdict) -> Result<(), Trouble> {
        if verdict.lost_script {
            self.dialect.known_scripts.fill(false);
        }
        if let Some(refusal) = verdict.refusal
            && self.settings.refusals.admits()
        {
            tracing::warn!(%refusal, "Redis refuses some of the cache's commands");
        }
        verdict.unfit.map_or(Ok(()), |cause| Err(Trouble::Down(cause)))
    }

    fn vouch(&self, asked: Millis) {
        self.link.vitals.store(Some(Arc::new(self.vitals.clone())));
        let queue = self.link.queue.lock();
        if queue.phase == Phase::Open {
            self.link.watch.hold_until(asked + VOUCHES_FOR);
        }
    }

    /// Returns whether the link has ended.
    fn send_queued(&mut self, cx: &mut Context<'_>, woke_crowd: bool) -> bool {
        loop {
            let mut queue = self.link.queue.lock();
            if queue.phase == Phase::Closed
                || (queue.phase == Phase::Draining && queue.is_empty() && self.is_idle())
            {
                return true;
            }
            let away = self.in_flight.iter().map(|sent| sent.work.callers()).sum();
            queue.line.heft = self.dialect.heft;
            queue.wanted = groups::company(away, self.vitals.round_trip);
            if !queue.has_enough() {
                queue.driver = Some(cx.waker().clone());
                self.queued_since = None;
                return false;
            }
            let since = *self.queued_since.get_or_insert_with(|| self.patience.mark());
            if self.in_flight.len() >= WINDOW {
                return false;
            }
            let group = queue.line.take(WINDOW - self.in_flight.len());
            if queue.line.callers() == 0 {
                self.queued_since = None;
            }
            let query = (!queue.queries.is_empty()).then(|| queue.queries.remove(0));
            drop(queue);

            if group.size.callers > 0 {
                self.send_group(group, since);
            }
            if let Some(query) = query {
                self.wire.outbox.add(&query.command);
                self.post(Work::Query(query.done), since);
            }
            // The first of them to come back would leave in a small group of their own.
            if woke_crowd {
                return false;
            }
        }
    }

    fn send_group(&mut self, group: Group, since: Mark) {
        let size = group.size;
        let batch = Batch::new(group, &mut self.dialect, &mut self.wire.outbox);
        if !self.dialect.tracking
            && !self.settings.no_tracking.is_completed()
            && batch.wants_tracking()
        {
            self.settings.no_tracking.call_once(|| {
                tracing::warn!("the near tier is off: the connection to Redis has no RESP3 or no CLIENT TRACKING");
            });
        }
        self.post(Work::Batch(batch, size), since);
    }

    /// For the commands just put in the outbox.
    fn post(&mut self, work: Work, since: Mark) {
        self.in_flight.push_back(InFlight { work, replies: self.wire.post(), since });
    }

    fn keep_time(&mut self, cx: &mut Context<'_>) -> Result<(), Trouble> {
        let (last_heartbeat, idle) = (self.last_heartbeat, self.in_flight.is_empty());
        let until_heartbeat = move || HEARTBEAT.checked_sub(last_heartbeat.elapsed());
        if !self.patience.poll_tick(cx, || until_heartbeat().filter(|_| idle)) {
            return Ok(());
        }
        if self.in_flight.front().is_some_and(|oldest| self.patience.ran_out_since(oldest.since)) {
            return Err(Trouble::timeout());
        }
        let beating = self.in_flight.iter().any(|sent| matches!(sent.work, Work::Heartbeat { .. }));
        if until_heartbeat().is_none() && !beating {
            self.last_heartbeat = Instant::now();
            let work = Work::Heartbeat { asked: self.last_heartbeat, coarse: coarse_now() };
            let since = self.patience.mark();
            self.wire.trim();
            *self.settings.heft.lock() = self.dialect.heft;
            self.wire.outbox.add_all(&Vitals::question(self.settings.cluster));
            self.post(work, since);
        }
        Ok(())
    }
}
