//! The first read of entries that need nothing but their keys. Most are fresh, and never need a
//! [`Call`]; the others are handed to one with what was read.

use std::borrow::Cow;
use std::time::{Duration, Instant};

use super::{Call, Slot};
use crate::Cache;
use crate::codec::{Body, Limits};
use crate::entry::Record;
use crate::policy::Instance;
use crate::stats::Count;
use crate::store::{Replies, Reply};

type Take<'a> = dyn FnMut(usize, Option<Body<&[u8]>>, Limits) -> bool + 'a;

pub(crate) struct Glance {
    pub(crate) cache: Cow<'static, Cache>,
    pub(crate) instance: &'static Instance,
    pub(crate) ttl: Duration,
    pub(crate) arrived: Instant,
}

impl Glance {
    #[inline]
    pub(crate) fn suffices(cache: &Cache, instance: &Instance) -> bool {
        !instance.policy.tagged && instance.policy.bloom.is_none() && !cache.0.backlog.is_owing()
    }

    /// Offers each fresh entry to `take`, by its place, and returns a call for those not taken.
    pub(crate) fn sift(&self, replies: Replies, take: &mut Take<'_>) -> Option<Box<Call>> {
        let (counters, count) = (&self.cache.function(self.instance).counters, replies.len());
        let mut rest = None;
        for (place, (key, reply)) in replies.with_keys().enumerate() {
            if let Some(body) = self.fresh_body(&reply)
                && let absent = body.is_none()
                && take(place, body, self.cache.0.settings.limits)
            {
                counters.add_hit(Count::Hit, absent);
                continue;
            }
            let call = rest.get_or_insert_with(|| {
                Call::new(self.cache.clone(), self.instance, self.ttl, self.arrived, count - place)
            });
            call.adopt(Slot::new(key, place, "", |_| ()), reply);
        }
        rest
    }

    #[inline]
    fn fresh_body<'a>(&self, reply: &'a Reply) -> Option<Option<Body<&'a [u8]>>> {
        let Reply::Read(reading) = reply else { return None };
        let record = Record::read(&reading.bytes[..])?;
        let fits = record.shape == self.instance.shape && record.tags == 0;
        (fits && reading.now < record.reload_at(self.instance.policy)).then_some(record.body)
    }
}
