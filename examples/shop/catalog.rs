//! What the routes need from storage. Nothing here knows of a cache.

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use sqlx::Result;

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Product {
    pub id: i64,
    pub slug: String,
    pub cents: u32,
    pub stock: u32,
}

#[derive(Debug, Deserialize)]
pub struct NewProduct {
    pub slug: String,
    pub cents: u32,
    pub stock: u32,
}

#[async_trait]
pub trait Catalog: Send + Sync {
    async fn find(&self, id: i64) -> Result<Option<Product>>;

    async fn find_by_slug(&self, slug: &str) -> Result<Option<Product>>;

    /// Leaves out the ids that do not exist.
    async fn find_many(&self, ids: Vec<i64>) -> Result<Vec<Product>>;

    async fn add(&self, new: NewProduct) -> Result<Product>;

    /// Returns the order's number, or `None` if there is not that much in stock.
    async fn order(&self, id: i64, quantity: u32) -> Result<Option<i64>>;

    /// A line for the top of every page, which the shop can do without.
    async fn banner(&self) -> Result<String>;
}
