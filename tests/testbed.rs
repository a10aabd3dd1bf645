//! The harness itself: a fault that it failed to inject would let other tests pass for nothing.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::{Duration, Instant, SystemTime};

use testbed::{Cluster, Proxy, Sentinel, Server, Worker, eventually};

const PASSWORD: &str = "p@ss \"word\"/1";

fn connect(port: u16) -> std::io::Result<TcpStream> {
    TcpStream::connect(("127.0.0.1", port))
}

fn send(stream: &mut TcpStream, command: &str) {
    stream.write_all(format!("{command}\r\n").as_bytes()).unwrap();
}

/// The next bytes, which are none once the connection has closed.
fn reply(stream: &mut TcpStream) -> String {
    let mut buffer = [0; 256];
    stream.set_read_timeout(Some(Duration::from_secs(30))).unwrap();
    let length = stream.read(&mut buffer).unwrap();
    String::from_utf8_lossy(&buffer[..length]).trim().to_owned()
}

fn is_silent(stream: &TcpStream) -> bool {
    stream.set_read_timeout(Some(Duration::from_millis(50))).unwrap();
    stream.peek(&mut [0]).is_err()
}

fn error_code(server: &Server, command: &[&str]) -> String {
    server.try_query::<()>(command).unwrap_err().code().unwrap().to_owned()
}

#[test]
fn a_server_freezes_restarts_and_stops() {
    let server = Server::start();
    let mut client = connect(server.port()).unwrap();
    server.freeze();
    send(&mut client, "SET saved 1");
    assert!(is_silent(&client));
    server.thaw();
    assert_eq!(reply(&mut client), "+OK");
    assert_eq!((server.command_calls("SET"), server.client_count()), (1, 1));
    server.cut_connections();
    assert_eq!(reply(&mut client), "");

    server.run(&["SAVE"]);
    server.run(&["SET", "lost", "1"]);
    server.restart();
    assert_eq!(server.keys("*"), ["saved"]);

    server.reset_stats();
    server.run(&["DEBUG", "SLEEP", "0.02"]);
    assert!(server.slowest_command().unwrap().duration >= Duration::from_millis(20));

    let dir = server.dir().to_owned();
    server.freeze();
    drop(server);
    assert!(!dir.exists());
}

#[test]
fn a_server_can_lack_resp3_or_tracking() {
    let server = Server::builder().resp2_only().start();
    assert_eq!(error_code(&server, &["HELLO", "3"]), "ERR");

    let server = Server::builder().password(PASSWORD).refuse_tracking().start();
    assert_eq!(error_code(&server, &["CLIENT", "TRACKING", "ON"]), "NOPERM");
    assert!(redis::Client::open(server.url()).unwrap().get_connection().is_ok());
    let mut stranger = connect(server.port()).unwrap();
    send(&mut stranger, "GET key");
    assert!(reply(&mut stranger).starts_with("-NOAUTH"));
}

#[tokio::test]
async fn a_frozen_server_ends_with_its_killed_owner() {
    if let Some(mut parent) = Worker::parent() {
        let server = Server::start();
        server.freeze();
        parent.send(server.port());
        parent.recv().await;
        return;
    }
    let mut owner = Worker::spawn("owner", "");
    let mut client = connect(owner.recv().await.parse().unwrap()).unwrap();
    owner.kill();
    client.set_read_timeout(Some(Duration::from_secs(30))).unwrap();
    let end = client.read(&mut [0]).map_err(|error| error.kind());
    assert!(matches!(end, Ok(0) | Err(std::io::ErrorKind::ConnectionReset)), "{end:?}");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_worker_can_live_at_another_time() {
    let now = || SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs() as i64;
    if let Some(mut parent) = Worker::parent() {
        parent.recv().await;
        tokio::time::sleep(Duration::from_millis(10)).await;
        return parent.send(now());
    }
    for minutes in [-10, 10] {
        let mut worker = Worker::builder("clock", "").shift_clock_minutes(minutes).spawn();
        worker.send("go");
        let shift = worker.recv().await.parse::<i64>().unwrap() - now();
        assert!((shift - i64::from(minutes) * 60).abs() < 30, "{shift} s");
        worker.join().await;
    }
}

#[test]
fn a_proxy_stalls_delays_and_refuses() {
    let server = Server::start();
    let proxy = Proxy::start(&server);
    let mut client = connect(proxy.port()).unwrap();
    proxy.silence();
    send(&mut client, "INCR n");
    assert!(is_silent(&client));
    proxy.resume();
    assert_eq!(reply(&mut client), ":1");

    proxy.delay(Duration::from_millis(30));
    let start = Instant::now();
    send(&mut client, "INCR n");
    assert_eq!(reply(&mut client), ":2");
    assert!(start.elapsed() >= Duration::from_millis(30));
    assert_eq!(proxy.round_trips(), 2);

    proxy.silence_open_connections();
    send(&mut client, "PING");
    let mut newcomer = connect(proxy.port()).unwrap();
    send(&mut newcomer, "PING");
    assert_eq!(reply(&mut newcomer), "+PONG");
    assert!(is_silent(&client));

    proxy.refuse_connections();
    assert!(connect(proxy.port()).is_err());
    proxy.cut_connections();
    assert_eq!(reply(&mut newcomer), "");
    proxy.resume();
    assert!(connect(proxy.port()).is_ok());
}

#[tokio::test]
async fn a_proxy_traps_chosen_commands() {
    let server = Server::start();
    let proxy = Proxy::start(&server);
    let mut client = connect(proxy.port()).unwrap();
    let count = || server.query::<u32>(&["GET", "n"]);

    let trap = proxy.when_sent("INCR").nth(2).hold();
    send(&mut client, "INCR n");
    assert_eq!(reply(&mut client), ":1");
    client.write_all(b"IN").unwrap();
    assert!(is_silent(&client) && !trap.has_sprung());
    send(&mut client, "CR n");
    trap.sprung().await;
    assert!(is_silent(&client));
    assert_eq!(count(), 1);
    trap.release();
    assert_eq!(reply(&mut client), ":2");

    let trap = proxy.when_sent("INCR").at_reply().cut();
    send(&mut client, "INCR n");
    trap.sprung().await;
    assert_eq!((reply(&mut client).as_str(), count()), ("", 3));
}

#[tokio::test]
async fn sentinels_replace_a_killed_primary() {
    let options = Server::builder().password(PASSWORD).mutual_tls();
    let group = Sentinel::start_with(options, Some("another"));
    group.primary().run(&["SET", "key", "1"]);
    eventually("replication", async || group.replica().keys("*") == ["key"]).await;
    assert!(!group.kill_primary().await.is_up());
    assert_eq!(group.primary().query::<u32>(&["INCR", "key"]), 2);
}

#[tokio::test]
async fn sentinels_fail_over_on_request() {
    let group = Sentinel::start();
    let old = group.failover().await;
    assert!(old.is_up());
    assert_ne!(group.primary().port(), old.port());
}

#[tokio::test]
async fn a_cluster_moves_slots_and_fails_over() {
    let cluster = Cluster::start_with(Server::builder().password(PASSWORD).tls());
    cluster.owner("key").run(&["SET", "key", "1"]);

    let moving = cluster.begin_move("key");
    let source = moving.source();
    moving.migrate_keys();
    assert_eq!(error_code(source, &["GET", "key"]), "ASK");
    moving.finish();
    assert_eq!(error_code(source, &["GET", "key"]), "MOVED");

    assert!(!cluster.failover("key").await.is_primary());
    assert!(!cluster.kill_primary("key").await.is_up());
    assert_eq!(cluster.owner("key").query::<u32>(&["INCR", "key"]), 2);
    assert_eq!(cluster.keys("*"), ["key"]);
}
