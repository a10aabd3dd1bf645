//! The functions whose entries are kept here. The released build ran this same file.

use std::collections::{BTreeMap, HashSet};
use std::time::Duration;

use cache_runtime::{Bloom, cached};
use serde::{Deserialize, Serialize};

pub static ORDER_IDS: Bloom = Bloom::new("orders", 100, 0.01);

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Order {
    id: u64,
    states: Vec<State>,
    stock: BTreeMap<i32, (f32, char)>,
    #[serde(skip_serializing_if = "Option::is_none", default)]
    note: Option<String>,
    wrapped: Wrapped,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
enum State {
    New,
    Paid(i64),
    Split(u8, u8),
    Sent { within: Duration },
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Wrapped {
    #[serde(flatten)]
    address: Address,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Address {
    city: String,
}

pub fn order_of(id: u64) -> Option<Order> {
    let within = Duration::from_millis(1500);
    (id == 1).then(|| Order {
        id,
        states: vec![State::New, State::Paid(-5), State::Split(1, 2), State::Sent { within }],
        stock: [(-1, (0.5, '東'))].into(),
        note: None,
        wrapped: Wrapped { address: Address { city: "Oslo".into() } },
    })
}

#[cached(name = "order", ttl = "80y", null_ttl = "80y", tags("shop:{shop}"), bloom = ORDER_IDS, bloom_key = id)]
pub async fn order(shop: &str, id: u64) -> Option<Order> {
    order_of(id)
}

#[cached(name = "page", ttl = "80y", secret(token))]
pub async fn page(token: &str, shelves: HashSet<&str>) -> Vec<String> {
    vec!["row".into(); 1000]
}
