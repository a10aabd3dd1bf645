//! The call path. It knows bytes and not types, so it is compiled once for all functions, and a
//! single call is a batch of one.
//!
//! A call begins as an [`Invocation`]. Its [`Driver`] then takes it through the [`phase`]s.

#![allow(missing_docs, reason = "public only for the macros")]

mod by_name;
mod call;
pub(crate) mod context;
mod driver;
mod functions;
mod inspect;
mod invocation;
mod item;
mod phase;
mod probe;
#[cfg(test)]
mod tests;
pub(crate) mod transaction;
mod values;

use std::sync::Arc;

use tokio::time::{Instant, timeout_at};

pub(crate) use self::by_name::{invalidation_of_key, invalidation_of_name, invalidation_of_tag};
use self::call::{Call, Purpose};
pub(crate) use self::context::Context;
use self::context::Parent;
pub(crate) use self::driver::Driver;
pub(crate) use self::driver::Outcome;
pub(crate) use self::functions::Function;
use self::functions::Functions;
pub(crate) use self::inspect::inspect;
pub use self::inspect::{EntryState, Inspection};
pub(crate) use self::invocation::Entries;
pub use self::invocation::{Details, Invocation};
use self::item::{FilterCheck, Item, Lease, Seen, State, tag_digest};
pub(crate) use self::probe::{RefreshRequest, probe};
pub use self::values::Missing;
pub(crate) use self::values::{Loaded, Loader, Returned, Values};
use crate::model::{Error, Settings};
use crate::services::bloom::Filters;
use crate::services::{Flights, Invalidator, Refreshes, Tracker};
use crate::store::{self, Certificates, Client};

/// One cache: its store, and the services that its calls share.
pub struct Engine {
    /// If not, every call runs its body and every invalidation succeeds.
    pub(crate) enabled: bool,
    pub(crate) settings: Arc<Settings>,
    pub(crate) store: Arc<Client>,
    pub(crate) tracker: Arc<Tracker>,
    pub(crate) invalidator: Invalidator,
    pub(crate) filters: Arc<Filters>,
    pub(crate) functions: Functions,
    flights: Flights,
    refreshes: Arc<Refreshes>,
    holders: phase::Holders,
}

impl Engine {
    pub(crate) async fn open(
        url: &str,
        settings: Settings,
        tls: &Certificates,
    ) -> Result<Self, Error> {
        let tracker = Arc::new(Tracker::new(&settings));
        let store = store::open(url, &settings, tls, tracker.clone()).await?;
        Ok(Self::new(store, settings, tracker))
    }

    pub(crate) fn embedded(settings: Settings) -> Self {
        let tracker = Arc::new(Tracker::new(&settings));
        Self::new(store::embedded(&settings, tracker.clone()), settings, tracker)
    }

    pub(crate) fn disabled() -> Self {
        Self {
            enabled: false,
            ..Self::embedded(Settings { memory_capacity: 0, ..Settings::default() })
        }
    }

    fn new(store: Client, settings: Settings, tracker: Arc<Tracker>) -> Self {
        let (store, settings) = (Arc::new(store), Arc::new(settings));
        let invalidator = Invalidator::new(store.clone(), settings.clone(), &tracker);
        Self {
            enabled: true,
            tracker,
            filters: Arc::new(Filters::new(store.clone(), settings.clone(), invalidator.clone())),
            functions: Functions::new(settings.outage_max_loads),
            flights: Flights::default(),
            refreshes: Arc::new(Refreshes::new(settings.max_refreshes)),
            holders: phase::Holders::new(),
            invalidator,
            settings,
            store,
        }
    }

    pub(crate) async fn shutdown(&self) -> Result<(), Error> {
        let (start, timeout) = (Instant::now(), self.settings.shutdown_timeout);
        // The last fifth of the time is for delivery.
        let deadline = start + timeout * 4 / 5;
        let _ = tokio::join!(
            timeout_at(deadline, self.refreshes.finish()),
            timeout_at(deadline, self.filters.finish_late_inserts()),
            self.invalidator.repeats.finish(deadline.into_std())
        );
        self.invalidator.backlog.drain(start + timeout).await
    }
}
