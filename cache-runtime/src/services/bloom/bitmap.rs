//! A whole filter in this process, while it is being built.

use bytes::{BufMut, Bytes};

use crate::model::Millis;
use crate::model::filter::layout::{BLOCK_LEN, HEADER_LEN, Layout, MARK_LEN, mask, shard};

pub(super) struct Bitmap {
    layout: Layout,
    /// The shards, one after the other.
    bytes: Vec<u8>,
}

impl Bitmap {
    pub(super) fn new(layout: Layout) -> Self {
        Self { layout, bytes: vec![0; layout.shards as usize * layout.shard_len()] }
    }

    pub(super) fn add(&mut self, ids: &[u128]) {
        let Self { layout, bytes } = self;
        for &id in ids {
            let block = shard(id, layout.shards) as usize * layout.shard_len() + layout.block(id);
            layout.bits(id).map(mask).for_each(|(byte, mask)| bytes[block + byte] |= mask);
        }
    }

    /// One shard as it is stored, with its header and its marks.
    pub(super) fn seal(
        &self,
        shard: u32,
        stamp: &[u8],
        now: Millis,
        mark: [u8; MARK_LEN],
    ) -> Bytes {
        let len = self.layout.shard_len();
        let mut sealed = self.bytes[shard as usize * len..][..len].to_vec();
        let (mut header, blocks) = sealed.split_at_mut(HEADER_LEN);
        header.put_slice(stamp);
        header.put_u64(now);
        for block in blocks.as_chunks_mut::<BLOCK_LEN>().0 {
            block[..MARK_LEN].copy_from_slice(&mark);
        }
        sealed.into()
    }
}
