use std::collections::HashMap;

use cache_runtime::cached;

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Id;

#[cached(ttl = "5m", batch = ids)]
pub async fn no_batch_key(ids: Vec<u32>) -> Vec<u32> { ids } //~

#[cached(ttl = "5m", batch = ids, batch_key = |row| row)] //~
pub async fn batch_key_on_a_map(ids: Vec<u32>) -> HashMap<u32, u32> { ids.into_iter().zip(0..).collect() }

#[cached(ttl = "5m", batch = ids)]
pub async fn optional(ids: Vec<u32>) -> Option<HashMap<u32, u32>> { drop(ids); None } //~

#[cached(ttl = "5m", batch = ids)]
pub async fn no_rows(ids: Vec<u32>) -> usize { ids.len() } //~

#[cached(ttl = "5m", batch = ids)]
pub async fn other_ids(ids: Vec<String>) -> HashMap<u32, u32> { drop(ids); HashMap::new() } //~

#[cached(ttl = "5m", batch = ids)]
pub async fn unstorable_rows(ids: Vec<u32>) -> HashMap<u32, Id> { drop(ids); HashMap::new() } //~

#[cached(ttl = "5m", batch = ids)]
pub async fn displayed<T: std::fmt::Display>(ids: Vec<T>) -> HashMap<String, u32> { ids.iter().map(|id| (id.to_string(), 1)).collect() } //~

#[cached(ttl = "5m", batch = ids, batch_key = |row| row, near = true, tags("id:{ids}"))] //~
pub async fn displayed_rows<T: std::fmt::Display>(ids: &[T]) -> Vec<String> { ids.iter().map(T::to_string).collect() }

fn main() {}
