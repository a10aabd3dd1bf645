//! LZ4 for long bodies: the plain length as a little-endian `u32`, then one block.

use lz4_flex::block;

/// Shorter bodies cross the network in a packet or two anyway.
const MIN_LENGTH: usize = 2048;
/// No LZ4 block expands by more than this factor.
const MAX_RATIO: usize = 255;

/// The compressed form of `plain`, if it saves enough to be worth unpacking on every hit.
pub(super) fn pack(plain: &[u8]) -> Option<Vec<u8>> {
    if plain.len() < MIN_LENGTH || u32::try_from(plain.len()).is_err() {
        return None;
    }
    let packed = block::compress_prepend_size(plain);
    (packed.len() <= plain.len() - plain.len().div_ceil(8)).then_some(packed)
}

/// Undoes [`pack`]. The claimed length is checked before anything is allocated for it.
pub(super) fn unpack(packed: &[u8], max_bytes: usize) -> Option<Vec<u8>> {
    let (length, block) = packed.split_first_chunk()?;
    let length = usize::try_from(u32::from_le_bytes(*length)).ok()?;
    if length > max_bytes.min(block.len().saturating_mul(MAX_RATIO)) {
        return None;
    }
    let mut plain = vec![0; length];
    (block::decompress_into(block, &mut plain).ok()? == length).then_some(plain)
}
