//! Shed calls are counted by their cause.

use cache_runtime::{BreakerState, Cache, cached};

use super::{Found, Shop};

/// A test that makes two calls while the origin is in some trouble, and expects these counts.
macro_rules! shed {
    ($($name:ident($($limit:tt)*), $trouble:ident, ids $ids:expr => $counts:literal;)*) => {$(
        impl Shop {
            #[cached(name = "limited", ttl = "1m", fallback = |_| Ok(None), $($limit)*)]
            async fn $name(&self, id: i64) -> Found {
                self.0.row(id).await
            }
        }

        #[tokio::test(start_paused = true)]
        async fn $name() {
            let shop = Shop::new(&Cache::memory());
            let _trouble = $trouble(&shop);
            let _ = tokio::join!(biased; shop.$name($ids.0), shop.$name($ids.1));
            assert_eq!(shop.counts("limited"), $counts);
        }
    )*};
}

fn slow(shop: &Shop) {
    shop.0.set_delay(std::time::Duration::from_secs(2));
}

fn failing(shop: &Shop) {
    shop.0.set_failing(true);
}

fn out(shop: &Shop) -> impl Sized + use<> {
    shop.0.cache.simulate_outage()
}

shed! {
    max_wait(max_wait = "1s"), slow, ids (1, 1) => "loads=1 misses=2 shed.max_wait=1 waits=1";
    max_loads(max_loads = 1, max_wait = "1s"), slow, ids (1, 2) => "loads=1 misses=2 shed.max_loads=1";
    rate(rate = "1/h", max_wait = "1s"), slow, ids (1, 2) => "loads=1 misses=2 shed.rate=1";
    load_timeout(load_timeout = "1s"), slow, ids (1, 1)
        => "load_failures=1 loads=1 misses=2 shed.load_timeout=2 waits=1";
    recent_error(error_ttl = "1h"), failing, ids (1, 1)
        => "load_failures=1 loads=1 misses=2 shed.recent_error=1";
    outage(on_outage = "fallback"), out, ids (1, 2) => "misses=2 shed.outage=2";
}

#[tokio::test(start_paused = true)]
async fn an_open_breaker_and_its_state() {
    let shop = Shop::new(&Cache::memory());
    let _ = tokio::join!(shop.item(1), shop.banner(1));
    assert_eq!(shop.stats("item").breaker, None);
    assert_eq!(shop.stats("banner").breaker, Some(BreakerState::Closed));

    shop.0.set_failing(true);
    for _ in 0..7 {
        let _ = shop.banner(2).await;
    }
    assert_eq!(shop.counts("banner"), "load_failures=5 loads=6 misses=8 shed.breaker_open=2");
    assert_eq!(shop.stats("banner").breaker, Some(BreakerState::Open));
}
