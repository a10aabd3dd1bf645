//! What one attribute saves a database: `cargo run --example quickstart`.
//!
//! It needs nothing installed. With `REDIS_URL=redis://127.0.0.1:6379` it uses that Redis instead
//! of the embedded store, and touches only keys that start with `quickstart:`.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use anyhow::{Result, ensure};
use cache_runtime::{Cache, CacheScope, cached, invalidates};
use futures_util::future::try_join_all;
use serde::{Deserialize, Serialize};
use sqlx::SqlitePool;

#[derive(Debug, Serialize, Deserialize)]
struct User {
    name: String,
}

struct Users {
    db: SqlitePool,
    queries: AtomicU32,
}

impl CacheScope for Users {} // every `Users` reads the same data

impl Users {
    #[cached(name = "user", ttl = "5m", jitter = "1..5m", null_ttl = "5m", guard = "mutex")]
    async fn find(&self, id: i64) -> Result<Option<User>, sqlx::Error> {
        self.queries.fetch_add(1, Relaxed);
        let query = sqlx::query_scalar("SELECT name FROM users WHERE id = ?").bind(id);
        Ok(query.fetch_optional(&self.db).await?.map(|name| User { name }))
    }

    #[invalidates(self.find(id))]
    async fn rename(&self, id: i64, name: &str) -> Result<(), sqlx::Error> {
        self.queries.fetch_add(1, Relaxed);
        let query = sqlx::query("UPDATE users SET name = ? WHERE id = ?").bind(name).bind(id);
        query.execute(&self.db).await.map(drop)
    }
}

#[tokio::main]
async fn main() -> Result<()> {
    let url = std::env::var("REDIS_URL").unwrap_or_else(|_| "memory://".into());
    let cache = Cache::builder().prefix("quickstart").connect(url).await?;
    cache.install()?;

    // A service would carry on without Redis, but then there would be nothing to show.
    let health = cache.health().await;
    ensure!(health.reachable, "no Redis answers at REDIS_URL: start one, or unset it");

    tour(&cache).await?;
    Ok(())
}

/// Prints each step, and returns the database queries that each cost.
async fn tour(cache: &Cache) -> Result<Vec<u32>> {
    let db = SqlitePool::connect("sqlite::memory:").await?;
    let schema = "CREATE TABLE users (id INTEGER PRIMARY KEY, name TEXT NOT NULL);
                  INSERT INTO users VALUES (1, 'Ada'), (2, 'Grace')";
    sqlx::raw_sql(schema).execute(&db).await?;
    cache.clear("user").await?; // the database is new, but Redis may remember the last run
    let users = Users { db, queries: AtomicU32::new(0) };

    println!("{:<18}{:<25}{:>7}  result", "step", "call", "queries");
    let mut costs = Vec::new();
    let mut show = |step: &str, call: &str, result: &dyn std::fmt::Debug| {
        let queries = users.queries.swap(0, Relaxed);
        println!("{step:<18}{call:<25}{queries:>7}  {result:?}");
        costs.push(queries);
    };

    show("a miss", "find(1)", &users.find(1).await?);
    show("a hit", "find(1)", &users.find(1).await?);

    show("a missing row", "find(404)", &users.find(404).await?);
    show("a cached absence", "find(404)", &users.find(404).await?);

    let crowd = try_join_all((0..1000).map(|_| users.find(2))).await?;
    show("a stampede", "find(2), 1,000 at once", &crowd[999]);

    show("an invalidation", "rename(1, \"Lovelace\")", &users.rename(1, "Lovelace").await?);
    show("the new value", "find(1)", &users.find(1).await?);
    show("a hit again", "find(1)", &users.find(1).await?);
    Ok(costs)
}

#[tokio::test]
async fn a_second_run_on_the_same_store_costs_the_same() {
    let redis = testbed::Server::start();
    for cache in [Cache::memory(), support::connect(&redis.url()).await] {
        for _ in 0..2 {
            let costs = cache_runtime::with_cache(&cache, tour(&cache)).await.unwrap();
            assert_eq!(costs, [1, 0, 1, 0, 1, 1, 1, 0], "{cache:?}");
        }
    }
}
