//! The `bloom` argument, and what it costs.

use cache_runtime::{Cache, bypass, cached, refresh};
use futures_util::future::join_all;
use support::{Failure, Origin, Row, connect};
use testbed::{Proxy, Server};

use super::{IDS, KNOWN, NEW, Users, built, rows};
use crate::site::Site;

#[derive(Debug, PartialEq)]
enum Problem {
    NotFound,
}

impl Users {
    #[cached(ttl = "1h", bloom = IDS, bloom_key = id, near = true)]
    async fn greeting(&self, language: &str, id: u16) -> Result<Option<String>, Failure> {
        Ok(self.0.row(id.into()).await?.map(|row| format!("{} in {language}", row.id)))
    }

    #[cached(
        ttl = "1h",
        bloom = IDS,
        null_if = |problem| *problem == Problem::NotFound,
        null_as = || Problem::NotFound
    )]
    async fn require(&self, id: i64) -> Result<Row, Problem> {
        self.0.row(id).await.unwrap().ok_or(Problem::NotFound)
    }
}

on!([memory, standalone, cluster]:
    an_unknown_id_is_refused_until_it_is_inserted,
    a_batch_loads_only_the_ids_that_may_exist,
);

async fn an_unknown_id_is_refused_until_it_is_inserted(site: Site) {
    let users = Users(Origin::new(&site.cache));
    assert_eq!(users.find(-1).await, Ok(None));
    assert_eq!(users.0.loads(), 1, "there is no filter yet");

    let elsewhere = built(&IDS, &site.peer().await).await;
    assert!(users.find(1).await.unwrap().is_some());
    assert_eq!(users.find(NEW).await, Ok(None));
    assert_eq!(users.0.loads(), 2);

    // No invalidation is needed, since the refusal was not stored.
    elsewhere.insert(&NEW).await.unwrap();
    assert_eq!(users.find(NEW).await, Ok(Some(Row { id: NEW, version: 1 })));
}

async fn a_batch_loads_only_the_ids_that_may_exist(site: Site) {
    let users = Users(Origin::new(&site.cache));
    let filter = built(&IDS, &site.cache).await;
    assert_eq!(users.find_many(&[1, -1, 2, NEW]).await.unwrap().len(), 2);
    assert_eq!(users.find_many(&[-1, -2, NEW]).await.unwrap().len(), 0);
    filter.insert_all([NEW, NEW + 1]).await.unwrap();
    assert_eq!(users.find_many(&[-1, 1, NEW, 3, -2, NEW + 1]).await.unwrap().len(), 4);
    assert_eq!(users.0.queries(), [vec![1, 2], vec![NEW, 3, NEW + 1]]);
    assert_eq!(site.cache.stats().get("user").unwrap().bloom_refusals, 7);
}

#[tokio::test]
async fn bloom_key_picks_the_id_and_a_refusal_makes_no_near_copy() {
    let users = Users(Origin::new(&Cache::memory()));
    let filter = built(&IDS, &users.0.cache).await;
    for _ in 0..3 {
        assert_eq!(users.greeting("en", 5000).await, Ok(None));
    }
    filter.insert(&5000_u64).await.unwrap();
    assert_eq!(users.greeting("en", 5000).await, Ok(Some("5000 in en".into())));
}

#[tokio::test]
async fn a_refusal_is_the_functions_own_error_for_absence() {
    let users = Users(Origin::new(&Cache::memory()));
    built(&IDS, &users.0.cache).await;
    assert_eq!((users.require(NEW).await, users.0.loads()), (Err(Problem::NotFound), 0));
}

#[tokio::test]
async fn bypass_and_refresh_do_not_ask_the_filter() {
    let users = Users(Origin::new(&Cache::memory()));
    built(&IDS, &users.0.cache).await;
    assert!(bypass(users.find(NEW)).await.unwrap().is_some());
    assert!(refresh(users.find(NEW)).await.unwrap().is_some());
    assert!(users.find(NEW).await.unwrap().is_some(), "a stored value outranks the filter");
}

#[tokio::test]
async fn a_disabled_cache_says_maybe_and_reads_no_ids() {
    let filter = IDS.on(&Cache::disabled());
    assert_eq!(filter.rebuild(|| rows(KNOWN)).await.unwrap().ids, 0);
    filter.insert(&1).await.unwrap();
    assert!(filter.may_contain(&-1).await);
}

#[tokio::test]
async fn a_hit_costs_no_filter_command() {
    let server = Server::start();
    let users = Users(Origin::new(&connect(server.url()).await));
    built(&IDS, &users.0.cache).await;
    users.find_many(&[1, 2]).await.unwrap();
    assert_eq!(users.find(-1).await, Ok(None));
    // The first hit after a refusal still carries a check, in its one round trip.
    users.find(1).await.unwrap();

    server.reset_stats();
    users.find(1).await.unwrap();
    users.find_many(&[1, 2]).await.unwrap();
    assert_eq!((server.command_calls("mget"), server.command_calls("getrange")), (2, 0));
}

#[tokio::test]
async fn in_a_flood_a_refusal_costs_one_round_trip_and_no_write() {
    let server = Server::start();
    let proxy = Proxy::start(&server);
    let users = Users(Origin::new(&connect(proxy.url()).await));
    built(&IDS, &users.0.cache).await;
    let writes = server.info("rdb_changes_since_last_save");
    assert_eq!(users.find(-1).await, Ok(None));

    server.reset_stats();
    proxy.reset_round_trips();
    for id in 2..=101 {
        assert_eq!(users.find(-id).await, Ok(None));
    }
    let (trips, heartbeats) = (proxy.round_trips(), server.command_calls("time"));
    assert!(trips <= 101 + 2 * heartbeats, "{trips} round trips, {heartbeats} of them heartbeats");
    assert_eq!(server.command_calls("getrange"), 100);
    assert_eq!((server.info("rdb_changes_since_last_save"), users.0.loads()), (writes, 0));
}

#[tokio::test]
async fn a_flood_of_missing_ids_reaches_neither_the_database_nor_redis_memory() {
    let server = Server::start();
    let users = Users(Origin::new(&connect(server.url()).await));
    IDS.on(&users.0.cache).rebuild(|| rows(1..=10_000)).await.unwrap();
    let callers = (0..25).map(async |caller| {
        for id in 1..=4000 {
            assert_eq!(users.find(-(caller * 4000 + id)).await, Ok(None));
        }
    });
    join_all(callers).await;

    let passed = users.0.loads();
    assert!(passed <= 1200, "{passed} of 100,000 ids reached the database");
    assert_eq!(server.query::<usize>(&["DBSIZE"]), passed + 1, "their absences, and the filter");
}
