//! Deleting a family of keys, in steps that do not hold Redis up.

use std::sync::Arc;

use futures_util::future::join_all;

use super::Redis;
use super::node::Node;
use crate::model::{Family, Key};
use crate::store::{Op, Store, StoreError};

pub(super) async fn delete_family(redis: &Redis, family: &Family) -> Result<(), StoreError> {
    // A key that migrates during a pass can dodge it, and the slots show that only once the
    // migration is over. So a cluster gets two passes, and a change of slots calls for another.
    let mut last = !redis.0.shared.cluster;
    loop {
        let table = redis.0.table.load_full();
        let passes = table.primaries().into_iter().map(|node| delete_on(redis, node, family));
        join_all(passes).await.into_iter().collect::<Result<(), _>>()?;
        if std::mem::replace(&mut last, true) && Arc::ptr_eq(&table, &redis.0.table.load()) {
            return if table.covers_all_slots() { Ok(()) } else { Err(StoreError::Unreachable) };
        }
    }
}

async fn delete_on(redis: &Redis, node: Arc<Node>, family: &Family) -> Result<(), StoreError> {
    let (pattern, mut cursor) = (pattern(family), 0);
    loop {
        let mut scan = redis::cmd("SCAN");
        scan.arg(cursor).arg("MATCH").arg(&pattern).arg("COUNT").arg(1000);
        let (next, keys): (u64, Vec<Vec<u8>>) = redis::from_redis_value(node.query(scan).await?)
            .map_err(|_| StoreError::Refused("an answer to SCAN that does not parse".into()))?;
        let keys = keys.into_iter().filter(|key| family.contains(key));
        for reply in redis.send(keys.map(|key| Op::delete(&Key::from(key))).collect()).await {
            reply.into_wrote()?;
        }
        if next == 0 {
            return Ok(());
        }
        cursor = next;
    }
}

fn pattern(family: &Family) -> Vec<u8> {
    let escape = |byte: &u8| b"*?[]\\".contains(byte).then_some(b'\\').into_iter().chain([*byte]);
    family.0.iter().flat_map(escape).chain(*b"*").collect()
}
