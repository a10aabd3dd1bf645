//! One test on every kind of deployment.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use cache_runtime::{Cache, CacheBuilder};
use testbed::{Cluster, Sentinel, Server, Worker};

/// These are slow to start, so the tests that do them no harm share them, each under its own prefix.
static SENTINEL: LazyLock<Sentinel> = LazyLock::new(Sentinel::start);
static CLUSTER: LazyLock<Cluster> = LazyLock::new(steady_cluster);

/// A cluster that no busy machine makes give up on a node.
pub fn steady_cluster() -> Cluster {
    Cluster::without_replicas(Server::builder().config("cluster-node-timeout 30000"))
}

enum Servers {
    None,
    Standalone(Box<Server>),
    Sentinel(&'static Sentinel),
    Cluster(&'static Cluster),
}

pub struct Site {
    pub cache: Cache,
    servers: Servers,
    url: String,
    prefix: String,
}

impl Site {
    pub async fn memory() -> Self {
        Self::on("memory://".into(), Servers::None).await
    }

    pub async fn standalone() -> Self {
        let server = Server::start();
        Self::on(server.url(), Servers::Standalone(Box::new(server))).await
    }

    pub async fn sentinel() -> Self {
        Self::on(SENTINEL.url(), Servers::Sentinel(&SENTINEL)).await
    }

    pub async fn cluster() -> Self {
        Self::on(CLUSTER.url(), Servers::Cluster(&CLUSTER)).await
    }

    async fn on(url: String, servers: Servers) -> Self {
        static SITES: AtomicUsize = AtomicUsize::new(0);
        let prefix = format!("site{}", SITES.fetch_add(1, Ordering::Relaxed));
        let cache = support::builder().prefix(&prefix).connect(&url).await.unwrap();
        Self { cache, servers, url, prefix }
    }

    /// The cache of another process. The embedded store has only the one.
    pub async fn peer(&self) -> Cache {
        match self.servers {
            Servers::None => self.cache.clone(),
            _ => self.connect(support::builder()).await,
        }
    }

    pub async fn connect(&self, builder: CacheBuilder) -> Cache {
        builder.prefix(&self.prefix).connect(&self.url).await.unwrap()
    }

    pub fn key(&self, unprefixed: &str) -> String {
        format!("{}:{unprefixed}", self.prefix)
    }

    /// This site's keys that match a glob after the prefix.
    pub fn keys(&self, pattern: &str) -> Vec<String> {
        match self.servers {
            Servers::Cluster(cluster) => cluster.keys(&self.key(pattern)),
            _ => self.owner("").keys(&self.key(pattern)),
        }
    }

    pub fn owner(&self, key: &str) -> &Server {
        match &self.servers {
            Servers::None => panic!("the embedded store has no server"),
            Servers::Standalone(server) => server,
            Servers::Sentinel(sentinel) => sentinel.primary(),
            Servers::Cluster(cluster) => cluster.owner(key),
        }
    }

    /// Deletes a key as another client would.
    pub fn delete(&self, key: &str) {
        assert_eq!(self.owner(key).query::<u8>(&["DEL", key]), 1, "there is no {key}");
    }
}

/// Turns each `async fn name(site: Site)` into a test for each of the deployments.
macro_rules! on {
    ($sites:tt: $($name:ident),+ $(,)?) => {
        $(on!(@each $name $sites);)+
    };
    (@each $name:ident [$($site:ident),+]) => {
        mod $name {$(
            #[tokio::test]
            async fn $site() {
                super::$name($crate::site::Site::$site().await).await;
            }
        )+}
    };
}

pub fn runtime() -> tokio::runtime::Runtime {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap()
}

/// Runs a test in a process of its own, for one that needs the global logger or recorder.
pub async fn alone(test: impl Future<Output = ()>) {
    match Worker::parent() {
        Some(_parent) => test.await,
        None => Worker::spawn("alone", "").join().await,
    }
}
