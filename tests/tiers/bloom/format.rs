//! What is stored. Builds of different ages share filters, so a change here needs a new format number.

use std::io;

use cache_runtime::{Bloom, Cache};
use futures_util::stream;
use serde::Serialize;
use support::connect;
use testbed::Server;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::{IDS, WIDE, built, rows};

const HEADER: usize = 32;
const BLOCK: usize = 256;
const MARK: usize = 8;

/// The shard, the block and the bits within it of the one id in [`WIDE`].
fn only_id(server: &Server) -> (usize, usize, Vec<usize>) {
    let mut found = Vec::new();
    for shard in 0..16 {
        let bytes: Vec<u8> = server.query(&["GET", &format!("cache:#bloom:{{wide:16:{shard}}}")]);
        for (block, bytes) in bytes[HEADER..].chunks(BLOCK).enumerate() {
            if bytes[MARK..] != [0; BLOCK - MARK] {
                let is_set = |bit: &usize| bytes[bit / 8] & (0x80 >> (bit % 8)) != 0;
                found.push((shard, block, (8 * MARK..8 * BLOCK).filter(is_set).collect()));
            }
        }
    }
    assert_eq!(found.len(), 1, "{found:?}");
    found.remove(0)
}

#[tokio::test]
async fn an_id_has_the_same_bits_in_every_build_whether_rebuilt_or_inserted() {
    async fn bits_of(server: &Server, id: impl Serialize + Sync) -> (usize, usize, Vec<usize>) {
        let filter = WIDE.on(&connect(server.url()).await);
        filter.rebuild(|| stream::iter([io::Result::Ok(&id)])).await.unwrap();
        let rebuilt = only_id(server);
        filter.rebuild(|| rows([])).await.unwrap();
        filter.insert(&id).await.unwrap();
        assert_eq!(only_id(server), rebuilt);
        rebuilt
    }

    let server = Server::start();
    let all = [
        bits_of(&server, 42).await,
        bits_of(&server, -1).await,
        bits_of(&server, "東京").await,
        bits_of(&server, (7, "a:b")).await,
    ];
    assert_eq!(
        all,
        [
            (11, 71, vec![500, 1066, 1093, 1550, 2020]),
            (1, 134, vec![572, 678, 1111, 1753, 1944]),
            (4, 126, vec![162, 249, 361, 934, 1380]),
            (6, 128, vec![116, 350, 1393, 1399, 1999])
        ]
    );
}

#[tokio::test]
async fn a_shard_is_a_header_and_blocks_that_each_bear_the_servers_mark() {
    const DIGEST: u64 = 0x88CFF3CF5C093F0D;
    let server = Server::start();
    let now = || server.query::<(u64, u64)>(&["TIME"]).0;
    let began = now();
    built(&WIDE, &connect(server.url()).await).await;

    let key = "cache:#bloom:{wide:16:15}";
    let shard: Vec<u8> = server.query(&["GET", key]);
    let word = |at: usize| u64::from_be_bytes(shard[at..at + 8].try_into().unwrap());
    assert_eq!((word(0), word(24), shard.len()), (DIGEST, 0, HEADER + 240 * BLOCK));
    assert!((began - 20..=now()).contains(&(word(16) / 1000)), "the time of the build");

    let history = xxh3_64(server.info("master_replid").unwrap().as_bytes());
    let mark = xxh3_64_with_seed(&history.to_be_bytes(), DIGEST) | 1;
    assert!((HEADER..shard.len()).step_by(BLOCK).all(|block| word(block) == mark));

    assert_eq!(server.keys("*").len(), 16, "the lock and the scratch keys are gone");
    assert!((86_000..=86_400).contains(&server.query::<i64>(&["TTL", key])));
}

#[tokio::test]
async fn an_id_is_the_same_in_any_integer_width_and_as_any_kind_of_string() {
    #[derive(Serialize)]
    struct UserId(u64);

    let filter = built(&IDS, &Cache::memory()).await;
    assert!(filter.may_contain(&42_u8).await && filter.may_contain(&42_i16).await);
    assert!(filter.may_contain(&42_usize).await && filter.may_contain(&42_u128).await);
    assert!(filter.may_contain(&UserId(42)).await);
    filter.insert(&-7_i8).await.unwrap();
    assert!(filter.may_contain(&-7_i128).await);

    filter.insert("Ada").await.unwrap();
    assert!(filter.may_contain(&String::from("Ada")).await);
    assert!(filter.may_contain(&Box::<str>::from("Ada")).await);
    assert!(!filter.may_contain("ada").await);
}

#[tokio::test]
async fn names_and_prefixes_keep_filters_apart() {
    static ODD: Bloom = Bloom::new("ids}:{1", 10_000, 0.01);
    let server = Server::start();
    let cache = connect(server.url()).await;
    let other = support::builder().prefix("other").connect(server.url()).await.unwrap();
    let filter = built(&IDS, &cache).await;
    ODD.on(&cache).rebuild(|| rows([])).await.unwrap();
    IDS.on(&other).rebuild(|| rows([])).await.unwrap();
    cache.clear("ids").await.unwrap();
    cache.clear("#bloom").await.unwrap();

    assert!(filter.may_contain(&1).await && !filter.may_contain(&-1).await);
    assert!(server.keys("*").iter().all(|key| key.matches(['{', '}']).count() == 2));
}
