use std::rc::Rc;

use cache_runtime::{CacheScope, cached};

pub struct Pool;
impl CacheScope for Pool {}

#[cached(ttl = "5m", guard = "logical", skip(pool))]
pub async fn owned(pool: Pool) -> u32 { let _ = pool; 1 } //~

#[cached(ttl = "5m", guard = "logical", skip(pool))]
pub async fn borrowed(pool: &Pool) -> u32 { let _ = pool; 1 } //~

#[cached(ttl = "5m", guard = "logical", skip(pool))]
pub async fn mutable(pool: &mut Pool) -> u32 { let _ = pool; 1 } //~

#[cached(ttl = "5m", guard = "logical", skip(pool))]
pub async fn optional(pool: Option<&Pool>) -> u32 { pool.map_or(0, |_| 1) } //~

#[cached(ttl = "5m", guard = "logical", skip(count))]
pub async fn not_send(count: Rc<u32>) -> u32 { *count } //~

#[cached(ttl = "5m", guard = "logical", skip(name))]
pub async fn anonymous(name: impl ToString) -> String { name.to_string() } //~

impl Pool {
    #[cached(ttl = "5m", guard = "logical")]
    pub async fn receiver(&self) -> u32 { 1 } //~
}

fn main() {}
