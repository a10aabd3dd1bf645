//! The generated code raises no lint, and neither hides nor is hidden by the user's names.

#![deny(warnings, clippy::pedantic, unused_qualifications, unused_results)]

use std::collections::HashMap;
use std::time::Duration;

use async_trait::async_trait;
use cache_runtime::{Bloom, CacheScope, cached, invalidates};

async fn query(id: u64) -> u64 {
    tokio::task::yield_now().await;
    crate::common::stamp() << 16 | id
}

#[cached(ttl = "1m")]
async fn common_names(key: u64, cache: u64, result: u64) -> u64 {
    query(key + cache + result).await
}

#[cached(ttl = "1m", tags("{details}"), when = call > 0, store_if = |value| *value > 0)]
async fn our_names(call: u64, details: u64, value: u64, output: u64, returns: u64) -> u64 {
    query(call + details + value + output + returns).await
}

#[cached(ttl = "1m", guard = "logical", load_timeout = "1s", fallback = |_| why)]
async fn our_other_names(body: u64, copy0: u64, loaded: u64, why: u64, _unused: u8) -> u64 {
    query(body + copy0 + loaded).await
}

static IDS: Bloom = Bloom::new("ids", 1000, 0.01);

#[derive(Clone)]
struct Repo(u64);

impl CacheScope for Repo {}

impl Repo {
    #[cached(
        ttl = Duration::from_secs(id),
        jitter = "1..5m",
        null_ttl = "1m",
        null_if = |error| *error == 404,
        null_as = || 404,
        guard = "early",
        stale = "1m",
        secret(token),
        version = 2,
        ttl_from = |value| Duration::from_secs(*value),
        tags("user:{id}", "users"),
        settle = "1s",
        bloom = IDS,
        bloom_key = id,
        near = true,
        max_loads = 4,
        rate = "100/s",
        max_wait = "1s",
        breaker = true,
        error_ttl = "1s",
        on_outage = "fallback",
        fallback = |_| Err(503),
    )]
    async fn everything(&self, id: u64, token: &str) -> Result<u64, u16> {
        const LEAST: usize = 1;
        if token.len() < LEAST {
            return Err(404);
        }
        Ok(query(id + self.0).await)
    }

    #[cached(ttl = "1m", batch = missing, guard = "logical")]
    async fn many(&self, missing: &[u64], layout: u64) -> HashMap<u64, u64> {
        let row = query(layout + self.0).await;
        missing.iter().map(|id| (*id, row)).collect()
    }

    #[invalidates(self.everything(owed, "t"), tag("user:{owed}"), on_ok = |id| self.many(&[*id], 0))]
    async fn write(&self, owed: u64, delivery: u64) -> Result<u64, u16> {
        query(delivery).await.checked_mul(0).map(|_| owed).ok_or(500)
    }
}

#[async_trait]
trait Store {
    async fn find(&self, id: u64, _reason: &str) -> Option<u64>;
}

#[async_trait]
impl Store for Repo {
    #[cached(ttl = "1m", guard = "logical")]
    async fn find(&self, id: u64, _reason: &str) -> Option<u64> {
        Some(query(id + self.0).await)
    }
}

mod without_the_prelude {
    #![no_implicit_prelude]

    #[::cache_runtime::cached(ttl = "1m", null_ttl = "1m", tags("user:{id}"), guard = "logical")]
    pub async fn find(id: u64, name: &str) -> ::std::option::Option<u64> {
        ::std::option::Option::Some(super::query(id + name.len() as u64).await)
    }

    #[::cache_runtime::invalidates(find(id, ""))]
    pub async fn write(id: u64) -> u64 {
        super::query(id).await
    }
}

/// As after `use schema::settings::dsl::*` with Diesel: a pattern sees these, whatever its hygiene.
#[expect(non_camel_case_types, dead_code)]
mod among_items {
    use cache_runtime::{cached, invalidates};

    struct body;
    struct details;
    struct key;
    struct output;
    struct value;

    async fn call() -> u64 {
        super::query(0).await
    }

    #[cached(ttl = "1m", guard = "logical")]
    pub async fn find() -> u64 {
        call().await
    }

    #[invalidates(find())]
    pub async fn write() -> u64 {
        call().await
    }
}

in_memory! {
    async fn arguments_may_have_any_name() {
        an_entry_each!(
            common_names(1, 0, 0),
            common_names(0, 1, 0),
            common_names(0, 0, 1),
            our_names(1, 0, 0, 0, 0),
            our_names(1, 1, 0, 0, 0),
            our_other_names(1, 0, 0, 0, 0),
            our_other_names(0, 1, 0, 0, 0),
        );
    }

    async fn every_argument_of_the_attribute_works_at_once() {
        let repo = Repo(0);
        let before = (hits!(repo.everything(7, "t")), hits!(repo.many(&[7], 0)));
        assert!(hits!(repo.find(7, "")).is_some());
        assert_eq!(repo.write(7, 0).await, Ok(7));
        assert_ne!(repo.everything(7, "t").await, before.0);
        assert_ne!(repo.many(&[7], 0).await, before.1);
    }

    async fn nothing_depends_on_what_is_in_scope() {
        let before = (hits!(without_the_prelude::find(1, "")), hits!(among_items::find()));
        let _ = (without_the_prelude::write(1).await, among_items::write().await);
        assert_ne!(without_the_prelude::find(1, "").await, before.0);
        assert_ne!(among_items::find().await, before.1);
    }
}
