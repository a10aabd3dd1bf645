//! Encodes and decodes a body, refusing whatever would make a hit differ from the value.

use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};

use bytes::Bytes;
use rmp_serde::config::{DefaultConfig, HumanReadableConfig};
use rmp_serde::decode::ReadRefReader;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::outline::outline;
use super::wrappers::Counted;
use super::{Body, Limits, Unstorable, compress, nesting};

/// Encodes `value`, and proves that [`decode`] gives it back.
///
/// `same` is the type's equality, if it has one. Only that can notice a `#[serde(skip)]` field.
pub(crate) fn encode<T: Serialize + DeserializeOwned>(
    value: &T,
    same: Option<fn(&T, &T) -> bool>,
    limits: Limits,
) -> Result<Body, Unstorable> {
    let reads_back = |plain: &[u8], outline| match (read::<T>(plain, outline, limits), same) {
        // A value that holds a NaN equals nothing, so equality says nothing about its copy.
        (Some(copy), Some(same)) => same(value, &copy) || !same(value, value),
        (copy, _) => copy.is_some(),
    };
    let outline = || outline(value, limits.max_depth, Some(limits.max_bytes));
    encode_erased(value, &outline, &reads_back, limits)
}

/// The part of [`encode`] that is compiled once. Only a fill pays for its dynamic calls.
fn encode_erased(
    value: &dyn erased_serde::Serialize,
    outline: &dyn Fn() -> Result<u32, Unstorable>,
    reads_back: &dyn Fn(&[u8], u32) -> bool,
    limits: Limits,
) -> Result<Body, Unstorable> {
    // The outline comes first, because the encoder itself would follow any depth.
    let (outline, plain) = contained(|| Ok((outline()?, write(value, limits.max_bytes)?)))
        .unwrap_or(Err(Unstorable::Unserializable))?;
    if contained(|| reads_back(&plain, outline)) != Some(true) {
        return Err(Unstorable::Unfaithful);
    }
    let packed = compress::pack(&plain);
    let compressed = packed.is_some();
    // Boxing drops the spare capacity, which a store's memory budget would not see.
    let bytes = Bytes::from(packed.unwrap_or(plain).into_boxed_slice());
    Ok(Body { bytes, compressed, outline })
}

/// The value in `body`, or `None` unless it is a whole `T` with the structure that was stored.
pub(crate) fn decode<T: Serialize + DeserializeOwned>(body: &Body, limits: Limits) -> Option<T> {
    let mut value = None;
    unpack(body, limits, &mut |plain| value = read(plain, body.outline, limits));
    value
}

/// The part of [`decode`] that is compiled once.
fn unpack(body: &Body, limits: Limits, read: &mut dyn FnMut(&[u8])) {
    if !body.compressed {
        contained(|| read(&body.bytes));
    } else if let Some(plain) = compress::unpack(&body.bytes, limits.max_bytes) {
        contained(|| read(&plain));
    }
}

/// Keeps a panic in a user's serde impl from reaching the caller.
fn contained<R>(work: impl FnOnce() -> R) -> Option<R> {
    catch_unwind(AssertUnwindSafe(work)).ok()
}

fn write(value: &dyn erased_serde::Serialize, max_bytes: usize) -> Result<Vec<u8>, Unstorable> {
    let mut out = Bounded { bytes: Vec::with_capacity(128), max_bytes, overflowed: false };
    let written = value.serialize(
        &mut rmp_serde::Serializer::new(&mut out).with_struct_map().with_human_readable(),
    );
    match written {
        _ if out.overflowed => Err(Unstorable::TooLarge),
        Ok(()) => Ok(out.bytes),
        Err(_) => Err(Unstorable::Unserializable),
    }
}

type Reader<'a> =
    rmp_serde::Deserializer<ReadRefReader<'a, [u8]>, HumanReadableConfig<DefaultConfig>>;

fn read<T: Serialize + DeserializeOwned>(plain: &[u8], stored: u32, limits: Limits) -> Option<T> {
    let mut reader = reader(plain, limits)?;
    let Ok(value) = T::deserialize(Counted::new(&mut reader, limits.max_depth)) else {
        return None;
    };
    if is_at_end(reader) && outline(&value, limits.max_depth, None) == Ok(stored) {
        Some(value)
    } else {
        None
    }
}

fn reader(plain: &[u8], limits: Limits) -> Option<Reader<'_>> {
    if plain.len() > limits.max_bytes || !nesting::is_safe(plain, limits.max_depth) {
        return None;
    }
    let mut reader = rmp_serde::Deserializer::from_read_ref(plain).with_human_readable();
    // It fails on reaching its limit, and counts a unit struct as a level. The outline is exact.
    reader.set_max_depth(limits.max_depth.saturating_add(2));
    Some(reader)
}

/// The reader does not tell its position, but only at the end is there no marker to read.
fn is_at_end(mut reader: Reader<'_>) -> bool {
    matches!(bool::deserialize(&mut reader), Err(rmp_serde::decode::Error::InvalidMarkerRead(_)))
}

/// A buffer that refuses to grow past a limit.
struct Bounded {
    bytes: Vec<u8>,
    max_bytes: usize,
    overflowed: bool,
}

impl io::Write for Bounded {
    #[inline]
    fn write(&mut self, more: &[u8]) -> io::Result<usize> {
        self.write_all(more).map(|()| more.len())
    }

    #[inline]
    fn write_all(&mut self, more: &[u8]) -> io::Result<()> {
        if more.len() > self.max_bytes - self.bytes.len() {
            self.overflowed = true;
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        self.bytes.extend_from_slice(more);
        Ok(())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
