use cache_runtime::cached;

#[cached(ttl = "5m", load_timeout = "1s")] //~
pub async fn timeout_alone(id: u32) -> u32 { id }

#[cached(ttl = "5m", breaker = true)] //~
pub async fn breaker_alone(id: u32) -> u32 { id }

#[cached(ttl = "5m", error_ttl = "1s")] //~
pub async fn error_ttl_alone(id: u32) -> u32 { id }

#[cached(ttl = "5m", on_outage = "fallback")] //~
pub async fn on_outage_alone(id: u32) -> u32 { id }

#[cached(ttl = "5m", guard = "none", max_wait = "1s")] //~
pub async fn nothing_to_wait_for(id: u32) -> u32 { id }

#[cached(ttl = "5m", null_if = |_| true)] //~
pub async fn null_if_alone(id: u32) -> Result<u32, ()> { Ok(id) }

#[cached(ttl = "5m", null_as = || ())] //~
pub async fn null_as_alone(id: u32) -> Result<u32, ()> { Ok(id) }

#[cached(ttl = "5m", batch = ids, null_if = |_| true)] //~
pub async fn null_if_on_a_batch(ids: Vec<u32>) -> Vec<u32> { ids }

#[cached(ttl = "5m", batch_key = |row| row)] //~
pub async fn batch_key_alone(id: u32) -> u32 { id }

#[cached(ttl = "5m", bloom_key = id)] //~
pub async fn bloom_key_alone(id: u32) -> u32 { id }

#[cached(ttl = "5m", bloom = IDS)] //~
pub async fn which_bloom_id(a: u32, b: u32) -> Option<u32> { a.checked_add(b) }

#[cached(ttl = "5m", tags())] //~
pub async fn no_tags(id: u32) -> u32 { id }

#[cached(ttl = "5m", skip())] //~
pub async fn nothing_skipped(id: u32) -> u32 { id }

#[cached(ttl = "5m", secret())] //~
pub async fn no_secrets(id: u32) -> u32 { id }

#[cached(ttl = "5m", skip(idd))] //~
pub async fn misspelt_skip(id: u32) -> u32 { id }

#[cached(ttl = "5m", skip(self))] //~
pub async fn no_receiver(id: u32) -> u32 { id }

#[cached(ttl = "5m", secret(token))] //~
pub async fn unknown_secret(id: u32) -> u32 { id }

#[cached(ttl = "5m", batch = keys)] //~
pub async fn unknown_batch(ids: Vec<u32>) -> Vec<u32> { ids }

#[cached(ttl = "5m", key(1), skip(id))] //~
pub async fn skip_beside_key(id: u32) -> u32 { id }

#[cached(ttl = "5m", skip(id), secret(id))] //~
pub async fn skipped_secret(id: u32) -> u32 { id }

#[cached(ttl = "5m", secret(id), tags("user:{id}"))] //~
pub async fn secret_in_a_tag(id: u32) -> u32 { id }

#[cached(ttl = "5m", batch = ids, skip(ids))] //~
pub async fn skipped_batch(ids: Vec<u32>) -> Vec<u32> { ids }

#[cached(ttl = "5m", batch = ids)] //~
pub async fn batch_in_a_pattern((ids,): (Vec<u32>,)) -> Vec<u32> { ids }

#[cached(ttl = "5m", key("user:{id}"))] //~
pub async fn quoted_key(id: u32) -> u32 { id }

#[cached(ttl = "5m", batch = id)] //~
pub async fn one_id(id: u32) -> u32 { id }

#[cached(ttl = "5m")]
pub async fn borrowed() -> Option<&'static str> { None } //~

#[cached(ttl = "5m")]
pub async fn opaque() -> impl std::fmt::Display { 1 } //~

#[cached(ttl = "5m", guard = "logical")]
pub async fn logical_borrow(names: &[&str]) -> usize { names.len() } //~

#[cached(ttl = "5m", guard = "logical")]
pub async fn logical_pattern((a, b): (u32, u32)) -> u32 { a + b } //~

#[cached(ttl = "5m", key(id))]
pub async fn dropped_type<T>(_table: &[T], id: u32) -> u32 { id } //~

#[cached(ttl = "5m", name = "user:{id}")] //~
pub async fn formatted_name(id: u32) -> u32 { id }

#[cached(ttl = "5m")]
pub fn not_async() -> u32 { 1 } //~

#[cached(ttl = "5m")]
pub fn more_than_a_block(id: u32) -> impl Future<Output = u32> { let id = id + 1; async move { id } } //~

#[cached(ttl = "5m")] //~
pub struct NotAFunction;

pub trait Repository {
    #[cached(ttl = "5m")] //~
    fn no_body(&self) -> impl Future<Output = u32>;
}

#[cached(ttl = "5m")]
pub async fn opaque_error() -> Result<u32, impl std::fmt::Debug> { Ok::<_, ()>(1) } //~

fn main() {}
