//! The task behind a link: it connects, sends what is queued, and keeps a heartbeat.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::sync::{Arc, Weak};
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures_util::future::BoxFuture;
use redis::{Pipeline, RedisResult, Value};
use tokio::sync::oneshot;

use super::Settings;
use super::batch::Batch;
use super::command::Dialect;
use super::dial::{Connection, Trouble};
use super::groups::{self, Size};
use super::link::{Link, Phase};
use super::node::Node;
use super::patience::{Mark, Patience};
use super::relay::Relay;
use super::url::Address;
use super::vitals::Vitals;
use crate::store::Reading;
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
    answers: BoxFuture<'static, RedisResult<Vec<Value>>>,
    since: Mark,
}

/// Closes the link however the task ends, including with its runtime.
struct Closer(Arc<Link>, Arc<Settings>);

impl Drop for Closer {
    fn drop(&mut self) {
        self.0.advance_to(Phase::Closed);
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
    // Tokio's budget could hold back one batch and let a later one pass.
    tokio::task::unconstrained(async move {
        let _closer = closer;
        let mut patience = Patience::new(settings.timeout);
        let mut driver = None;
        let ended = match connect(&link, &address, &settings, &mut patience).await {
            Err(trouble) => Err(trouble),
            Ok((connection, vitals, coarse)) => {
                let driver = driver.insert(Driver {
                    dialect: Dialect {
                        merges: !settings.cluster,
                        tracking: connection.tracking,
                        pushes_into_arrays: connection.pushes_into_arrays,
                        has_watched: false,
                        known_scripts: [false; 2],
                    },
                    link: link.clone(),
                    settings,
                    connection,
                    vitals,
                    patience,
                    in_flight: VecDeque::new(),
                    queued_since: None,
                    last_heartbeat: Instant::now(),
                    gathered: false,
                });
                driver.vouch(coarse);
                let relay = Relay::new();
                poll_fn(|cx| driver.poll(cx, &relay)).await
            }
        };
        // The breaker opens before `driver` is dropped, which is when its callers hear.
        if let (Err(trouble), Some(node), true) = (ended, node.upgrade(), link.is_open()) {
            node.trip(&trouble);
        }
    })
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
    connection: Connection,
    dialect: Dialect,
    vitals: Vitals,
    patience: Patience,
    in_flight: VecDeque<InFlight>,
    /// When the oldest work that is still queued was first seen.
    queued_since: Option<Mark>,
    last_heartbeat: Instant,
    /// Whether a group of callers has just had its turn to run.
    gathered: bool,
}

impl Driver {
    fn poll(&mut self, task: &mut Context<'_>, relay: &Relay) -> Poll<Result<(), Trouble>> {
        let cx = &mut relay.context();
        loop {
            relay.enter(task.waker());
            let lost = self.connection.driver.as_mut().poll(cx).is_ready();
            if lost && self.link.queue.lock().is_empty() && self.is_idle() {
                // Nobody was let down: the next call reconnects, or finds out that it cannot.
                return Poll::Ready(Ok(()));
            }
            if lost {
                while self.receive(cx)? {}
                return Poll::Ready(Err(Trouble::closed()));
            }
            if std::mem::take(&mut self.gathered) {
                // What that group asks next leaves before the next group is answered.
                cx.waker().wake_by_ref();
            } else if self.receive(cx)? {
                // Let them run first. A lone caller is never held up.
                self.gathered = true;
                task.waker().wake_by_ref();
                return Poll::Pending;
            }
            if self.send_queued(cx) {
                return Poll::Ready(Ok(()));
            }
            self.keep_time(cx)?;
            if relay.leave() {
                return Poll::Pending;
            }
        }
    }

    fn is_idle(&self) -> bool {
        self.in_flight.iter().all(|sent| matches!(sent.work, Work::Heartbeat { .. }))
    }

    /// Answers up to a group. Returns whether its callers should run before anything else is done.
    fn receive(&mut self, cx: &mut Context<'_>) -> Result<bool, Trouble> {
        let mut answered = Size::default();
        while let Some(oldest) = self.in_flight.front_mut()
            && let Poll::Ready(answers) = oldest.answers.as_mut().poll(cx)
        {
            let mut answers = answers?;
            self.patience.note_answer();
            match self.in_flight.pop_front().map(|answered| answered.work) {
                Some(Work::Batch(batch, size)) => {
                    answered.add(size);
                    self.answer(batch, answers)?;
                    if answered.is_nearly_a_group() {
                        return Ok(true);
                    }
                }
                Some(Work::Query(done)) => drop(done.send(answers.pop().unwrap_or_default())),
                Some(Work::Heartbeat { asked, coarse }) => {
                    self.vitals = Vitals::read(answers, asked, Some(&self.vitals))?;
                    self.vouch(coarse);
                }
                None => {}
            }
        }
        Ok(answered.callers > 1)
    }

    fn answer(&mut self, batch: Batch, answers: Vec<Value>) -> Result<(), Trouble> {
        let blank = Reading {
            bytes: Bytes::new(),
            now: self.vitals.now(),
            at: tokio::time::Instant::now(),
            history: self.vitals.history,
            watch: None,
        };
        let verdict = batch.answer(answers, &blank, &self.link.watch);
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
        let queue = self.link.queue.lock();
        if queue.phase == Phase::Open {
            self.link.watch.hold_until(asked + VOUCHES_FOR);
        }
    }

    /// Returns whether the link has ended.
    fn send_queued(&mut self, cx: &mut Context<'_>) -> bool {
        let mut queue = self.link.queue.lock();
        if queue.phase == Phase::Closed
            || (queue.phase == Phase::Draining && queue.is_empty() && self.is_idle())
        {
            return true;
        }
        let away = self.in_flight.iter().map(|sent| sent.work.callers()).sum();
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
        let (requests, size) = groups::take(&mut queue.requests, WINDOW - self.in_flight.len());
        if queue.requests.is_empty() {
            self.queued_since = None;
        }
        let query = (!queue.queries.is_empty()).then(|| queue.queries.remove(0));
        drop(queue);

        if !requests.is_empty() {
            let (batch, pipeline) = Batch::new(requests, &mut self.dialect);
            if !self.dialect.tracking
                && !self.settings.no_tracking.is_completed()
                && batch.wants_tracking()
            {
                self.settings.no_tracking.call_once(|| {
                    tracing::warn!("the near tier is off: the connection to Redis has no RESP3 or no CLIENT TRACKING");
                });
            }
            self.send(Work::Batch(batch, size), pipeline, since, cx);
        }
        if let Some(query) = query {
            let mut pipeline = Pipeline::new();
            pipeline.add_command(query.command);
            self.send(Work::Query(query.done), pipeline, since, cx);
        }
        false
    }

    fn send(&mut self, work: Work, pipeline: Pipeline, since: Mark, cx: &mut Context<'_>) {
        let mut commands = self.connection.commands.clone();
        let mut answers: BoxFuture<'static, _> =
            Box::pin(
                async move { commands.send_packed_commands(&pipeline, 0, pipeline.len()).await },
            );
        // The first poll hands the bytes over, which fixes their order.
        if let Poll::Ready(failure) = answers.as_mut().poll(cx) {
            answers = Box::pin(std::future::ready(failure));
        }
        self.in_flight.push_back(InFlight { work, answers, since });
        cx.waker().wake_by_ref();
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
            self.send(work, Vitals::question(self.settings.cluster), since, cx);
        }
        Ok(())
    }
}
