//! One key of a call, and what the call knows of it.

use bytes::Bytes;
use tokio::time::Instant;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::invocation::EntryKey;
use crate::model::{Freshness, Header, Key, Millis, Policy, Record, Start};
use crate::services::{TagStamp, Watches};

pub(super) struct Item {
    pub(super) key: Key,
    /// Which of the caller's ids this is.
    pub(super) place: usize,
    /// Whether the store is left out of it: an enclosing load holds the key, or there is no key.
    pub(super) private: bool,
    pub(super) tags: Vec<Key>,
    pub(super) state: State,
    pub(super) filter: FilterCheck,
    /// `None` while the store is out.
    pub(super) seen: Option<Seen>,
    /// Whether `seen` is `None` only because an invalidation of this entry is still queued.
    pub(super) withheld: bool,
    /// From before the last read: see `Generations::stamp`.
    pub(super) stamp: u64,
    pub(super) tag_stamp: TagStamp,
    pub(super) lease: Lease,
    /// The token of a record that did not decode.
    pub(super) rejected: Option<u64>,
    /// The last holder that was waited for, and how many have been.
    pub(super) awaited: (u64, u8),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum State {
    Missing,
    /// Served, and also due to be reloaded.
    Due,
    Served,
}

/// The Bloom filter's part, with the hash of the id.
#[derive(Clone, Copy)]
pub(super) enum FilterCheck {
    Unasked(u128),
    Asked(u128),
    Refused,
    Passed,
}

/// What the last read showed.
pub(super) struct Seen {
    pub(super) start: Start,
    /// Only a record of the right type whose tags are intact.
    pub(super) record: Option<Record>,
    /// Whether something follows the header, of use or not.
    pub(super) occupied: bool,
    /// Whether that is garbage, or a record of another type or version.
    pub(super) foreign: bool,
    /// The token of each tag; empty for a missing one.
    pub(super) tokens: Vec<Bytes>,
    /// The server's time, and the same moment on our clock.
    pub(super) now: Millis,
    pub(super) read_at: Instant,
    /// Empty unless the entry and all its tags are watched.
    pub(super) watches: Watches,
}

#[derive(Clone, Copy)]
pub(super) enum Lease {
    None,
    /// This call holds the lease, and wrote this header.
    Owned(Header),
    /// Another call holds the lease. This one loads under its token, and the first fill wins.
    Shared(Header),
    /// The store is up but would not grant a lease, so nothing is stored.
    Refused,
}

impl Item {
    pub(super) fn new(
        place: usize,
        EntryKey { key, tags, bloom_id }: EntryKey,
        held: bool,
    ) -> Self {
        Self {
            private: held || key.is_empty(),
            key,
            place,
            tags,
            state: State::Missing,
            filter: bloom_id.map_or(FilterCheck::Passed, FilterCheck::Unasked),
            seen: None,
            withheld: false,
            stamp: 0,
            tag_stamp: TagStamp::default(),
            lease: Lease::None,
            rejected: None,
            awaited: (0, 0),
        }
    }

    pub(super) fn is_missing(&self) -> bool {
        self.state == State::Missing
    }

    pub(super) fn is_due(&self) -> bool {
        self.state == State::Due
    }

    /// Missing, in the store's care, and with no lease yet. These are the items that a call reads.
    pub(super) fn is_unleased(&self) -> bool {
        self.is_missing() && !self.private && matches!(self.lease, Lease::None)
    }

    pub(super) fn record(&self) -> Option<&Record> {
        self.seen.as_ref()?.record.as_ref()
    }

    pub(super) fn header(&self) -> Option<&Header> {
        match &self.seen.as_ref()?.start {
            Start::Header(header) => Some(header),
            Start::Other(_) => None,
        }
    }

    /// The header, if someone held the lease at the last read.
    pub(super) fn live_lease(&self) -> Option<&Header> {
        let now = self.seen.as_ref()?.now;
        self.header().filter(|header| header.is_leased_at(now))
    }

    /// Whether that lease's load began before one of the entry's tags was invalidated. A load of
    /// another version or with other tags does not count, or two builds would take turns at
    /// cancelling each other's loads.
    pub(super) fn lease_is_outdated(&self, fingerprint: u64) -> bool {
        matches!(self.lease, Lease::None)
            && self.live_lease().is_some_and(|header| {
                header.subject == self.subject(fingerprint)
                    && self.tag_digest().is_none_or(|digest| header.tags != digest as u16)
            })
    }

    /// `None` if there is no record that may be served.
    pub(super) fn freshness(&self, policy: &Policy) -> Option<Freshness> {
        Freshness::of(self.record()?, policy, self.seen.as_ref()?.now)
    }

    pub(super) fn tag_digest(&self) -> Option<u64> {
        tag_digest(&self.tags, &self.seen.as_ref()?.tokens)
    }

    /// What a lease says it is loading: see [`Header::subject`].
    pub(super) fn subject(&self, fingerprint: u64) -> u16 {
        self.tags.iter().fold(fingerprint, |subject, tag| subject ^ xxh3_64(tag)) as u16
    }

    /// A value that every invalidation of this entry changes, as far as this process can know.
    pub(super) fn fence(&self) -> Option<u64> {
        let token = match (self.lease, &self.seen) {
            (Lease::Owned(header) | Lease::Shared(header), _) => header.token,
            (Lease::Refused, _) => return None,
            // Only in an outage may a load be shared without hearing of others' invalidations.
            (Lease::None, None) => return (!self.withheld).then_some(self.stamp),
            (Lease::None, Some(_)) => self.header()?.token,
        };
        Some(token ^ self.tag_digest()?)
    }
}

impl Seen {
    /// The time on the key's server at this moment.
    pub(super) fn server_time(&self) -> Millis {
        self.now + self.read_at.elapsed().as_millis() as Millis
    }
}

/// A digest of some tags and their tokens; `None` if one is missing.
pub(super) fn tag_digest(tags: &[Key], tokens: &[Bytes]) -> Option<u64> {
    tags.iter().zip(tokens).try_fold(0, |digest, (tag, token)| {
        (!token.is_empty()).then(|| xxh3_64_with_seed(token, xxh3_64_with_seed(tag, digest)))
    })
}
