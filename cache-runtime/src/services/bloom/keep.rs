//! The loop that rebuilds a filter whenever it is missing or old.

use std::panic::AssertUnwindSafe;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::stream::BoxStream;
use serde::Serialize;
use tokio::time::{Instant, sleep};

use super::info::sample;
use super::{BloomInfo, BloomState, BoxError, Build, Filters};
use crate::model::{Error, Filter, Kind, Throttle};

/// How often to look at a filter, for every 64 of its shards.
const CHECK_INTERVAL: Duration = Duration::from_secs(1);
/// After a rebuild the loop rests this many times as long as it took. A filter that keeps being
/// lost then costs the database a bounded share of its time.
const REST: u32 = 10;

/// Never ends.
pub(crate) async fn keep_built<D, T: Serialize, E: Into<BoxError>>(
    filter: &'static Filter,
    filters: &Filters,
    source: D,
    mut open: impl FnMut(&D) -> BoxStream<'_, Result<T, E>>,
) {
    let interval = (CHECK_INTERVAL * (1 + filter.layout.shards / 64)).min(filter.max_age / 10);
    let is_due = |info: &BloomInfo| {
        info.state != BloomState::Complete || info.age > Some(filter.max_age / 2)
    };
    let warnings = Throttle::default();
    loop {
        let mut rest = interval;
        if sample(filter, Some(filters), 0)
            .await
            .is_ok_and(|info| !info.rebuilding && is_due(&info))
        {
            let began = Instant::now();
            let rebuild = AssertUnwindSafe(async {
                let build = Build::lock(filter, filters).await?;
                // Another process may have just finished the same rebuild.
                if is_due(&sample(filter, Some(filters), 0).await?) {
                    build.run(|| open(&source), Box::new(drop)).await?;
                }
                Ok::<_, Error>(())
            });
            let panicked = |_| Err(Kind::Ids("it panicked".into()).into());
            if let Err(error) = rebuild.catch_unwind().await.unwrap_or_else(panicked)
                && !error.is_rebuild_running()
                && warnings.admits()
            {
                tracing::warn!(filter = filter.name, %error, "cannot rebuild a Bloom filter");
            }
            rest = rest.max((began.elapsed() * REST).min(filter.max_age / 4));
        }
        sleep(rest).await;
    }
}
