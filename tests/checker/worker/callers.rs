//! The mix of operations.

use std::future::poll_fn;
use std::panic::AssertUnwindSafe;
use std::pin::pin;
use std::task::Poll;
use std::time::Duration;

use cache_runtime::{Cache, Error, invalidate, put, refresh};
use futures_util::FutureExt;
use rand::prelude::*;

use super::journal::{self, Activity};
use super::origin::{exists, origin};
use super::tables::{Many, find, find_many, run_of_misses};
use super::ticket::{Failure, Orders, Planned, Row, Ticket};
use super::{Table, members, watchdog};
use crate::history::{Answer, Ending, Event, Key, Kind, Reach, Read, Stamp};

/// The ids below this take most writes, failures and cancellations. The others live to expire, and
/// show whether their loads are exclusive.
const STORMY: u8 = 2;
const IDS: u8 = 8;

struct Caller {
    cache: Cache,
    rng: StdRng,
}

pub async fn keep_calling(cache: Cache, rng: StdRng) {
    let mut caller = Caller { cache, rng };
    loop {
        caller.operate().await;
        journal::count_operation().await;
    }
}

/// Goes by the clock, so that a fast machine still leaves entries time to expire.
pub async fn keep_clearing(cache: Cache, mut rng: StdRng) {
    loop {
        tokio::time::sleep(Duration::from_millis(rng.random_range(0..3000))).await;
        let table = *Table::ALL.choose(&mut rng).unwrap();
        let activity = journal::begin();
        let outcome = cache.clear(&table.name()).await;
        conclude(activity, Reach::Table(table), Some(outcome));
    }
}

impl Caller {
    async fn operate(&mut self) {
        match self.rng.random_range(0..1000) {
            0..25 => {
                let key = self.key(&Table::ALL, 0.98);
                self.write(key).await;
            }
            25..30 => self.race().await,
            30..35 => self.read(Kind::Refresh).await,
            35..90 => self.read(Kind::Batch).await,
            90..95 => members::insert().await,
            95..130 => members::probe(&mut self.rng).await,
            _ => self.read(Kind::Single).await,
        }
    }

    fn key(&mut self, tables: &[Table], stormy_share: f64) -> Key {
        let ids = if self.rng.random_bool(stormy_share) { 0..STORMY } else { STORMY..IDS };
        Key {
            table: *tables.choose(&mut self.rng).unwrap(),
            tenant: self.rng.random_range(0..2),
            id: self.rng.random_range(ids),
        }
    }

    /// Whether something that happens to one stormy operation in `odds` happens to this one.
    fn mishap(&mut self, key: Key, odds: u32) -> bool {
        self.rng.random_ratio(1, if key.id < STORMY { odds } else { 200 * odds })
    }

    fn ticket(&mut self, call: &Activity, key: Key, kind: Kind, pause: Duration) -> Ticket {
        let fate = match (self.mishap(key, 10), self.mishap(key, 50)) {
            (true, _) => Ending::Failed,
            (_, true) => Ending::Dropped,
            _ => Ending::Returned,
        };
        Orders::new(call, kind, pause, fate)
    }

    /// Now and then drops the future at one of its first waits, and gives `None`.
    async fn or_cancel<F: Future>(&mut self, key: Key, future: F) -> Option<F::Output> {
        let mut waits = if self.mishap(key, 20) { self.rng.random_range(1..6) } else { u64::MAX };
        let mut future = pin!(future);
        poll_fn(|cx| {
            waits -= 1;
            match future.as_mut().poll(cx) {
                Poll::Pending if waits == 0 => Poll::Ready(None),
                other => other.map(Some),
            }
        })
        .await
    }

    async fn read(&mut self, kind: Kind) {
        let key = match kind {
            Kind::Single => self.key(&Table::ALL, 0.4),
            Kind::Batch => self.key(&Table::BATCHED, 0.4),
            Kind::Refresh => self.key(&Table::ALL, 0.98),
        };
        let mut keys = vec![key];
        if kind == Kind::Batch {
            let ids = if key.id < STORMY { 0..STORMY } else { 0..IDS };
            keys.extend([(); 3].map(|()| Key { id: self.rng.random_range(ids.clone()), ..key }));
        }
        let pauses = if key.id < STORMY { [0, 0, 1, 2, 15] } else { [0, 2, 5, 15, 30] };
        let pause = Duration::from_millis(*pauses.choose(&mut self.rng).unwrap());
        self.read_keys(kind, &keys, pause).await;
    }

    /// Aims a write at a slow load, which chance alone seldom does on a slow machine.
    async fn race(&mut self) {
        let key = self.key(&Table::ALL, 1.0);
        let mut rival = Caller { cache: self.cache.clone(), rng: StdRng::from_rng(&mut self.rng) };
        let delay = Duration::from_millis(self.rng.random_range(1..20));
        let keys = [key];
        self.write(key).await;
        if key.table == Table::Lasting {
            let ticket = self.ticket(&journal::begin(), key, Kind::Single, Duration::ZERO);
            run_of_misses(ticket, &mut self.rng).await;
        }
        tokio::join!(self.read_keys(Kind::Single, &keys, 3 * delay), async {
            tokio::time::sleep(delay).await;
            rival.write(key).await;
            rival.read_keys(Kind::Single, &keys, Duration::ZERO).await;
        });
        self.read_keys(Kind::Single, &keys, Duration::ZERO).await;
    }

    /// If the body runs, it takes as long as `pause`.
    async fn read_keys(&mut self, kind: Kind, keys: &[Key], pause: Duration) {
        let (key, activity) = (keys[0], journal::begin());
        let ticket = self.ticket(&activity, key, kind, pause);
        let call = AssertUnwindSafe(call(kind, keys, ticket.clone())).catch_unwind();
        let result = self.or_cancel(key, call).await;
        if let Some(Err(panic)) = &result
            && !panic.is::<Planned>()
        {
            activity.record(Event::Panicked(format!("a call for {key}")));
        }
        for &key in keys {
            if kind == Kind::Refresh || !matches!(result, Some(Ok(_))) {
                activity.record(Event::Disturbed(Reach::Key(key)));
            }
            if let Some(Ok(rows)) = &result {
                let (answer, body) = (answer(rows, key), ticket.ending());
                activity.record(Event::Read(Read { key, kind, answer, body }));
            }
        }
    }

    /// Changes a row, and tells the cache in one of the ways there are.
    async fn write(&mut self, key: Key) {
        let writing = journal::begin();
        let version = origin().write(key);
        writing.record(Event::Wrote(key, version));

        let (cache, activity) = (self.cache.clone(), journal::begin());
        let entry = find(key, self.ticket(&activity, key, Kind::Single, Duration::ZERO));
        let mut reach = Reach::Key(key);
        let outcome = match self.rng.random_range(0..8) {
            0 if key.table.is_tagged() => {
                reach = Reach::Tag(key.id);
                self.or_cancel(key, cache.invalidate_tag(format!("id:{}", key.id))).await
            }
            1 => {
                let (name, arguments) = (key.table.name(), (key.tenant, key.id));
                self.or_cancel(key, cache.invalidate_key(&name, &arguments)).await
            }
            2 | 3 if exists(version) => {
                let row = Row::new(Stamp { key, version, by: activity.id(), loaded: None });
                let outcome = self.or_cancel(key, put(entry, &row)).await;
                activity.record(Event::Put(key));
                outcome
            }
            _ => self.or_cancel(key, invalidate(entry)).await,
        };
        conclude(activity, reach, outcome);
    }
}

async fn call(kind: Kind, keys: &[Key], ticket: Ticket) -> Many {
    let row = match kind {
        Kind::Batch => return find_many(keys, ticket).await,
        Kind::Single => find(keys[0], ticket).await?,
        Kind::Refresh => refresh(find(keys[0], ticket)).await?,
    };
    Ok(row.map(|row| (keys[0].id, row)).into_iter().collect())
}

fn answer(rows: &Many, key: Key) -> Answer {
    match rows.as_ref().map(|rows| rows.get(&key.id)) {
        Ok(Some(row)) if row.is_intact() => Answer::Value(row.stamp),
        Ok(Some(row)) => Answer::Mangled(row.stamp),
        Ok(None) => Answer::Absent(origin().version(key)),
        Err(Failure(call)) => Answer::Error(*call),
    }
}

fn conclude(invalidation: Activity, reach: Reach, outcome: Option<Result<(), Error>>) {
    match outcome {
        Some(Ok(())) => invalidation.record(Event::Invalidated(reach)),
        Some(Err(error)) if !error.is_queued() => panic!("invalidating {reach:?}: {error}"),
        _ => watchdog::await_landing(reach, invalidation),
    }
}
