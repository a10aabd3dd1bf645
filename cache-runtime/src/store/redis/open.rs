//! Start-up: telling a wrong configuration, which is an error, from a Redis that is merely down.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use redis::InfoDict;

use super::connection::Connector;
use super::error::ConnectionError::{self, Refused};
use super::node::Node;
use super::node_info::NodeInfo;
use super::routes::Routes;
use super::tls::Tls;
use super::topology::{SLOTS, TopologyWatcher};
use super::url::{self, Deployment};
use super::{Redis, Shared};
use crate::model::{Error, Kind, background};
use crate::store::{Certificates, Observer};

/// Start-up is busy, and a wrong password should not pass for an outage because of it.
const LEAST_TIMEOUT: Duration = Duration::from_secs(1);

pub(in crate::store) async fn open(
    url: &str,
    certificates: &Certificates,
    timeout: Duration,
    observer: Arc<dyn Observer>,
) -> Result<Redis, Error> {
    let url = url::parse(url)?;
    background::start()
        .map_err(|error| Error::unavailable(format!("cannot start a thread: {error}")))?;
    let connector = Connector { login: url.login, tls: Tls::if_wanted(url.tls, certificates)? };
    let routes = Arc::new_cyclic(|routes| {
        Routes::new(Shared {
            connector: connector.clone(),
            timeout,
            cluster: matches!(url.deployment, Deployment::Cluster),
            resp2: url.resp2,
            observer,
            routes: routes.clone(),
            check_topology: Default::default(),
            value_size: Default::default(),
            warnings: Default::default(),
        })
    });
    let timeout = timeout.max(LEAST_TIMEOUT);

    let mut watcher = match url.deployment {
        Deployment::Standalone => {
            routes.update(url.addresses.into_iter().map(|only| (0..=SLOTS - 1, only)).collect());
            None
        }
        Deployment::Cluster => Some(TopologyWatcher::new(connector, None, url.addresses)),
        Deployment::Sentinel { service, login } => Some(TopologyWatcher::new(
            Connector { login, ..connector },
            Some(service),
            url.addresses,
        )),
    };
    if let Some(watcher) = &mut watcher {
        match watcher.discover(timeout).await {
            Ok(slots) => routes.update(slots),
            Err(Refused(mut cause)) => {
                if !routes.shared.cluster && cause.starts_with("authentication") {
                    cause += " (asking the sentinels, whose own credentials go in the URL as \
                              `?sentinel_username=..&sentinel_password=..`)";
                }
                return Err(Kind::Refused(cause).into());
            }
            Err(cause) => {
                tracing::warn!(%cause, "Redis is out; calls go to the origin until it is found")
            }
        }
    }
    let primaries = routes.table.load().primaries();
    let started = join_all(primaries.iter().map(|node| start(node, timeout))).await;
    started.into_iter().collect::<Result<(), _>>()?;
    if let Some(watcher) = watcher {
        background::spawn(watcher.run(Arc::downgrade(&routes)));
    }
    Ok(Redis(routes))
}

async fn start(node: &Arc<Node>, timeout: Duration) -> Result<(), Error> {
    let checked = tokio::time::timeout(timeout, check(node)).await;
    match checked.unwrap_or_else(|_| Err(ConnectionError::timeout())) {
        // Opens this runtime's connection, so that the first call finds it ready.
        Ok(()) => drop(node.answers().await),
        Err(Refused(cause)) => return Err(Kind::Refused(cause).into()),
        Err(down) => node.open_breaker(&down),
    }
    Ok(())
}

async fn check(Node { shared, address, .. }: &Node) -> Result<(), ConnectionError> {
    let mut connection = shared.connector.connect(address, None, Arc::default()).await?;
    let mut question = NodeInfo::question(shared.cluster);
    question.cmd("INFO").arg("server");
    let mut answers = connection.ask_all(question).await?;
    let info = answers.pop().and_then(|info| redis::from_redis_value::<InfoDict>(info).ok());
    let mode =
        info.and_then(|info| info.get::<String>("redis_mode").or_else(|| info.get("server_mode")));
    match mode.as_deref() {
        Some("sentinel") => {
            Err(Refused("the server is a sentinel: use a redis+sentinel:// URL".into()))
        }
        Some("cluster") if !shared.cluster => {
            Err(Refused("the server is part of a cluster: use a redis+cluster:// URL".into()))
        }
        _ => NodeInfo::read(answers, Instant::now(), None).map(drop),
    }
}
