//! The attribute on a SQLite repository, in front of a real Redis.

use std::path::Path;

use cache_runtime::{Cache, CacheScope, cached, invalidate, with_cache};
use serde::{Deserialize, Serialize};
use sqlx::sqlite::SqliteConnectOptions;
use sqlx::{Executor, Sqlite, SqlitePool};
use support::PATIENT;
use testbed::{Worker, eventually};

use crate::common::{Redis, callers, stats};

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct User {
    id: i64,
    name: String,
}

fn user(name: &str) -> Option<User> {
    Some(User { id: 1, name: name.into() })
}

#[derive(Clone)]
struct Users {
    db: SqlitePool,
}

impl CacheScope for Users {}

impl Users {
    async fn open(directory: impl AsRef<Path>) -> Self {
        let file = SqliteConnectOptions::new().filename(directory.as_ref().join("users.db"));
        let file = file.create_if_missing(true).busy_timeout(PATIENT);
        Self { db: SqlitePool::connect_with(file).await.unwrap() }
    }

    async fn create(directory: impl AsRef<Path>) -> Self {
        let users = Self::open(directory).await;
        let schema = "CREATE TABLE users (id INTEGER PRIMARY KEY, name TEXT NOT NULL);
                      CREATE TABLE loads (id INTEGER);
                      INSERT INTO users VALUES (1, 'alice')";
        users.db.execute(schema).await.unwrap();
        users
    }

    #[cached(ttl = "5m", jitter = "1..5m", null_ttl = "5m", guard = "mutex")]
    async fn find(&self, id: i64) -> Result<Option<User>, sqlx::Error> {
        sqlx::query("INSERT INTO loads VALUES (?)").bind(id).execute(&self.db).await?;
        let query = sqlx::query_scalar("SELECT name FROM users WHERE id = ?").bind(id);
        Ok(query.fetch_optional(&self.db).await?.map(|name| User { id, name }))
    }

    /// By every process.
    async fn loads(&self) -> i64 {
        sqlx::query_scalar("SELECT count(*) FROM loads").fetch_one(&self.db).await.unwrap()
    }

    async fn find_at_once(&self, cache: &Cache, id: i64, count: usize) -> Vec<Option<User>> {
        let call = || {
            let users = self.clone();
            with_cache(cache, async move { users.find(id).await.unwrap() })
        };
        callers(count, call).join_all().await
    }
}

#[tokio::test]
async fn four_processes_of_250_callers_cost_one_load() {
    if let Some(mut parent) = Worker::parent() {
        let (users, cache) =
            (Users::open(parent.role()).await, support::connect(parent.url()).await);
        parent.send("ready");
        parent.recv().await;
        let (found, ()) = tokio::join!(users.find_at_once(&cache, 1, 250), async {
            let missed = async || cache.stats().iter().any(|(_, counted)| counted.misses == 250);
            eventually("every caller to miss", missed).await;
            parent.send("missed");
        });
        return parent.send(found.iter().filter(|found| **found == user("alice")).count());
    }
    let server = testbed::Server::start();
    let users = Users::create(server.dir()).await;
    let mut workers =
        [(); 4].map(|()| Worker::spawn(server.dir().to_str().unwrap(), &server.url()));
    for worker in &mut workers {
        assert_eq!(worker.recv().await, "ready");
    }

    // The load cannot end before every caller has come for the key.
    let lock = users.db.begin_with("BEGIN IMMEDIATE").await.unwrap();
    workers.iter_mut().for_each(|worker| worker.send("go"));
    for worker in &mut workers {
        assert_eq!(worker.recv().await, "missed");
    }
    lock.rollback().await.unwrap();

    for worker in &mut workers {
        assert_eq!(worker.recv().await, "250");
    }
    assert_eq!(users.loads().await, 1);
}

#[tokio::test]
async fn ten_thousand_calls_for_a_missing_id_cost_one_load() {
    let redis = Redis::start().await;
    let users = Users::create(redis.server.dir()).await;
    for _ in 0..20 {
        assert!(users.find_at_once(&redis.cache, 404, 500).await.iter().all(Option::is_none));
    }
    assert_eq!(users.loads().await, 1);
}

#[tokio::test]
async fn an_update_shows_once_it_is_invalidated() {
    let redis = Redis::start().await;
    let users = Users::create(redis.server.dir()).await;
    let find = async || redis.run(users.find(1)).await.unwrap();
    assert_eq!(find().await, user("alice"));
    users.db.execute("UPDATE users SET name = 'bob'").await.unwrap();
    assert_eq!(find().await, user("alice"));
    redis.run(invalidate(users.find(1))).await.unwrap();
    assert_eq!((hits!(find()), users.loads().await), (user("bob"), 2));
}

#[tokio::test]
async fn a_database_error_reaches_the_caller_and_leaves_nothing_in_redis() {
    let redis = Redis::start().await;
    let users = Users::open(redis.server.dir()).await;
    assert!(matches!(redis.run(users.find(1)).await, Err(sqlx::Error::Database(_))));
    assert_eq!(redis.server.keys("*"), [""; 0]);
}

#[cached(name = "name", ttl = "5m", skip(db))]
async fn name(db: impl Executor<'_, Database = Sqlite>, id: i64) -> sqlx::Result<String> {
    sqlx::query_scalar("SELECT name FROM users WHERE id = ?").bind(id).fetch_one(db).await
}

#[cached(name = "name", ttl = "5m", skip(db))]
async fn name_by<'e, E: Executor<'e, Database = Sqlite>>(db: E, id: i64) -> sqlx::Result<String> {
    name(db, id).await
}

#[tokio::test]
async fn a_pool_and_a_connection_share_an_entry() {
    let redis = Redis::start().await;
    let db = Users::create(redis.server.dir()).await.db;
    let calls = with_cache(&redis.cache, async move {
        let mut connection = db.acquire().await.unwrap();
        assert_eq!(name(&db, 1).await.unwrap(), "alice");
        assert_eq!(name(&mut *connection, 1).await.unwrap(), "alice");
        assert_eq!(name_by(&mut *connection, 1).await.unwrap(), "alice");
    });
    tokio::spawn(calls).await.unwrap();
    assert_eq!(redis.server.keys("*"), ["cache:name:1"]);
    assert_eq!(stats(&redis.cache, "name").loads, 1);
}
