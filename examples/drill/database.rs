//! A SQLite database that is as easy to overload as a real one.

use std::sync::Mutex;
use std::time::Duration;

use anyhow::Result;
use futures_util::stream::BoxStream;
use sqlx::SqlitePool;
use sqlx::sqlite::{SqliteConnectOptions, SqlitePoolOptions};
use tempfile::TempDir;
use tokio::time::{Instant, sleep, timeout};

pub const CONNECTIONS: u32 = 8;
/// The longest wait for a connection. A query that gets one always finishes, and fills its cache.
pub const POOL_TIMEOUT: Duration = Duration::from_secs(1);

pub struct Database {
    pool: SqlitePool,
    meter: Mutex<Meter>,
    _directory: TempDir,
}

#[derive(Default)]
struct Meter {
    cost: Duration,
    arrivals: Vec<Instant>,
}

impl Database {
    /// A table with the ids from 0 to below `rows`.
    pub async fn create(rows: i64) -> Result<Self> {
        let directory = tempfile::tempdir()?;
        let file = SqliteConnectOptions::new().filename(directory.path().join("drill.db"));
        let pool = SqlitePoolOptions::new()
            .min_connections(CONNECTIONS)
            .max_connections(CONNECTIONS)
            .test_before_acquire(false)
            .connect_with(file.create_if_missing(true))
            .await?;
        let fill = "CREATE TABLE items (id INTEGER PRIMARY KEY, name TEXT NOT NULL);
                    WITH ids (id) AS (SELECT 0 UNION ALL SELECT id + 1 FROM ids LIMIT ?)
                    INSERT INTO items SELECT id, 'item ' || id FROM ids";
        sqlx::query(fill).bind(rows).execute(&pool).await?;
        Ok(Self { pool, meter: Mutex::default(), _directory: directory })
    }

    /// From now on each query holds its connection for `cost`, as it would across a network and
    /// on a table of real size. Until then queries are free, so that caches warm up at once.
    pub fn start_metering(&self, cost: Duration) {
        *self.meter.lock().unwrap() = Meter { cost, arrivals: Vec::new() };
    }

    /// When each metered query was asked for, whether or not it then got a connection.
    pub fn arrivals(&self) -> Vec<Instant> {
        self.meter.lock().unwrap().arrivals.clone()
    }

    pub async fn find(&self, id: i64) -> Result<Option<String>> {
        let cost = {
            let mut meter = self.meter.lock().unwrap();
            meter.arrivals.push(Instant::now());
            meter.cost
        };
        let mut connection = timeout(POOL_TIMEOUT, self.pool.acquire()).await??;
        if !cost.is_zero() {
            sleep(cost).await;
        }
        let query = sqlx::query_scalar("SELECT name FROM items WHERE id = ?").bind(id);
        Ok(query.fetch_optional(&mut *connection).await?)
    }

    pub fn ids(&self) -> BoxStream<'_, sqlx::Result<i64>> {
        sqlx::query_scalar("SELECT id FROM items").fetch(&self.pool)
    }
}
