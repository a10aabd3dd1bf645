//! The collections that a batch takes and returns, and how its rows find their ids.

use std::collections::{BTreeMap, HashMap};

use cache_runtime::{EntryState, cached, inspect};
use support::{Failure, Origin, Row};

use crate::guards::{plain, plain_batch, rows};
use crate::world::{World, in_both_worlds, version};

in_both_worlds!(
    every_shape_shares_its_entries_with_the_single_function,
    a_vec_comes_back_in_the_order_asked,
    other_arguments_count_in_each_key,
    rows_that_match_no_single_id_are_returned_but_not_stored,
);

#[cached(name = "row", ttl = "10m", skip(origin), cache = &origin.cache, batch = ids)]
async fn sorted(origin: &Origin, ids: Vec<i64>) -> BTreeMap<i64, Row> {
    origin.rows(&ids).await.unwrap().into_iter().collect()
}

#[cached(name = "row", ttl = "10m", skip(origin), cache = &origin.cache, batch = ids, batch_key = |row| row.id)]
async fn listed(origin: &Origin, ids: &[i64]) -> Result<Vec<Row>, Failure> {
    Ok(origin.rows(ids).await?.into_values().collect())
}

fn first(id: i64) -> Row {
    Row { id, version: 1 }
}

async fn every_shape_shares_its_entries_with_the_single_function(world: World) {
    let origin = &world.origin;
    plain(origin.clone(), 1).await.unwrap();
    assert_eq!(plain_batch(origin, &[1, 2]).await, rows([(1, 1), (2, 1)]));
    assert_eq!(sorted(origin, vec![3, 2]).await, BTreeMap::from([(2, first(2)), (3, first(3))]));
    assert_eq!(listed(origin, &[3, 4]).await, Ok(vec![first(3), first(4)]));
    assert_eq!(plain(world.elsewhere.clone(), 4).await, version(4, 1));
    assert_eq!(origin.queries(), [[1], [2], [3], [4]]);
}

async fn a_vec_comes_back_in_the_order_asked(world: World) {
    listed(&world.origin, &[2]).await.unwrap();
    let found = listed(&world.origin, &[5, -1, 2, 5, 9, 2, 1]).await;
    assert_eq!(found.unwrap(), [5, 2, 9, 1].map(first));
    assert_eq!(world.origin.queries()[1], [5, -1, 9, 1]);
}

async fn other_arguments_count_in_each_key(world: World) {
    #[cached(name = "word", ttl = "10m", skip(origin), cache = &origin.cache, batch = words)]
    async fn suffixed(origin: &Origin, words: &[&str], suffix: &str) -> HashMap<String, String> {
        words.iter().map(|word| (word.to_string(), format!("{word}{suffix}"))).collect()
    }
    for suffix in ["!", "?", "!"] {
        let found = suffixed(&world.origin, &["a:b", ""], suffix).await;
        assert_eq!([&found["a:b"], &found[""]], [&format!("a:b{suffix}"), suffix]);
    }
    let stats = world.origin.cache.stats();
    assert_eq!(stats.get("word").map(|word| (word.loads, word.hits)), Some((2, 2)));
}

async fn rows_that_match_no_single_id_are_returned_but_not_stored(world: World) {
    #[cached(ttl = "10m", null_ttl = "10m", skip(origin), cache = &origin.cache, batch = ids, batch_key = |row| row.id)]
    async fn odd(origin: &Origin, ids: &[i64]) -> Vec<Row> {
        [1, 2, 2, 9].map(first).to_vec()
    }
    assert_eq!(odd(&world.origin, &[1, 2, 3]).await, [1, 2, 2, 9].map(first));
    let state = async |id| inspect(odd(&world.origin, &[id])).await.unwrap().state;
    assert_eq!(state(1).await, EntryState::Fresh);
    assert_eq!([state(2).await, state(3).await, state(9).await], [EntryState::Missing; 3]);
}
