//! What state a filter is in.

use std::time::Duration;

use bytes::Buf;
use serde::Serialize;

use super::Filters;
use crate::model::filter::LIVE;
use crate::model::filter::layout::{BLOCK_BITS, BLOCK_LEN, HEADER_LEN, MARK_LEN};
use crate::model::{Error, Filter};
use crate::store::{Action, Op, Ops, Reading};

/// The fill is estimated from about this many blocks.
const SAMPLED_BLOCKS: u32 = 1024;

/// How much of a filter can say "absent".
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum BloomState {
    /// None of it: it was never built, has expired, or cannot be trusted.
    Missing,
    /// Some shards. The ids of the others are all "maybe".
    Partial,
    /// All of it.
    Complete,
}

/// See [`Bloom::info`](crate::Bloom::info).
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct BloomInfo {
    /// How much of the filter is in use.
    pub state: BloomState,
    /// Whether some process is rebuilding it.
    pub rebuilding: bool,
    /// The age of the oldest shard in use.
    #[serde(rename = "age_seconds", serialize_with = "crate::model::time::seconds")]
    pub age: Option<Duration>,
    /// The size of the shards in use, in bytes.
    pub size: u64,
    /// The share of their bits that are set, from a sample. About a half at the expected number of ids.
    pub fill: f64,
    /// The share of unknown ids that get "maybe", estimated from the sample and the missing shards.
    pub false_positive_rate: f64,
}

/// With no cache, the filter is missing.
pub(crate) async fn info(filter: &Filter, filters: Option<&Filters>) -> Result<BloomInfo, Error> {
    sample(filter, filters, SAMPLED_BLOCKS).await
}

/// Reads about so many blocks, and at least one of each shard.
pub(super) async fn sample(
    filter: &Filter,
    filters: Option<&Filters>,
    blocks: u32,
) -> Result<BloomInfo, Error> {
    let layout = &filter.layout;
    let blocks = (blocks / layout.shards).clamp(1, layout.blocks);
    let (rebuilding, shards) = match filters {
        Some(filters) => {
            read_shards(filter, filters, HEADER_LEN + blocks as usize * BLOCK_LEN).await?
        }
        None => (false, Vec::new()),
    };
    let fills = || {
        let blocks =
            shards.iter().flat_map(|shard| shard.bytes[HEADER_LEN..].as_chunks::<BLOCK_LEN>().0);
        blocks.map(|block| {
            f64::from(block[MARK_LEN..].iter().map(|byte| byte.count_ones()).sum::<u32>())
                / f64::from(BLOCK_BITS)
        })
    };
    let sampled = fills().count().max(1) as f64;
    let usable = shards.len() as f64 / f64::from(layout.shards);
    let passed = fills().map(|fill| fill.powi(layout.hashes as i32)).sum::<f64>() / sampled;
    Ok(BloomInfo {
        state: match shards.len() {
            0 => BloomState::Missing,
            some if some < layout.shards as usize => BloomState::Partial,
            _ => BloomState::Complete,
        },
        rebuilding,
        age: shards
            .iter()
            .map(|shard| {
                Duration::from_millis(shard.now.saturating_sub((&shard.bytes[16..]).get_u64()))
            })
            .max(),
        size: (shards.len() * layout.shard_len()) as u64,
        fill: fills().sum::<f64>().abs() / sampled,
        false_positive_rate: usable * passed + (1.0 - usable),
    })
}

/// Whether a rebuild is running, and the first `len` bytes of each shard that can be trusted.
async fn read_shards(
    filter: &Filter,
    filters: &Filters,
    len: usize,
) -> Result<(bool, Vec<Reading>), Error> {
    let layout = &filter.layout;
    let keys = (0..layout.shards).map(|shard| filters.shard_key(filter, shard, LIVE));
    let slices = keys
        .filter(|key| !filters.invalidator.backlog.covers(key))
        .map(|key| Op::new(&key, Action::Slice { start: 0, len: len as u32 }));
    let ops: Ops = std::iter::once(Op::get(&filter.lock_key(&filters.settings.prefix), false))
        .chain(slices)
        .collect();
    let readings = filters.store.send(ops).await.map(|reply| reply.into_reading());
    let mut readings =
        readings.collect::<Result<Vec<_>, _>>().map_err(Error::unavailable)?.into_iter();
    let rebuilding = readings.next().is_some_and(|lock| !lock.bytes.is_empty());
    let trusted = |shard: &Reading| {
        shard.bytes.len() == len
            && shard
                .epoch
                .is_some_and(|epoch| shard.bytes[HEADER_LEN..].starts_with(&layout.mark(epoch)))
    };
    Ok((rebuilding, readings.filter(trusted).collect()))
}
