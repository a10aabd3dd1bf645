use cache_runtime::{cached, invalidates};

#[cached(ttl = "5m")]
pub async fn find(id: u32) -> u32 { id }

#[invalidates] //~
pub async fn nothing(id: u32) -> u32 { id }

#[invalidates("user:7")] //~
pub async fn a_key(id: u32) -> u32 { id }

#[invalidates(find)] //~
pub async fn no_call(id: u32) -> u32 { id }

#[invalidates(find(id).await)] //~
pub async fn awaited(id: u32) -> u32 { id }

#[invalidates(tag())] //~
pub async fn no_tag(id: u32) -> u32 { id }

#[invalidates(find(id), setle = "2s")] //~
pub async fn misspelt_argument(id: u32) -> u32 { id }

#[invalidates(find(id), settle = "2")] //~
pub async fn bad_settle(id: u32) -> u32 { id }

#[invalidates(on_ok = find(id))] //~
pub async fn no_closure(id: u32) -> u32 { id }

#[invalidates(find(id))]
pub fn not_async(id: u32) -> u32 { id } //~

fn main() {}
