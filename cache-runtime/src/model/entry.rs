//! The bytes at an entry's key: a [`Header`], then a [`Record`] unless the entry is only a lease.
//! `docs/formats.md` has the layout. Integers are big-endian.

use bytes::{Buf, BufMut, Bytes};
use smallvec::SmallVec;

use crate::model::codec::Body;
use crate::model::time::Millis;

/// Bytes that seldom outgrow a header.
pub(crate) type SmallBytes = SmallVec<u8, 32>;

/// A byte that starts neither UTF-8 nor MessagePack, then the format's version.
const MAGIC: [u8; 2] = [0xC1, 1];
const TIME_LEN: usize = 6;
const TOKEN_END: usize = MAGIC.len() + 8;
const HOLDER_END: usize = TOKEN_END + 8;
const HEADER_LEN: usize = HOLDER_END + TIME_LEN + 1 + 2 + 2;
const RECORD_LEN: usize = 1 + 8 + 8 + 4 + 2 * TIME_LEN;

/// Twice what the builder allows. A later deadline is damage, and not worth waiting for.
const LONGEST_LEASE: Millis = 2 * 3600 * 1000;

const ABSENT: u8 = 0;
const PLAIN: u8 = 1;
const COMPRESSED: u8 = 2;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Header {
    /// The fence. Every fill replaces it and every invalidation removes it, so a load may write
    /// exactly while the token that it started under is still there.
    pub(crate) token: u64,
    /// Who is loading, or zero.
    pub(crate) holder: u64,
    /// When the lease lapses. With no holder, when a failed refresh may be tried again.
    pub(crate) until: Millis,
    /// Refreshes that have failed in a row.
    pub(crate) failures: u8,
    /// A digest of what the holder is loading: its type, version and tag names.
    pub(crate) subject: u16,
    /// A digest of the tag tokens that the holder saw.
    pub(crate) tags: u16,
}

#[derive(Debug, Clone)]
pub(crate) struct Record {
    /// `None` for a cached absence.
    pub(crate) body: Option<Body>,
    /// A digest of the value's type and the function's `version`.
    pub(crate) fingerprint: u64,
    /// A digest of the entry's tags and their tokens from before the load.
    pub(crate) tags: u64,
    pub(crate) stored_at: Millis,
    pub(crate) fresh_until: Millis,
}

/// What the string at a key starts with.
#[derive(Debug, Clone)]
pub(crate) enum Start {
    /// Nothing, or bytes that are not an entry. These are the first of them.
    Other(SmallBytes),
    Header(Header),
}

impl Header {
    pub(crate) fn with_token(token: u64) -> Self {
        Self { token, ..Self::default() }
    }

    pub(crate) fn is_leased_at(&self, now: Millis) -> bool {
        self.holder != 0 && now < self.until && self.until - now <= LONGEST_LEASE
    }

    pub(crate) fn bytes(&self) -> SmallBytes {
        let mut bytes = [0; HEADER_LEN];
        let mut out = &mut bytes[..];
        out.put_slice(&MAGIC);
        out.put_u64(self.token);
        out.put_u64(self.holder);
        out.put_uint(self.until, TIME_LEN);
        out.put_u8(self.failures);
        out.put_u16(self.subject);
        out.put_u16(self.tags);
        SmallBytes::from(&bytes)
    }

    /// Matches the entry while it has this token.
    pub(crate) fn token_prefix(&self) -> SmallBytes {
        SmallBytes::from(&self.bytes()[..TOKEN_END])
    }

    /// Matches the entry while it has this token and this holder.
    pub(crate) fn holder_prefix(&self) -> SmallBytes {
        SmallBytes::from(&self.bytes()[..HOLDER_END])
    }

    fn read(mut bytes: &[u8]) -> Option<Self> {
        bytes = bytes.get(..HEADER_LEN)?.strip_prefix(&MAGIC)?;
        Some(Self {
            token: bytes.get_u64(),
            holder: bytes.get_u64(),
            until: bytes.get_uint(TIME_LEN),
            failures: bytes.get_u8(),
            subject: bytes.get_u16(),
            tags: bytes.get_u16(),
        })
    }
}

impl Record {
    pub(crate) fn write(&self, header: &Header) -> Vec<u8> {
        let (kind, outline, body): (_, _, &[u8]) = match &self.body {
            None => (ABSENT, 0, &[]),
            Some(body) => {
                (if body.compressed { COMPRESSED } else { PLAIN }, body.outline, &body.bytes)
            }
        };
        let mut out = Vec::with_capacity(HEADER_LEN + RECORD_LEN + body.len());
        out.put_slice(&header.bytes());
        out.put_u8(kind);
        out.put_u64(self.fingerprint);
        out.put_u64(self.tags);
        out.put_u32(outline);
        out.put_uint(self.stored_at, TIME_LEN);
        out.put_uint(self.fresh_until, TIME_LEN);
        out.put_slice(body);
        out
    }

    /// The size of the whole entry.
    pub(crate) fn stored_len(&self) -> usize {
        HEADER_LEN + RECORD_LEN + self.body.as_ref().map_or(0, |body| body.bytes.len())
    }

    /// The record in a whole entry, if it has one.
    fn read(mut entry: Bytes) -> Option<Self> {
        let mut fields = entry.get(HEADER_LEN..HEADER_LEN + RECORD_LEN)?;
        let (kind, fingerprint, tags, outline) =
            (fields.get_u8(), fields.get_u64(), fields.get_u64(), fields.get_u32());
        let (stored_at, fresh_until) = (fields.get_uint(TIME_LEN), fields.get_uint(TIME_LEN));
        entry.advance(HEADER_LEN + RECORD_LEN);
        let body = match kind {
            ABSENT if entry.is_empty() && outline == 0 => None,
            PLAIN | COMPRESSED => {
                Some(Body { bytes: entry, compressed: kind == COMPRESSED, outline })
            }
            _ => return None,
        };
        Some(Self { body, fingerprint, tags, stored_at, fresh_until })
    }
}

/// What [`read`] makes of the bytes after the header.
pub(crate) enum Content {
    Empty,
    Record(Record),
    Garbage,
}

pub(crate) fn read(bytes: Bytes) -> (Start, Content) {
    match Header::read(&bytes) {
        Some(header) if bytes.len() == HEADER_LEN => (Start::Header(header), Content::Empty),
        Some(header) => {
            (Start::Header(header), Record::read(bytes).map_or(Content::Garbage, Content::Record))
        }
        None if bytes.is_empty() => (Start::Other(SmallBytes::new()), Content::Empty),
        None => (
            Start::Other(SmallBytes::from(&bytes[..bytes.len().min(HEADER_LEN)])),
            Content::Garbage,
        ),
    }
}
