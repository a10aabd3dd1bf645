use cache_runtime::{cached, invalidates};

#[cached(ttl = "5m")]
pub async fn find(id: u32) -> u32 { id }

pub fn plain(id: u32) -> u32 { id }

#[invalidates(fnid(id))] //~
pub async fn wrong_function(id: u32) -> u32 { id }

#[invalidates(find(name))] //~
pub async fn wrong_type(name: &str) -> usize { name.len() }

#[invalidates(find(id, id))] //~
pub async fn wrong_count(id: u32) -> u32 { id }

#[invalidates(on_ok = |name| find(name))] //~
pub async fn wrong_result_type() -> String { String::new() }

#[invalidates(plain(id))] //~
pub async fn not_a_future(id: u32) -> u32 { id }

#[invalidates(tag("user:{user}"))] //~
pub async fn unknown_in_tag(id: u32) -> u32 { id }

fn main() {}
