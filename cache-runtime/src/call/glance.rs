//! The first read of entries that need nothing but their keys. Most are fresh, and never need a
//! [`Call`]; the others are handed to one with what was read.

use std::borrow::Cow;
use std::time::{Duration, Instant};

use super::Call;
use crate::Cache;
use crate::codec::{Body, Limits};
use crate::entry::Record;
use crate::policy::Instance;
use crate::stats::Count;
use crate::store::{Glimpse, Keys, Sight};

type Take<'a> = dyn FnMut(usize, Option<Body<&[u8]>>, Limits) -> bool + 'a;

pub(crate) struct Glance {
    cache: Cow<'static, Cache>,
    instance: &'static Instance,
    ttl: Duration,
    glimpse: Glimpse,
}

impl Glance {
    #[inline]
    pub(crate) fn suffices(cache: &Cache, instance: &Instance) -> bool {
        !instance.policy.tagged && instance.policy.bloom.is_none() && !cache.0.backlog.is_owing()
    }

    /// Sends the read.
    #[inline]
    pub(crate) fn new(
        cache: Cow<'static, Cache>,
        instance: &'static Instance,
        ttl: Duration,
        keys: &Keys,
    ) -> Self {
        Self { glimpse: cache.0.store.glimpse(keys), cache, instance, ttl }
    }

    #[inline]
    pub(crate) fn wait(&mut self) -> impl Future<Output = ()> {
        self.glimpse.wait(&self.cache.0.store)
    }

    /// Offers each fresh entry to `take`, by its place, and returns a call for those not taken.
    pub(crate) fn sift(&mut self, take: &mut Take<'_>) -> Option<Box<Call>> {
        let Self { cache, instance, ttl, glimpse } = self;
        let (counters, count) = (&cache.function(instance).counters, glimpse.len());
        let (mut rest, sent) = (None, glimpse.sent());
        glimpse.show(|place, sight| {
            if let Some(body) = fresh_body(&sight, instance)
                && let absent = body.is_none()
                && take(place, body, cache.0.settings.limits)
            {
                return counters.add_hit(Count::Hit, absent);
            }
            let call = rest.get_or_insert_with(|| {
                // Too late a time only keeps the caller from sharing a load.
                let arrived = sent.unwrap_or_else(Instant::now);
                Call::new(cache.clone(), instance, *ttl, arrived, count - place)
            });
            call.adopt(place, sight);
        });
        rest
    }
}

#[inline]
fn fresh_body<'a>(sight: &'a Sight<'_>, instance: &Instance) -> Option<Option<Body<&'a [u8]>>> {
    let (bytes, now) = sight.reading()?;
    let record = Record::read(bytes)?;
    let fits = record.shape == instance.shape && record.tags == 0;
    (fits && now < record.reload_at(instance.policy)).then_some(record.body)
}
