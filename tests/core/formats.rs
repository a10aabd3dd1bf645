//! Keys and entries as Redis holds them. Builds of different ages share a server, so a change here
//! is a change of format.

use std::collections::{BTreeMap, HashSet};

use cache_runtime::{CacheScope, cached};
use serde::{Deserialize, Serialize};

use crate::common::{BODY_AT, Redis, stats};

#[derive(Serialize)]
enum Sort {
    Newest,
    By(&'static str),
}

#[derive(Serialize)]
struct Page {
    size: u8,
    after: Option<i64>,
}

struct Shop<T>(T);

impl<T> CacheScope for Shop<T> {
    fn scope(&self) -> impl Serialize {
        ("eu", 7)
    }
}

impl<T> Shop<T> {
    #[cached(ttl = "1m")]
    async fn list(&self, sorts: &[Sort], page: Page) {}
}

#[cached(name = "scalars", ttl = "1m")]
async fn scalars(id: i64, flag: bool, ratio: f64, text: &str, digits: &str) {}

#[cached(name = "collections", ttl = "1m")]
async fn collections(set: HashSet<u8>, map: BTreeMap<&str, u8>) {}

#[cached(name = "user:profile", ttl = "1m", secret(token))]
async fn profile(token: &str) {}

#[cached(name = "long", ttl = "1m")]
async fn long(text: &str) {}

#[tokio::test]
async fn keys_are_spelt_as_ever() {
    let redis = Redis::start().await;
    let calls = async {
        Shop(0u8).list(&[Sort::Newest, Sort::By("name")], Page { size: 10, after: None }).await;
        scalars(-42, true, 1.0, "a b:東", "42").await;
        collections([3, 1, 2].into(), [("a", 1)].into()).await;
        profile("hunter2").await;
        long(&"x".repeat(1000)).await;
    };
    redis.run(calls).await;
    assert_eq!(
        redis.server.keys("*"),
        [
            "cache:collections:(1,2,3):!map(a=1)",
            "cache:core.formats.Shop.list<u8>:eu:7:(Sort!Newest,Sort!By(name)):Page(size=10,after=!none)",
            &format!("cache:long:{}##1j1Rc9eqa-cD9OoQIiszxqs_0G-fImjqVHElX3t6Eo0", "x".repeat(149)),
            "cache:scalars:-42:true:1.0:a%20b%3A%E6%9D%B1:~42",
            "cache:user%3Aprofile:#VdzRIhxmhvumArX1j5Keq1B94NmZgg2dSVZgZ2iHcfQ",
        ]
    );
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct User {
    id: u32,
    name: String,
}

fn user_of(id: u32) -> Option<User> {
    let name = [None, Some("alice".into()), Some("a".repeat(3000))].into_iter().nth(id as usize)?;
    name.map(|name| User { id, name })
}

#[cached(name = "user", ttl = "5m", null_ttl = "1m", version = 3)]
async fn user(id: u32) -> Option<User> {
    user_of(id)
}

/// By id: an absence, a plain value and a compressed one. They were stored in 2001, and are fresh
/// until 2100. The lines are the head, the record and the body.
const ENTRIES: [&str; 3] = [
    "c101 0102030405060708 0000000000000000 000000000000 00 0000 0000
     00 99127c50957a579b 0000000000000000 00000000 00e8d4a51000 03bb2cc3d800",
    "c101 0102030405060708 0000000000000000 000000000000 00 0000 0000
     01 99127c50957a579b 0000000000000000 c8c3e62f 00e8d4a51000 03bb2cc3d800
     82 a26964 01 a46e616d65 a5616c696365",
    "c101 0102030405060708 0000000000000000 000000000000 00 0000 0000
     02 99127c50957a579b 0000000000000000 c8c3e62f 00e8d4a51000 03bb2cc3d800
     c50b0000 ef 82a26964 02 a46e616d65 da0bb8 61 0100 ffffffffffffffffffffff a9 60 616161616161",
];
const TOKEN: std::ops::Range<usize> = 2..10;
const TIMES: std::ops::Range<usize> = BODY_AT - 12..BODY_AT;

pub fn bytes(hex: &str) -> Vec<u8> {
    let digits: Vec<_> = hex.chars().filter_map(|digit| digit.to_digit(16)).collect();
    digits.chunks(2).map(|pair| (pair[0] << 4 | pair[1]) as u8).collect()
}

fn number(big_endian: &[u8]) -> u64 {
    big_endian.iter().fold(0, |sum, byte| sum << 8 | u64::from(*byte))
}

#[tokio::test]
async fn entries_are_written_as_ever() {
    let redis = Redis::start().await;
    for (id, (golden, fresh_for)) in (0..).zip(ENTRIES.iter().zip([60_000, 300_000, 300_000])) {
        redis.run(user(id)).await;
        let (mut entry, golden) = (redis.get(&format!("cache:user:{id}")), bytes(golden));
        let (stored_at, fresh_until) = entry[TIMES].split_at(6);
        let (seconds, _): (u64, u64) = redis.server.query(&["TIME"]);
        assert!((number(stored_at) / 1000).abs_diff(seconds) < 60);
        assert_eq!(number(fresh_until) - number(stored_at), fresh_for);
        for varying in [TOKEN, TIMES] {
            entry[varying.clone()].copy_from_slice(&golden[varying]);
        }
        assert!(entry == golden, "user {id} is {entry:02x?}");
    }
}

#[tokio::test]
async fn entries_of_earlier_builds_open() {
    let redis = Redis::start().await;
    for (id, golden) in (0..).zip(ENTRIES) {
        redis.set(&format!("cache:user:{id}"), &bytes(golden));
        assert_eq!(redis.run(user(id)).await, user_of(id));
    }
    assert_eq!(stats(&redis.cache, "user").loads, 0);
}

#[tokio::test]
async fn an_absence_with_an_outline_is_damaged() {
    let (redis, mut entry) = (Redis::start().await, bytes(ENTRIES[0]));
    entry[TIMES.start - 1] = 1;
    redis.set("cache:user:1", &entry);
    assert_eq!(redis.run(user(1)).await, user_of(1));
}
