//! [`Stats`] through the `metrics` facade. Counters are copied over once a second rather than on
//! each call, so that a hit writes nothing that threads share.

use std::sync::Arc;
use std::time::Duration;

use metrics::{Label, counter, describe_counter, describe_gauge, describe_histogram, gauge};
use parking_lot::Mutex;

use super::{NameStats, Stats};
use crate::engine::Engine;
use crate::model::background;

const INTERVAL: Duration = Duration::from_secs(1);

/// What the recorder has been told so far.
#[derive(Default)]
pub(in crate::api) struct Exporter(Mutex<Stats>);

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

impl Exporter {
    /// Publishes once a second for as long as the engine lives.
    pub(in crate::api) fn start(engine: &Arc<Engine>) -> Arc<Self> {
        let exporter = Arc::<Self>::default();
        let (engine, periodic) = (Arc::downgrade(engine), exporter.clone());
        background::spawn(async move {
            loop {
                tokio::time::sleep(INTERVAL).await;
                let Some(engine) = engine.upgrade() else { return };
                periodic.publish(&engine);
            }
        });
        exporter
    }

    pub(in crate::api) fn publish(&self, engine: &Engine) {
        // Every time, since the recorder may have been installed since the last.
        describe();
        let mut published = self.0.lock();
        let cache = Label::new("cache", engine.settings.prefix.clone());
        let (stats, nothing) = (Stats::of(engine), NameStats::default());
        for (name, now) in stats.iter() {
            let before = published.get(name).unwrap_or(&nothing);
            let labels = vec![cache.clone(), Label::new("name", name.to_owned())];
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

        gauge!("cache_store_up", vec![cache.clone()]).set(u8::from(engine.store.is_healthy()));
        gauge!("cache_queued_invalidations", vec![cache])
            .set(engine.invalidator.backlog.len() as f64);
    }
}
