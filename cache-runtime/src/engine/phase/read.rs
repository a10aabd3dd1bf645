//! Reading entries and their tags, in one round trip.

use std::iter::once;

use super::filter;
use crate::engine::call::Call;
use crate::engine::item::{Item, Seen, tag_digest};
use crate::model::entry::{self, Content, Start};
use crate::model::time::Millis;
use crate::services::near::Watches;
use crate::store::{Op, Ops, Reply};

pub(in crate::engine) async fn read(call: &mut Call) {
    let sent_at = if call.near { call.engine.store.now() } else { 0 };
    let ops = reads(call);
    let mut replies = call.engine.store.send(ops).await;
    for item in call.items.iter_mut().filter(|item| item.is_unleased()) {
        item.seen = observe(item, &mut replies, call.instance.fingerprint, sent_at);
        if item.withheld {
            // All that counts of this answer is whether there was one.
            item.withheld = item.seen.take().is_some();
        }
    }
    filter::note_answers(call, replies);
}

fn reads(call: &mut Call) -> Ops {
    let (changes, backlog) = (&call.engine.tracker.changes, &call.engine.invalidator.backlog);
    let mut ops = Ops::with_capacity(call.items.len());
    for item in call.items.iter_mut().filter(|item| item.is_unleased()) {
        // Stamped before the backlog is checked, so that neither can miss an invalidation.
        item.stamp = changes.stamp(&item.key, &item.tags);
        if call.near {
            item.tag_stamp = changes.stamp_tags(&item.tags);
        }
        (item.seen, item.withheld) = (None, false);
        for key in once(&item.key).chain(&item.tags) {
            item.withheld |= backlog.covers(key);
            ops.push(Op::get(key, call.near));
        }
    }
    if filter::expects_refusal(call) {
        filter::add_checks(call, &mut ops);
    }
    ops
}

/// Takes the replies for an entry and its tags. `None` if one of them failed.
fn observe(
    item: &Item,
    replies: &mut impl Iterator<Item = Reply>,
    fingerprint: u64,
    sent_at: Millis,
) -> Option<Seen> {
    let entry = replies.next();
    let (mut tokens, mut watches) = (Vec::new(), Watches::new());
    for tag in replies.take(item.tags.len()).filter_map(|reply| reply.into_reading().ok()) {
        tokens.push(tag.bytes);
        watches.extend(tag.watch);
    }
    let entry = entry?.into_reading().ok().filter(|_| tokens.len() == item.tags.len())?;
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
    Some(Seen { start, record, occupied, foreign, tokens, now, read_at, sent_at, watches })
}
