//! The lease: taking it, renewing it and giving it back.
//!
//! A lease is a header with a random token, written at the entry's own key. A fill succeeds only
//! while that token is there, so any deletion of the key also cancels the loads under way.

use std::collections::HashMap;

use bytes::Bytes;
use smallvec::SmallVec;

use super::{Phase, serve};
use crate::engine::{Call, Item, Lease, Purpose, State};
use crate::model::{Header, Key, Millis, Start, millis};
use crate::services::Count;
use crate::store::{Change, Op, Ops, Pending, StoreError};

/// A leased key and its tags outlive the lease by at least this much. A loader that was kept from
/// renewing, as by a blocked thread, loses its exclusive right to load but can still fill.
pub(super) const MARGIN: Millis = 60_000;
/// A call that loses this many races loads without a lease.
const MAX_LOST_RACES: u8 = 8;
/// The pause after a failed refresh starts at the first and doubles up to the second.
const BACK_OFF: (Millis, Millis) = (250, 30_000);

/// Makes the ids of lease holders. Their high bits say which cache they belong to.
pub(in crate::engine) struct Holders(u64);

impl Holders {
    const CACHE_BITS: u64 = 0xFF_FFFF << 40;

    pub(in crate::engine) fn new() -> Self {
        Self((rand::random::<u64>() | 1 << 63) & Self::CACHE_BITS)
    }

    /// Never zero.
    fn next(&self) -> u64 {
        self.0 | (rand::random::<u64>() & !Self::CACHE_BITS)
    }

    pub(super) fn is_ours(&self, holder: u64) -> bool {
        holder & Self::CACHE_BITS == self.0
    }
}

/// Leases the missing items, and the due ones that nobody else is reloading.
pub(in crate::engine) async fn lease(call: &mut Call) -> Phase {
    if call.lost_races >= MAX_LOST_RACES {
        wanting_lease(call).for_each(|item| go_without(item, &StoreError::Refused("".into())));
    }
    let has_tags = !call.policy().tagged || Box::pin(create_missing_tags(call)).await;
    if !(has_tags && take_leases(call).await) {
        call.lost_races += 1;
        return Phase::READ_AGAIN;
    }
    if call.has_missing() { Phase::Admit } else { serve::load_or_finish(call) }
}

/// Returns false if a missing item has changed since it was read.
async fn take_leases(call: &mut Call) -> bool {
    let (mut ops, mut asked) = (Ops::new(), SmallVec::<usize, 1>::new());
    for index in 0..call.items.len() {
        if let Some(op) = request(call, index) {
            ops.push(op);
            asked.push(index);
        }
    }
    let mut unchanged = true;
    for (index, reply) in asked.into_iter().zip(call.engine.store.send(ops).await) {
        let item = &mut call.items[index];
        match reply.into_wrote() {
            Ok(true) if item.is_due() => {
                item.state = State::Missing;
                call.count(Count::Refresh);
            }
            Ok(true) => {}
            Ok(false) if item.is_missing() => (item.lease, unchanged) = (Lease::None, false),
            Ok(false) => (item.lease, item.state) = (Lease::None, State::Served),
            Err(error) => go_without(item, &error),
        }
    }
    unchanged
}

/// The op that takes an item's lease, unless it needs none or can share another's.
fn request(call: &mut Call, index: usize) -> Option<Op> {
    let (lease, fingerprint) = (millis(call.engine.settings.lease), call.instance.fingerprint);
    let item = &mut call.items[index];
    let seen = item.seen.as_ref().filter(|_| wants_lease(item))?;
    let supersedes = call.purpose == Purpose::Replace || item.lease_is_outdated(fingerprint);
    if let Some(header) = item.live_lease().filter(|_| !supersedes) {
        item.lease = Lease::Shared(*header);
        return None;
    }
    let tags = item.tag_digest().unwrap_or_default() as u16;
    let keeps_record = item.freshness(call.instance.policy).is_some();
    // Keeping the token lets a slow holder whose lease has lapsed still fill.
    let kept = item
        .header()
        .filter(|old| !supersedes && (keeps_record || (!seen.occupied && old.tags == tags)));
    let header = Header {
        token: kept.map_or_else(rand::random, |old| old.token),
        holder: call.engine.holders.next(),
        until: seen.server_time() + lease,
        failures: kept.map_or(0, |old| old.failures),
        subject: item.subject(fingerprint),
        tags,
    };
    let change = match keeps_record {
        true => Change::Patch { start: header.bytes(), keep_for: lease + MARGIN },
        false => Change::set(&header.bytes(), lease + MARGIN),
    };
    let op = match &seen.start {
        Start::Header(old) => Op::swap(&item.key, &old.bytes(), change),
        Start::Other(bytes) => Op::swap(&item.key, bytes, change),
    };
    item.seen.iter_mut().filter(|_| !keeps_record).for_each(|seen| seen.record = None);
    // Before the answer, so that a call cancelled meanwhile gives back what it may have won.
    item.lease = Lease::Owned(header);
    Some(op)
}

/// Returns false if someone else created one first.
async fn create_missing_tags(call: &mut Call) -> bool {
    let mut created = HashMap::<Key, Bytes>::new();
    for item in wanting_lease(call) {
        let tokens = item.seen.iter_mut().flat_map(|seen| &mut seen.tokens);
        for (tag, token) in item.tags.iter().zip(tokens).filter(|(_, token)| token.is_empty()) {
            let new = || Bytes::copy_from_slice(&rand::random::<[u8; 8]>());
            *token = created.entry(tag.clone()).or_insert_with(new).clone();
        }
    }
    let life = 2 * (millis(call.engine.settings.lease) + MARGIN);
    let ops = created.iter().map(|(tag, token)| Op::swap(tag, &[], Change::set(token, life)));
    let mut first = true;
    for reply in call.engine.store.send(ops.collect()).await {
        match reply.into_wrote() {
            Ok(applied) => first &= applied,
            Err(error) => {
                let affected = wanting_lease(call)
                    .filter(|it| it.tags.iter().any(|tag| created.contains_key(tag)));
                affected.for_each(|item| go_without(item, &error));
                break;
            }
        }
    }
    first
}

fn wants_lease(item: &Item) -> bool {
    item.is_unleased() || item.is_due()
}

fn wanting_lease(call: &mut Call) -> impl Iterator<Item = &mut Item> {
    call.items.iter_mut().filter(|item| wants_lease(item))
}

/// The store takes no part in this item's load. A reload that was merely due is given up.
fn go_without(item: &mut Item, error: &StoreError) {
    item.lease = Lease::None;
    match error {
        _ if item.is_due() => item.state = State::Served,
        StoreError::Unreachable => item.seen = None,
        StoreError::Refused(_) if item.seen.is_some() => item.lease = Lease::Refused,
        StoreError::Refused(_) => {}
    }
}

/// Keeps the call's leases and their tags alive for as long as it is polled.
pub(super) fn renewals<T>(call: &Call) -> impl Future<Output = T> + use<T> {
    let (store, interval) = (call.engine.store.clone(), call.engine.settings.lease / 3);
    let lease = millis(call.engine.settings.lease);
    let owned = call.items.iter().filter_map(|item| match (item.lease, &item.seen) {
        (Lease::Owned(header), Some(seen)) => {
            Some((item.key.clone(), header, seen.now, seen.read_at))
        }
        _ => None,
    });
    let owned: Vec<_> = owned.collect();
    let tags = keep_tags(call.missing().map(|item| (item, lease + MARGIN)));
    async move {
        loop {
            tokio::time::sleep(interval).await;
            let renewed = owned.iter().map(|(key, header, now, read_at)| {
                let until = now + millis(read_at.elapsed()) + lease;
                let start = Header { until, ..*header }.bytes();
                Op::swap(
                    key,
                    &header.holder_prefix(),
                    Change::Patch { start, keep_for: lease + MARGIN / 2 },
                )
            });
            store.send(renewed.chain(tags.iter().cloned()).collect()).await;
        }
    }
}

/// Makes each item's tags live at least as long as it asks.
pub(super) fn keep_tags<'a>(items: impl Iterator<Item = (&'a Item, Millis)>) -> Ops {
    let mut lives = HashMap::<_, Millis>::new();
    for (item, life) in items.filter(|(item, _)| !item.tags.is_empty() && item.fence().is_some()) {
        for tag in item.tags.iter().zip(item.seen.iter().flat_map(|seen| &seen.tokens)) {
            let longest = lives.entry(tag).or_default();
            *longest = life.max(*longest);
        }
    }
    lives.into_iter().map(|((tag, token), life)| Op::keep(tag, token, life)).collect()
}

/// Gives back every lease, if there is any. An old value stays, and its refresh backs off.
pub(in crate::engine) fn release(call: &mut Call) -> Option<Pending> {
    let mut ops = Ops::new();
    for item in call.items.iter_mut().filter(|item| !matches!(item.lease, Lease::None)) {
        let lease = std::mem::replace(&mut item.lease, Lease::None);
        let (Lease::Owned(header), Some(seen)) = (lease, &item.seen) else { continue };
        let change = if seen.record.is_some() {
            let pause = (BACK_OFF.0 << header.failures.min(16)).min(BACK_OFF.1);
            let (until, failures) = (seen.server_time() + pause, header.failures.saturating_add(1));
            let paused = Header { until, failures, ..Header::with_token(header.token) };
            Change::Patch { start: paused.bytes(), keep_for: 0 }
        } else {
            Change::Delete
        };
        ops.push(Op::swap(&item.key, &header.holder_prefix(), change));
    }
    (!ops.is_empty()).then(|| call.engine.store.send(ops))
}
