//! Arguments that look alike to serde or to a database, and keys given by name.

use std::collections::HashMap;
use std::marker::PhantomData;
use std::sync::Arc;

use cache_runtime::{Cache, cached, with_cache};
use serde::Serialize;
use testbed::Server;

use crate::common::{self, stamp};

async fn key_of(call: impl Future) -> String {
    with_cache(&Cache::memory(), common::key_of(call)).await
}

#[derive(Serialize)]
struct UserId(u64);
#[derive(Serialize)]
struct OrgId(u64);

#[derive(Serialize)]
#[serde(untagged)]
enum Owner {
    User(UserId),
    Org(OrgId),
}

#[cached(name = "files", ttl = "1m")]
async fn files(owner: Owner, others: Vec<Owner>) -> u64 {
    stamp()
}

#[cached(name = "user", ttl = "1m")]
async fn user(id: &Arc<UserId>) -> u64 {
    stamp()
}

#[tokio::test]
async fn the_arms_of_an_untagged_enum_keep_their_newtypes_apart() {
    let key = key_of(files(Owner::User(UserId(1)), vec![Owner::Org(OrgId(1))])).await;
    assert_eq!(key, "cache:files:UserId(1):(OrgId(1))");
    assert_eq!(key_of(user(&Arc::new(UserId(1)))).await, "cache:user:1");
}

#[cached(ttl = "1m", key(id, std::any::type_name::<T>()))]
async fn of_table<T>(_table: PhantomData<T>, id: u64) -> u64 {
    stamp()
}

#[cached(ttl = "1m", key(id), skip(_pool))]
async fn through<T>(_pool: PhantomData<T>, id: u64) -> u64 {
    stamp()
}

#[tokio::test]
async fn a_type_that_key_leaves_out_is_named_or_skipped() {
    let (users, orgs) = (PhantomData::<UserId>, PhantomData::<OrgId>);
    assert_ne!(key_of(of_table(users, 1)).await, key_of(of_table(orgs, 1)).await);
    assert_eq!(key_of(through(users, 1)).await, key_of(through(orgs, 1)).await);
}

#[cached(name = "session", ttl = "1m", secret(token))]
async fn session(site: u32, token: &str, page: &str) -> u64 {
    stamp()
}

#[tokio::test]
async fn a_key_with_a_secret_is_invalidated_by_name_from_any_process() {
    let server = Server::start();
    let (reader, writer) =
        (support::connect(server.url()).await, support::connect(server.url()).await);
    let (token, page) = ("t:1", "long".repeat(100));
    for cache in [&reader, &writer] {
        let before = with_cache(&reader, session(7, token, &page)).await;
        cache.invalidate_key("session", &(7, token, &page)).await.unwrap();
        assert_ne!(with_cache(&reader, session(7, token, &page)).await, before);
    }
}

/// As a query under a collation that ignores case and trailing spaces.
#[cached(ttl = "1m", null_ttl = "1m", batch = names)]
async fn people(names: Vec<String>) -> HashMap<String, u8> {
    names.iter().map(|name| (name.trim_end().to_lowercase(), 1)).collect()
}

#[tokio::test]
async fn two_spellings_of_one_id_in_a_batch_store_no_absence() {
    with_cache(&Cache::memory(), async {
        people(["Él", "él", "él "].map(String::from).into()).await;
        for name in ["Él", "él "] {
            assert_eq!(people(vec![name.into()]).await.len(), 1, "{name:?}");
        }
    })
    .await;
}
