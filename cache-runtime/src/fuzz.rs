//! The private parsers, for the targets in `fuzz/`.

use bytes::Bytes;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::model::codec::{self, Body, Limits};
use crate::model::entry::{self, Content, Start};
use crate::model::error::Error;

const LIMITS: Limits = Limits { max_bytes: 1 << 16, max_depth: 16 };

/// Reads an entry, and panics unless what was read writes back as the same bytes.
pub fn read_entry(bytes: &[u8]) {
    match entry::read(Bytes::copy_from_slice(bytes)) {
        (Start::Header(header), Content::Record(record)) => {
            assert_eq!(record.write(&header), bytes);
            assert_eq!(record.stored_len(), bytes.len());
        }
        (Start::Header(header), _) => assert!(bytes.starts_with(&header.bytes())),
        (Start::Other(prefix), _) => assert!(bytes.starts_with(&prefix)),
    }
}

/// Decodes a body that claims to have the structure of `like`.
pub fn decode_body<T: Serialize + DeserializeOwned>(
    bytes: &[u8],
    compressed: bool,
    like: &T,
) -> Option<T> {
    let outline = codec::encode(like, None, LIMITS).map_or(0, |body| body.outline);
    codec::decode(&Body { bytes: Bytes::copy_from_slice(bytes), compressed, outline }, LIMITS)
}

/// What a hit would give for `value`, or `None` if it would not be stored.
pub fn store_and_read<T: Serialize + DeserializeOwned>(value: &T) -> Option<T> {
    let body = codec::encode(value, None, LIMITS).ok()?;
    Some(codec::decode(&body, LIMITS).expect("a stored body decodes"))
}

/// Parses a URL, and connects to nothing.
pub fn parse_url(text: &str) -> Result<(), Error> {
    crate::store::parse_url(text).map(drop)
}
