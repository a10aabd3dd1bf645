//! A hit equals what the body returned, and anything else at the key is a miss.

use std::collections::{BTreeMap, HashMap};

use cache_runtime::{Cache, EntryState, cached, invalidate, with_cache};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::common::{BODY_AT, Redis, remember, round_trip, stamp, state_of, stats};

/// Declares `User` and `find` as one build of a program has them.
macro_rules! builds {
    ($($build:ident(version = $version:literal) { $($field:ident: $type:ty = $value:expr),* })*) => {$(
        mod $build {
            #[derive(Debug, PartialEq, serde::Serialize, serde::Deserialize)]
            pub struct User { $($field: $type),* }

            pub fn user() -> User {
                User { $($field: $value),* }
            }

            #[cache_runtime::cached(name = "user", ttl = "1m", version = $version)]
            pub async fn find(id: u64) -> User {
                user()
            }
        }
    )*};
}

builds! {
    original(version = 0) { age: u8 = 30, height: u8 = 180 }
    reordered(version = 0) { height: u8 = 180, age: u8 = 30 }
    added(version = 0) { age: u8 = 30, height: u8 = 180, weight: Option<u8> = Some(70) }
    removed(version = 0) { height: u8 = 180 }
    retyped(version = 0) { age: f32 = 30.5, height: u8 = 180 }
    versioned(version = 2) { age: u8 = 31, height: u8 = 181 }
}

#[cached(name = "number", ttl = "1m")]
async fn number() -> u64 {
    stamp()
}

in_memory! {
    async fn empty_looking_values_are_not_absences() {
        round_trip(String::from("EMPTY")).await;
        round_trip(String::new()).await;
        round_trip(Vec::<u8>::new()).await;
        round_trip(()).await;
        round_trip(Value::Null).await;
    }

    async fn serde_attributes_survive() {
        #[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
        #[serde(tag = "kind", rename_all = "snake_case")]
        enum Event {
            Login {
                #[serde(skip_serializing_if = "Option::is_none", default)]
                from: Option<std::net::IpAddr>,
                #[serde(flatten)]
                rest: HashMap<String, Value>,
            },
        }
        let rest = HashMap::from([("a".into(), json!([1, -2, 0.5, null, { "b": "c" }]))]);
        round_trip(Event::Login { from: None, rest: rest.clone() }).await;
        round_trip(Event::Login { from: Some([127, 0, 0, 1].into()), rest }).await;
        round_trip((u128::MAX, i64::MIN, '東', BTreeMap::from([((1, 2), 3)]))).await;
    }

    async fn a_struct_that_writes_itself_as_a_tuple_is_stored() {
        #[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
        #[serde(into = "(u8, u8)")]
        struct Point {
            x: u8,
            y: u8,
        }
        impl From<Point> for (u8, u8) {
            fn from(point: Point) -> Self {
                (point.x, point.y)
            }
        }
        round_trip(Point { x: 3, y: 4 }).await;
    }

    async fn something_that_holds_nothing_is_never_read_as_none() {
        #[cached(ttl = "1m", null_ttl = "1m")]
        async fn nested() -> Option<Option<u8>> {
            Some(None)
        }
        #[cached(ttl = "1m", null_ttl = "1m")]
        async fn unit() -> Result<Option<()>, ()> {
            Ok(Some(()))
        }
        assert_eq!((hits!(nested()), hits!(unit())), (Some(None), Ok(Some(()))));
        assert_eq!(state_of(unit()).await, EntryState::Fresh);
        let inside = (Some(None::<u8>), Some(()), Some(Value::Null));
        assert_eq!(hits!(remember(1, inside.clone())), inside);
    }

    async fn builds_that_disagree_on_the_fields_never_misread_each_other() {
        macro_rules! each_way {
            ($($build:ident)*) => {$(
                let id = stamp();
                original::find(id).await;
                assert_eq!(hits!($build::find(id)), $build::user());
                assert_eq!(hits!(original::find(id)), original::user());
            )*};
        }
        each_way!(reordered added removed retyped versioned);
    }

    async fn either_version_invalidates_the_other() {
        versioned::find(1).await;
        assert_eq!(state_of(original::find(1)).await, EntryState::Invalid);
        invalidate(original::find(1)).await.unwrap();
        assert_eq!(state_of(versioned::find(1)).await, EntryState::Missing);
    }

    async fn another_type_under_the_same_name_is_a_miss() {
        #[cached(name = "number", ttl = "1m")]
        async fn signed() -> i64 {
            -1
        }
        number().await;
        assert_eq!(signed().await, -1);
    }
}

#[tokio::test]
async fn a_value_that_would_lose_a_field_is_not_stored() {
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Account {
        #[serde(skip)]
        hash: u8,
    }
    #[cached(name = "account", ttl = "1m")]
    async fn account() -> Option<Account> {
        Some(Account { hash: 7 })
    }
    let cache = Cache::memory();
    assert_eq!(hits!(with_cache(&cache, account())), Some(Account { hash: 7 }));
    assert_eq!(stats(&cache, "account").not_stored.unfaithful, 2);
}

#[tokio::test]
async fn whatever_else_is_at_the_key_is_replaced() {
    let redis = Redis::start().await;
    for command in [
        &["SET", "cache:number", "garbage"][..],
        &["SET", "cache:number", ""],
        &["SET", "cache:number", "7"],
        &["RPUSH", "cache:number", "a", "b"],
        &["HSET", "cache:number", "a", "b"],
    ] {
        redis.server.run(&["DEL", "cache:number"]);
        redis.server.run(command);
        hits!(redis.run(number()));
        assert!(redis.server.query::<i64>(&["PTTL", "cache:number"]) > 0, "{command:?}");
    }
    assert_eq!(stats(&redis.cache, "number").loads, 5);
}

#[tokio::test]
async fn an_entry_that_does_not_decode_is_a_counted_miss() {
    let redis = Redis::start().await;
    let first = redis.run(number()).await;
    redis.set("cache:number", &[&redis.get("cache:number")[..BODY_AT], b"\xa1x"].concat());
    assert_ne!(hits!(redis.run(number())), first);
    assert_eq!(stats(&redis.cache, "number").undecodable, 1);
}

#[tokio::test]
async fn a_type_that_recurses_without_reading_cannot_overflow_the_stack() {
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Chain(Option<Box<Chain>>);
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    enum Holder {
        Chains { all: Vec<Chain> },
    }
    #[cached(name = "chain", ttl = "1m")]
    async fn chain() -> Holder {
        Holder::Chains { all: vec![Chain(None)] }
    }
    let redis = Redis::start().await;
    let first = redis.run(chain()).await;
    let mut entry = redis.get("cache:chain");
    *entry.last_mut().unwrap() = 1;
    redis.set("cache:chain", &entry);
    assert_eq!(redis.run(chain()).await, first);
    assert_eq!(stats(&redis.cache, "chain").undecodable, 1);
}
