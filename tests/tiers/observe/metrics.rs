//! The same counters through the `metrics` facade.

use cache_runtime::Cache;
use metrics_exporter_prometheus::PrometheusBuilder;
use testbed::eventually;

use super::Shop;
use crate::site::alone;

#[tokio::test]
async fn the_recorder_follows_the_stats_with_a_fixed_set_of_series() {
    alone(async {
        let recorder = PrometheusBuilder::new().install_recorder().unwrap();
        let has = |line: &str| recorder.render().lines().any(|it| it == line);
        let cache = Cache::builder().prefix("shop").connect("memory://").await.unwrap();
        let shop = Shop::new(&cache);
        for id in [1, 1, 1, -1] {
            let _ = tokio::join!(shop.item(id), shop.banner(id));
        }
        let hits = r#"cache_hits_total{cache="shop",name="item"} 2"#;
        eventually("the counters to be published unasked", async || has(hits)).await;

        cache.publish_metrics();
        for line in [
            hits,
            "# HELP cache_hits_total Served by the first read of the store.",
            r#"cache_misses_total{cache="shop",name="item"} 2"#,
            r#"cache_load_seconds_count{cache="shop",name="item"} 2"#,
            r#"cache_not_stored_total{cache="shop",name="banner",cause="absent"} 1"#,
            r#"cache_shed_total{cache="shop",name="banner",cause="breaker_open"} 0"#,
            r#"cache_breaker_state{cache="shop",name="banner"} 0"#,
            r#"cache_store_up{cache="shop"} 1"#,
        ] {
            assert!(has(line), "no {line} in\n{}", recorder.render());
        }

        let series = recorder.render().lines().count();
        for id in 2..500 {
            shop.item(id).await.unwrap();
        }
        let _outage = cache.simulate_outage();
        cache.invalidate_tag("items").await.unwrap_err();
        eventually("the outage to show", async || {
            cache.publish_metrics();
            has(r#"cache_queued_invalidations{cache="shop"} 1"#)
        })
        .await;
        assert!(has(r#"cache_store_up{cache="shop"} 0"#));
        assert!(has(r#"cache_loads_total{cache="shop",name="item"} 500"#));
        assert_eq!(recorder.render().lines().count(), series);
    })
    .await;
}
