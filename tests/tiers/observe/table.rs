//! Statistics as text and as data.

use cache_runtime::{Cache, cached, with_cache};
use serde_json::json;

use super::Shop;

async fn busy_shop() -> Shop {
    let shop = Shop::new(&Cache::memory());
    for id in [1, 1, -1, -1, -1, -1] {
        let _ = tokio::join!(shop.item(id), shop.banner(id));
    }
    shop
}

#[tokio::test]
async fn they_print_as_a_table_with_notes() {
    let table = busy_shop().await.0.cache.stats().to_string();
    let lines: Vec<_> = table.lines().collect();
    let expected = [
        "name    hit %  near  hits  misses  absent  bloom  stale  waits  loads  mean load  ",
        "banner   16.7     0     1       5       0      0      0      0      5  ",
        "item     66.7     0     4       2       3      0      0      0      2  ",
        "banner: 4 not stored (absent), breaker closed",
    ];
    assert_eq!(lines.len(), expected.len(), "{table}");
    assert!(lines.iter().zip(expected).all(|(line, start)| line.starts_with(start)), "{table}");
    assert!(lines[..3].iter().all(|line| line.chars().count() == lines[0].len()), "{table}");
}

#[tokio::test]
async fn they_serialize_as_a_map_by_name() {
    let stats = serde_json::to_value(busy_shop().await.0.cache.stats()).unwrap();
    assert_eq!(stats.as_object().unwrap().keys().collect::<Vec<_>>(), ["banner", "item"]);
    assert_eq!(stats["item"]["hits"], 4);
    assert!(
        stats["item"]["load_seconds"].is_f64() && stats["item"]["longest_load_seconds"].is_f64()
    );
    assert_eq!(stats["banner"]["not_stored"]["absent"], 4);
    assert_eq!(
        [&stats["banner"]["breaker"], &stats["item"]["breaker"]],
        [&json!("closed"), &json!(null)]
    );
}

#[tokio::test]
async fn a_function_with_no_name_has_one_row_under_its_path_for_all_its_types() {
    #[cached(ttl = "1m")]
    async fn width<T>() -> usize {
        size_of::<T>()
    }

    let cache = Cache::memory();
    with_cache(&cache, async { width::<u8>().await + width::<u64>().await }).await;
    let stats = cache.stats();
    let [(name, counts)] = Vec::from_iter(stats.iter())[..] else { panic!("{stats}") };
    assert!(name.starts_with("tiers") && name.ends_with("width") && counts.loads == 2, "{stats}");
}
