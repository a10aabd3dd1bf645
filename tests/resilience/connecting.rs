//! A mistake in the configuration is a clear error from `connect`, and never shows the password.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::time::Duration;

use cache_runtime::{Cache, CacheBuilder, Error};
use support::{Logs, builder};
use testbed::{Certificates, Server, Worker, eventually};

use crate::repo::{Repo, found};

const PASSWORD: &str = "hunter2";

pub async fn error_from(builder: CacheBuilder, url: &str, says: &str) -> Error {
    let Err(error) = builder.connect(url).await else { panic!("{url} was accepted") };
    assert!(error.to_string().contains(says), "{url}: {error}");
    assert!(!format!("{error} {error:?}").contains("hunter"), "{url}: {error:?}");
    error
}

pub async fn assert_refused(builder: CacheBuilder, url: &str, says: &str) {
    let error = error_from(builder, url, says).await;
    assert!(error.is_refused(), "{url}: {error}");
}

#[tokio::test]
async fn a_wrong_url_says_what_is_wrong() {
    // Should one be accepted after all, it reaches only this server.
    let server = Server::start();
    for (url, says) in [
        ("", "must start with"),
        ("HOST", "must start with"),
        ("hunter2", "must start with"),
        ("http://:hunter2@HOST", "must start with"),
        ("redis:hunter2@HOST", "must start with"),
        ("redis+ring://:hunter2@HOST", "must start with"),
        ("memory://hunter2", "must start with"),
        ("redis://:hunter2@", "does not parse"),
        ("redis://:hunter2", "does not parse"),
        ("redis://:hunter2@127.0.0.1:99999", "does not parse"),
        ("redis://:hunter2@HOST/first", "database"),
        ("redis://:hunter2@HOST?protocol=hunter2x", "protocol"),
        ("redis://:hunter2%ff@HOST", "password"),
        ("redis://:hunter/2@HOST", "percent-encode"),
        ("redis://:hunter#2@HOST", "percent-encode"),
        ("redis://HOST?hunter2@HOST", "percent-encode"),
        ("rediss://:hunter2@HOST/#insecure", "your CA"),
        ("redis://:hunter2@HOST,HOST", "several hosts"),
        ("redis+cluster://:hunter2@HOST/1", "only database 0"),
        ("redis+cluster://:hunter2@HOST,", "does not parse"),
        ("redis+sentinel://:hunter2@HOST", "name of the service"),
        ("redis+unix://DIR/redis.sock?pass=hunter2&db=first", "database"),
    ] {
        let url = url.replace("HOST", &server.address());
        let url = url.replace("DIR", &server.dir().to_string_lossy());
        assert!(error_from(builder(), &url, says).await.is_config(), "{url}");
    }
}

#[tokio::test]
async fn a_setting_out_of_range_is_named() {
    for (builder, name) in [
        (builder().prefix(""), "`prefix`"),
        (builder().prefix("{shop}"), "`prefix`"),
        (builder().lease(Duration::ZERO), "`lease`"),
        (builder().timeout(Duration::ZERO), "`timeout`"),
        (builder().timeout(Duration::MAX), "`timeout`"),
        (builder().shutdown_timeout(Duration::MAX), "`shutdown_timeout`"),
        (builder().max_value_size(0), "`max_value_size`"),
        (builder().max_depth(100_000), "`max_depth`"),
        (builder().memory_capacity(0), "`memory_capacity`"),
        (builder().near_capacity(usize::MAX), "`near_capacity`"),
        (builder().outage_max_loads(0), "`outage_max_loads`"),
        (builder().max_refreshes(0), "`max_refreshes`"),
        (builder().max_queued_invalidations(0), "`max_queued_invalidations`"),
    ] {
        assert!(error_from(builder, "memory://", name).await.is_config(), "{name}");
    }
}

#[tokio::test]
async fn wrong_credentials_are_refused() {
    let locked = Server::builder().password("other").config("user idle on >hunter2");
    // A server quotes the arguments of a command that it does not know.
    let quoting = Server::builder().resp2_only().config(r#"rename-command AUTH """#).start();
    let (locked, open) = (locked.start(), Server::start());
    for (login, server, says) in [
        (":hunter2@", &locked, "authentication failed"),
        ("nobody:hunter2@", &locked, "authentication failed"),
        ("", &locked, "needs a password"),
        ("idle:hunter2@", &locked, "permission"),
        (":hunter2@", &open, "has no password"),
        ("nobody@", &open, "authentication failed"),
        (&format!(":{}@", PASSWORD.repeat(40)), &quoting, "authentication failed"),
        ("hunter2@", &quoting, "authentication failed"),
        (":hunter2@", &quoting, "authentication failed"),
    ] {
        assert_refused(builder(), &format!("redis://{login}{}", server.address()), says).await;
    }
}

#[tokio::test]
async fn an_empty_user_or_password_is_none() {
    let (open, locked) = (Server::start(), Server::builder().password(PASSWORD).start());
    let socket = |server: &Server| server.unix_url().split('?').next().unwrap().to_owned();
    for url in [
        format!("{}?user=&pass=", socket(&open)),
        format!("{}?user=&pass={PASSWORD}", socket(&locked)),
        format!("redis://:@{}", open.address()),
        format!("redis://default@{}", open.address()),
    ] {
        assert!(Repo::at(&url).await.cache.health().await.reachable, "{url}");
    }
}

#[tokio::test]
async fn a_server_of_another_protocol_is_refused() {
    let quote = |line: &str| format!("-ERR no such thing as {line}\r\n");
    let login = format!(":{PASSWORD}@");
    for (login, greeting, says) in [
        (&*login, "\x15\x03", "protocol"),
        (&*login, "HTTP/1.1 400\r\n", "protocol"),
        ("", "HTTP/1.1 400\r\n", "protocol"),
        (&*login, "+OK\r\n", "AUTH"),
    ] {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("redis://{login}{}", listener.local_addr().unwrap());
        let server = std::thread::spawn(move || {
            let mut client = &listener.accept().unwrap().0;
            client.write_all(greeting.as_bytes()).unwrap();
            let lines = BufReader::new(client).lines().map_while(Result::ok);
            // The greeting passes for the answer to `AUTH`, and the password for the next one's.
            for _ in lines.filter(|line| line == "TIME") {
                let _ = client.write_all(quote(PASSWORD).repeat(3).as_bytes());
            }
        });
        assert_refused(builder(), &url, says).await;
        server.join().unwrap();
    }
}

#[tokio::test]
async fn a_wrong_database_or_kind_of_deployment_is_refused() {
    let server = Server::builder().password(PASSWORD).start();
    let url = |scheme, path| format!("{scheme}://:{PASSWORD}@{}{path}", server.address());
    assert_refused(builder(), &url("redis", "/99"), "database").await;
    assert_refused(builder(), &url("redis+cluster", ""), "cluster support disabled").await;
    let as_sentinel = url("redis+sentinel", "/mymaster?sentinel_password=hunter2");
    assert_refused(builder(), &as_sentinel, "not a sentinel").await;
}

#[tokio::test]
async fn wrong_certificates_are_refused() {
    let server = Server::builder().mutual_tls().start();
    let (url, ours, other) = (server.url(), server.certificates(), Certificates::generate());
    let trusting = || builder().tls_ca(&*ours.ca);
    assert_refused(builder().tls_ca(&*other.ca), &url, "certificate").await;
    // The server's verdict on our certificate races with our first command.
    for _ in 0..10 {
        assert_refused(trusting(), &url, "TLS failed").await;
        let stranger = trusting().tls_identity(&*other.client_cert, &*other.client_key);
        assert_refused(stranger, &url, "TLS failed").await;
    }

    for (builder, url, says) in [
        (builder().tls_ca("hunter2"), &url, "no usable CA"),
        (trusting().tls_identity(&*ours.client_cert, "hunter2"), &url, "private key"),
        (trusting().tls_identity(&*ours.client_cert, &*other.client_key), &url, "not usable"),
        (trusting(), &url.replace("rediss", "redis"), "does not start with rediss"),
    ] {
        assert!(error_from(builder, url, says).await.is_config(), "{says}");
    }
}

#[tokio::test]
async fn a_server_with_no_room_for_clients_is_an_outage_and_not_a_wrong_password() {
    let server = Server::builder().password(PASSWORD).start();
    let mut only_client = server.admin();
    let mut allow = |clients: u32| {
        let mut set = redis::cmd("CONFIG");
        set.arg("SET").arg("maxclients").arg(clients).exec(&mut only_client).unwrap();
    };
    allow(1);
    let repo = Repo::at(server.url()).await;
    assert_eq!(repo.find(1).await, found(1, 1));
    allow(100);
    repo.until_cached(1..2).await;
}

#[tokio::test]
async fn a_password_refused_after_start_up_is_logged_but_not_shown() {
    let Some(mut parent) = Worker::parent() else {
        let server = Server::builder().password("other").resp2_only().start();
        server.kill();
        let url = format!("redis://:{PASSWORD}@{}", server.address());
        let mut worker = Worker::spawn("client", &url);
        worker.recv().await;
        server.restart();
        worker.send("restarted");
        return worker.join().await;
    };
    let logs = Logs::capture();
    let cache = Cache::connect(parent.url()).await.unwrap();
    assert_eq!(logs.lines_with("Redis is out").len(), 1, "{}", logs.text());
    parent.send("connected");
    parent.recv().await;
    eventually("the reason", async || logs.text().contains("authentication failed")).await;
    let shown = format!("{} {cache:?} {:?}", logs.text(), cache.health().await);
    assert!(!shown.contains(PASSWORD), "{shown}");
}
