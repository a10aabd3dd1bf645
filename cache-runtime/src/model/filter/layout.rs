//! Where an id's bits are. `docs/formats.md` has the same in prose.
//!
//! A filter is 1, 16, 256 or 4,096 shards; a shard is a header and then blocks; and all the bits
//! of one id are in one block. Each block starts with a mark, so one small read both answers a
//! question and proves that the answer can be trusted.

use std::num::NonZeroU64;

use xxhash_rust::const_xxh3::xxh3_64;
use xxhash_rust::xxh3::xxh3_64_with_seed;

pub(crate) const SHARD_COUNTS: [u32; 4] = [1, 16, 256, 4096];
/// The layout's digest, the build's id, when it was built, and padding.
pub(crate) const HEADER_LEN: usize = 32;
pub(crate) const BLOCK_LEN: usize = 256;
pub(crate) const MARK_LEN: usize = 8;
pub(crate) const BLOCK_BITS: u32 = 8 * (BLOCK_LEN - MARK_LEN) as u32;
/// Just under 896 KiB, which is one of jemalloc's sizes.
const MAX_BLOCKS: u64 = 3583;
const FORMAT: u64 = 1;

#[derive(Debug, Clone, Copy)]
pub(crate) struct Layout {
    pub(crate) shards: u32,
    /// In each shard.
    pub(crate) blocks: u32,
    pub(crate) hashes: u32,
    pub(crate) digest: u64,
}

impl Layout {
    pub(crate) const fn new(expected: u64, rate: f64) -> Self {
        assert!(expected > 0, "a Bloom filter must expect at least one id");
        assert!(
            rate >= 1e-9 && rate <= 0.5,
            "a Bloom filter's false-positive rate must be from 0.000000001 to 0.5"
        );
        let ideal_hashes = log2(1.0 / rate);
        // Blocks fill unevenly, which costs more the more bits an id has. The rest is a margin,
        // so that the rate is a bound and not an average.
        let excess = 1.02 + ideal_hashes * 0.004 + (ideal_hashes - 16.0).max(0.0) * 0.01;
        let bits = expected as f64 * ideal_hashes / std::f64::consts::LN_2 * excess;
        let blocks = (bits / BLOCK_BITS as f64) as u64 + 1;
        let mut level = 0;
        while blocks > SHARD_COUNTS[level] as u64 * MAX_BLOCKS {
            level += 1;
            assert!(
                level < SHARD_COUNTS.len(),
                "a Bloom filter can take at most 3.5 GiB: expect fewer ids or allow a higher rate"
            );
        }
        let shards = SHARD_COUNTS[level];
        let (blocks, hashes) = (blocks.div_ceil(shards as u64) as u32, (ideal_hashes + 0.5) as u32);
        let packed = FORMAT << 56 | (shards as u64) << 40 | (blocks as u64) << 8 | hashes as u64;
        Self { shards, blocks, hashes, digest: xxh3_64(&packed.to_be_bytes()) }
    }

    pub(crate) fn shard_len(&self) -> usize {
        HEADER_LEN + self.blocks as usize * BLOCK_LEN
    }

    /// What each block starts with, on a server in this epoch. Never zero.
    pub(crate) fn mark(&self, epoch: NonZeroU64) -> [u8; MARK_LEN] {
        (xxh3_64_with_seed(&epoch.get().to_be_bytes(), self.digest) | 1).to_be_bytes()
    }

    /// The offset of the id's block in its shard, in bytes.
    #[inline]
    pub(crate) fn block(&self, id: u128) -> usize {
        HEADER_LEN + scale((id >> 64) as u32, self.blocks) as usize * BLOCK_LEN
    }

    /// The id's bits, counted from the start of its block, highest bit of each byte first.
    #[inline]
    pub(crate) fn bits(&self, id: u128) -> impl Iterator<Item = u32> + use<> {
        let mut state = id as u64;
        (0..self.hashes).map(move |_| {
            state = state.wrapping_mul(0xD134_2543_DE82_EF95).wrapping_add(1);
            8 * MARK_LEN as u32 + scale((state >> 32) as u32, BLOCK_BITS)
        })
    }
}

/// The id's shard among `shards`. It does not depend on a filter's other parameters, so an insert
/// can find the shard that any other build of the program would use.
#[inline]
pub(crate) fn shard(id: u128, shards: u32) -> u32 {
    scale((id >> 96) as u32, shards)
}

#[inline]
pub(crate) fn mask(bit: u32) -> (usize, u8) {
    (bit as usize / 8, 0x80 >> (bit % 8))
}

#[inline]
fn scale(random: u32, range: u32) -> u32 {
    ((u64::from(random) * u64::from(range)) >> 32) as u32
}

/// For `x >= 1`. `f64::log2` is not `const`, and need not agree between platforms.
const fn log2(mut x: f64) -> f64 {
    let (mut log, mut digit) = (0.0, 1.0);
    while digit > 1e-6 {
        if x >= 2.0 {
            x /= 2.0;
            log += digit;
        } else {
            x *= x;
            digit /= 2.0;
        }
    }
    log
}

#[cfg(test)]
mod tests {
    use super::*;

    /// For the rates that are too small to measure. The ids in a block are Poisson distributed.
    #[test]
    fn the_size_keeps_every_rate_in_theory() {
        let expected = 10_000_000;
        for rate in std::iter::successors(Some(1e-9), |rate| Some(rate * 1.5).filter(|r| *r <= 0.5))
        {
            let Layout { shards, blocks, hashes, .. } = Layout::new(expected, rate);
            let mean = expected as f64 / f64::from(shards * blocks);
            let (mut log_chance, mut passed) = (-mean, 0.0);
            for ids in 1..4000 {
                log_chance += (mean / f64::from(ids)).ln();
                let empty = (1.0 - 1.0 / f64::from(BLOCK_BITS)).powi(ids * hashes as i32);
                passed += log_chance.exp() * (1.0 - empty).powi(hashes as i32);
            }
            assert!(
                passed <= rate && passed > rate / 4.0,
                "{passed:e} pass for a rate of {rate:e}"
            );
        }
    }

    #[test]
    fn a_hundred_million_ids_at_three_percent_fit_in_110_mb_of_small_keys() {
        let layout = Layout::new(100_000_000, 0.03);
        assert!(layout.shard_len() < 1 << 20);
        assert!(layout.shards as usize * layout.shard_len() < 110_000_000);
    }
}
