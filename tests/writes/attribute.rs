//! `#[invalidates]`.

use std::rc::Rc;
use std::time::{Duration, Instant};

use cache_runtime::{EntryState, inspect, invalidates};
use support::{Failure, Origin, Row};
use testbed::eventually;

use crate::guards::Guard::Mutex;
use crate::guards::rows;
use crate::world::{Found, World, in_both_worlds, version};

in_both_worlds!(
    entries_go_after_the_body_under_the_keys_from_before_it,
    calls_batches_and_tags_go_together,
    on_ok_names_entries_from_the_result,
    a_write_that_may_yet_land_is_invalidated_twice,
    a_write_that_succeeded_is_invalidated_once,
    a_write_reads_its_own_changes,
);

#[derive(Debug, Clone, Copy)]
enum Ending {
    Error,
    ErrorThatIsNotSend,
    Panic,
    Cancellation,
}

/// Each of these writes is a query, which a gate can hold or fail.
trait Writes {
    async fn touch(&self, id: i64) -> Found;
    async fn touch_locally(&self, id: i64) -> Result<Option<Row>, Rc<Failure>>;
    async fn touch_several(&self, id: i64, ids: Vec<i64>, tagged: i64);
    async fn create(&self, id: i64) -> Found;
}

impl Writes for Origin {
    #[invalidates(Mutex.one(self, id))]
    async fn touch(&self, mut id: i64) -> Found {
        id += 100;
        self.row(id).await
    }

    #[invalidates(Mutex.one(self, id))]
    async fn touch_locally(&self, id: i64) -> Result<Option<Row>, Rc<Failure>> {
        self.row(id).await.map_err(Rc::new)
    }

    #[invalidates(Mutex.one(self, id), Mutex.many(self, &ids), tag("row:{tagged}"))]
    async fn touch_several(&self, id: i64, ids: Vec<i64>, tagged: i64) {
        drop(ids);
    }

    #[invalidates(on_ok = |row| (Mutex.one(self, -row.id), tag("row:{id}")))]
    async fn create(&self, id: i64) -> Found {
        self.row(id).await
    }
}

async fn entries_go_after_the_body_under_the_keys_from_before_it(world: World) {
    let origin = &world.origin;
    let mut gate = origin.gate();
    let (written, ()) = tokio::join!(origin.touch(1), async {
        gate.reached().await;
        assert_eq!(Mutex.one(&world.elsewhere, 1).await, version(1, 1));
        origin.update(1);
        gate.answer();
    });
    assert_eq!(written, version(101, 1));
    assert_eq!(Mutex.one(&world.elsewhere, 1).await, version(1, 2));
}

async fn calls_batches_and_tags_go_together(world: World) {
    let ids = [1, 2, 3, 4, 5];
    Mutex.many(&world.origin, &ids).await.unwrap();
    world.origin.touch_several(1, vec![2, 3], 5).await;
    Mutex.many(&world.elsewhere, &ids).await.unwrap();
    assert_eq!(world.origin.queries()[1..], [[1, 2, 3, 5]]);
}

async fn on_ok_names_entries_from_the_result(world: World) {
    let origin = &world.origin;
    let read = || Mutex.many(&world.elsewhere, &[1, -1]);
    assert_eq!(read().await, rows([(1, 1)]));
    origin.update(1);
    origin.update(-1);

    origin.gate().fail();
    assert_eq!(origin.create(1).await, Err(Failure(2)));
    assert_eq!(origin.create(0).await, Ok(None));
    assert_eq!(read().await, rows([(1, 1)]));
    assert_eq!(origin.create(1).await, version(1, 2));
    assert_eq!(read().await, rows([(1, 2), (-1, 1)]));
}

async fn end_badly(origin: &Origin, id: i64, ending: Ending) {
    let mut gate = origin.gate();
    let writer = origin.clone();
    let write = tokio::spawn(async move {
        match ending {
            Ending::ErrorThatIsNotSend => writer.touch_locally(id).await.is_ok(),
            _ => writer.touch(id).await.is_ok(),
        }
    });
    gate.reached().await;
    match ending {
        Ending::Error | Ending::ErrorThatIsNotSend => gate.fail(),
        Ending::Panic => gate.panic(),
        Ending::Cancellation => write.abort(),
    }
    assert!(!write.await.unwrap_or(false));
}

async fn a_write_that_may_yet_land_is_invalidated_twice(world: World) {
    use Ending::*;
    let origin = &world.origin;
    let mut seen_before_the_repeat = Vec::new();
    for (id, ending) in (1..).zip([Error, ErrorThatIsNotSend, Panic, Cancellation]) {
        world.outdate(Mutex, id, Duration::ZERO).await;
        let start = Instant::now();
        end_badly(origin, id, ending).await;
        assert_eq!(Mutex.one(origin, id).await, version(id, 2), "{ending:?}");
        eventually("a refill", async || {
            Mutex.one(origin, id).await.unwrap();
            inspect(Mutex.one(origin, id)).await.is_ok_and(|entry| entry.state == EntryState::Fresh)
        })
        .await;
        // The write lands only now. A machine that took this long has missed the repeat.
        if start.elapsed() < Duration::from_secs(2) {
            seen_before_the_repeat.push((origin.update(id), start));
        }
    }
    assert!(!seen_before_the_repeat.is_empty());
    for (row, start) in seen_before_the_repeat {
        let repeated = async || Mutex.one(&world.elsewhere, row.id).await == Ok(Some(row));
        eventually("the repeat", repeated).await;
        assert!(start.elapsed() >= Duration::from_secs(2));
    }
}

async fn a_write_that_succeeded_is_invalidated_once(world: World) {
    world.origin.touch(1).await.unwrap();
    Mutex.one(&world.origin, 1).await.unwrap();
    world.origin.cache.shutdown().await.unwrap();
    assert_eq!(world.entry(Mutex, 1).await.state, EntryState::Fresh);
}

/// Changes three rows, and names the first by its call and the second by its tag.
#[invalidates(Mutex.one(origin, 1), tag("row:2"))]
async fn update_and_read(origin: &Origin) -> [Found; 3] {
    for id in 1..=3 {
        origin.update(id);
    }
    [Mutex.one(origin, 1).await, Mutex.one(origin, 2).await, Mutex.one(origin, 3).await]
}

async fn a_write_reads_its_own_changes(world: World) {
    let origin = &world.origin;
    Mutex.many(origin, &[1, 2, 3]).await.unwrap();
    let seen = cache_runtime::with_cache(&origin.cache, update_and_read(origin)).await;
    assert_eq!(seen, [version(1, 2), version(2, 2), version(3, 1)]);
}
