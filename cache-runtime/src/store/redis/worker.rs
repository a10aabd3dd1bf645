//! The task behind a send queue: it connects, sends what is queued, and keeps a heartbeat.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Weak};
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, FusedFuture, MaybeDone, maybe_done};
use redis::{Pipeline, RedisResult, Value};
use tokio::sync::oneshot;

use super::Shared;
use super::command::Encoder;
use super::connection::{Connection, Features};
use super::error::ConnectionError;
use super::idle_timeout::{IdleTimeout, Mark};
use super::node::Node;
use super::node_info::NodeInfo;
use super::queue::{Query, SendQueue, Status};
use super::request::{Request, Retry, merge_reads};
use super::round_trip::{self, Outcome, RoundTrip};
use super::url::Address;
use crate::model::{Millis, coarse_now};
use crate::store::Action;

const HEARTBEAT: Duration = Duration::from_millis(500);
/// How long after a heartbeat was sent its answer keeps near copies valid.
const WATCH_VALID_FOR: Millis = 1800;
/// The most pipelines in flight. Callers who find no room share the next one.
const WINDOW: usize = 8;
/// One for each round trip of the longest handshake.
const HANDSHAKE_TIMEOUTS: u8 = 8;
/// With this many requests in flight to a node within [`NEARBY`], new ones wait to be batched.
const BATCH_FROM: usize = 64;
const NEARBY: Duration = Duration::from_millis(1);

/// Closes the queue however the task ends, even with its runtime.
struct CloseOnDrop {
    queue: Arc<SendQueue>,
    shared: Arc<Shared>,
}

impl Drop for CloseOnDrop {
    fn drop(&mut self) {
        self.queue.end(Status::Closed);
        // Every other reference belongs to a near copy, or to a read that may become one.
        if Arc::strong_count(&self.queue.watch) > 1 {
            self.shared.observer.lost_track();
        }
    }
}

pub(super) fn run(queue: Arc<SendQueue>, node: &Arc<Node>) -> impl Future<Output = ()> + use<> {
    let guard = CloseOnDrop { queue, shared: node.shared.clone() };
    let (address, node): (_, Weak<Node>) = (node.address.clone(), Arc::downgrade(node));
    async move {
        let mut worker = Worker::connect(&guard, &address).await;
        let ended = match &mut worker {
            Ok(worker) => poll_fn(|cx| worker.poll(cx)).await,
            Err(error) => Err(error.clone()),
        };
        // The breaker opens before the worker is dropped, which is when its callers hear.
        if let (Err(error), Some(node), Status::Open) =
            (ended, node.upgrade(), guard.queue.status())
        {
            node.open_breaker(&error);
        }
    }
}

struct Worker<'a> {
    queue: &'a SendQueue,
    shared: &'a Shared,
    address: &'a Address,
    connection: Connection,
    encoder: Encoder,
    info: NodeInfo,
    timeout: IdleTimeout,
    /// Taken from the queue, and waiting for room in the window.
    requests: VecDeque<Request>,
    queries: VecDeque<Query>,
    /// When the oldest work that has not been sent was first seen.
    unsent_since: Option<Mark>,
    in_flight: VecDeque<InFlight>,
    last_heartbeat: Instant,
}

struct InFlight {
    answers: MaybeDone<BoxFuture<'static, RedisResult<Vec<Value>>>>,
    recipient: Recipient,
    since: Mark,
}

enum Recipient {
    Callers(RoundTrip),
    Query(oneshot::Sender<Value>),
    /// With the time at which it was sent, on both of our clocks.
    Heartbeat(Instant, Millis),
}

impl<'a> Worker<'a> {
    /// A handshake takes several round trips, so a distant node can need more than one timeout for
    /// it. Callers are let go after one, but the handshake goes on while the node keeps answering.
    async fn connect(
        CloseOnDrop { queue, shared }: &'a CloseOnDrop,
        address: &'a Address,
    ) -> Result<Self, ConnectionError> {
        let mut timeout = IdleTimeout::new(shared.timeout);
        let mut handshake = Box::pin(handshake(queue, shared, address, timeout.traffic.clone()));
        let (mut since, mut timeouts) = (timeout.mark(), 0);
        let (connection, features, info) = poll_fn(|cx| {
            let progress = handshake.poll_unpin(cx);
            if progress.is_ready() || !timeout.poll_tick(cx, || None) {
                return progress;
            }
            if timeout.is_stalled()
                || timeouts == HANDSHAKE_TIMEOUTS
                || queue.status() == Status::Closed
            {
                return Poll::Ready(Err(ConnectionError::timeout()));
            }
            if timeout.has_expired(since) && timeout.had_traffic_since(since) {
                (since, timeouts) = (timeout.mark(), timeouts + 1);
                queue.fail_all();
            }
            Poll::Pending
        })
        .await?;
        Ok(Self {
            queue,
            shared,
            address,
            connection,
            encoder: Encoder { features, has_watched: false, loaded: Default::default() },
            info,
            timeout,
            requests: VecDeque::new(),
            queries: VecDeque::new(),
            unsent_since: None,
            in_flight: VecDeque::new(),
            last_heartbeat: Instant::now(),
        })
    }

    fn poll(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), ConnectionError>> {
        let _ = self.connection.io.poll_unpin(cx);
        let mut woken = 0;
        while woken < BATCH_FROM
            && let Some(answers) = self.oldest_answers()
        {
            woken += self.in_flight.front().map_or(0, InFlight::callers);
            match answers {
                Ok(answers) => self.receive(answers)?,
                Err(error) => return Poll::Ready(self.end(error.into())),
            }
        }
        if self.connection.io.is_terminated() && self.in_flight.is_empty() {
            return Poll::Ready(self.end(ConnectionError::closed()));
        }
        let before = self.in_flight.len();
        self.keep_time(cx)?;
        match self.queue.status() {
            Status::Closed => return Poll::Ready(Ok(())),
            Status::Draining if self.is_idle() => return Poll::Ready(Ok(())),
            _ => self.send_queued(cx),
        }
        let sent = self.in_flight.len() > before;
        if sent {
            let _ = self.connection.io.poll_unpin(cx);
        }
        // That may have brought answers too. Woken callers run before more are woken, so that
        // their next round trip leaves while this process still has work to do.
        if sent || woken >= BATCH_FROM {
            cx.waker().wake_by_ref();
        }
        Poll::Pending
    }

    /// Needs no waker, since only polling `io` brings answers.
    fn oldest_answers(&mut self) -> Option<RedisResult<Vec<Value>>> {
        let answers = &mut self.in_flight.front_mut()?.answers;
        answers.now_or_never()?;
        std::pin::Pin::new(answers).take_output()
    }

    /// If no request was lost, the next call reconnects, or finds out that it cannot.
    fn end(&self, error: ConnectionError) -> Result<(), ConnectionError> {
        if self.is_idle() { Ok(()) } else { Err(error) }
    }

    fn is_idle(&self) -> bool {
        self.in_flight.iter().all(InFlight::is_heartbeat)
            && !self.has_backlog()
            && self.queue.is_empty()
    }

    fn has_backlog(&self) -> bool {
        !self.requests.is_empty() || !self.queries.is_empty()
    }

    fn receive(&mut self, mut answers: Vec<Value>) -> Result<(), ConnectionError> {
        self.timeout.note_answer();
        match self.in_flight.pop_front().map(|oldest| oldest.recipient) {
            Some(Recipient::Callers(trip)) => {
                self.apply(trip.answer(answers, &self.info.empty_reading(&self.queue.watch)))?;
            }
            Some(Recipient::Query(done)) => drop(done.send(answers.pop().unwrap_or_default())),
            Some(Recipient::Heartbeat(asked, coarse)) => {
                self.info = NodeInfo::read(answers, asked, Some(&self.info))?;
                self.queue.extend_watch(coarse + WATCH_VALID_FOR);
            }
            None => {}
        }
        Ok(())
    }

    fn apply(&mut self, outcome: Outcome) -> Result<(), ConnectionError> {
        if let Some(size) = outcome.bytes_read.checked_div(outcome.values_read) {
            self.shared.value_size.store(self.value_size().midpoint(size), Ordering::Relaxed);
        }
        if outcome.lost_scripts {
            self.encoder.loaded.fill(false);
        }
        if let Some(refusal) = outcome.refusal
            && self.shared.warnings.refused_command.admits()
        {
            tracing::warn!(%refusal, "Redis refuses some of the cache's commands");
        }
        for (request, retry) in outcome.retries {
            let Some(request) = request.retry() else { continue };
            match retry {
                // Ahead of newer requests, which its caller may have sent after it.
                Retry::SameNode => {
                    let retries = self.requests.partition_point(Request::is_retry);
                    self.requests.insert(retries, request);
                }
                Retry::Redirect { asking, to } => {
                    if let Some(routes) = self.shared.routes.upgrade() {
                        routes.redirect(request, asking, to.or_host_of(self.address));
                    }
                }
            }
        }
        outcome.failure.map_or(Ok(()), |cause| Err(ConnectionError::Down(cause)))
    }

    fn send_queued(&mut self, cx: &mut Context<'_>) {
        while self.in_flight.len() < WINDOW {
            if !self.has_backlog() {
                let Some(mut work) = self.queue.take(self.wanted(), cx.waker()) else { return };
                merge_reads(&mut work.requests);
                (self.requests, self.queries) = (work.requests.into(), work.queries.into());
            }
            let since = *self.unsent_since.get_or_insert_with(|| self.timeout.mark());
            if !self.requests.is_empty() {
                self.send_round_trip(since);
            }
            if let Some(Query { command, done }) = self.queries.pop_front() {
                let mut pipeline = Pipeline::new();
                pipeline.add_command(command);
                self.send(pipeline, Recipient::Query(done), since);
            }
            self.unsent_since = self.has_backlog().then_some(since);
        }
        // Time spent in the queue counts towards the timeout too.
        if self.unsent_since.is_none() && !self.queue.is_empty() {
            self.unsent_since = Some(self.timeout.mark());
        }
    }

    /// How many requests to wait for, unless an answer comes first. A round trip costs both ends
    /// as much as fifty reads, so reads are batched under load. A lone caller never waits.
    fn wanted(&self) -> usize {
        match self.in_flight.iter().map(InFlight::callers).sum() {
            callers @ BATCH_FROM.. if self.info.round_trip <= NEARBY => {
                (callers / 2).min(round_trip::USUAL_READS)
            }
            _ => 1,
        }
    }

    fn send_round_trip(&mut self, since: Mark) {
        let (trips, size) = (WINDOW - self.in_flight.len(), self.value_size());
        let requests = round_trip::take(&mut self.requests, trips, size);
        let watches = |request: &Request| matches!(request.op.action, Action::Get { watch: true });
        if !self.encoder.features.tracking && requests.iter().any(watches) {
            self.shared.warnings.no_tracking.call_once(|| {
                tracing::warn!("the near tier is off: the connection to Redis has no RESP3 or no CLIENT TRACKING");
            });
        }
        let (trip, pipeline) = RoundTrip::new(requests, &mut self.encoder, size);
        self.send(pipeline, Recipient::Callers(trip), since);
    }

    fn send(&mut self, pipeline: Pipeline, recipient: Recipient, since: Mark) {
        let mut answers = maybe_done(self.connection.send(pipeline));
        (&mut answers).now_or_never();
        self.in_flight.push_back(InFlight { answers, recipient, since });
    }

    fn value_size(&self) -> usize {
        self.shared.value_size.load(Ordering::Relaxed)
    }

    /// Enforces the timeout, and sends a heartbeat when one is due.
    fn keep_time(&mut self, cx: &mut Context<'_>) -> Result<(), ConnectionError> {
        let (last_heartbeat, idle) = (self.last_heartbeat, self.in_flight.is_empty());
        let until_heartbeat = move || HEARTBEAT.checked_sub(last_heartbeat.elapsed());
        if !self.timeout.poll_tick(cx, || until_heartbeat().filter(|_| idle)) {
            return Ok(());
        }
        if self.in_flight.front().is_some_and(|oldest| self.timeout.has_expired(oldest.since)) {
            return Err(ConnectionError::timeout());
        }
        if until_heartbeat().is_none() && !self.in_flight.iter().any(InFlight::is_heartbeat) {
            self.last_heartbeat = Instant::now();
            let (heartbeat, since) =
                (Recipient::Heartbeat(self.last_heartbeat, coarse_now()), self.timeout.mark());
            self.send(NodeInfo::question(self.shared.cluster), heartbeat, since);
        }
        Ok(())
    }
}

impl InFlight {
    fn callers(&self) -> usize {
        if let Recipient::Callers(trip) = &self.recipient { trip.callers } else { 0 }
    }

    fn is_heartbeat(&self) -> bool {
        matches!(self.recipient, Recipient::Heartbeat(..))
    }
}

/// Connects with pushes if the server allows RESP3, and without them if not.
async fn handshake(
    queue: &SendQueue,
    shared: &Shared,
    address: &Address,
    traffic: Arc<AtomicUsize>,
) -> Result<(Connection, Features, NodeInfo), ConnectionError> {
    let connect = |observer| shared.connector.connect(address, observer, traffic.clone());
    let mut features =
        Features { many_keys: !shared.cluster, tracking: false, pushes_into_arrays: false };
    let resp3 =
        if shared.resp2 { None } else { Some(connect(Some(shared.observer.clone())).await) };
    let mut connection = match resp3 {
        Some(Ok(mut connection)) => {
            connection.start_tracking(&mut features).await?;
            connection
        }
        Some(Err(down @ ConnectionError::Down(_))) => return Err(down),
        Some(Err(ConnectionError::Refused(_))) | None => connect(None).await?,
    };
    let (asked, coarse) = (Instant::now(), coarse_now());
    let answers = connection.ask_all(NodeInfo::question(shared.cluster)).await?;
    let info = NodeInfo::read(answers, asked, None)?;
    queue.extend_watch(coarse + WATCH_VALID_FOR);
    Ok((connection, features, info))
}
