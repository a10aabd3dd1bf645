//! One Redis server: its send queues and its breaker.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use arc_swap::ArcSwap;
use parking_lot::Mutex;
use redis::{Cmd, Value};
use tokio::runtime::{Handle, Id};
use tokio::sync::oneshot;

use super::error::ConnectionError;
use super::queue::{Query, SendQueue, Status, Work};
use super::request::Request;
use super::url::Address;
use super::{Shared, worker};
use crate::model::background;
use crate::store::StoreError;

const PROBE_INTERVAL: Duration = Duration::from_millis(100);
/// The longest that queued invalidations may delay a node's return. Their keys stay out of use
/// until they are delivered, whatever the breaker says.
const REPLAY_TIME: Duration = Duration::from_millis(500);

pub(super) struct Node {
    pub(super) address: Address,
    pub(super) shared: Arc<Shared>,
    /// The breaker. While it is set, only the background thread reaches the node.
    down: AtomicBool,
    /// One for each runtime that uses the node.
    queues: ArcSwap<Vec<(Id, Arc<SendQueue>)>>,
    /// Held to change `queues`.
    changing: Mutex<()>,
}

impl Node {
    pub(super) fn new(address: Address, shared: Arc<Shared>) -> Arc<Self> {
        let (down, queues, changing) = Default::default();
        Arc::new(Self { address, shared, down, queues, changing })
    }

    pub(super) fn is_up(&self) -> bool {
        !self.down.load(Ordering::Acquire)
    }

    /// Consumes every request even if the node is down, since one fails only by being dropped.
    pub(super) fn submit(self: &Arc<Self>, mut requests: impl Iterator<Item = Request>) {
        self.enqueue(|work| requests.by_ref().for_each(|it| work.requests.push(it)));
        requests.for_each(drop);
    }

    pub(super) async fn query(self: &Arc<Self>, command: Cmd) -> Result<Value, StoreError> {
        let (done, answer) = oneshot::channel();
        self.enqueue(|work| work.queries.push(Query { command, done }));
        let value = answer.await.map_err(|_| StoreError::Unreachable)?;
        value.extract_error().map_err(|error| StoreError::Refused(error.to_string().into()))
    }

    /// Any answer will do, since the handshake has checked that the node is fit for use.
    pub(super) async fn answers(self: &Arc<Self>) -> bool {
        self.query(redis::cmd("TIME")).await.is_ok()
    }

    /// A paused node answers reads, but one write stalls the whole connection. A script counts as
    /// a write and needs no key.
    async fn holds_writes_back(self: &Arc<Self>) -> bool {
        let mut script = redis::cmd("EVAL");
        script.arg("return 1").arg(0);
        matches!(self.query(script).await, Err(StoreError::Unreachable))
    }

    /// Adds work to this runtime's queue, unless the node is down or the queue is full.
    fn enqueue(self: &Arc<Self>, add: impl FnOnce(&mut Work)) {
        let Ok(runtime) = Handle::try_current().or_else(|_| background::start().cloned()) else {
            return;
        };
        if !self.is_up() && !background::is(runtime.id()) {
            return;
        }
        let pushed = match self.queues.load().iter().find(|(owner, _)| *owner == runtime.id()) {
            Some((_, queue)) => queue.push(add),
            None => Err(add),
        };
        if let Err(add) = pushed {
            let _ = self.open_queue(&runtime).push(add);
        }
    }

    #[cold]
    fn open_queue(self: &Arc<Self>, runtime: &Handle) -> Arc<SendQueue> {
        let changing = self.changing.lock();
        let mut queues = Vec::clone(&self.queues.load());
        queues.retain(|(_, queue)| queue.status() == Status::Open);
        if let Some((_, queue)) = queues.iter().find(|(owner, _)| *owner == runtime.id()) {
            return queue.clone();
        }
        let queue = Arc::<SendQueue>::default();
        queues.push((runtime.id(), queue.clone()));
        self.queues.store(Arc::new(queues));
        drop(changing);
        runtime.spawn(worker::run(queue.clone(), self));
        queue
    }

    pub(super) fn end_queues(&self, status: Status) {
        let _changing = self.changing.lock();
        self.queues.swap(Arc::default()).iter().for_each(|(_, queue)| queue.end(status));
    }

    /// Keeps calls off the node, until a probe finds it well.
    pub(super) fn open_breaker(self: &Arc<Self>, cause: &ConnectionError) {
        if self.down.swap(true, Ordering::AcqRel) {
            return self.shared.warn_if_refused(cause);
        }
        let logged = self.shared.warnings.outage.admits();
        if logged {
            tracing::warn!(node = %self.address, %cause, "Redis is out; calls go to the origin");
        }
        self.end_queues(Status::Closed);
        self.shared.check_topology.notify_one();
        background::spawn(probe(Arc::downgrade(self), logged));
    }
}

async fn probe(node: Weak<Node>, logged: bool) {
    let since = Instant::now();
    while let Some(node) = node.upgrade() {
        if node.answers().await && !node.holds_writes_back().await {
            if let Some(replay) = node.shared.observer.recovering() {
                let _ = tokio::time::timeout(REPLAY_TIME, replay).await;
            }
            node.down.store(false, Ordering::Release);
            if logged {
                tracing::info!(node = %node.address, after = ?since.elapsed(), "Redis is back");
            }
            return;
        }
        drop(node);
        tokio::time::sleep(PROBE_INTERVAL).await;
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        self.end_queues(Status::Draining);
    }
}
