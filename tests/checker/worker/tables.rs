//! The cached functions: one table of rows for each way to cache them.

use std::collections::HashMap;
use std::time::Duration;

use cache_runtime::{CacheScope, cached};
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, join_all};
use rand::prelude::*;
use serde::{Deserialize, Serialize};

use super::ticket::{Failure, Row, Ticket};
use crate::history::Key;

/// No value or absence is fresh for less.
pub const TTL: Duration = Duration::from_millis(800);
/// Well over the time that a near copy may lag, so that expiry cannot hide one that lags more.
const NEAR_TTL: Duration = Duration::from_secs(6);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Table {
    Unguarded,
    Local,
    Mutex,
    /// Outlives the run unless it is invalidated, and often sees a run of misses.
    Lasting,
    Early,
    Logical,
    /// Serves stale values, and hardly waits.
    Hasty,
    Tagged,
    Near,
    NearLogical,
}

impl Table {
    pub const ALL: [Self; 10] = [
        Self::Unguarded,
        Self::Local,
        Self::Mutex,
        Self::Lasting,
        Self::Early,
        Self::Logical,
        Self::Hasty,
        Self::Tagged,
        Self::Near,
        Self::NearLogical,
    ];
    pub const BATCHED: [Self; 3] = [Self::Logical, Self::Tagged, Self::Near];

    pub fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }

    pub fn is_tagged(self) -> bool {
        matches!(self, Self::Local | Self::Hasty | Self::Tagged | Self::Near | Self::NearLogical)
    }

    pub fn is_near(self) -> bool {
        matches!(self, Self::Near | Self::NearLogical)
    }

    pub fn is_logical(self) -> bool {
        matches!(self, Self::Logical | Self::NearLogical)
    }

    /// Whether a call whose body fails may have a value to give instead.
    pub fn outlives_failure(self) -> bool {
        self.is_logical() || matches!(self, Self::Early | Self::Hasty)
    }

    /// `None` where loads are not exclusive across processes.
    pub fn max_wait(self) -> Option<Duration> {
        match self {
            Self::Unguarded | Self::Local => None,
            Self::Hasty => Some(Duration::from_millis(10)),
            _ => Some(Duration::from_secs(10)),
        }
    }
}

pub type One = Result<Option<Row>, Failure>;
pub type Many = Result<HashMap<u8, Row>, Failure>;

pub fn find(key: Key, ticket: Ticket) -> BoxFuture<'static, One> {
    let (tenant, id) = (&TENANTS[usize::from(key.tenant)], key.id);
    match key.table {
        Table::Unguarded => tenant.unguarded(id, ticket).boxed(),
        Table::Local => tenant.local(id, ticket).boxed(),
        Table::Mutex => tenant.mutex(id, ticket).boxed(),
        Table::Lasting => tenant.lasting(id, ticket).boxed(),
        Table::Early => tenant.early(id, ticket).boxed(),
        Table::Logical => tenant.logical(id, ticket).boxed(),
        Table::Hasty => tenant.hasty(id, ticket).boxed(),
        Table::Tagged => tenant.tagged(id, ticket).boxed(),
        Table::Near => tenant.near(id, ticket).boxed(),
        Table::NearLogical => tenant.near_logical(id, ticket).boxed(),
    }
}

/// The keys share their table and tenant.
pub fn find_many(keys: &[Key], ticket: Ticket) -> BoxFuture<'static, Many> {
    let tenant = &TENANTS[usize::from(keys[0].tenant)];
    let ids = keys.iter().map(|key| key.id).collect();
    match keys[0].table {
        Table::Logical => tenant.many_logical(ids, ticket).boxed(),
        Table::Tagged => tenant.many_tagged(ids, ticket).boxed(),
        Table::Near => tenant.many_near(ids, ticket).boxed(),
        other => unreachable!("{other:?} has no batch function"),
    }
}

/// Gives `Lasting` a run of misses, with loads for a tenant that has no rows.
pub async fn run_of_misses(ticket: Ticket, rng: &mut StdRng) {
    let stranger = Tenant(rng.random_range(TENANTS.len() as u8..=u8::MAX));
    join_all((0..64).map(|id| stranger.lasting(id, ticket.clone()))).await;
}

static TENANTS: [Tenant; 2] = [Tenant(0), Tenant(1)];

#[derive(Clone)]
struct Tenant(u8);

impl CacheScope for Tenant {
    fn scope(&self) -> impl Serialize {
        self.0
    }
}

impl Tenant {
    #[cached(name = "unguarded", ttl = TTL, null_ttl = "800ms", guard = "none", skip(ticket))]
    async fn unguarded(&self, id: u8, ticket: Ticket) -> One {
        self.one(Table::Unguarded, id, ticket).await
    }

    #[cached(name = "local", ttl = TTL, guard = "local", tags("id:{id}"), skip(ticket))]
    async fn local(&self, id: u8, ticket: Ticket) -> One {
        self.one(Table::Local, id, ticket).await
    }

    #[cached(name = "mutex", ttl = TTL, null_ttl = "800ms", jitter = "200ms", skip(ticket))]
    async fn mutex(&self, id: u8, ticket: Ticket) -> One {
        self.one(Table::Mutex, id, ticket).await
    }

    #[cached(name = "lasting", ttl = "2m", null_ttl = "800ms", jitter = "1m", skip(ticket))]
    async fn lasting(&self, id: u8, ticket: Ticket) -> One {
        if usize::from(self.0) >= TENANTS.len() {
            return Err(ticket.failure());
        }
        self.one(Table::Lasting, id, ticket).await
    }

    #[cached(name = "early", ttl = TTL, null_ttl = "800ms", guard = "early", skip(ticket))]
    async fn early(&self, id: u8, ticket: Ticket) -> One {
        self.one(Table::Early, id, ticket).await
    }

    #[cached(name = "logical", ttl = TTL, null_ttl = "800ms", guard = "logical", skip(ticket))]
    async fn logical(&self, id: u8, ticket: Ticket) -> One {
        self.one(Table::Logical, id, ticket).await
    }

    #[cached(
        name = "logical", ttl = TTL, null_ttl = "800ms", guard = "logical", batch = ids,
        skip(ticket)
    )]
    async fn many_logical(&self, ids: Vec<u8>, ticket: Ticket) -> Many {
        self.many(Table::Logical, &ids, ticket).await
    }

    #[cached(
        name = "hasty", ttl = TTL, null_ttl = "800ms", stale = "1m", max_wait = "10ms",
        tags("id:{id}"), skip(ticket)
    )]
    async fn hasty(&self, id: u8, ticket: Ticket) -> One {
        self.one(Table::Hasty, id, ticket).await
    }

    #[cached(name = "tagged", ttl = TTL, null_ttl = "800ms", tags("id:{id}"), skip(ticket))]
    async fn tagged(&self, id: u8, ticket: Ticket) -> One {
        self.one(Table::Tagged, id, ticket).await
    }

    #[cached(
        name = "tagged", ttl = TTL, null_ttl = "800ms", tags("id:{ids}"), batch = ids, skip(ticket)
    )]
    async fn many_tagged(&self, ids: Vec<u8>, ticket: Ticket) -> Many {
        self.many(Table::Tagged, &ids, ticket).await
    }

    #[cached(
        name = "near", ttl = NEAR_TTL, null_ttl = "6s", near = true, tags("id:{id}"), skip(ticket)
    )]
    async fn near(&self, id: u8, ticket: Ticket) -> One {
        self.one(Table::Near, id, ticket).await
    }

    #[cached(
        name = "near", ttl = NEAR_TTL, null_ttl = "6s", near = true, tags("id:{ids}"), batch = ids,
        skip(ticket)
    )]
    async fn many_near(&self, ids: Vec<u8>, ticket: Ticket) -> Many {
        self.many(Table::Near, &ids, ticket).await
    }

    #[cached(
        name = "nearlogical", ttl = TTL, null_ttl = "800ms", guard = "logical", stale = "1m",
        near = true, tags("id:{id}"), skip(ticket)
    )]
    async fn near_logical(&self, id: u8, ticket: Ticket) -> One {
        self.one(Table::NearLogical, id, ticket).await
    }

    async fn one(&self, table: Table, id: u8, ticket: Ticket) -> One {
        Ok(self.many(table, &[id], ticket).await?.remove(&id))
    }

    async fn many(&self, table: Table, ids: &[u8], ticket: Ticket) -> Many {
        let keys: Vec<_> = ids.iter().map(|&id| Key { table, tenant: self.0, id }).collect();
        ticket.load(&keys).await
    }
}
