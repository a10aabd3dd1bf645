//! A small shop on axum and SQLite: `cargo run --example shop`.
//!
//! It listens on 127.0.0.1, at `PORT` or 3000, and caches in `REDIS_URL` or the embedded store.
//!
//! ```text
//! curl localhost:3000/products/1
//! curl localhost:3000/products/by-slug/teapot
//! curl 'localhost:3000/products?ids=1,2,3'
//! curl localhost:3000/products --json '{"slug": "tray", "cents": 1900, "stock": 4}'
//! curl localhost:3000/products/1/orders --json '{"quantity": 2}'
//! curl localhost:3000/banner
//! curl localhost:3000/health
//! curl localhost:3000/metrics
//! ```
//!
//! All the caching is in `sqlite.rs`. Stop Redis while the shop runs to see it degrade and recover.

mod catalog;
mod routes;
mod sqlite;
#[cfg(test)]
mod tests;

use std::env;
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use cache_runtime::Cache;
use metrics_exporter_prometheus::{PrometheusBuilder, PrometheusHandle};
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};

use crate::routes::Shop;
use crate::sqlite::SqliteCatalog;

#[tokio::main]
async fn main() -> Result<()> {
    tracing_subscriber::fmt().init();
    let port = env::var("PORT").map_or(Ok(3000), |port| port.parse());
    let port = port.context("PORT must be a number from 0 to 65535")?;
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port))
        .await
        .with_context(|| format!("cannot listen on port {port}; set PORT to choose another"))?;

    let url = env::var("REDIS_URL").unwrap_or_else(|_| "memory://".into());
    let cache = Cache::builder().prefix("shop").connect(url).await?;

    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    let stop = async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    };
    serve(listener, cache, stop).await
}

async fn serve(
    listener: TcpListener,
    cache: Cache,
    stop: impl Future<Output = ()> + Send + 'static,
) -> Result<()> {
    let metrics = record_metrics()?;
    cache.install()?;

    let directory = tempfile::tempdir()?;
    let catalog = SqliteCatalog::create(&directory.path().join("shop.db")).await?;
    // The database is new, but Redis may remember the last run's.
    if let Err(error) = cache.invalidate_tag("catalog").await {
        tracing::warn!(%error, "starting without Redis");
    }
    let filter = catalog.keep_filter_built();

    tracing::info!("try: curl http://{}/products/1", listener.local_addr()?);
    let shop = Shop { catalog: Arc::new(catalog), cache: cache.clone(), metrics };
    axum::serve(listener, routes::router(shop)).with_graceful_shutdown(stop).await?;

    // After the last request, so that the invalidations of its writes are delivered too.
    filter.stop();
    cache.shutdown().await.context("some entries may be stale until they expire")?;
    tracing::info!("stopped\n{}", cache.stats());
    Ok(())
}

fn record_metrics() -> Result<PrometheusHandle> {
    let metrics = PrometheusBuilder::new().install_recorder()?;
    // Without upkeep, the exporter's histograms grow until they are scraped.
    let handle = metrics.clone();
    tokio::spawn(async move {
        loop {
            tokio::time::sleep(Duration::from_secs(5)).await;
            handle.run_upkeep();
        }
    });
    Ok(metrics)
}
