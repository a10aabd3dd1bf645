//! What is done to the service, and when.

use std::time::Duration;

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

pub const LENGTH: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Flood,
    HotKey,
    MassExpiry,
    Outage,
}

pub struct Scenario {
    pub kind: Kind,
    pub name: &'static str,
    pub title: &'static str,
    pub story: &'static str,
    /// What the attribute does about it, and at what price.
    pub remedy: &'static str,
    /// The ids below this exist, and are all cached when the run starts.
    pub rows: i64,
    /// Requests a second for those ids.
    pub rate: u32,
    pub query_cost: Duration,
    /// The TTL of plain cache-aside: the mean of the attribute's.
    pub ttl: Duration,
    pub trouble: Option<Trouble>,
}

/// A stretch of the run in which something comes from outside.
pub struct Trouble {
    pub label: &'static str,
    pub from: Duration,
    pub until: Duration,
}

const fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

const FLOOD_RATE: u32 = 600;

pub static SCENARIOS: [Scenario; 4] = [
    Scenario {
        kind: Kind::Flood,
        name: "flood",
        title: "A flood of missing ids",
        story: "200 requests a second read cached rows. For two seconds, another 600 a second ask \
                for ids that do not exist, never the same one twice, so caching absences would \
                not help.",
        remedy: "A Bloom filter in Redis turns the unknown ids away.",
        rows: 200,
        rate: 200,
        query_cost: ms(20),
        ttl: ms(60_000),
        trouble: Some(Trouble { label: "flood", from: ms(1000), until: ms(3000) }),
    },
    Scenario {
        kind: Kind::HotKey,
        name: "hot-key",
        title: "A hot key expires",
        story: "600 requests a second read one key, whose query takes 200 ms and whose value \
                lasts a second and a half.",
        remedy: "One background task reloads the key. Until it has, callers get the old value.",
        rows: 1,
        rate: 600,
        query_cost: ms(200),
        ttl: ms(1500),
        trouble: None,
    },
    Scenario {
        kind: Kind::MassExpiry,
        name: "mass-expiry",
        title: "Many keys expire together",
        story: "800 requests a second read 500 rows that were all cached at once, as after a \
                deployment. On both sides an entry lasts 2.5 seconds on average.",
        remedy: "Jitter spreads the reloads out. They start sooner, and a miss still waits for \
                 its own query, but not behind a queue.",
        rows: 500,
        rate: 800,
        query_cost: ms(20),
        ttl: ms(2500),
        trouble: None,
    },
    Scenario {
        kind: Kind::Outage,
        name: "outage",
        title: "Redis dies",
        story: "800 requests a second read 100 cached rows. Redis is killed, and comes back \
                empty two seconds later.",
        remedy: "Callers of one key share a query, and the cap keeps the database from building \
                 a queue. A call that would wait too long is shed: it gets the fallback, not its row.",
        rows: 100,
        rate: 800,
        query_cost: ms(20),
        ttl: ms(60_000),
        trouble: Some(Trouble { label: "Redis is down", from: ms(1000), until: ms(3000) }),
    },
];

impl Scenario {
    /// When each request is due and which id it asks for, in order. The same on every call.
    pub fn requests(&self) -> Vec<(Duration, i64)> {
        let mut random = StdRng::seed_from_u64(1);
        let mut requests: Vec<_> = ticks(self.rate, Duration::ZERO, LENGTH)
            .map(|due| (due, random.random_range(0..self.rows)))
            .collect();
        if let (Kind::Flood, Some(flood)) = (self.kind, &self.trouble) {
            requests.extend(ticks(FLOOD_RATE, flood.from, flood.until).zip(self.rows..));
            requests.sort();
        }
        requests
    }
}

fn ticks(rate: u32, from: Duration, until: Duration) -> impl Iterator<Item = Duration> {
    (0..)
        .map(move |tick| from + Duration::from_secs(tick) / rate)
        .take_while(move |&due| due < until)
}
