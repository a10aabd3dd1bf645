//! An invalidation wins: each way to invalidate, against each kind of load in flight.
//!
//! A gate holds a load that has read version 1. The row becomes version 2 and is invalidated, and
//! from then on nobody may get version 1.

use cache_runtime::{EntryState, invalidate, invalidate_all, invalidates, put, refresh};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use support::{Origin, Row};

use crate::guards::{Guard, plain, rows};
use crate::world::{AGEING, EXPIRED, Found, World, in_both_worlds, unblocked, version, waiting};

#[derive(Debug, Clone, Copy, PartialEq)]
enum Way {
    Call,
    BatchCall,
    Attribute,
    Key,
    Tag,
    Clear,
    Put,
    Refresh,
    Del,
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Load {
    Foreground(Guard),
    Batch(Guard),
    /// Of an entry that is there and due: inline under `early`, in the background under `logical`.
    Reload(Guard),
    BatchReload(Guard),
    /// By an explicit `refresh`.
    Refresh,
    Untagged,
}

const LOADS: [Load; 17] = [
    Load::Foreground(Guard::None),
    Load::Foreground(Guard::Local),
    Load::Foreground(Guard::Mutex),
    Load::Foreground(Guard::Early),
    Load::Foreground(Guard::Logical),
    Load::Foreground(Guard::Unstored),
    Load::Batch(Guard::None),
    Load::Batch(Guard::Local),
    Load::Batch(Guard::Mutex),
    Load::Batch(Guard::Unstored),
    Load::Reload(Guard::Early),
    Load::Reload(Guard::Logical),
    Load::Reload(Guard::Stale),
    Load::BatchReload(Guard::Early),
    Load::BatchReload(Guard::Logical),
    Load::Refresh,
    Load::Untagged,
];

impl Load {
    fn guard(self) -> Guard {
        match self {
            Self::Foreground(guard) | Self::Batch(guard) => guard,
            Self::Reload(guard) | Self::BatchReload(guard) => guard,
            Self::Refresh | Self::Untagged => Guard::Mutex,
        }
    }

    fn one(self, origin: &Origin, id: i64) -> BoxFuture<'static, Found> {
        match self {
            Self::Untagged => plain(origin.clone(), id).boxed(),
            _ => self.guard().one(origin, id),
        }
    }

    /// The call of a reader, which shares a flight with the held load if anything does.
    fn read(self, origin: &Origin, id: i64) -> BoxFuture<'static, Found> {
        let batch = |guard: Guard, ids: &[i64]| {
            guard.many(origin, ids).map(move |rows| Ok(rows?.remove(&id))).boxed()
        };
        match self {
            // With a second id, a later caller would rightly wait for that one.
            Self::Batch(guard) => batch(guard, &[id]),
            Self::BatchReload(guard) => batch(guard, &[id + 1000, id]),
            _ => self.one(origin, id),
        }
    }

    /// Prepares the entry, and returns the call that will load it.
    async fn prepare(self, world: &World, id: i64) -> BoxFuture<'static, Found> {
        if let Self::Reload(guard) | Self::BatchReload(guard) = self {
            self.read(&world.origin, id).await.unwrap();
            world.pass(if guard == Guard::Early { AGEING } else { EXPIRED }).await;
        }
        let call = self.read(&world.origin, id);
        if self == Self::Refresh { refresh(call).boxed() } else { call }
    }
}

#[invalidates(load.one(origin, id))]
async fn write(origin: &Origin, load: Load, id: i64) {}

impl Way {
    async fn invalidate(self, world: &World, origin: &Origin, load: Load, id: i64) {
        let (cache, call) = (&origin.cache, load.one(origin, id));
        match self {
            Self::Call => invalidate(call).await.unwrap(),
            Self::BatchCall => invalidate_all([load.guard().many(origin, &[id])]).await.unwrap(),
            Self::Attribute => write(origin, load, id).await,
            Self::Key => cache.invalidate_key("row", &(id,)).await.unwrap(),
            Self::Tag => cache.invalidate_tag(format!("row:{id}")).await.unwrap(),
            Self::Clear => cache.clear("row").await.unwrap(),
            Self::Put => put(call, &Row { id, version: 2 }).await.unwrap(),
            Self::Refresh => assert_eq!(unblocked(refresh(call)).await, version(id, 2)),
            Self::Del => world.server().run(&["DEL", &format!("cache:row:{id}")]),
        }
    }
}

/// What happens between the invalidation and the end of the old load.
#[derive(Debug, Clone, Copy, PartialEq)]
enum Meanwhile {
    Nothing,
    /// Callers arrive and finish.
    Callers,
    /// A caller arrives, and its load ends after the old one.
    SlowerLoad,
    /// The old load fails, which is when a stale copy would be served.
    Failure,
}

async fn race(world: &World, way: Way, by: &Origin, load: Load, meanwhile: Meanwhile, id: i64) {
    let case = format!("{way:?} against {load:?}, with {meanwhile:?}");
    let readers = [&world.origin, &world.elsewhere];
    let call = load.prepare(world, id).await;
    let mut gate = world.origin.gate();
    let old = tokio::spawn(call);
    gate.reached().await;
    world.origin.update(id);
    way.invalidate(world, by, load, id).await;

    let mut slower = None;
    match meanwhile {
        Meanwhile::Callers => {
            // Each in turn is the first to arrive.
            for reader in readers.iter().cycle().skip(id as usize / 4 % 2).take(2) {
                assert_eq!(unblocked(load.read(reader, id)).await, version(id, 2), "{case}");
            }
        }
        Meanwhile::SlowerLoad if !matches!(way, Way::Put | Way::Refresh) => {
            let mut gate = world.origin.gate();
            let caller = tokio::spawn(load.read(&world.origin, id));
            gate.reached().await;
            slower = Some((gate, caller));
        }
        _ => {}
    }
    if meanwhile == Meanwhile::Failure {
        gate.fail()
    } else {
        gate.answer()
    }
    let old = old.await.unwrap();
    // A `logical` caller had its answer before all this.
    if meanwhile == Meanwhile::Failure && load.guard() != Guard::Logical {
        assert_ne!(old, version(id, 1), "{case}");
    }
    world.refreshes_end().await;
    if let Some((gate, caller)) = slower {
        let state = cache_runtime::inspect(load.one(&world.origin, id)).await.unwrap().state;
        assert_eq!(state, EntryState::Missing, "{case}");
        gate.answer();
        assert_eq!(caller.await.unwrap(), version(id, 2), "{case}");
    }
    for reader in readers {
        assert_eq!(load.read(reader, id).await, version(id, 2), "{case}");
    }
}

async fn wins_every_race(world: World, way: Way) {
    let mut id = 0;
    for load in LOADS.into_iter().filter(|load| (way, *load) != (Way::Tag, Load::Untagged)) {
        for by in [&world.origin, &world.elsewhere] {
            use Meanwhile::*;
            for meanwhile in [Nothing, Callers, SlowerLoad, Failure] {
                id += 1;
                race(&world, way, by, load, meanwhile, id).await;
            }
        }
        // Keeps `pass` quick.
        world.origin.cache.clear("row").await.unwrap();
    }
}

macro_rules! ways {
    ($($name:ident: $way:ident,)*) => {$(
        async fn $name(world: World) {
            wins_every_race(world, Way::$way).await;
        }
        in_both_worlds!($name);
    )*};
}

ways! {
    invalidate_wins: Call,
    invalidating_a_batch_wins: BatchCall,
    the_attribute_wins: Attribute,
    invalidate_key_wins: Key,
    invalidate_tag_wins: Tag,
    clear_wins: Clear,
    put_wins: Put,
    refresh_wins: Refresh,
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_plain_del_wins() {
    wins_every_race(World::redis().await, Way::Del).await;
}

in_both_worlds!(
    no_stale_copy_is_left_behind,
    a_caller_who_joined_in_time_shares_the_load,
    a_batch_loses_only_the_id_that_was_invalidated,
);

async fn a_batch_loses_only_the_id_that_was_invalidated(world: World) {
    let origin = &world.origin;
    for (id, way) in [(10, Way::Call), (20, Way::Tag), (30, Way::Put)] {
        let mut gate = origin.gate();
        let old = tokio::spawn(Guard::Mutex.many(origin, &[id, id + 1]));
        gate.reached().await;
        origin.update(id);
        origin.update(id + 1);
        way.invalidate(&world, &world.elsewhere, Load::Batch(Guard::Mutex), id).await;
        let later = waiting(origin, Guard::Mutex.many(origin, &[id, id + 1])).await;
        gate.answer();
        assert_eq!(old.await.unwrap(), rows([(id, 1), (id + 1, 1)]));
        assert_eq!(later.await.unwrap(), rows([(id, 2), (id + 1, 1)]), "{way:?}");
    }
}

async fn no_stale_copy_is_left_behind(world: World) {
    let mut id = 0;
    for way in [Way::Call, Way::BatchCall, Way::Attribute, Way::Key, Way::Tag, Way::Clear] {
        for guard in [Guard::Stale, Guard::Logical] {
            id += 1;
            world.outdate(guard, id, EXPIRED).await;
            way.invalidate(&world, &world.elsewhere, Load::Reload(guard), id).await;
            world.origin.gate().fail();
            assert!(guard.one(&world.origin, id).await.is_err(), "{way:?} under {guard:?}");
        }
    }
}

async fn a_caller_who_joined_in_time_shares_the_load(world: World) {
    for (id, guard) in [(1, Guard::Mutex), (2, Guard::Unstored)] {
        let mut gate = world.origin.gate();
        let loader = tokio::spawn(guard.one(&world.origin, id));
        gate.reached().await;
        let joiner = waiting(&world.origin, guard.one(&world.origin, id)).await;
        gate.answer();
        assert_eq!([loader.await.unwrap(), joiner.await.unwrap()], [version(id, 1); 2]);
    }
    assert_eq!(world.origin.loads(), 2);
}

#[tokio::test]
async fn a_fill_in_transit_cannot_undo_an_invalidation() {
    let world = World::redis().await;
    let (proxy, origin) = world.proxied().await;
    let mut gate = origin.gate();
    let loader = tokio::spawn(plain(origin.clone(), 1));
    gate.reached().await;
    let fill = proxy.when_sent("version").hold();
    gate.answer();
    fill.sprung().await;
    origin.update(1);
    invalidate(plain(world.origin.clone(), 1)).await.unwrap();
    fill.release();
    assert_eq!(loader.await.unwrap(), version(1, 1));
    assert_eq!(plain(world.origin.clone(), 1).await, version(1, 2));
}
