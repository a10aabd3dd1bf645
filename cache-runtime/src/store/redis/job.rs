//! An op on its way to a node and back.

use smallvec::SmallVec;
use tokio::sync::oneshot;

use super::url::Address;
use crate::store::{Op, Reply};

pub(super) type Jobs = SmallVec<[Job; 1]>;

pub(super) struct Job {
    pub(super) op: Op,
    /// Which of the caller's ops this is.
    pub(super) place: usize,
    /// Whether it follows an `ASK` redirect.
    pub(super) asking: bool,
    pub(super) outcome: Outcome,
}

#[derive(Clone)]
pub(super) enum Outcome {
    Done(Reply),
    /// Not done; worth sending to the same node once more.
    Again,
    /// An empty host stands for the host that answered.
    Redirect {
        asking: bool,
        to: Box<Address>,
    },
}

impl Outcome {
    pub(super) const LOST: Self = Self::Done(Reply::UNREACHABLE);

    /// `details` is `<slot> <host>:<port>`.
    pub(super) fn redirect(asking: bool, details: &str) -> Self {
        let target = details.split(' ').nth(1).and_then(|target| target.rsplit_once(':'));
        let to = target.and_then(|(host, port)| {
            Some(Address::Tcp(host.trim_matches(['[', ']', '?']).to_owned(), port.parse().ok()?))
        });
        to.map_or(Self::LOST, |to| Self::Redirect { asking, to: Box::new(to) })
    }
}

/// One caller's jobs for one node. Dropping it fails them all.
pub(super) struct Request {
    pub(super) jobs: Jobs,
    pub(super) done: oneshot::Sender<Jobs>,
}

impl Request {
    pub(super) fn finish(self) {
        let _ = self.done.send(self.jobs);
    }
}
