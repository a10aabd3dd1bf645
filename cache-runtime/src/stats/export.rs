//! [`Stats`] through the `metrics` facade. Counters are copied over once a second rather than on
//! each call, so that a hit writes nothing that threads share.

use std::sync::Arc;
use std::time::Duration;

use metrics::{
    Label, counter, describe_counter, describe_gauge, describe_histogram, gauge, histogram,
};
use parking_lot::Mutex;

use super::{NameStats, Stats};
use crate::{Cache, background};

const INTERVAL: Duration = Duration::from_secs(1);

/// What the recorder has been told so far.
#[derive(Default)]
pub(crate) struct Published(Mutex<Stats>);

fn labels(cache: &Cache, name: &str) -> Vec<Label> {
    vec![Label::new("cache", cache.prefix().to_owned()), Label::new("name", name.to_owned())]
}

pub(crate) fn record_load(cache: &Cache, name: &str, took: Duration) {
    histogram!("cache_load_seconds", labels(cache, name)).record(took);
}

fn describe() {
    for (what, meaning) in NameStats::FIELDS {
        describe_counter!(format!("cache_{what}_total"), meaning.trim());
    }
    describe_counter!("cache_shed_total", "Calls that were kept from the origin, by cause.");
    describe_counter!("cache_not_stored_total", "Results that were not stored, by cause.");
    describe_histogram!("cache_load_seconds", "How long each load took.");
    describe_gauge!("cache_breaker_state", "0 if closed, 1 if half open, 2 if open.");
    describe_gauge!("cache_store_up", "1 if every key has a node that answers.");
    describe_gauge!("cache_queued_invalidations", "Invalidations that have not reached Redis yet.");
}

impl Cache {
    /// Brings the `metrics` recorder up to date now. That also happens once a second.
    ///
    /// ```
    /// # let cache = cache_runtime::Cache::memory();
    /// cache.publish_metrics(); // for instance, just before a scrape is answered
    /// ```
    pub fn publish_metrics(&self) {
        // Every time, since the recorder may have been installed since the last.
        describe();
        let mut published = self.0.published.0.lock();
        let (stats, nothing) = (self.stats(), NameStats::default());
        for (name, now) in stats.iter() {
            let before = published.get(name).unwrap_or(&nothing);
            let labels = labels(self, name);
            for ((what, now), (_, before)) in now.counts().zip(before.counts()) {
                counter!(format!("cache_{what}_total"), labels.clone()).increment(now - before);
            }
            let sheds =
                now.shed.counts().zip(before.shed.counts()).map(|pair| ("cache_shed_total", pair));
            let unstored = now.not_stored.counts().zip(before.not_stored.counts());
            for (metric, ((cause, now), (_, before))) in
                sheds.chain(unstored.map(|pair| ("cache_not_stored_total", pair)))
            {
                counter!(metric, [&labels[..], &[Label::new("cause", cause)]].concat())
                    .increment(now - before);
            }
            if let Some(state) = now.breaker {
                gauge!("cache_breaker_state", labels).set(state as u8);
            }
        }
        *published = stats;

        let labels = [("cache", self.prefix().to_owned())];
        gauge!("cache_store_up", &labels).set(u8::from(self.0.store.is_healthy()));
        gauge!("cache_queued_invalidations", &labels).set(self.0.backlog.len() as f64);
    }

    pub(crate) fn keep_metrics_published(&self) {
        let cache = Arc::downgrade(&self.0);
        background::spawn(async move {
            loop {
                tokio::time::sleep(INTERVAL).await;
                let Some(cache) = cache.upgrade() else { return };
                Self(cache).publish_metrics();
            }
        });
    }
}
