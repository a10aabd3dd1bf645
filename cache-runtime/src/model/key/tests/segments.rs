use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};
use std::ffi::CString;
use std::net::Ipv6Addr;

use proptest::prelude::*;
use serde::{Serialize, Serializer};
use serde_json::{Value, json};

use super::{is_plain, seeded};
use crate::model::key::{KeyError, KeyWriter, entry_key, escape_name, id_hash, name_end, tag_key};

fn key(write: impl FnOnce(&mut KeyWriter)) -> Result<String, KeyError> {
    let mut key = KeyWriter::default();
    write(&mut key);
    key.finish().map(|text| String::from_utf8(entry_key("cache", "user", text).to_vec()).unwrap())
}

fn segment<T: Serialize + ?Sized>(value: &T) -> String {
    key(|key| key.arg(value)).unwrap().strip_prefix("cache:user:").unwrap().to_owned()
}

#[derive(Serialize)]
struct Id(u32);

#[derive(Serialize)]
struct Global;

#[derive(Serialize)]
struct Page {
    #[serde(skip_serializing_if = "Option::is_none")]
    after: Option<u8>,
    size: u8,
}

#[derive(Serialize)]
enum Sort {
    Newest,
    By(&'static str),
    Between(u8, u8),
    Near { x: u8 },
}

#[test]
fn scalars_keep_their_text() {
    assert_eq!(segment(&(42u8, -42i128, Id(42), &&42u64)), "(42,-42,42,42)");
    assert_eq!(
        segment(&(1.0, 0.5f32, -0.0, f64::NAN, f64::NEG_INFINITY)),
        "(1.0,0.5,-0.0,!nan,!-inf)"
    );
    assert_eq!(segment(&("alice", 'a', "a:b %", "東")), "(alice,a,a%3Ab%20%25,%E6%9D%B1)");
    assert_eq!(segment(&("", "42", "-1.5", "true", true, "~")), "(~,~42,~-1.5,~true,true,%7E)");
    assert_eq!(
        segment(&("2024-01-31", "10.0.0.1", Ipv6Addr::LOCALHOST)),
        "(2024-01-31,10.0.0.1,%3A%3A1)"
    );
    assert_eq!(segment(&format_args!("{}{}", 4, 2)), "~42");
    assert_eq!(segment(&CString::new("hell").unwrap()), "!bytes(aGVsbA)");
}

#[test]
fn compounds_keep_their_text() {
    assert_eq!(
        segment(&[None, Some(None), Some(Some(""))]),
        "(!none,!some(!none),!some(!some(~)))"
    );
    assert_eq!(segment(&((), [0; 0], vec![""], Global)), "(!unit,(),(~),Global!)");
    assert_eq!(segment(&BTreeMap::from([("a", 1), ("b", 2)])), "!map(a=1,b=2)");
    assert_eq!(segment(&Page { after: None, size: 9 }), "Page(size=9)");
    assert_eq!(
        segment(&[Sort::Newest, Sort::By("age"), Sort::Between(1, 2), Sort::Near { x: 1 }]),
        "(Sort!Newest,Sort!By(age),Sort!Between(1,2),Sort!Near(x=1))"
    );
}

#[test]
fn only_unordered_collections_are_sorted() {
    let set = || HashSet::from([3, 1, 2]);
    assert_eq!(segment(&HashMap::from([("b", set()), ("a", set())])), "!map(a=(1,2,3),b=(1,2,3))");
    assert_eq!(segment(&VecDeque::from([set(), HashSet::new()])), "((1,2,3),())");

    struct LinkedHashSet;
    impl IntoIterator for &LinkedHashSet {
        type Item = u8;
        type IntoIter = std::array::IntoIter<u8, 2>;
        fn into_iter(self) -> Self::IntoIter {
            [2, 1].into_iter()
        }
    }
    impl Serialize for LinkedHashSet {
        fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
            serializer.collect_seq(self)
        }
    }
    assert_eq!(segment(&LinkedHashSet), "(2,1)");
}

#[test]
fn a_scope_spreads_only_a_tuple() {
    assert_eq!(key(|key| key.scope(&())).unwrap(), "cache:user");
    assert_eq!(key(|key| key.scope(&(7,))).unwrap(), "cache:user:7");
    assert_eq!(key(|key| key.scope(&&("a", (1, 2), ()))).unwrap(), "cache:user:a:(1,2):!unit");
    assert_eq!(key(|key| key.scope(&[1, 2])).unwrap(), "cache:user:(1,2)");
    assert_eq!(key(|key| key.scope(&Global)).unwrap(), "cache:user:Global!");
    assert_eq!(key(|key| key.scope(&None::<u8>)).unwrap(), "cache:user:!none");
}

#[test]
fn a_secret_is_a_digest() {
    // BLAKE3 of "abc", which is 6437b3ac38465133ffb63b75273a8db5.. in hex.
    let expected = "cache:user:#ZDezrDhGUTP_tjt1JzqNtUjFWEZdedsD_TWcbNW9nYU";
    assert_eq!(key(|key| key.secret("abc")).unwrap(), expected);
}

#[test]
fn a_long_key_ends_in_a_digest() {
    let long = "é".repeat(500_000);
    let (a, b) = (segment(&(&long, 1)), segment(&(&long, 2)));
    assert!(a != b && a.len() <= 200 && a.starts_with("(%C3%A9") && a.contains("##"));
    assert_eq!(segment(&long[..60]).len(), 180);

    let mut key = KeyWriter::default();
    key.arg(&long);
    let first = key.finish().unwrap().to_vec();
    assert_eq!(key.finish().unwrap(), first);
}

#[test]
fn a_failed_part_fails_the_key() {
    struct Broken(bool);
    impl Serialize for Broken {
        fn serialize<S: Serializer>(&self, _: S) -> Result<S::Ok, S::Error> {
            assert!(self.0);
            Err(serde::ser::Error::custom("hunter2"))
        }
    }
    for broken in [Broken(true), Broken(false)] {
        let written = key(|key| {
            key.secret(&broken);
            key.arg(&1);
        });
        assert_eq!(written, Err(KeyError::Unserializable));
    }
    let nested = |depth| (0..depth).fold(json!(1), |inner, _| Value::Array(vec![inner]));
    assert!(id_hash(&nested(64)).is_ok());
    assert_eq!(id_hash(&nested(65)), Err(KeyError::TooDeep));
}

#[test]
fn an_id_hashes_as_its_text() {
    assert_eq!(id_hash(&42u8), Ok(xxhash_rust::xxh3::xxh3_128(b"42")));
    assert_eq!(id_hash(&42i64), id_hash(&Id(42)));
    assert_eq!(id_hash(&42), id_hash("42"));
}

#[test]
fn names_and_tags() {
    assert_eq!(escape_name("#user:a<[*]"), "%23user%3Aa%3C%5B%2A%5D");
    assert_eq!(*tag_key("a:b", "user:{7}"), *b"a:b:#tag:user:%7B7%7D");
    assert!(tag_key("cache", &"x".repeat(9999)).len() < 220);
    for (key, end) in
        [("a:b:user:1", 8), ("a:b:user<u8>:1", 8), ("a:b:user", 8), ("a:b:#tag:x", 8), ("a", 1)]
    {
        assert_eq!(name_end("a:b", key.as_bytes()), end, "{key}");
    }
}

/// Values made of the few pieces most likely to be mistaken for one another.
fn confusable() -> impl Strategy<Value = Value> {
    let text = "(1|-|\\.0|true|!unit|!map|[~(),=:%#]){0,2}";
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        (-1..2).prop_map(Value::from),
        Just(json!(1.0)),
        text.prop_map(Value::from),
    ];
    leaf.prop_recursive(2, 6, 3, move |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..3).prop_map(Value::from),
            prop::collection::btree_map(text, inner, 0..3).prop_map(Value::from_iter),
        ]
    })
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn different_values_have_different_text(values in prop::collection::vec(confusable(), 30)) {
        let mut seen = HashMap::new();
        for value in &values {
            prop_assert_eq!(*seen.entry(segment(value)).or_insert(value), value);
        }
    }

    #[test]
    fn any_text_is_one_plain_segment(text in "(?s).{0,60}") {
        for written in [segment(&text), escape_name(&text)] {
            prop_assert!(is_plain(&written) && !written.contains([':', '<']) && !written.starts_with('#'));
        }
    }

    #[test]
    fn a_hash_map_has_one_text(entries: HashMap<u8, HashSet<i8>>) {
        let rebuilt: HashMap<u8, HashSet<i8>> =
            entries.iter().map(|(&key, set)| (key, set.iter().copied().collect())).collect();
        prop_assert_eq!(segment(&entries), segment(&rebuilt));
    }
}
