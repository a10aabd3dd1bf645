//! One Redis server: its links and its breaker.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use arc_swap::ArcSwap;
use parking_lot::Mutex;
use redis::{Cmd, Value};
use tokio::runtime::{Handle, Id};
use tokio::sync::oneshot;

use super::Settings;
use super::link::{Link, Phase, Query};
use super::sheet::Ticket;
use super::trip::Request;
use super::trouble::Trouble;
use super::url::Address;
use crate::background;
use crate::store::{Fault, Keys, Ops, Reading};

const PROBE_INTERVAL: Duration = Duration::from_millis(100);
/// The longest that queued invalidations may delay a node's return. Their keys stay out of use
/// until they are delivered, whatever the breaker says.
const REPLAY_TIME: Duration = Duration::from_millis(500);

pub(super) struct Node {
    pub(super) address: Address,
    settings: Arc<Settings>,
    /// The breaker. While it is set, only the upkeep thread reaches the node.
    down: AtomicBool,
    links: ArcSwap<Vec<(Id, Arc<Link>)>>,
    /// Held to change `links`.
    relinking: Mutex<()>,
}

impl Node {
    pub(super) fn new(address: Address, settings: Arc<Settings>) -> Arc<Self> {
        let (down, links, relinking) = Default::default();
        Arc::new(Self { address, settings, down, links, relinking })
    }

    pub(super) fn is_up(&self) -> bool {
        !self.down.load(Ordering::Acquire)
    }

    pub(super) fn submit(self: &Arc<Self>, ops: Ops) -> oneshot::Receiver<Ops> {
        let (request, answered) = Request::new(ops);
        self.enqueue(request, |link, request| {
            link.push(request, |queue, request| queue.line.push(request))
        });
        answered
    }

    #[inline]
    pub(super) fn join_sheet(self: &Arc<Self>, keys: &Keys) -> Option<Ticket> {
        self.enqueue(keys, Link::join_sheet)
    }

    /// By this runtime's link: another's may not have heard from the node for long.
    pub(super) fn blank(&self) -> Option<Reading> {
        let (id, links) = (Handle::try_current().ok()?.id(), self.links.load());
        let (_, link) = links.iter().find(|(owner, _)| *owner == id)?;
        Some(link.vitals.load().as_ref()?.blank())
    }

    pub(super) async fn query(self: &Arc<Self>, command: Cmd) -> Result<Value, Fault> {
        let (done, answer) = oneshot::channel();
        self.enqueue(Query { command, done }, |link, query| {
            link.push(query, |queue, query| queue.queries.push(query))
        });
        let value = answer.await.map_err(|_| Fault::Unreachable)?;
        value.extract_error().map_err(|error| Fault::Refused(error.to_string().into()))
    }

    /// Any answer will do, since the link has checked the node's vitals before it sends this.
    pub(super) async fn answers(self: &Arc<Self>) -> bool {
        self.query(redis::cmd("TIME")).await.is_ok()
    }

    /// A paused node answers reads, but one write stalls the whole connection. A script counts as
    /// a write and needs no key.
    async fn holds_writes_back(self: &Arc<Self>) -> bool {
        let mut script = redis::cmd("EVAL");
        script.arg("return 1").arg(0);
        matches!(self.query(script).await, Err(Fault::Unreachable))
    }

    /// `None` if the work was dropped.
    #[inline]
    fn enqueue<W, R>(
        self: &Arc<Self>,
        mut work: W,
        push: impl Fn(&Link, W) -> Result<Option<R>, W>,
    ) -> Option<R> {
        let runtime = Handle::try_current().or_else(|_| background::start().cloned()).ok()?;
        let id = runtime.id();
        if !self.is_up() && !background::is(id) {
            return None;
        }
        if let Some((_, link)) = self.links.load().iter().find(|(owner, _)| *owner == id) {
            match push(link, work) {
                Ok(added) => return added,
                Err(returned) => work = returned,
            }
        }
        push(&self.open_link(&runtime), work).ok()?
    }

    #[cold]
    fn open_link(self: &Arc<Self>, runtime: &Handle) -> Arc<Link> {
        let relinking = self.relinking.lock();
        let mut links: Vec<_> =
            self.links.load().iter().filter(|(_, link)| link.is_open()).cloned().collect();
        if let Some((_, link)) = links.iter().find(|(owner, _)| *owner == runtime.id()) {
            return link.clone();
        }
        let link = Arc::<Link>::default();
        links.push((runtime.id(), link.clone()));
        self.links.store(Arc::new(links));
        drop(relinking);
        let (node, address, settings) =
            (Arc::downgrade(self), self.address.clone(), self.settings.clone());
        runtime.spawn(super::driver::drive(link.clone(), node, address, settings));
        link
    }

    pub(super) fn end_links(&self, phase: Phase) {
        let _relinking = self.relinking.lock();
        self.links.swap(Arc::default()).iter().for_each(|(_, link)| link.advance_to(phase));
    }

    /// Opens the breaker, until a probe finds the node well.
    pub(super) fn trip(self: &Arc<Self>, trouble: &Trouble) {
        if self.down.swap(true, Ordering::AcqRel) {
            return self.settings.warn_if_refused(trouble);
        }
        let logged = self.settings.outages.admits();
        if logged {
            tracing::warn!(node = %self.address, cause = %trouble, "Redis is out; calls go to the origin");
        }
        self.end_links(Phase::Closed);
        self.settings.topology_doubted.notify_one();
        background::spawn(probe(Arc::downgrade(self), logged));
    }
}

async fn probe(node: Weak<Node>, logged: bool) {
    let since = Instant::now();
    while let Some(node) = node.upgrade() {
        if node.answers().await && !node.holds_writes_back().await {
            let _ = tokio::time::timeout(REPLAY_TIME, node.settings.observer.recovering()).await;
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
        self.end_links(Phase::Draining);
    }
}
