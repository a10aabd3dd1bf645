//! One key of a call, and what the call knows of it.

use std::fmt::Display;

use bytes::Bytes;
use serde::Serialize;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use crate::codec::Body;
use crate::entry::{Head, Record, Stored};
use crate::key;
use crate::near::{TagStamp, Watches};
use crate::policy::{Guard, Policy};
use crate::store::Key;
use crate::time::{Millis, millis};

/// The parts of a call that a near hit never works out.
pub struct Details<'a> {
    prefix: &'a str,
    tags: Vec<Key>,
    id: Option<u128>,
}

impl Details<'_> {
    /// Adds a tag to the entry.
    pub fn tag(&mut self, tag: &dyn Display) {
        self.tags.push((*key::tag_key(self.prefix, &tag.to_string())).into());
    }

    /// The id to ask the Bloom filter about.
    pub fn bloom<T: Serialize + ?Sized>(&mut self, id: &T) {
        self.id = key::id_hash(id).ok();
    }
}

pub(crate) struct Slot {
    pub(crate) key: Key,
    /// Which of the caller's ids this is.
    pub(crate) place: usize,
    /// Whether the store is left out of it: an enclosing load holds the key, or there is no key.
    pub(crate) private: bool,
    /// Sorted, each once.
    pub(crate) tags: Vec<Key>,
    pub(super) filter: Filter,
    pub(super) state: State,
    /// `None` while the store is out.
    pub(crate) seen: Option<Seen>,
    /// Whether `seen` is `None` only because an invalidation of this entry is still queued.
    pub(super) withheld: bool,
    /// From before the last read: see `Generations::stamp`.
    pub(super) stamp: u64,
    pub(super) tag_stamp: TagStamp,
    pub(super) claim: Claim,
    /// The token of a record that did not decode.
    pub(super) rejected: Option<u64>,
    /// The last holder that was waited for, and how many have been.
    pub(super) awaited: (u64, u8),
}

pub(super) enum State {
    Open,
    Offered(Offer),
    /// Served, and also worth reloading.
    Due,
    Settled,
}

pub(super) enum Offer {
    Stored {
        standing: Standing,
        reload: bool,
    },
    Shared(Option<Body>),
    /// By the Bloom filter.
    Refused,
}

/// The Bloom filter's say on a slot, with the hash of its id.
#[derive(Clone, Copy)]
pub(super) enum Filter {
    Unasked(u128),
    Asked(u128),
    Refused,
    Passed,
}

/// What the last read showed.
pub(crate) struct Seen {
    pub(crate) stored: Stored,
    /// Only a record of the right shape whose tags are intact.
    pub(crate) record: Option<Record>,
    /// Whether something follows the head, of use or not.
    pub(crate) occupied: bool,
    /// The token of each tag; empty for a missing one.
    pub(super) tokens: Vec<Bytes>,
    pub(crate) now: Millis,
    pub(super) read_at: tokio::time::Instant,
    /// When the read was sent, on the near tier's clock.
    pub(super) sent_at: Millis,
    /// Empty unless the entry and all its tags are watched.
    pub(super) watches: Watches,
}

#[derive(Clone, Copy)]
pub(super) enum Claim {
    None,
    /// This call holds the lease, and wrote this head.
    Owned(Head),
    /// Another call holds the lease. This one loads under its token, and the first fill wins.
    Shared(Head),
    /// The store is up but would not grant a lease, so nothing is stored.
    Unfenced,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Standing {
    Fresh,
    /// Fresh, but in the part of its life where `early` reloads it.
    Ageing,
    /// Past its freshness, within `stale`.
    Stale,
}

impl Slot {
    pub(crate) fn new(
        key: Key,
        place: usize,
        prefix: &str,
        describe: impl FnOnce(&mut Details<'_>),
    ) -> Self {
        let mut details = Details { prefix, tags: Vec::new(), id: None };
        describe(&mut details);
        details.tags.sort_unstable();
        details.tags.dedup();
        Self {
            key,
            place,
            private: false,
            tags: details.tags,
            filter: details.id.map_or(Filter::Passed, Filter::Unasked),
            state: State::Open,
            seen: None,
            withheld: false,
            stamp: 0,
            tag_stamp: TagStamp::default(),
            claim: Claim::None,
            rejected: None,
            awaited: (0, 0),
        }
    }

    pub(super) fn is_open(&self) -> bool {
        matches!(self.state, State::Open)
    }

    pub(super) fn is_due(&self) -> bool {
        matches!(self.state, State::Due)
    }

    /// Open, in the store's care, and not yet claimed.
    pub(super) fn is_unclaimed(&self) -> bool {
        self.is_open() && !self.private && matches!(self.claim, Claim::None)
    }

    pub(crate) fn record(&self) -> Option<&Record> {
        self.seen.as_ref()?.record.as_ref()
    }

    pub(super) fn head(&self) -> Option<&Head> {
        match &self.seen.as_ref()?.stored {
            Stored::Entry(head) => Some(head),
            Stored::Other(_) => None,
        }
    }

    /// The head, if someone holds the lease.
    pub(crate) fn lease(&self) -> Option<&Head> {
        self.head()
            .filter(|head| self.seen.as_ref().is_some_and(|seen| head.is_leased_at(seen.now)))
    }

    pub(super) fn reject_record(&mut self) {
        self.rejected = self.head().map(|head| head.token);
        if let Some(seen) = &mut self.seen {
            seen.record = None;
        }
    }

    /// `None` if there is no record that may be served.
    pub(crate) fn standing(&self, policy: &Policy) -> Option<Standing> {
        let (now, record) = (self.seen.as_ref()?.now, self.record()?);
        if now < record.reload_at(policy) {
            Some(Standing::Fresh)
        } else if now < record.fresh_until {
            Some(Standing::Ageing)
        } else {
            let in_grace =
                policy.grace().is_none_or(|grace| now < record.fresh_until + millis(grace));
            (in_grace && record.body.is_some()).then_some(Standing::Stale)
        }
    }

    /// A digest of the tags and their tokens; `None` if one is missing.
    pub(super) fn tag_proof(&self) -> Option<u64> {
        self.tags.iter().zip(&self.seen.as_ref()?.tokens).try_fold(0, |proof, (tag, token)| {
            (!token.is_empty()).then(|| xxh3_64_with_seed(token, xxh3_64_with_seed(tag, proof)))
        })
    }

    /// What a lease says it is loading: see [`Head::subject`].
    pub(super) fn subject(&self, shape: u64) -> u16 {
        self.tags.iter().fold(shape, |subject, tag| subject ^ xxh3_64(tag)) as u16
    }

    /// A value that every invalidation of this entry changes, as far as this process can know.
    pub(super) fn fence(&self) -> Option<u64> {
        let token = match (self.claim, &self.seen) {
            (Claim::Owned(head) | Claim::Shared(head), _) => head.token,
            (Claim::Unfenced, _) => return None,
            // Only in an outage may a load be shared without hearing of others' invalidations.
            (Claim::None, None) => return (!self.withheld).then_some(self.stamp),
            (Claim::None, Some(_)) => self.head()?.token,
        };
        Some(token ^ self.tag_proof()?)
    }
}

impl Seen {
    /// The time on the key's node at this moment.
    pub(super) fn node_time(&self) -> Millis {
        self.now + self.read_at.elapsed().as_millis() as Millis
    }
}

impl<B> Record<B> {
    /// When a call should stop taking this record as it is.
    pub(super) fn reload_at(&self, policy: &Policy) -> Millis {
        let early = policy.guard == Guard::Early && self.body.is_some();
        self.fresh_until
            - if early { self.fresh_until.saturating_sub(self.stored_at) / 5 } else { 0 }
    }
}
