//! A growing set of ids behind a Bloom filter.

use std::convert::Infallible;
use std::time::Duration;

use cache_runtime::{Bloom, cached};
use futures_util::{StreamExt, stream};
use rand::prelude::*;
use tokio::time::sleep;

use super::journal;
use super::origin::origin;
use crate::history::{Event, Probe};

/// The ids below this exist from the start.
pub const FOUNDERS: u64 = 100;

/// Large enough to have several shards.
static MEMBERS: Bloom = Bloom::new("members", 1_000_000, 0.01);

/// Only called for ids that exist, so `None` is the filter's doing.
#[cached(name = "member", ttl = "20ms", bloom = MEMBERS)]
async fn member(id: u64) -> Option<u64> {
    Some(id)
}

pub async fn insert() {
    let id = origin().add_member();
    let activity = journal::begin();
    if MEMBERS.insert(&id).await.is_ok() {
        activity.record(Event::Inserted(id));
    }
}

/// Mostly asks about the newest ids, which are those that a rebuild could lose.
pub async fn probe(rng: &mut StdRng) {
    let count = origin().member_count();
    let among = *[4, 32, count].choose(rng).unwrap();
    let id = count - rng.random_range(1..=among);
    let in_force = !MEMBERS.may_contain(&(u64::MAX - id)).await;
    let activity = journal::begin();
    let refused = match rng.random() {
        true => member(id).await.is_none(),
        false => !MEMBERS.may_contain(&id).await,
    };
    activity.record(Event::Probe(Probe { id, refused, in_force }));
}

pub async fn keep_rebuilding(mut rng: StdRng) {
    loop {
        let pause = Duration::from_millis(rng.random_range(0..200));
        // The pause lets inserts arrive that the snapshot does not have.
        let snapshot = move || {
            let ids = stream::iter(0..origin().member_count()).map(Ok::<_, Infallible>);
            ids.chain(stream::once(sleep(pause)).filter_map(async |()| None))
        };
        let activity = journal::begin();
        if MEMBERS.rebuild(snapshot).await.is_ok() {
            activity.record(Event::Rebuilt);
        }
        drop(activity);
        sleep(Duration::from_millis(rng.random_range(0..2000))).await;
    }
}
