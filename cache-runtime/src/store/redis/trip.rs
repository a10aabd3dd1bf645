//! An op's way to a node and back.

use tokio::sync::oneshot;

use super::url::Address;
use crate::store::{Action, Op, Ops, Reply};

/// What the Redis store notes on each op.
#[derive(Default)]
pub(in crate::store) struct Trip {
    /// Which of the caller's ops this is, once they have been split among nodes.
    pub(super) place: u32,
    /// Whether it follows an `ASK` redirect.
    pub(super) asking: bool,
    /// Whether it has been sent to this node before.
    pub(super) repeated: bool,
    /// Set if the op was not done, and is worth sending again.
    pub(super) detour: Option<Box<Detour>>,
}

#[derive(Clone)]
pub(super) enum Detour {
    /// To the same node, by script.
    Again,
    /// An empty host stands for the host that answered.
    Redirect { asking: bool, to: Address },
}

pub(super) type Outcome = Result<Reply, Box<Detour>>;

impl Detour {
    /// `details` is `<slot> <host>:<port>`.
    pub(super) fn redirect(asking: bool, details: &str) -> Option<Box<Self>> {
        let (host, port) = details.split(' ').nth(1)?.rsplit_once(':')?;
        let to = Address::Tcp(host.trim_matches(['[', ']', '?']).to_owned(), port.parse().ok()?);
        Some(Box::new(Self::Redirect { asking, to }))
    }
}

/// One caller's ops for one node. Dropping it hands them back, answered or not.
pub(super) struct Request {
    pub(super) ops: Ops,
    done: Option<oneshot::Sender<Ops>>,
}

impl Request {
    pub(super) fn new(ops: Ops) -> (Self, oneshot::Receiver<Ops>) {
        let (done, answered) = oneshot::channel();
        (Self { ops, done: Some(done) }, answered)
    }

    /// Whether both only read, and the same keys.
    pub(super) fn reads_as(&self, other: &Self) -> bool {
        let is_read = |op: &Op| matches!(op.action, Action::Get { .. });
        let alike =
            |(one, other): (&Op, &Op)| is_read(one) && is_read(other) && one.key == other.key;
        self.ops.len() == other.ops.len() && self.ops.iter().zip(&other.ops).all(alike)
    }
}

impl Drop for Request {
    fn drop(&mut self) {
        if let Some(done) = self.done.take() {
            let _ = done.send(std::mem::take(&mut self.ops));
        }
    }
}
