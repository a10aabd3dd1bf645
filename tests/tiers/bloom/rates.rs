//! False positives, measured on full filters. The hash is fixed, so each count is the same on every run.

use cache_runtime::{Bloom, Cache};

use super::{refusals, rows};

async fn measure(bloom: &'static Bloom, ids: i64, rate: f64, probes: i64) {
    let filter = bloom.on(&Cache::memory());
    filter.rebuild(|| rows(0..ids)).await.unwrap();
    let mut passed = 0;
    for id in ids..ids + probes {
        passed += u32::from(filter.may_contain(&id).await);
    }
    let measured = f64::from(passed) / probes as f64;
    assert!(measured <= rate && measured > rate / 3.0, "{passed} of {probes} passed");
    let estimate = filter.info().await.unwrap().false_positive_rate;
    assert!(
        (0.6..1.6).contains(&(estimate / measured)),
        "{estimate} estimated, {measured} measured"
    );
}

#[tokio::test]
async fn three_percent_over_sixteen_shards() {
    measure(&super::WIDE, 1_000_000, 0.03, 30_000).await;
}

#[tokio::test]
async fn one_percent() {
    static FILTER: Bloom = Bloom::new("rate", 50_000, 0.01);
    measure(&FILTER, 50_000, 0.01, 50_000).await;
}

#[tokio::test]
async fn a_hundredth_of_a_percent() {
    static FILTER: Bloom = Bloom::new("rate", 20_000, 0.0001);
    measure(&FILTER, 20_000, 0.0001, 300_000).await;
}

#[test]
fn impossible_parameters_panic_where_the_compiler_cannot_see_them() {
    for (ids, rate) in [(0, 0.01), (1, 0.0), (1, 0.51), (1, -1.0), (1, f64::NAN), (u64::MAX, 0.5)] {
        assert!(std::panic::catch_unwind(|| Bloom::new("ids", ids, rate)).is_err(), "{ids} {rate}");
    }
}

#[tokio::test]
async fn the_smallest_filters_work_and_an_overfull_one_hides_nothing() {
    static LOOSE: Bloom = Bloom::new("loose", 1, 0.5);
    static STRICT: Bloom = Bloom::new("strict", 1, 1e-9);
    for bloom in [&LOOSE, &STRICT] {
        let filter = bloom.on(&Cache::memory());
        filter.rebuild(|| rows([1])).await.unwrap();
        assert!(filter.may_contain(&1).await && !filter.may_contain(&2).await);
        filter.insert_all(2..1000).await.unwrap();
        assert_eq!(refusals(&filter, 1..1000).await, 0);
    }
}
