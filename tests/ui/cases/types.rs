use cache_runtime::cached;

pub struct Pool;

#[cached(ttl = "5m")]
pub async fn unkeyable(pool: &Pool) -> u32 { let _ = pool; 1 } //~

#[cached(ttl = "5m", key(Pool))] //~
pub async fn unkeyable_expression(id: u32) -> u32 { id }

#[cached(ttl = "5m")]
pub async fn unstorable() -> Result<Option<Pool>, ()> { Ok(None) } //~

#[cached(ttl = "5m")]
pub async fn unbounded<T: Default>() -> T { T::default() } //~

#[cached(ttl = "5m", null_ttl = "1m")] //~
pub async fn never_absent(id: u32) -> Result<u32, ()> { Ok(id) }

#[cached(ttl = "5m", null_ttl = "1m", null_if = |_| true, null_as = || ())] //~
pub async fn absent_already(id: u32) -> Result<Option<u32>, ()> { Ok(Some(id)) }

#[cached(ttl = "5m", null_ttl = "1m", null_if = |_| true, null_as = || ())] //~
pub async fn never_an_error(id: u32) -> u32 { id }

#[cached(ttl = "5m", null_ttl = "1m", null_if = |_| true, null_as = || 404)] //~
pub async fn another_error(id: u32) -> Result<u32, ()> { Ok(id) }

#[cached(ttl = "5m", near = true)] //~
pub async fn not_clone() -> std::sync::Mutex<u32> { 1.into() }

#[cached(ttl = id)] //~
pub async fn ttl_is_no_duration(id: u32) -> u32 { id }

#[cached(ttl = "5m", when = id)] //~
pub async fn when_is_no_bool(id: u32) -> u32 { id }

#[cached(ttl = "5m", store_if = |value| *value)] //~
pub async fn store_if_is_no_bool(id: u32) -> u32 { id }

#[cached(ttl = "5m", ttl_from = |value| *value)] //~
pub async fn ttl_from_is_no_duration(id: u32) -> u32 { id }

#[cached(ttl = "5m", store_if = |value| *value > id)] //~
pub async fn store_if_captures(id: u32) -> u32 { id }

#[cached(ttl = "5m", load_timeout = "1s", fallback = |_| "none")] //~
pub async fn fallback_of_another_type(id: u32) -> u32 { id }

#[cached(ttl = "5m", cache = id)] //~
pub async fn not_a_cache(id: u32) -> u32 { id }

#[cached(ttl = "5m", key(user))] //~
pub async fn unknown_in_key(id: u32) -> u32 { id }

#[cached(ttl = "5m", tags("user:{user}"))] //~
pub async fn unknown_in_tag(id: u32) -> u32 { id }

#[cached(ttl = "5m", tags("{ids}"))] //~
pub async fn tag_does_not_display(ids: Vec<u32>) -> Vec<u32> { ids }

#[cached(ttl = "5m")]
pub async fn mistake_in_the_body(id: u32) -> String { id } //~

impl Pool {
    #[cached(ttl = "5m")]
    pub async fn unscoped(&self) -> u32 { 1 } //~

    #[cached(ttl = "5m", key(id))]
    pub async fn key_keeps_the_receiver(&self, id: u32) -> u32 { id } //~
}

fn main() {}
