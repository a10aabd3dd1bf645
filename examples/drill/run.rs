//! Plays one scenario against one contender.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use cache_runtime::Shed;
use futures_util::{StreamExt, TryStreamExt, stream};
use testbed::Server;
use tokio::task::{JoinSet, spawn_blocking};
use tokio::time::error::Elapsed;
use tokio::time::{Instant, sleep_until};

use crate::database::Database;
use crate::guarded::Guarded;
use crate::measure::{Outcome, Request, Run};
use crate::plain::Plain;
use crate::scenario::{Kind, LENGTH, Scenario};

#[derive(Clone, Copy)]
pub enum Contender {
    Plain,
    Guarded,
}

impl Contender {
    pub fn label(self) -> &'static str {
        match self {
            Self::Plain => "cache-aside",
            Self::Guarded => "#[cached]",
        }
    }
}

enum Service {
    Plain(Box<Plain>),
    Guarded(Guarded),
}

impl Service {
    async fn find(&self, id: i64) -> Result<Option<String>> {
        match self {
            Self::Plain(plain) => plain.find(id).await,
            Self::Guarded(guarded) => guarded.find(id).await,
        }
    }
}

/// Nothing is shared between runs: each has a new Redis and a new database.
pub async fn run(scenario: &'static Scenario, contender: Contender) -> Result<Run> {
    eprint!("      {:<12}", contender.label());
    let redis = Arc::new(Server::start());
    let db = Arc::new(Database::create(scenario.rows).await?);
    let (url, origin) = (redis.url(), db.clone());
    let service = Arc::new(match contender {
        Contender::Plain => Service::Plain(Box::new(Plain::new(&url, origin, scenario.ttl)?)),
        Contender::Guarded => {
            Service::Guarded(Guarded::connect(&url, origin, scenario.kind).await?)
        }
    });
    let warm_up = stream::iter(0..scenario.rows).map(|id| service.find(id)).buffer_unordered(64);
    warm_up.map_ok(drop).try_collect::<()>().await.context("cannot warm the cache up")?;

    db.start_metering(scenario.query_cost);
    let start = Instant::now();
    let (requests, (), ()) = tokio::try_join!(
        send_traffic(scenario, service, start),
        disrupt(scenario, redis.clone(), start),
        show_progress(start),
    )?;
    let queries = db.arrivals().into_iter().map(|arrival| arrival - start).collect();
    let run = Run { requests, queries };
    eprintln!(" {}", run.summary());
    Ok(run)
}

/// Open loop: a request is sent when it is due, however many are still unanswered.
async fn send_traffic(
    scenario: &'static Scenario,
    service: Arc<Service>,
    start: Instant,
) -> Result<Vec<Request>> {
    let mut requests = JoinSet::new();
    for (due, id) in scenario.requests() {
        sleep_until(start + due).await;
        let service = service.clone();
        requests.spawn(async move {
            let outcome = match service.find(id).await {
                Ok(name) => {
                    let right = (id < scenario.rows).then(|| format!("item {id}"));
                    ensure!(name == right, "id {id} was answered with {name:?}");
                    Outcome::Answered
                }
                Err(error) if error.is::<Shed>() => Outcome::Shed,
                Err(error) if error.is::<Elapsed>() => Outcome::TimedOut,
                Err(error) => return Err(error),
            };
            // From when it was due, so that a late start hides no waiting.
            Ok(Request { due, latency: (start + due).elapsed(), outcome })
        });
    }
    requests.join_all().await.into_iter().collect()
}

async fn disrupt(scenario: &Scenario, redis: Arc<Server>, start: Instant) -> Result<()> {
    if let (Kind::Outage, Some(outage)) = (scenario.kind, &scenario.trouble) {
        let steps: [(_, fn(&Server)); 2] =
            [(outage.from, Server::kill), (outage.until, Server::restart)];
        for (at, step) in steps {
            sleep_until(start + at).await;
            let redis = redis.clone();
            spawn_blocking(move || step(&redis)).await?;
        }
    }
    Ok(())
}

async fn show_progress(start: Instant) -> Result<()> {
    let mut at = Duration::ZERO;
    while at < LENGTH {
        at += LENGTH / 20;
        sleep_until(start + at).await;
        eprint!(".");
    }
    Ok(())
}
