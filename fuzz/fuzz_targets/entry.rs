//! Whatever is at an entry's key: its header, and its body, plain or compressed.

#![no_main]

use std::collections::BTreeMap;

use cache_runtime::fuzz::{decode_body, read_entry, store_and_read};
use serde::{Deserialize, Serialize};

/// Takes nearly any MessagePack.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
enum Any {
    Nil,
    Flag(bool),
    Number(i64),
    Text(String),
    List(Vec<Any>),
    Map(BTreeMap<String, Any>),
}

#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Typed {
    a: u128,
    b: Option<Option<char>>,
    c: Vec<Result<Typed, (u8, ())>>,
    d: BTreeMap<i8, String>,
}

fn check<T>(bytes: &[u8], blank: T)
where
    T: Serialize + serde::de::DeserializeOwned + PartialEq + std::fmt::Debug,
{
    decode_body(bytes, true, &blank);
    // No fuzzer could guess the digest of a value's structure, so a plain decoder supplies it.
    let mut plain = rmp_serde::Deserializer::from_read_ref(bytes).with_human_readable();
    plain.set_max_depth(32);
    let value = T::deserialize(&mut plain).unwrap_or(blank);
    for copy in [decode_body(bytes, false, &value), store_and_read(&value)].into_iter().flatten() {
        assert_eq!(copy, value);
    }
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    read_entry(bytes);
    check(bytes, Any::Nil);
    check(bytes, Typed::default());
});
