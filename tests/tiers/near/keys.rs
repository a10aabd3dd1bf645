//! A hit finds its copy from the arguments, and Redis's message finds it from the key's text. The
//! two must agree for every shape of key.

use std::fmt::Debug;

use cache_runtime::{cached, inspect};
use serde::Serialize;
use testbed::eventually;

use super::Rows;
use crate::site::Site;

#[derive(Debug, Serialize)]
struct Id(u64);

impl Rows {
    #[cached(name = "any", ttl = "1h", near = true)]
    async fn any<A: Serialize, B: Serialize>(&self, first: &A, second: &B) -> u64 {
        rand::random()
    }

    #[cached(name = "secret", ttl = "1h", near = true, secret(pin))]
    async fn secret(&self, pin: u32) -> u64 {
        rand::random()
    }

    #[cached(name = "bare", ttl = "1h", near = true)]
    async fn bare(&self) -> u64 {
        rand::random()
    }
}

async fn follows(site: &Site, rows: &Rows, call: impl AsyncFn() -> u64) -> u64 {
    let (old, key) = (rows.warm(&call).await, inspect(call()).await.unwrap().key);
    site.delete(&key);
    eventually(&key, async || call().await != old).await;
    rows.warm(&call).await
}

async fn each_pair<A: Serialize + Debug, B: Serialize + Debug>(site: &Site, a: &[A], b: &[B]) {
    let (rows, mut seen) = (Rows::new(&site.cache), Vec::new());
    for pair in a.iter().flat_map(|a| b.iter().map(move |b| (a, b))) {
        let value = follows(site, &rows, async || rows.any(pair.0, pair.1).await).await;
        assert!(!seen.contains(&value), "{pair:?} has another key's copy");
        seen.push(value);
    }
}

#[tokio::test]
async fn every_shape_of_key_has_a_copy_of_its_own_that_follows_redis() {
    let site = Site::standalone().await;
    let numbers = [0, 7, 70, -7, u64::MAX.into(), i128::from(u64::MAX) + 1];
    let lengths = [0, 1, 14, 15, 16, 147, 148, 149, 198, 300];
    let texts = Vec::from_iter(lengths.map(|length| "x".repeat(length)));
    each_pair(&site, &numbers, &numbers).await;
    each_pair(&site, &texts, &[Id(0), Id(u64::MAX)]).await;
    each_pair(&site, &[1], &["7", "07", "x7", "x:7"]).await;

    let rows = Rows::new(&site.cache);
    follows(&site, &rows, async || rows.secret(7).await).await;
    follows(&site, &rows, async || rows.bare().await).await;
}
