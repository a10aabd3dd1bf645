//! Which calls share an entry.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::marker::PhantomData;

use cache_runtime::{Cache, CacheScope, cached, invalidate, with_cache};
use serde::{Serialize, Serializer};

use crate::common::{key_of, stamp, stats};

#[cached(name = "pair", ttl = "1m")]
async fn pair(a: &str, b: &str) -> u64 {
    stamp()
}

#[cached(name = "pair", ttl = "1m")]
async fn owned_pair(a: String, b: String) -> u64 {
    stamp()
}

#[cached(name = "any", ttl = "1m")]
async fn any<T: Serialize>(value: T) -> u64 {
    stamp()
}

macro_rules! modules {
    ($($module:ident)*) => {$(
        mod $module {
            #[derive(serde::Serialize)]
            pub struct Row;

            #[cache_runtime::cached(ttl = "1m")]
            pub async fn get() -> u64 {
                crate::common::stamp()
            }
        }
    )*};
}
modules!(users orders);

struct Repo<T>(PhantomData<T>);

impl<T> Repo<T> {
    #[cached(ttl = "1m")]
    async fn all() -> u64 {
        stamp()
    }

    #[cached(name = "named", ttl = "1m")]
    async fn named<U>() -> u64 {
        stamp()
    }
}

trait Source<T> {
    async fn read() -> u64;

    #[cached(ttl = "1m")]
    async fn provided() -> u64 {
        stamp()
    }
}

macro_rules! sources {
    ($($owner:ty: $item:ty),*) => {$(
        impl Source<$item> for $owner {
            #[cached(ttl = "1m")]
            async fn read() -> u64 {
                stamp()
            }
        }
    )*};
}
sources!(users::Row: u8, users::Row: u16, orders::Row: u8);

struct Tenant<S>(S);

impl<S: Serialize> CacheScope for Tenant<S> {
    fn scope(&self) -> impl Serialize {
        &self.0
    }
}

impl<S: Serialize> Tenant<S> {
    #[cached(name = "tenant", ttl = "1m")]
    async fn find(&self, id: u32) {}
}

struct Shop(&'static str);

impl CacheScope for Shop {
    fn scope(&self) -> impl Serialize {
        self.0
    }
}

struct User {
    id: u32,
    visits: u32,
}

impl Shop {
    #[cached(name = "order", ttl = "1m")]
    async fn order(&self, id: u32) -> u64 {
        stamp()
    }

    #[cached(name = "basket", ttl = "1m", key(user.id, coupon.to_lowercase()))]
    async fn basket(&self, user: &User, coupon: &str) -> (u32, u64) {
        (user.visits, stamp())
    }

    #[cached(name = "currency", ttl = "1m", skip(self, _reason))]
    async fn currency(&self, code: &str, _reason: &str) -> u64 {
        stamp()
    }
}

#[cached(name = "session", ttl = "1m", secret(token))]
async fn session(id: u32, token: &str) -> u64 {
    stamp()
}

#[cached(name = "session", ttl = "1m", key(id, token.trim()), secret(token))]
async fn trimmed_session(id: u32, token: &str) -> u64 {
    stamp()
}

#[derive(Serialize)]
struct Search {
    page: u8,
    #[serde(flatten)]
    filters: HashMap<String, u8>,
}

/// Each map that this returns has an order of its own.
fn shuffled<C: FromIterator<(String, u8)>>() -> C {
    (0..20).map(|n| (format!("f{n}"), n)).collect()
}

in_memory! {
    async fn awkward_strings_have_an_entry_each() {
        let (long, longer) = ("x".repeat(1 << 20), "x".repeat(1 << 20) + "y");
        an_entry_each!(
            pair("a:b", "c"),
            pair("a", "b:c"),
            pair("a%3Ab", "c"),
            pair("Ab", ""),
            pair("ab", ""),
            pair("", "ab"),
            pair("", ""),
            pair("東京", ""),
            pair("\n", ""),
            pair(&long, ""),
            pair(&longer, ""),
        );
        assert!(key_of(pair(&long, "")).await.len() < 250);
    }

    async fn functions_of_one_name_in_two_modules_have_an_entry_each() {
        an_entry_each!(users::get(), orders::get());
        assert_eq!(key_of(users::get()).await, "cache:core.keys.users.get");
    }

    async fn type_parameters_count_with_or_without_a_name() {
        an_entry_each!(
            Repo::<users::Row>::all(),
            Repo::<orders::Row>::all(),
            Repo::<users::Row>::named::<u8>(),
            Repo::<users::Row>::named::<u16>(),
            Repo::<orders::Row>::named::<u8>(),
            <users::Row as Source<u8>>::read(),
            <users::Row as Source<u16>>::read(),
            <orders::Row as Source<u8>>::read(),
            <users::Row as Source<u8>>::provided(),
            <users::Row as Source<u16>>::provided(),
            <orders::Row as Source<u8>>::provided(),
        );
    }

    async fn one_name_shares_entries_between_borrowed_and_owned_arguments() {
        assert_eq!(pair("a", "b").await, owned_pair("a".into(), "b".into()).await);
    }

    async fn a_hash_collection_has_one_key_whatever_its_order() {
        hits!(any(shuffled::<HashMap<_, _>>()));
        hits!(any(shuffled::<HashSet<_>>()));
        hits!(any(BTreeMap::from([(1, vec![shuffled::<HashMap<_, _>>()])])));
        an_entry_each!(any(vec![1, 2]), any(vec![2, 1]));
    }

    async fn a_flattened_map_has_one_key_whatever_its_order() {
        let search = |page| any(Search { page, filters: shuffled() });
        an_entry_each!(search(1), search(2));
        let before = search(1).await;
        invalidate(search(1)).await.unwrap();
        assert_ne!(search(1).await, before);
    }

    async fn two_scopes_never_share_an_entry() {
        an_entry_each!(Shop("a").order(1), Shop("b").order(1));
        assert_eq!(key_of(Shop("a").order(1)).await, "cache:order:a:1");
    }

    async fn a_scope_adds_a_segment_for_each_of_its_parts() {
        assert!(key_of(Tenant(()).find(1)).await.ends_with(">:1"));
        assert!(key_of(Tenant(("eu", 7)).find(1)).await.ends_with(">:eu:7:1"));
    }

    async fn key_replaces_the_arguments_but_not_the_scope() {
        let (first, again) = (User { id: 7, visits: 1 }, User { id: 7, visits: 2 });
        assert_eq!(Shop("a").basket(&first, "X").await, Shop("a").basket(&again, "x").await);
        assert_eq!(Shop("b").basket(&again, "x").await.0, 2);
        assert_eq!(key_of(Shop("a").basket(&first, "X")).await, "cache:basket:a:7:x");
    }

    async fn skip_leaves_out_arguments_and_the_receiver() {
        assert_eq!(Shop("a").currency("eur", "x").await, Shop("b").currency("eur", "y").await);
        assert_eq!(key_of(Shop("a").currency("eur", "x")).await, "cache:currency:eur");
    }

    async fn a_secret_counts_without_showing() {
        an_entry_each!(session(1, "hunter2"), session(1, "hunter3"), session(2, "hunter2"));
        let key = key_of(session(1, "hunter2")).await;
        assert!(key.starts_with("cache:session:1:#") && !key.contains("hunter"), "{key}");
        assert_eq!(key_of(trimmed_session(1, " hunter2 ")).await, key);
    }
}

#[tokio::test]
async fn an_argument_that_fails_to_serialize_goes_to_the_body() {
    struct Broken(bool);
    impl Serialize for Broken {
        fn serialize<S: Serializer>(&self, _: S) -> Result<S::Ok, S::Error> {
            assert!(!self.0, "the test asked for a panic");
            Err(serde::ser::Error::custom("no"))
        }
    }
    let cache = Cache::memory();
    with_cache(&cache, async {
        reloads!(any(Broken(false)));
        reloads!(any(Broken(true)));
    })
    .await;
    assert_eq!(stats(&cache, "any").not_stored.bad_key, 4);
}
