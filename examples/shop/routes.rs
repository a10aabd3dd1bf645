//! The HTTP interface.

use std::num::NonZeroU32;
use std::sync::Arc;

use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use axum::routing::{get, post};
use axum::{Json, Router};
use cache_runtime::{Cache, Health};
use metrics_exporter_prometheus::PrometheusHandle;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::catalog::{Catalog, NewProduct, Product};

const MAX_IDS: usize = 100;
const NO_SUCH_PRODUCT: Refusal = (StatusCode::NOT_FOUND, "no such product");

type Refusal = (StatusCode, &'static str);
type Reply<T> = Result<Json<T>, Refusal>;

#[derive(Clone)]
pub struct Shop {
    pub catalog: Arc<dyn Catalog>,
    pub cache: Cache,
    pub metrics: PrometheusHandle,
}

pub fn router(shop: Shop) -> Router {
    Router::new()
        .route("/products", get(many).post(add))
        .route("/products/{id}", get(by_id))
        .route("/products/by-slug/{slug}", get(by_slug))
        .route("/products/{id}/orders", post(order))
        .route("/banner", get(banner))
        .route("/health", get(health))
        .route("/metrics", get(metrics))
        .with_state(shop)
}

async fn by_id(State(shop): State<Shop>, Path(id): Path<i64>) -> Reply<Product> {
    shop.catalog.find(id).await.map_err(refuse)?.map(Json).ok_or(NO_SUCH_PRODUCT)
}

async fn by_slug(State(shop): State<Shop>, Path(slug): Path<String>) -> Reply<Product> {
    shop.catalog.find_by_slug(&slug).await.map_err(refuse)?.map(Json).ok_or(NO_SUCH_PRODUCT)
}

#[derive(Deserialize)]
struct Selection {
    ids: String,
}

async fn many(State(shop): State<Shop>, Query(query): Query<Selection>) -> Reply<Vec<Product>> {
    let ids: Option<Vec<i64>> = query.ids.split(',').map(|id| id.parse().ok()).collect();
    let ids = ids.filter(|ids| ids.len() <= MAX_IDS);
    let ids = ids.ok_or((StatusCode::BAD_REQUEST, "give 1 to 100 ids, like ?ids=1,2,3"))?;
    shop.catalog.find_many(ids).await.map(Json).map_err(refuse)
}

async fn add(State(shop): State<Shop>, Json(new): Json<NewProduct>) -> Reply<Product> {
    shop.catalog.add(new).await.map(Json).map_err(refuse)
}

#[derive(Deserialize)]
struct Order {
    quantity: NonZeroU32,
}

async fn order(
    State(shop): State<Shop>,
    Path(id): Path<i64>,
    Json(order): Json<Order>,
) -> Reply<Value> {
    shop.catalog.find(id).await.map_err(refuse)?.ok_or(NO_SUCH_PRODUCT)?;
    let number = shop.catalog.order(id, order.quantity.get()).await.map_err(refuse)?;
    let number = number.ok_or((StatusCode::CONFLICT, "not in stock"))?;
    Ok(Json(json!({ "order": number })))
}

async fn banner(State(shop): State<Shop>) -> Reply<String> {
    shop.catalog.banner().await.map(Json).map_err(refuse)
}

/// Always 200: the shop works without Redis, and an outage must not take every replica out of service.
async fn health(State(shop): State<Shop>) -> Json<Health> {
    Json(shop.cache.health().await)
}

async fn metrics(State(shop): State<Shop>) -> String {
    shop.cache.publish_metrics();
    shop.metrics.render()
}

fn refuse(error: sqlx::Error) -> Refusal {
    if error.as_database_error().is_some_and(|error| error.is_unique_violation()) {
        return (StatusCode::CONFLICT, "that slug is taken");
    }
    tracing::error!(%error, "a query failed");
    (StatusCode::INTERNAL_SERVER_ERROR, "the database failed")
}
