use std::collections::{BTreeMap, HashMap, HashSet};
use std::fmt::Debug;
use std::net::IpAddr;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::{Value, json};

use super::{Body, Limits, Unstorable, decode, encode, heap_size};

const LIMITS: Limits = Limits { max_bytes: 8 << 20, max_depth: 64 };

/// Declares types with the derives that a cached value has.
macro_rules! values {
    ($($item:item)*) => { $(#[derive(Debug, PartialEq, Serialize, Deserialize)] $item)* };
}

/// Declares `User` as some other build has it.
macro_rules! build {
    ($name:ident $fields:tt) => {
        values! { #[serde(rename = "User")] struct $name $fields }
    };
}

values! {
    struct User { id: u32, name: String }
    struct Marker;
    enum Tree { Leaf(Marker), Link(Box<Tree>), Pair(u8, Box<Tree>), Named { next: Box<Tree> } }
}

fn alice() -> User {
    User { id: 7, name: "alice".into() }
}

fn store<T: Serialize + DeserializeOwned>(value: &T) -> Result<Body, Unstorable> {
    encode(value, None, LIMITS)
}

#[track_caller]
fn round_trip<T: Serialize + DeserializeOwned + PartialEq + Debug>(value: T) -> Body {
    let body = encode(&value, Some(T::eq), LIMITS).unwrap();
    assert_eq!(decode(&body, LIMITS), Some(value));
    body
}

#[test]
fn the_stored_form_is_stable() {
    let body = round_trip(alice());
    assert_eq!(&body.bytes[..], b"\x82\xa2id\x07\xa4name\xa5alice");
    assert_eq!((body.compressed, body.outline), (false, 3_368_281_647));
}

#[test]
fn ordinary_values_come_back() {
    values! {
        struct Flat { #[serde(flatten)] host: Host, #[serde(flatten)] rest: HashMap<String, u8> }
        struct Host { address: Address }
        #[serde(untagged)] enum Address { Ip(IpAddr), Port(u16) }
    }
    round_trip(());
    round_trip((String::new(), Vec::<u8>::new(), None::<u8>, u128::MAX, 'é', Err::<u8, u8>(1)));
    round_trip(
        (0..99).map(|n| (n, HashSet::from_iter(0..n))).collect::<HashMap<u8, HashSet<u8>>>(),
    );
    round_trip(Flat {
        host: Host { address: Address::Ip([10, 0, 0, 1].into()) },
        rest: HashMap::from([("a".into(), 1), ("b".into(), 2)]),
    });
    assert!(encode(&f64::NAN, Some(f64::eq), LIMITS).is_ok());
}

#[test]
fn another_build_reads_the_value_or_nothing() {
    build!(Reordered { name: String, id: i64 });
    build!(Added { id: u32, name: String, email: Option<String> });
    build!(Hidden { id: u32, name: String, #[serde(skip_serializing_if = "Option::is_none")] age: Option<u8> });
    build!(Removed { id: u32 });
    build!(Renamed {
        id: u32,
        #[serde(default)]
        title: String
    });
    let body = round_trip(alice());
    assert_eq!(decode(&body, LIMITS), Some(Reordered { name: "alice".into(), id: 7 }));
    assert_eq!(decode::<Added>(&body, LIMITS), None);
    assert_eq!(decode::<Hidden>(&body, LIMITS), None);
    assert_eq!(decode::<Removed>(&body, LIMITS), None);
    assert_eq!(decode::<Renamed>(&body, LIMITS), None);
    assert_eq!(decode::<u128>(&round_trip(-1), LIMITS), None);

    values! { struct Flat<T> { #[serde(flatten)] inner: T } }
    assert_eq!(decode::<Flat<Renamed>>(&round_trip(Flat { inner: alice() }), LIMITS), None);
}

#[test]
fn what_would_read_back_differently_is_refused() {
    values! {
        struct Twin { id: u32, name: String }
        #[serde(untagged)] enum Either { Float(f64), Integer(i64), Twin(Twin), User(User) }
        struct Partial { #[serde(skip)] count: u8 }
    }
    let refusals = [
        store(&Some(None::<u8>)),
        store(&vec![Some(())]),
        store(&Some(Value::Null)),
        store(&Either::Integer(1)),
        store(&Either::User(alice())),
        encode(&Partial { count: 1 }, Some(Partial::eq), LIMITS),
    ];
    assert_eq!(refusals.map(Result::err), [Some(Unstorable::Unfaithful); 6]);
}

#[test]
fn errors_and_absence_are_not_values() {
    assert_eq!(store(&Err::<u8, u8>(1)).err(), Some(Unstorable::Error));
    assert_eq!(store(&None::<u8>).err(), Some(Unstorable::Absent));
    assert_eq!(store(&Ok::<Option<u8>, u8>(None)).err(), Some(Unstorable::Absent));
    round_trip(Ok::<_, u8>(Some(1)));
}

#[test]
fn a_panic_in_a_serde_impl_is_contained() {
    struct Panics<const ON_WRITE: bool>;
    impl<const ON_WRITE: bool> Serialize for Panics<ON_WRITE> {
        fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
            if ON_WRITE { panic!("on write") } else { serializer.serialize_unit() }
        }
    }
    impl<'de, const ON_WRITE: bool> Deserialize<'de> for Panics<ON_WRITE> {
        fn deserialize<D: Deserializer<'de>>(_: D) -> Result<Self, D::Error> {
            panic!("on read")
        }
    }
    assert_eq!(store(&Panics::<true>).err(), Some(Unstorable::Unserializable));
    assert_eq!(store(&Panics::<false>).err(), Some(Unstorable::Unfaithful));
    assert!(decode::<Panics<false>>(&round_trip(()), LIMITS).is_none());
    assert_eq!(heap_size(&Panics::<true>), 0);
}

#[test]
fn the_size_limit_is_exact_and_counts_plain_bytes() {
    let text = "a".repeat(9997);
    let (fits, short) =
        (Limits { max_bytes: 10_000, ..LIMITS }, Limits { max_bytes: 9999, ..LIMITS });
    let body = encode(&text, None, fits).unwrap();
    assert!(body.compressed && body.bytes.len() < 100);
    assert_eq!(encode(&text, None, short).err(), Some(Unstorable::TooLarge));
    assert_eq!(decode::<String>(&body, short), None);
    assert_eq!(decode(&body, fits), Some(text));

    let noise = (0..999u64).map(|n| xxhash_rust::xxh3::xxh3_64(&n.to_le_bytes()));
    assert!(!round_trip(noise.collect::<Vec<_>>()).compressed);
}

#[test]
fn an_endless_value_is_too_large() {
    #[derive(Deserialize)]
    struct Endless;
    impl Serialize for Endless {
        fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
            serializer.collect_seq(std::iter::repeat(0))
        }
    }
    let limits = Limits { max_bytes: 999, ..LIMITS };
    assert_eq!(encode(&Endless, None, limits).err(), Some(Unstorable::TooLarge));
}

#[test]
fn the_depth_limit_is_the_same_both_ways() {
    fn check(deepest: usize, wrap: fn(Box<Tree>) -> Tree) {
        let nested = |depth| (0..depth).fold(Tree::Leaf(Marker), |tree, _| wrap(Box::new(tree)));
        round_trip(nested(deepest));
        assert_eq!(store(&nested(deepest + 1)).err(), Some(Unstorable::TooDeep));
    }
    check(63, Tree::Link);
    check(31, |next| Tree::Pair(0, next));
    check(31, |next| Tree::Named { next });
    round_trip((0..64).fold(json!("x".repeat(300)), |inner, _| Value::Array(vec![inner])));
}

#[test]
fn hostile_bytes_are_a_miss() {
    let body = |bytes: Vec<u8>, compressed| Body { bytes: bytes.into(), compressed, outline: 0 };
    for levels in [128, 500_000] {
        assert_eq!(decode::<Tree>(&body(b"\x81\x01".repeat(levels), false), LIMITS), None);
        assert_eq!(decode::<Value>(&body(vec![0x91; levels], false), LIMITS), None);
    }
    assert_eq!(decode::<Value>(&body(vec![0xff; 9], true), LIMITS), None);

    let good = round_trip(alice());
    for extra in 0..=u8::MAX {
        let bytes = [&good.bytes[..], &[extra]].concat().into();
        assert_eq!(decode::<User>(&Body { bytes, ..good }, LIMITS), None);
    }
}

#[test]
#[cfg(target_pointer_width = "64")]
fn heap_size_is_within_a_factor_of_two() {
    #[track_caller]
    fn near<T: Serialize>(value: T, actual: usize) {
        let estimate = heap_size(&value);
        assert!((actual / 2..=actual * 2).contains(&estimate), "{estimate} for {actual}");
    }
    near((7, IpAddr::from([10, 0, 0, 1])), 0);
    near("a".repeat(1000), 1008);
    near(vec![0u8; 1000], 1008);
    near(vec![Some(0u64); 1000], 16_000);
    near(vec![IpAddr::from([10, 0, 0, 1]); 1000], 17_000);
    near(Box::new([0u64; 32]), 272);
    near((0..1000).map(|_| alice()).collect::<Vec<_>>(), 64_000);
    near((0..1000u64).map(|n| (n, n)).collect::<HashMap<_, _>>(), 2048 * 17);
    near((0..1000u64).map(|n| (n, n)).collect::<BTreeMap<_, _>>(), 20_000);
    near(json!(vec![1; 1000]), 32_000);
    near(json!({ "a": 1 }), 672);
}

fn any_json() -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        (any::<i64>(), 0..64).prop_map(|(n, shift)| Value::from(n >> shift)),
        any::<f64>().prop_map(Value::from),
        ".{0,200}".prop_map(Value::from),
    ];
    leaf.prop_recursive(3, 60, 20, |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..20).prop_map(Value::from),
            prop::collection::btree_map("[a-z]{0,4}", inner, 0..20).prop_map(Value::from_iter),
        ]
    })
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() })]

    #[test]
    fn json_comes_back(value in any_json()) {
        round_trip(value);
    }

    #[test]
    fn a_damaged_body_never_panics(value in any_json(), at: prop::sample::Index, byte: u8) {
        // Past `decode`'s own guard against panics, which would hide one.
        let mut bytes = store(&value).unwrap().bytes.to_vec();
        *at.get_mut(&mut bytes) = byte;
        let mut reader = rmp_serde::Deserializer::from_read_ref(&bytes);
        let _ = Value::deserialize(super::nesting::Counted::new(&mut reader, 2));
        super::compress::unpack(&bytes, LIMITS.max_bytes);
    }
}
