//! An op on its way to a node.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use foldhash::fast::RandomState;
use smallvec::SmallVec;

use super::url::Address;
use crate::store::reply::Responder;
use crate::store::{Action, Op, Reply};

/// How many times a request is redirected or repeated before it fails.
const MAX_RETRIES: u8 = 8;

/// Dropping it fails its op as unreachable.
pub(super) struct Request {
    pub(super) op: Op,
    /// More than one where callers share a read.
    pub(super) responders: SmallVec<Responder, 1>,
    retries: u8,
    /// Whether it follows an `ASK` redirect.
    pub(super) asking: bool,
}

/// Where to send a request that was not carried out.
#[derive(Clone)]
pub(super) enum Retry {
    SameNode,
    /// An empty host stands for the host that answered.
    Redirect {
        asking: bool,
        to: Address,
    },
}

impl Request {
    pub(super) fn new(op: Op, responder: Responder) -> Self {
        Self { op, responders: [responder].into(), retries: 0, asking: false }
    }

    pub(super) fn is_retry(&self) -> bool {
        self.retries > 0
    }

    /// `None` once it has been tried too often.
    pub(super) fn retry(mut self) -> Option<Self> {
        self.retries += 1;
        (self.retries <= MAX_RETRIES).then_some(self)
    }

    pub(super) fn answer(mut self, reply: Reply) {
        if let [first, others @ ..] = &mut self.responders[..] {
            others.iter_mut().for_each(|other| other.send(reply.clone()));
            first.send(reply);
        }
    }
}

impl Retry {
    /// `details` is `<slot> <host>:<port>`.
    pub(super) fn redirect(asking: bool, details: &str) -> Option<Self> {
        let (host, port) = details.split(' ').nth(1)?.rsplit_once(':')?;
        let to = Address::Tcp(host.trim_matches(['[', ']', '?']).to_owned(), port.parse().ok()?);
        Some(Self::Redirect { asking, to })
    }
}

/// Makes the readers of one key share one read, unless a write to that key lies between them.
pub(super) fn merge_reads(requests: &mut Vec<Request>) {
    if requests.len() < 2 {
        return;
    }
    let mut reads = HashMap::with_capacity_and_hasher(requests.len(), RandomState::default());
    for Request { op, responders, asking, .. } in requests.iter_mut() {
        match (&op.action, reads.entry(&*op.key)) {
            (&Action::Get { watch }, Entry::Vacant(read)) => {
                read.insert(((watch, *asking), responders));
            }
            (&Action::Get { watch }, Entry::Occupied(mut read)) => {
                if read.get().0 == (watch, *asking) {
                    read.get_mut().1.append(responders);
                }
            }
            (_, Entry::Occupied(read)) => drop(read.remove()),
            (_, Entry::Vacant(_)) => {}
        }
    }
    requests.retain(|request| !request.responders.is_empty());
}
