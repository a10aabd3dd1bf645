//! Drives the shop over HTTP, on a real Redis and on the embedded store.

use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use cache_runtime::BloomState;
use serde_json::{Value, json};
use testbed::{Server, Worker, eventually};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::oneshot;
use tokio::task::JoinHandle;

use crate::sqlite::PRODUCT_IDS;

/// One test, because a process has one installed cache and one metrics recorder.
#[tokio::test(flavor = "multi_thread")]
async fn the_shop_serves_survives_an_outage_and_stops_cleanly() {
    let redis = Server::start();
    let (shop, stop, serving) = start(&redis.url()).await;
    serves(&shop).await;
    an_outage_costs_only_the_banner(&shop, &redis).await;
    stopping_finishes_requests_and_invalidations(&shop, &redis, stop, serving).await;
}

/// In a process of its own, for the same reason.
#[tokio::test(flavor = "multi_thread")]
async fn the_shop_serves_from_the_embedded_store() {
    let Some(_parent) = Worker::parent() else {
        return Worker::spawn("shop", "memory://").join().await;
    };
    let (shop, stop, serving) = start("memory://").await;
    serves(&shop).await;
    stop.send(()).unwrap();
    serving.await.unwrap().unwrap();
}

async fn start(url: &str) -> (Client, oneshot::Sender<()>, JoinHandle<anyhow::Result<()>>) {
    let cache = support::builder().prefix("shop").shutdown_timeout(Duration::from_secs(45));
    let cache = cache.connect(url).await.unwrap();
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.unwrap();
    let shop = Client(listener.local_addr().unwrap());
    let (stop, stopped) = oneshot::channel();
    (shop, stop, tokio::spawn(crate::serve(listener, cache, async { stopped.await.unwrap() })))
}

async fn serves(shop: &Client) {
    lookups_share_one_entry(shop).await;
    made_up_ids_cost_no_query(shop).await;
    writes_show_at_once(shop).await;
    bad_requests_are_refused(shop).await;
}

async fn lookups_share_one_entry(shop: &Client) {
    let teapot = json!({ "id": 2, "slug": "teapot", "cents": 2800, "stock": 5 });
    assert_eq!(shop.get("/products/2").await, (200, teapot.clone()));
    assert_eq!(shop.get("/products/by-slug/teapot").await, (200, teapot.clone()));
    assert_eq!(shop.get("/products?ids=2").await, (200, json!([teapot])));
    assert_eq!(shop.product_count("loads").await, 1);

    let (_, products) = shop.get("/products?ids=1,2,3,99").await;
    assert_eq!(products.as_array().unwrap().len(), 3);
    assert_eq!(shop.get("/products/3").await.1["slug"], "mug");
    assert_eq!(shop.product_count("loads").await, 2);
}

async fn made_up_ids_cost_no_query(shop: &Client) {
    filter_is_built().await;
    let loads = shop.product_count("loads").await;
    let refusals = shop.product_count("bloom_refusals").await;
    for id in 1000..1020 {
        assert_eq!(shop.get(&format!("/products/{id}")).await.0, 404);
    }
    assert_eq!(shop.product_count("loads").await, loads);
    assert_eq!(shop.product_count("bloom_refusals").await, refusals + 20);
}

async fn writes_show_at_once(shop: &Client) {
    assert_eq!(shop.get("/products/4").await.0, 404);
    assert_eq!(shop.get("/products/by-slug/tray").await.0, 404);
    let (_, tray) = shop.post("/products", json!({ "slug": "tray", "cents": 1, "stock": 4 })).await;
    assert_eq!(shop.get("/products/4").await, (200, tray.clone()));
    assert_eq!(shop.get("/products/by-slug/tray").await, (200, tray));

    assert_eq!(shop.order(4, 3).await, 200);
    assert_eq!((shop.order(4, 3).await, shop.order(404, 1).await), (409, 404));
    assert_eq!(shop.get("/products?ids=4").await.1[0]["stock"], 1);
    assert_eq!(shop.get("/products/by-slug/tray").await.1["stock"], 1);
}

async fn bad_requests_are_refused(shop: &Client) {
    let too_many = format!("/products?ids={}1", "1,".repeat(100));
    for path in ["/products/kettle", "/products", "/products?ids=1,x", &too_many] {
        assert_eq!(shop.get(path).await.0, 400, "{path}");
    }
    assert_eq!(shop.order(1, 0).await, 422);
    let taken = json!({ "slug": "mug", "cents": 1, "stock": 1 });
    assert_eq!(shop.post("/products", taken).await.0, 409);
}

async fn an_outage_costs_only_the_banner(shop: &Client, redis: &Server) {
    shop.banner_becomes("Our bestseller: the tray").await;
    shop.lose(redis).await;
    assert_eq!(shop.get("/banner").await, (200, json!("Welcome to the shop")));
    assert_eq!(shop.order(3, 30).await, 200);
    assert_eq!(shop.stock(3).await, 10);
    let (_, jug) = shop.post("/products", json!({ "slug": "jug", "cents": 1, "stock": 7 })).await;
    assert_eq!(shop.get("/products/by-slug/jug").await, (200, jug));

    redis.restart();
    eventually("the shop to recover", async || {
        let (_, health) = shop.get("/health").await;
        health["reachable"] == true && health["queued_invalidations"] == 0
    })
    .await;
    assert_eq!(shop.stock(3).await, 10, "Redis came back with the old stock");
    filter_is_built().await;
    assert_eq!(shop.stock(5).await, 7, "Redis came back with the old filter");
    cache_runtime::Cache::installed().unwrap().invalidate_tag("catalog").await.unwrap();
    shop.banner_becomes("Our bestseller: the mug").await;
}

async fn stopping_finishes_requests_and_invalidations(
    shop: &Client,
    redis: &Server,
    stop: oneshot::Sender<()>,
    serving: JoinHandle<anyhow::Result<()>>,
) {
    let kettle = "shop:product:1";
    assert_eq!(shop.stock(1).await, 10);
    assert_eq!(redis.keys(kettle), [kettle]);
    shop.lose(redis).await;

    // The server asks for the body once the request has reached its handler.
    let body = json!({ "quantity": 1 }).to_string();
    let mut request =
        shop.begin("POST /products/1/orders", &body, "Expect: 100-continue\r\n").await;
    let mut go_ahead = *b"HTTP/1.1 100 Continue\r\n\r\n";
    request.read_exact(&mut go_ahead).await.unwrap();
    stop.send(()).unwrap();
    eventually("the port to close", async || TcpStream::connect(shop.0).await.is_err()).await;
    assert_eq!(finish(request, &body).await.0, 200);

    assert!(!serving.is_finished(), "an invalidation is still owed");
    redis.restart();
    serving.await.unwrap().unwrap();
    assert_eq!(redis.keys(kettle), [""; 0]);
}

async fn filter_is_built() {
    let is_built =
        async || PRODUCT_IDS.info().await.is_ok_and(|info| info.state == BloomState::Complete);
    eventually("the Bloom filter to be built", is_built).await;
}

struct Client(SocketAddr);

impl Client {
    async fn get(&self, path: &str) -> (u16, Value) {
        finish(self.begin(&format!("GET {path}"), "", "").await, "").await
    }

    async fn post(&self, path: &str, body: Value) -> (u16, Value) {
        let body = body.to_string();
        finish(self.begin(&format!("POST {path}"), &body, "").await, &body).await
    }

    async fn order(&self, id: i64, quantity: u32) -> u16 {
        self.post(&format!("/products/{id}/orders"), json!({ "quantity": quantity })).await.0
    }

    async fn stock(&self, id: i64) -> Value {
        self.get(&format!("/products/{id}")).await.1["stock"].take()
    }

    /// A busy machine may make the load time out, and show the fallback first.
    async fn banner_becomes(&self, text: &str) {
        eventually(text, async || self.get("/banner").await.1 == text).await;
    }

    async fn product_count(&self, what: &str) -> u64 {
        let (_, metrics) = self.get("/metrics").await;
        let series = format!(r#"cache_{what}_total{{cache="shop",name="product"}} "#);
        let count = metrics.as_str().unwrap().lines().find_map(|line| line.strip_prefix(&series));
        count.unwrap_or_else(|| panic!("no {series} in {metrics}")).parse().unwrap()
    }

    /// Kills Redis after a snapshot, so that a restart brings back what has since become wrong.
    async fn lose(&self, redis: &Server) {
        redis.run(&["SAVE"]);
        redis.kill();
        let (status, health) = self.get("/health").await;
        assert_eq!((status, &health["reachable"]), (200, &json!(false)));
    }

    /// Sends the head of a request.
    async fn begin(&self, line: &str, body: &str, headers: &str) -> TcpStream {
        let mut stream = TcpStream::connect(self.0).await.unwrap();
        let head = format!(
            "{line} HTTP/1.1\r\nHost: shop\r\nConnection: close\r\n{headers}\
             Content-Type: application/json\r\nContent-Length: {}\r\n\r\n",
            body.len()
        );
        stream.write_all(head.as_bytes()).await.unwrap();
        stream
    }
}

/// Sends the body, and returns the status and the reply: as JSON, or else as a string.
async fn finish(mut stream: TcpStream, body: &str) -> (u16, Value) {
    stream.write_all(body.as_bytes()).await.unwrap();
    let mut reply = String::new();
    stream.read_to_string(&mut reply).await.unwrap();
    let (head, body) = reply.split_once("\r\n\r\n").unwrap();
    let status = head.split(' ').nth(1).unwrap().parse().unwrap();
    (status, serde_json::from_str(body).unwrap_or_else(|_| body.into()))
}
