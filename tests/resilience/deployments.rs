//! The conformance suite on each way to reach one server. Sentinel and Cluster run it in their own
//! modules.

use redis::Value;
use support::builder;
use testbed::Server;

use crate::conformance::conform;

/// The least that the cache's user needs. A database number adds `+select`, and a cluster
/// `+cluster|slots +cluster|info +asking`.
pub const PRIVILEGES: &str = "~cache:* +mget +getrange +set +setrange +setbit +bitop +unlink \
    +pttl +pexpire +scan +eval +evalsha +time +info +client|tracking +client|caching";

pub fn assert_nothing_was_denied(server: &Server) {
    assert_eq!(server.query::<Vec<Value>>(&["ACL", "LOG"]), []);
}

#[tokio::test]
async fn the_embedded_store_conforms() {
    conform(builder(), "memory://").await;
}

#[tokio::test]
async fn a_standalone_server_conforms() {
    let server = Server::builder().password("p@ss/w?rd#%").start();
    conform(builder(), &server.url()).await;
    assert_eq!(server.command_calls("keys"), 0);
}

#[tokio::test]
async fn a_server_without_resp3_conforms() {
    let server = Server::builder().resp2_only().password("secret").start();
    conform(builder(), &server.url()).await;
}

#[tokio::test]
async fn a_unix_socket_conforms() {
    let server = Server::builder().password("secret").start();
    conform(builder(), &server.unix_url()).await;
}

#[tokio::test]
async fn a_numbered_database_conforms_and_is_the_only_one_used() {
    let server = Server::start();
    conform(builder(), &format!("{}/3", server.url())).await;
    assert_eq!((server.info("db0"), server.info("db3").is_some()), (None, true));
}

#[tokio::test]
async fn tls_with_a_private_authority_conforms() {
    let server = Server::builder().tls().start();
    conform(builder().tls_ca(&*server.certificates().ca), &server.url()).await;
}

#[tokio::test]
async fn tls_with_a_client_certificate_conforms() {
    let server = Server::builder().mutual_tls().start();
    let pems = server.certificates();
    let builder = builder().tls_ca(&*pems.ca).tls_identity(&*pems.client_cert, &*pems.client_key);
    conform(builder, &server.url()).await;
}

#[tokio::test]
async fn a_user_with_the_least_privileges_conforms_and_needs_each_of_them() {
    let server = Server::builder().config(format!("user app on >secret {PRIVILEGES}")).start();
    conform(builder(), &format!("redis://app:secret@{}", server.address())).await;
    assert_nothing_was_denied(&server);
    for command in PRIVILEGES.split([' ', '|']).filter_map(|rule| rule.strip_prefix('+')) {
        assert!(server.command_calls(command) > 0, "{command} was never used");
    }
}
