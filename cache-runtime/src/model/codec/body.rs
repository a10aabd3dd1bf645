//! Encodes and decodes a body, refusing whatever would make a hit differ from the value.

use std::panic::{AssertUnwindSafe, catch_unwind};

use bytes::{BufMut, Bytes};
use rmp_serde::config::{DefaultConfig, HumanReadableConfig};
use rmp_serde::decode::Error::InvalidMarkerRead;
use rmp_serde::decode::ReadRefReader;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::nesting::Counted;
use super::outline::{Digest, Walk, outline};
use super::{Body, Limits, Unstorable, compress};

type Reader<'a> =
    rmp_serde::Deserializer<ReadRefReader<'a, [u8]>, HumanReadableConfig<DefaultConfig>>;
/// A type's equality.
pub(crate) type Same<T> = fn(&T, &T) -> bool;

/// Encodes `value`, and proves that [`decode`] gives it back. Only `same` can notice a
/// `#[serde(skip)]` field.
pub(crate) fn encode<T: Serialize + DeserializeOwned>(
    value: &T,
    same: Option<Same<T>>,
    limits: Limits,
) -> Result<Body, Unstorable> {
    encode_erased(value, &mut Decoded { value: None, original: Some(value), same }, limits)
}

/// The value in `body`, or `None` unless it is a whole `T` with the structure that was stored.
pub(crate) fn decode<T: Serialize + DeserializeOwned>(body: &Body, limits: Limits) -> Option<T> {
    let mut decoded = Decoded { value: None, original: None, same: None };
    if decode_erased(body, &mut decoded, limits) { decoded.value } else { None }
}

/// This trait and the next are all of the codec that is compiled for each type.
trait Value: erased_serde::Serialize {
    /// Every hit takes this walk, so it is not erased.
    fn walk(&self, walk: Walk<'_>) -> Digest;
}

trait Decode {
    fn decode(&mut self, reader: Counted<&mut Reader<'_>>) -> Option<&dyn Value>;
}

impl<T: Serialize> Value for T {
    fn walk(&self, walk: Walk<'_>) -> Digest {
        self.serialize(walk)
    }
}

struct Decoded<'a, T> {
    value: Option<T>,
    /// What it has to equal, where that can be told.
    original: Option<&'a T>,
    same: Option<Same<T>>,
}

impl<T: Serialize + DeserializeOwned> Decode for Decoded<'_, T> {
    fn decode(&mut self, reader: Counted<&mut Reader<'_>>) -> Option<&dyn Value> {
        let Ok(value) = T::deserialize(reader) else { return None };
        match (self.original, self.same, &*self.value.insert(value)) {
            // A value that holds a NaN equals nothing, so equality says nothing about its copy.
            (Some(it), Some(same), copy) if !same(it, copy) && same(it, it) => None,
            (_, _, copy) => Some(copy),
        }
    }
}

fn encode_erased(
    value: &dyn Value,
    copy: &mut dyn Decode,
    limits: Limits,
) -> Result<Body, Unstorable> {
    let (outline, plain) = contained(|| {
        // First, because the encoder itself would follow any depth.
        let outline = outline(|walk| value.walk(walk), limits.max_depth, limits.max_bytes)?;
        Ok((outline, write(value, limits.max_bytes)?))
    })
    .unwrap_or(Err(Unstorable::Unserializable))?;
    if !read(&plain, outline, copy, limits) {
        return Err(Unstorable::Unfaithful);
    }
    let packed = compress::pack(&plain);
    let compressed = packed.is_some();
    // Boxing drops the spare capacity, which a store's memory budget would not see.
    let bytes = Bytes::from(packed.unwrap_or(plain).into_boxed_slice());
    Ok(Body { bytes, compressed, outline })
}

fn decode_erased(body: &Body, into: &mut dyn Decode, limits: Limits) -> bool {
    if !body.compressed {
        return read(&body.bytes, body.outline, into, limits);
    }
    compress::unpack(&body.bytes, limits.max_bytes)
        .is_some_and(|plain| read(&plain, body.outline, into, limits))
}

fn read(plain: &[u8], stored: u32, into: &mut dyn Decode, limits: Limits) -> bool {
    let mut reader = rmp_serde::Deserializer::from_read_ref(plain).with_human_readable();
    // It fails on reaching its limit, and counts a unit struct as a level. The outline is exact.
    reader.set_max_depth(limits.max_depth.saturating_add(2));
    let read_outline = || {
        let value = into.decode(Counted::new(&mut reader, limits.max_depth))?;
        outline(|walk| value.walk(walk), limits.max_depth, usize::MAX).ok()
    };
    plain.len() <= limits.max_bytes
        && contained(read_outline) == Some(Some(stored))
        // The reader does not tell its position, but only at the end is there no marker to read.
        && matches!(bool::deserialize(&mut reader), Err(InvalidMarkerRead(_)))
}

/// Keeps a panic in a user's serde impl from reaching the caller.
fn contained<R>(work: impl FnOnce() -> R) -> Option<R> {
    catch_unwind(AssertUnwindSafe(work)).ok()
}

fn write(value: &dyn erased_serde::Serialize, max_bytes: usize) -> Result<Vec<u8>, Unstorable> {
    let mut out = Vec::with_capacity(128).limit(max_bytes).writer();
    let written = value.serialize(
        &mut rmp_serde::Serializer::new(&mut out).with_struct_map().with_human_readable(),
    );
    match written {
        Ok(()) => Ok(out.into_inner().into_inner()),
        Err(_) if !out.get_ref().has_remaining_mut() => Err(Unstorable::TooLarge),
        Err(_) => Err(Unstorable::Unserializable),
    }
}
