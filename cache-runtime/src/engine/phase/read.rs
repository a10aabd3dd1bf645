//! Reading entries and their tags, in one round trip.

use std::iter::once;

use super::filter;
use crate::engine::{Call, Item, Seen, tag_digest};
use crate::model::{Content, Start, entry};
use crate::services::Watches;
use crate::store::{Op, Ops, Pending, Replies, Reply};

pub(in crate::engine) async fn read(call: &mut Call) {
    let replies = send(call).await;
    receive(call, replies);
}

pub(in crate::engine) fn receive(call: &mut Call, mut replies: Replies) {
    for item in call.items.iter_mut().filter(|item| item.is_unleased()) {
        observe(item, &mut replies, call.instance.fingerprint);
        if item.withheld {
            // All that counts of this answer is whether there was one.
            item.withheld = item.seen.take().is_some();
        }
    }
    filter::note_answers(call, replies);
}

pub(in crate::engine) fn send(call: &mut Call) -> Pending {
    if call.near {
        call.sent_at = call.engine.store.now();
    }
    let (changes, backlog) = (&call.engine.tracker.changes, &call.engine.invalidator.backlog);
    let mut ops = Ops::with_capacity(call.items.len());
    for item in call.items.iter_mut().filter(|item| item.is_unleased()) {
        // Stamped before the backlog is checked, so that neither can miss an invalidation.
        item.stamp = changes.stamp(&item.key, &item.tags);
        if call.near {
            item.tag_stamp = changes.stamp_tags(&item.tags);
        }
        (item.seen, item.withheld) = (None, false);
        once(&item.key).chain(&item.tags).for_each(|key| {
            item.withheld |= backlog.covers(key);
            ops.push(Op::get(key, call.near));
        });
    }
    if filter::expects_refusal(call) {
        filter::add_checks(call, &mut ops);
    }
    call.engine.store.send(ops)
}

/// Takes the replies for an entry and its tags. If one of them failed, nothing is seen.
fn observe(item: &mut Item, replies: &mut Replies, fingerprint: u64) {
    let entry = replies.next();
    let (mut tokens, mut watches) = (Vec::new(), Watches::new());
    for tag in replies.take(item.tags.len()).filter_map(|reply| reply.into_reading().ok()) {
        tokens.push(tag.bytes);
        watches.extend(tag.watch);
    }
    let (Some(Reply::Read(entry)), true) = (entry, tokens.len() == item.tags.len()) else { return };
    match entry.watch {
        Some(watch) if watches.len() == tokens.len() => watches.push(watch),
        _ => watches.clear(),
    }
    let (start, content) = entry::read(entry.bytes);
    let occupied = !matches!(content, Content::Empty);
    let rejected = matches!(start, Start::Header(header) if Some(header.token) == item.rejected);
    let record = match content {
        Content::Record(record) if record.fingerprint == fingerprint => Some(record),
        _ => None,
    };
    let foreign = occupied && record.is_none();
    let record = record.filter(|it| !rejected && Some(it.tags) == tag_digest(&item.tags, &tokens));
    let (now, read_at) = (entry.now, entry.at);
    item.seen = Some(Seen { start, record, occupied, foreign, tokens, now, read_at, watches });
}
