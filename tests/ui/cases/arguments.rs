use cache_runtime::cached;

#[cached] //~
pub async fn no_ttl(id: u32) -> u32 { id }

#[cached("5m")] //~
pub async fn unnamed(id: u32) -> u32 { id }

#[cached(ttl = "5m", jiter = "1m")] //~
pub async fn misspelt(id: u32) -> u32 { id }

#[cached(ttl = "5m", colour = "red")] //~
pub async fn unknown(id: u32) -> u32 { id }

#[cached(ttl = "5m", ttl = "1m")] //~
pub async fn twice(id: u32) -> u32 { id }

#[cached(ttl)] //~
pub async fn no_value(id: u32) -> u32 { id }

#[cached(ttl = "5m" guard = "none")] //~
pub async fn no_comma(id: u32) -> u32 { id }

#[cached(ttl = 300)] //~
pub async fn bare_number(id: u32) -> u32 { id }

#[cached(ttl = 5m)] //~
pub async fn unquoted(id: u32) -> u32 { id }

#[cached(ttl = "300")] //~
pub async fn no_unit(id: u32) -> u32 { id }

#[cached(ttl = "soon")] //~
pub async fn not_a_duration(id: u32) -> u32 { id }

#[cached(ttl = "500y")] //~
pub async fn too_long(id: u32) -> u32 { id }

#[cached(ttl = "5m", jitter = "5..1m")] //~
pub async fn backwards_jitter(id: u32) -> u32 { id }

#[cached(ttl = "5m", jitter = 1..5)] //~
pub async fn unquoted_jitter(id: u32) -> u32 { id }

#[cached(ttl = "5m", stale = "0s")] //~
pub async fn zero_stale(id: u32) -> u32 { id }

#[cached(ttl = "5m", guard = "lock")] //~
pub async fn unknown_guard(id: u32) -> u32 { id }

#[cached(ttl = "5m", guard = mutex)] //~
pub async fn unquoted_guard(id: u32) -> u32 { id }

#[cached(ttl = "5m", name = " ")] //~
pub async fn blank_name(id: u32) -> u32 { id }

#[cached(ttl = "5m", version = -1)] //~
pub async fn negative_version(id: u32) -> u32 { id }

#[cached(ttl = "5m", max_loads = 0)] //~
pub async fn no_loads(id: u32) -> u32 { id }

#[cached(ttl = "5m", rate = "100")] //~
pub async fn no_period(id: u32) -> u32 { id }

#[cached(ttl = "5m", near = "yes")] //~
pub async fn quoted_switch(id: u32) -> u32 { id }

#[cached(ttl = "5m", skip = id)] //~
pub async fn assigned_list(id: u32) -> u32 { id }

#[cached(ttl = "5m", skip("id"))] //~
pub async fn quoted_name(id: u32) -> u32 { id }

#[cached(ttl = "5m", tags(""))] //~
pub async fn empty_tag(id: u32) -> u32 { id }

#[cached(ttl = "5m", tags("user:{}"))] //~
pub async fn positional_tag(id: u32) -> u32 { id }

#[cached(ttl = "5m", tags("user:{id"))] //~
pub async fn unclosed_tag(id: u32) -> u32 { id }

#[cached(ttl = "5m", bloom = "ids")] //~
pub async fn quoted_filter(id: u32) -> u32 { id }

#[cached(ttl = "5m", store_if = "|v| *v > 0")] //~
pub async fn quoted_closure(id: u32) -> u32 { id }

#[cached(ttl = "5m", when = "id > 0")] //~
pub async fn quoted_condition(id: u32) -> u32 { id }

#[cached(ttl = "5m", fallback = || 0)] //~
pub async fn closure_without_argument(id: u32) -> u32 { id }

// A function whose attribute is wrong can still be called.
pub async fn caller() -> u32 { no_ttl(1).await }

fn main() {}
