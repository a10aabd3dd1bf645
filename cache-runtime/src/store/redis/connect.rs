//! Start-up: telling a wrong configuration, which is an error, from a Redis that is merely down.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use redis::InfoDict;

use super::dial::Dialer;
use super::node::Node;
use super::routes::Routes;
use super::topology::{SLOTS, Scout};
use super::trouble::Trouble;
use super::url::{self, Deployment};
use super::vitals::Vitals;
use super::{Redis, Settings, Tls};
use crate::error::Kind;
use crate::store::Observer;
use crate::{Error, background};

/// Start-up is busy, and a wrong password should not pass for an outage because of it.
const LEAST_PATIENCE: Duration = Duration::from_secs(1);

impl Redis {
    pub(crate) async fn open(
        url: &str,
        tls: &Tls,
        timeout: Duration,
        observer: Arc<dyn Observer>,
    ) -> Result<Arc<Self>, Error> {
        let url = url::parse(url)?;
        background::start()
            .map_err(|error| Error::unavailable(format!("cannot start a thread: {error}")))?;
        let dialer = Dialer { login: url.login, tls: tls.connector(url.tls)? };
        let settings = Arc::new(Settings {
            dialer: dialer.clone(),
            timeout,
            cluster: matches!(url.deployment, Deployment::Cluster),
            resp2: url.resp2,
            observer,
            topology_doubted: Default::default(),
            heft: Default::default(),
            outages: Default::default(),
            refusals: Default::default(),
            rejections: Default::default(),
            no_tracking: std::sync::Once::new(),
        });
        let redis = Arc::new(Self { routes: Routes::new(settings.clone()), settings });
        let patience = timeout.max(LEAST_PATIENCE);

        let mut scout = match url.deployment {
            Deployment::Standalone => {
                redis.routes.adopt(
                    url.addresses.into_iter().map(|address| (0..=SLOTS - 1, address)).collect(),
                );
                None
            }
            Deployment::Cluster => Some(Scout::new(dialer, None, url.addresses)),
            Deployment::Sentinel { service, login } => {
                Some(Scout::new(Dialer { login, ..dialer }, Some(service), url.addresses))
            }
        };
        if let Some(scout) = &mut scout {
            match scout.survey(patience).await {
                Ok(layout) => redis.routes.adopt(layout),
                Err(Trouble::Refused(cause))
                    if redis.settings.cluster || !cause.starts_with("authentication") =>
                {
                    return Err(Kind::Refused(cause).into());
                }
                Err(Trouble::Refused(cause)) => {
                    return Err(Kind::Refused(format!(
                        "{cause} (asking the sentinels, whose own credentials go in the URL as \
                         `?sentinel_username=..&sentinel_password=..`)"
                    ))
                    .into());
                }
                Err(cause) => {
                    tracing::warn!(%cause, "Redis is out; calls go to the origin until it is found")
                }
            }
        }
        let primaries = redis.routes.table.load().primaries();
        join_all(primaries.iter().map(|node| redis.greet(node, patience)))
            .await
            .into_iter()
            .collect::<Result<(), _>>()?;
        if let Some(scout) = scout {
            background::spawn(scout.follow(Arc::downgrade(&redis)));
        }
        Ok(redis)
    }

    async fn greet(&self, node: &Arc<Node>, patience: Duration) -> Result<(), Error> {
        let checked = tokio::time::timeout(patience, self.check(node)).await;
        match checked.unwrap_or_else(|_| Err(Trouble::timeout())) {
            // Opens this runtime's link, so that the first call finds it ready.
            Ok(()) => drop(node.answers().await),
            Err(Trouble::Refused(cause)) => return Err(Kind::Refused(cause).into()),
            Err(down) => node.trip(&down),
        }
        Ok(())
    }

    async fn check(&self, node: &Node) -> Result<(), Trouble> {
        let mut connection =
            self.settings.dialer.dial(&node.address, None, &Arc::default()).await?;
        let mut question = Vitals::question(self.settings.cluster);
        let mut answers = connection.ask_all(question.cmd("INFO").arg("server")).await?;
        let info = answers.pop().and_then(|info| redis::from_redis_value::<InfoDict>(info).ok());
        let mode = info
            .and_then(|info| info.get::<String>("redis_mode").or_else(|| info.get("server_mode")));
        match mode.as_deref() {
            Some("sentinel") => Err(Trouble::Refused(
                "the server is a sentinel: use a redis+sentinel:// URL".into(),
            )),
            Some("cluster") if !self.settings.cluster => Err(Trouble::Refused(
                "the server is part of a cluster: use a redis+cluster:// URL".into(),
            )),
            _ => Vitals::read(answers, Instant::now(), None).map(drop),
        }
    }
}
