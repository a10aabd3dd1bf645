//! Spans for loads, few lines for an outage, and nothing confidential in either.

use cache_runtime::{Cache, cached, invalidate, invalidates};
use serde::{Deserialize, Serialize};
use support::{Logs, connect};
use testbed::{Server, eventually};

use super::Shop;
use crate::site::alone;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Session {
    card: String,
    #[serde(skip)]
    lost: bool,
}

impl Shop {
    #[cached(name = "session", ttl = "1m", secret(token), near = true, max_wait = "50ms")]
    async fn session(&self, token: &str, lost: bool) -> Session {
        tracing::info!("in the body");
        Session { card: format!("hush-value-{}", token.len()), lost }
    }

    #[invalidates(self.session(token, false))]
    async fn log_out(&self, token: &str) {
        let _ = token;
    }
}

#[tokio::test]
async fn a_load_runs_in_a_span_under_its_callers_and_a_hit_logs_nothing() {
    alone(async {
        let (logs, shop) = (Logs::capture(), Shop::new(&Cache::memory()));
        tracing::Instrument::instrument(shop.session("t", false), tracing::info_span!("request"))
            .await;
        let text = logs.text();
        let span = r#"request:cache_load{name="session" keys=1 background=false}"#;
        assert!(logs.lines_with("in the body")[0].contains(span), "{text}");

        for _ in 0..3 {
            shop.session("t", false).await;
        }
        assert_eq!(logs.text(), text);

        shop.menu(1).await.unwrap();
        tokio::time::pause();
        tokio::time::advance(std::time::Duration::from_secs(61)).await;
        shop.menu(1).await.unwrap();
        let span = r#"cache_load{name="menu" keys=1 background=true}"#;
        eventually("the span of a refresh", async || logs.text().contains(span)).await;
    })
    .await;
}

#[tokio::test]
async fn an_outage_logs_a_few_lines_however_many_calls_it_meets() {
    alone(async {
        let (logs, server) = (Logs::capture(), Server::start());
        let shop = Shop::new(&connect(server.url()).await);
        server.kill();
        for id in 0..300 {
            shop.item(id).await.unwrap();
            shop.log_out(&id.to_string()).await;
        }
        server.restart();
        eventually("the end to be logged", async || !logs.lines_with("Redis is back").is_empty())
            .await;

        let events = Vec::from_iter(
            logs.text().lines().filter(|it| !it.ends_with(": new")).map(String::from),
        );
        assert!(events.len() <= 5, "{events:#?}");
        let [out] = &logs.lines_with("Redis is out")[..] else { panic!("{events:#?}") };
        assert!(out.contains("WARN") && out.contains(&server.address()), "{out}");
    })
    .await;
}

#[tokio::test]
async fn no_value_secret_or_password_is_ever_shown() {
    alone(async {
        let logs = Logs::capture();
        let guarded = || Server::builder().password("hush-password");
        // A server quotes the arguments of a command that it does not know.
        let without = |command| guarded().config(format!("rename-command {command} \"\""));
        let mut shown = String::new();
        for options in [guarded(), guarded().resp2_only(), without("EVALSHA"), without("UNLINK")] {
            let server = options.start();
            let cache = connect(server.url()).await;
            let shop = Shop::new(&cache);
            let wrong = Cache::connect(server.url().replace("password", "wrong")).await;
            shown += &format!("{:?}", wrong.unwrap_err());

            let mut exercise = async || {
                for lost in [false, false, true] {
                    shop.session("hush-token", lost).await;
                }
                shown += &format!("{:?}", invalidate(shop.session("hush-token", false)).await);
                shop.log_out("hush-token").await;
                let health = cache.health().await;
                shown += &format!("{cache:?} {} {health} {health:?}", cache.stats());
            };
            exercise().await;
            server.run(&["CONFIG", "SET", "maxmemory", "1"]);
            exercise().await;
            server.kill();
            exercise().await;
        }
        assert!(!logs.lines_with("Redis refuses").is_empty(), "{}", logs.text());
        shown += &logs.text();
        assert!(!shown.contains("hush"), "{shown}");
    })
    .await;
}
