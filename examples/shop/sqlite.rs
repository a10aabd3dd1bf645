//! The catalog in SQLite, with the cache in front of it.

use std::path::Path;

use async_trait::async_trait;
use cache_runtime::{Bloom, CacheScope, KeptBuilt, cached, in_transaction, invalidates};
use futures_util::StreamExt;
use sqlx::sqlite::{SqliteConnectOptions, SqliteJournalMode, SqliteRow};
use sqlx::{Executor, FromRow, Result, Row, SqlitePool, SqliteTransaction};

use crate::catalog::{Catalog, NewProduct, Product};

/// Turns away made-up ids before they reach the database.
pub static PRODUCT_IDS: Bloom = Bloom::new("product-ids", 100_000, 0.001);

pub struct SqliteCatalog {
    db: SqlitePool,
}

impl CacheScope for SqliteCatalog {} // there is one shop, so keys need no tenant

#[async_trait]
impl Catalog for SqliteCatalog {
    #[cached(
        name = "product",
        ttl = "5m",
        jitter = "1m",
        null_ttl = "30s",
        tags("catalog"),
        bloom = PRODUCT_IDS
    )]
    async fn find(&self, id: i64) -> Result<Option<Product>> {
        let query = sqlx::query_as("SELECT * FROM products WHERE id = ?").bind(id);
        query.fetch_optional(&self.db).await
    }

    // By way of the id, so that a product is cached once and a write has one entry to invalidate.
    async fn find_by_slug(&self, slug: &str) -> Result<Option<Product>> {
        let Some(id) = self.id_of(slug).await? else { return Ok(None) };
        self.find(id).await
    }

    // The same name shares the entries of `find`. The body gets only the ids that are not cached.
    #[cached(
        name = "product",
        ttl = "5m",
        jitter = "1m",
        null_ttl = "30s",
        tags("catalog"),
        bloom = PRODUCT_IDS,
        batch = ids,
        batch_key = |product| product.id
    )]
    async fn find_many(&self, ids: Vec<i64>) -> Result<Vec<Product>> {
        sqlx::query_as("SELECT * FROM products WHERE id IN (SELECT value FROM json_each(?))")
            .bind(serde_json::Value::from(ids).to_string())
            .fetch_all(&self.db)
            .await
    }

    // Either lookup may have cached the product's absence.
    #[invalidates(self.id_of(&new.slug), on_ok = |product| self.find(product.id))]
    async fn add(&self, new: NewProduct) -> Result<Product> {
        in_transaction(async {
            let mut tx = self.db.begin().await?;
            let id = sqlx::query("INSERT INTO products (slug, cents, stock) VALUES (?, ?, ?)")
                .bind(&new.slug)
                .bind(new.cents)
                .bind(new.stock)
                .execute(&mut *tx)
                .await?
                .last_insert_rowid();
            // Noted now and sent after the commit. Were this line below the commit, a client that
            // hung up could skip it, and the filter would turn the product away.
            PRODUCT_IDS.insert(&id).await.expect("an i64 serializes, and nothing is sent yet");
            tx.commit().await?;
            Ok(Product { id, slug: new.slug, cents: new.cents, stock: new.stock })
        })
        .await
    }

    // `in_transaction` holds the invalidation of `take_stock` back until after the commit.
    async fn order(&self, id: i64, quantity: u32) -> Result<Option<i64>> {
        in_transaction(async {
            let mut tx = self.db.begin().await?;
            if !self.take_stock(&mut tx, id, quantity).await? {
                return Ok(None);
            }
            let order = sqlx::query("INSERT INTO orders (product, quantity) VALUES (?, ?)");
            let order = order.bind(id).bind(quantity).execute(&mut *tx).await?;
            tx.commit().await?;
            Ok(Some(order.last_insert_rowid()))
        })
        .await
    }

    // Not worth a query while Redis is out, or while the database is slow or failing.
    #[cached(
        name = "banner",
        ttl = "30s",
        guard = "early",
        tags("catalog"),
        on_outage = "fallback",
        load_timeout = "2s",
        breaker = true,
        fallback = |_why| Ok("Welcome to the shop".to_owned())
    )]
    async fn banner(&self) -> Result<String> {
        let bestseller = "SELECT slug FROM products LEFT JOIN orders ON product = products.id
                          GROUP BY products.id ORDER BY total(quantity) DESC, products.id LIMIT 1";
        let slug: String = sqlx::query_scalar(bestseller).fetch_one(&self.db).await?;
        Ok(format!("Our bestseller: the {slug}"))
    }
}

impl SqliteCatalog {
    pub async fn create(path: &Path) -> Result<Self> {
        let options = SqliteConnectOptions::new().filename(path).create_if_missing(true);
        let db = SqlitePool::connect_with(options.journal_mode(SqliteJournalMode::Wal)).await?;
        db.execute(include_str!("schema.sql")).await?;
        Ok(Self { db })
    }

    /// Every process may call this: one of them rebuilds the filter when it is missing or old.
    pub fn keep_filter_built(&self) -> KeptBuilt {
        let db = self.db.clone();
        // This stream owns a handle to the pool, where `query(..).fetch(&db)` would borrow one.
        PRODUCT_IDS.keep_built(move || {
            db.fetch("SELECT id FROM products").map(|row| row?.try_get::<i64, _>("id"))
        })
    }

    #[cached(name = "slug", ttl = "1h", jitter = "10m", null_ttl = "30s", tags("catalog"))]
    async fn id_of(&self, slug: &str) -> Result<Option<i64>> {
        let query = sqlx::query_scalar("SELECT id FROM products WHERE slug = ?").bind(slug);
        query.fetch_optional(&self.db).await
    }

    #[invalidates(self.find(id))]
    async fn take_stock(
        &self,
        tx: &mut SqliteTransaction<'_>,
        id: i64,
        count: u32,
    ) -> Result<bool> {
        let take =
            sqlx::query("UPDATE products SET stock = stock - ?2 WHERE id = ?1 AND stock >= ?2");
        Ok(take.bind(id).bind(count).execute(&mut **tx).await?.rows_affected() == 1)
    }
}

impl FromRow<'_, SqliteRow> for Product {
    fn from_row(row: &SqliteRow) -> Result<Self> {
        let (id, slug, cents, stock) = FromRow::from_row(row)?;
        Ok(Self { id, slug, cents, stock })
    }
}
