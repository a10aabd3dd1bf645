//! Writes in real SQLite transactions.

use std::time::{Duration, Instant};

use cache_runtime::{
    Cache, CacheScope, EntryState, cached, in_transaction, inspect, invalidates, put, refresh,
};
use sqlx::sqlite::{SqliteConnectOptions, SqliteJournalMode, SqliteSynchronous};
use sqlx::{Sqlite, SqliteExecutor, SqlitePool, Transaction};
use tempfile::TempDir;
use testbed::eventually;
use tokio::sync::oneshot;

use crate::world::{World, in_both_worlds};

in_both_worlds!(
    a_rollback_stores_nothing,
    a_refill_before_the_commit_leaves_nothing_stale,
    put_and_refresh_store_nothing_uncommitted,
    a_transaction_that_is_cut_short_still_invalidates,
    a_function_handed_a_transaction_invalidates_again,
);

#[derive(Clone)]
struct Users {
    pool: SqlitePool,
    cache: Cache,
}

impl CacheScope for Users {
    fn cache(&self) -> Option<&Cache> {
        Some(&self.cache)
    }
}

impl Users {
    /// Users 1 to 50 are all called Ada.
    async fn open(world: &World) -> (Self, TempDir) {
        let dir = TempDir::new().unwrap();
        let options = SqliteConnectOptions::new()
            .filename(dir.path().join("users.db"))
            .create_if_missing(true)
            .journal_mode(SqliteJournalMode::Wal)
            .synchronous(SqliteSynchronous::Off);
        let pool = SqlitePool::connect_with(options).await.unwrap();
        let create = "CREATE TABLE users AS
            WITH RECURSIVE ids(id) AS (SELECT 1 UNION SELECT id + 1 FROM ids WHERE id < 50)
            SELECT id, 'Ada' AS name FROM ids";
        sqlx::query(create).execute(&pool).await.unwrap();
        (Self { pool, cache: world.origin.cache.clone() }, dir)
    }

    #[cached(name = "user", ttl = "10m", tags("users"), skip(db))]
    async fn name(&self, db: impl SqliteExecutor<'_>, id: i64) -> sqlx::Result<String> {
        sqlx::query_scalar("SELECT name FROM users WHERE id = ?").bind(id).fetch_one(db).await
    }

    #[invalidates(self.name(&self.pool, id))]
    async fn rename(&self, tx: &mut Transaction<'_, Sqlite>, id: i64) -> sqlx::Result<()> {
        let update = sqlx::query("UPDATE users SET name = 'Grace' WHERE id = ?");
        update.bind(id).execute(&mut **tx).await.map(drop)
    }

    /// As another request would: in a task of its own, outside any transaction.
    async fn read(&self, id: i64) -> String {
        let users = self.clone();
        tokio::spawn(async move { users.name(&users.pool, id).await.unwrap() }).await.unwrap()
    }

    async fn state(&self, id: i64) -> EntryState {
        inspect(self.name(&self.pool, id)).await.unwrap().state
    }
}

async fn a_rollback_stores_nothing(world: World) {
    let (users, _dir) = Users::open(&world).await;
    users.read(1).await;
    in_transaction(async {
        let mut tx = users.pool.begin().await.unwrap();
        for id in [1, 2] {
            users.rename(&mut tx, id).await.unwrap();
            assert_eq!(users.name(&mut *tx, id).await.unwrap(), "Grace");
        }
        assert_eq!(users.state(2).await, EntryState::Missing);
        assert_eq!(users.read(1).await, "Ada");
        tx.rollback().await.unwrap();
    })
    .await;
    assert_eq!([users.read(1).await, users.read(2).await], ["Ada"; 2]);
}

async fn a_refill_before_the_commit_leaves_nothing_stale(world: World) {
    let (users, _dir) = Users::open(&world).await;
    for (id, tag) in [(1, None), (2, Some("users"))] {
        in_transaction(async {
            let mut tx = users.pool.begin().await.unwrap();
            // An inner one leaves its invalidations to the outer.
            in_transaction(users.rename(&mut tx, id)).await.unwrap();
            if let Some(tag) = tag {
                users.cache.invalidate_tag(tag).await.unwrap();
            }
            assert_eq!([users.read(id).await, users.read(9).await], ["Ada"; 2]);
            assert_eq!(users.state(id).await, EntryState::Fresh);
            tx.commit().await.unwrap();
        })
        .await;
        assert_eq!(users.read(id).await, "Grace");
        assert_eq!(users.state(9).await == EntryState::Invalid, tag.is_some());
    }
}

async fn put_and_refresh_store_nothing_uncommitted(world: World) {
    let (users, _dir) = Users::open(&world).await;
    assert_eq!([users.read(1).await, users.read(2).await], ["Ada"; 2]);
    in_transaction(async {
        let mut tx = users.pool.begin().await.unwrap();
        sqlx::query("UPDATE users SET name = 'Grace'").execute(&mut *tx).await.unwrap();
        put(users.name(&users.pool, 1), &String::from("Grace")).await.unwrap();
        assert_eq!(refresh(users.name(&mut *tx, 2)).await.unwrap(), "Grace");
        assert_eq!([users.read(1).await, users.read(2).await], ["Ada"; 2]);
        tx.commit().await.unwrap();
    })
    .await;
    assert_eq!([users.read(1).await, users.read(2).await], ["Grace"; 2]);
}

async fn a_transaction_that_is_cut_short_still_invalidates(world: World) {
    let (users, _dir) = Users::open(&world).await;
    users.read(1).await;
    let (commit, committed) = oneshot::channel();
    let write = in_transaction(async {
        let mut tx = users.pool.begin().await.unwrap();
        users.rename(&mut tx, 1).await.unwrap();
        commit.send(tx.commit().await).unwrap();
        std::future::pending().await
    });
    tokio::select! {
        () = write => {}
        committed = committed => committed.unwrap().unwrap(),
    }
    assert_eq!(users.read(1).await, "Grace");
}

async fn a_function_handed_a_transaction_invalidates_again(world: World) {
    let (users, _dir) = Users::open(&world).await;
    for id in 1..=50 {
        let start = Instant::now();
        let mut tx = users.pool.begin().await.unwrap();
        users.rename(&mut tx, id).await.unwrap();
        assert_eq!(users.read(id).await, "Ada");
        tx.commit().await.unwrap();
        // The repeat covers only a commit that comes within two seconds.
        if start.elapsed() < Duration::from_secs(2) {
            return eventually("the repeat", async || users.read(id).await == "Grace").await;
        }
    }
    panic!("no commit was in time");
}
