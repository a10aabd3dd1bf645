//! Seeded random arguments, values and stored bytes.

use std::collections::{BTreeMap, HashMap};

use cache_runtime::cached;
use proptest::collection::{btree_map, vec};
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;
use serde::{Deserialize, Serialize};

use crate::common::{BODY_AT, Redis, key_of, remember, round_trip, stats};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
enum Tree {
    Nothing,
    Number(i64),
    Text(String),
    Maybe(Option<Box<Tree>>),
    List(Vec<Tree>),
    Map(BTreeMap<String, Tree>),
    Pair(Box<Tree>, bool),
    Named { left: Box<Tree>, right: u8 },
}

/// Few and short, and made of the key's own punctuation, so that near misses are common.
const CONFUSING: &str = "(a|1|-|true|!none|%3A|[~(),=:%# ]){0,3}";

fn tree(text: &'static str, number: BoxedStrategy<i64>) -> impl Strategy<Value = Tree> {
    let leaf =
        prop_oneof![Just(Tree::Nothing), number.prop_map(Tree::Number), text.prop_map(Tree::Text)];
    leaf.prop_recursive(4, 24, 4, move |inner| {
        let boxed = inner.clone().prop_map(Box::new);
        prop_oneof![
            proptest::option::of(boxed.clone()).prop_map(Tree::Maybe),
            vec(inner.clone(), 0..4).prop_map(Tree::List),
            btree_map(text, inner, 0..4).prop_map(Tree::Map),
            (boxed.clone(), any::<bool>()).prop_map(|(tree, flag)| Tree::Pair(tree, flag)),
            (boxed, any::<u8>()).prop_map(|(left, right)| Tree::Named { left, right }),
        ]
    })
}

fn any_tree() -> impl Strategy<Value = Tree> {
    tree("(?s).{0,8}", any::<i64>().boxed())
}

/// The same ones on every run.
fn samples<S: Strategy>(count: usize, strategy: S) -> impl Iterator<Item = S::Value> {
    let mut runner = TestRunner::deterministic();
    (0..count).map(move |_| strategy.new_tree(&mut runner).unwrap().current())
}

#[cached(name = "texts", ttl = "1m")]
async fn texts(first: &str, second: Option<&str>, rest: &[String]) {}

#[cached(name = "trees", ttl = "1m")]
async fn trees(first: &Tree, second: &Tree) {}

in_memory! {
    async fn different_arguments_give_different_keys() {
        let mut seen = HashMap::new();
        let mut check = |key: String, arguments: String| {
            assert!(key.bytes().all(|byte| byte.is_ascii_graphic()), "{key}");
            assert_eq!(*seen.entry(key).or_insert_with(|| arguments.clone()), arguments);
        };
        let text = || proptest::string::string_regex(CONFUSING).unwrap();
        for all in samples(3000, (text(), proptest::option::of(text()), vec(text(), 0..3))) {
            check(key_of(texts(&all.0, all.1.as_deref(), &all.2)).await, format!("{all:?}"));
        }
        let tree = || tree(CONFUSING, (-1..2i64).boxed());
        for both in samples(300, (tree(), tree())) {
            check(key_of(trees(&both.0, &both.1)).await, format!("{both:?}"));
        }
    }

    async fn values_come_back_as_they_were() {
        for value in samples(200, any_tree()) {
            round_trip(value).await;
        }
        for value in samples(200, any::<(u64, i128, f32, f64, char, Option<bool>)>()) {
            round_trip(value).await;
        }
        for (piece, times) in samples(30, (".{1,40}", 0..500usize)) {
            round_trip(piece.repeat(times)).await;
        }
    }
}

#[tokio::test]
async fn arbitrary_stored_bytes_are_a_miss() {
    let (redis, value) = (Redis::start().await, Tree::Number(7));
    redis.run(remember(0, value.clone())).await;
    let key = redis.run(key_of(remember(0, value.clone()))).await;
    let entry = redis.get(&key);
    // A true header takes the bytes after it as far as the decoder.
    let kept = prop_oneof![Just(0), Just(2), Just(BODY_AT), 0..BODY_AT];
    for (kept, noise) in samples(300, (kept, vec(any::<u8>(), 0..100))) {
        redis.set(&key, &[&entry[..kept], &noise].concat());
        assert_eq!(redis.run(remember(0, value.clone())).await, value, "{kept} + {noise:?}");
    }
    assert_eq!(stats(&redis.cache, "value").loads, 301);
}

/// There is no checksum, so a changed scalar is read as it stands.
#[tokio::test]
async fn a_damaged_entry_never_fails_a_call_and_leaves_the_key_usable() {
    let redis = Redis::start().await;
    let cases = samples(200, (any_tree(), 0..2usize, vec(any::<(Index, u8)>(), 1..4)));
    for (id, (tree, padding, changes)) in (0..).zip(cases) {
        let value = (tree, "compressible".repeat(300 * padding));
        redis.run(remember(id, value.clone())).await;
        let key = redis.run(key_of(remember(id, value.clone()))).await;
        let mut entry = redis.get(&key);
        for (place, byte) in changes {
            *place.get_mut(&mut entry) = byte;
        }
        redis.set(&key, &entry);
        hits!(redis.run(remember(id, value.clone())));
    }
    let counted = stats(&redis.cache, "value");
    assert!(counted.undecodable > 50 && counted.hits >= 200, "{counted:?}");
}
