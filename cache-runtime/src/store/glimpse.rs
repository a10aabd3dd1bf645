//! A plain read of some keys, whose values are lent to the reader and not handed over.
//!
//! Nearly every call is one of these and nothing more, so Redis's callers share a
//! sheet where they can, which spares each of them an [`Op`], a channel and a copy of its value.

use std::time::Instant;

use bytes::Bytes;

use super::redis::Ticket;
use super::{Backend, Key, Keys, Op, Reading, Reply, Sent, Store};
use crate::time::Millis;

pub(crate) enum Glimpse {
    Shared(Ticket),
    Own(Sent),
}

/// What was found at one key.
pub(crate) enum Sight<'a> {
    /// `bytes` is `None` if the key has to be read again. `blank` is the reply without them.
    Lent {
        key: &'a [u8],
        bytes: Option<&'a [u8]>,
        blank: &'a Reply,
    },
    Owned(Key, Reply),
}

impl Store {
    /// It is ordered as the reads of [`send`](Self::send) are.
    #[inline]
    pub(crate) fn glimpse(&self, keys: &Keys) -> Glimpse {
        if let Backend::Redis(redis) = self.reachable_backend()
            && let Some(ticket) = redis.join_sheet(keys)
        {
            return Glimpse::Shared(ticket);
        }
        Glimpse::Own(self.send(keys.iter().map(|key| Op::get(key.into(), false)).collect()))
    }
}

impl Glimpse {
    #[inline]
    pub(crate) async fn wait(&mut self, store: &Store) {
        match self {
            Self::Shared(ticket) => ticket.wait().await,
            Self::Own(Sent::Answered(_)) => {}
            Self::Own(sent) => *sent = Sent::Answered(std::mem::take(sent).ops(store).await),
        }
    }

    /// A moment after the read was asked for, if one is known from before it was made.
    pub(crate) fn sent(&self) -> Option<Instant> {
        if let Self::Shared(ticket) = self { ticket.sent() } else { None }
    }

    pub(crate) fn len(&self) -> usize {
        match self {
            Self::Shared(ticket) => ticket.len(),
            Self::Own(Sent::Answered(ops)) => ops.len(),
            Self::Own(_) => 0,
        }
    }

    /// Shows each key with its place. Call [`wait`](Self::wait) first.
    #[inline]
    pub(crate) fn show(&mut self, mut see: impl FnMut(usize, Sight<'_>)) {
        match self {
            Self::Shared(ticket) => {
                ticket.sights().enumerate().for_each(|(place, sight)| see(place, sight))
            }
            Self::Own(Sent::Answered(ops)) => {
                ops.drain(..)
                    .enumerate()
                    .for_each(|(place, op)| see(place, Sight::Owned(op.key, op.reply)));
            }
            Self::Own(_) => {}
        }
    }
}

impl Sight<'_> {
    /// The stored bytes, and the time on their node.
    #[inline]
    pub(crate) fn reading(&self) -> Option<(&[u8], Millis)> {
        match self {
            Self::Lent { bytes, blank: Reply::Read(blank), .. } => Some(((*bytes)?, blank.now)),
            Self::Owned(_, Reply::Read(reading)) => Some((&reading.bytes, reading.now)),
            _ => None,
        }
    }

    /// There is no reply for a key that has to be read again.
    pub(crate) fn into_owned(self) -> (Key, Option<Reply>) {
        match self {
            Self::Owned(key, reply) => (key, Some(reply)),
            Self::Lent { key, bytes, blank: Reply::Read(blank) } => {
                let read =
                    |bytes| Reading { bytes: Bytes::copy_from_slice(bytes), ..blank.clone() };
                (key.into(), bytes.map(read).map(Reply::Read))
            }
            Self::Lent { key, blank, .. } => (key.into(), Some(blank.clone())),
        }
    }
}
