//! `guard = "logical"` runs the body again in the background, on copies of the arguments.

use std::fmt::Display;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use cache_runtime::{CacheScope, cached};
use serde::Serialize;

use crate::common::stamp;

/// What the body saw, and which run it was.
type Seen = (String, u64);

fn saw(what: impl Display) -> Seen {
    (what.to_string(), stamp())
}

/// Asserts that a stale call gets the old value, and that a refresh then sees the same arguments.
macro_rules! refreshes {
    ($call:expr, $expected:expr) => {{
        let first = hits!($call);
        tokio::time::sleep(Duration::from_secs(61)).await;
        assert_eq!($call.await, first);
        // The paused clock moves only once the refresh has nothing left to do.
        tokio::time::sleep(Duration::from_secs(1)).await;
        let second = $call.await;
        assert_ne!(second.1, first.1, "{} was not refreshed", stringify!($call));
        assert_eq!([first.0, second.0], [$expected, $expected]);
    }};
}

#[derive(Clone)]
struct Repo<T>(T);

impl<T> CacheScope for Repo<T> {}

impl<T: Display + Clone + Send + Sync + 'static> Repo<T> {
    #[cached(ttl = "1m", guard = "logical")]
    async fn shared(&self, name: &str) -> Seen {
        saw(format!("{} {name}", self.0))
    }

    #[cached(ttl = "1m", guard = "logical")]
    async fn exclusive(&mut self) -> Seen {
        self.0 = self.0.clone();
        saw(&self.0)
    }

    #[cached(ttl = "1m", guard = "logical")]
    async fn owned(self) -> Seen {
        let Self(inner) = self;
        saw(inner)
    }

    #[cached(ttl = "1m", guard = "logical")]
    async fn nested(&self) -> Seen {
        struct Inner(u8);
        impl Inner {
            fn get(&self) -> u8 {
                self.0
            }
        }
        let later = || async { self.0.to_string() };
        self::saw(format!("{} {}", later().await, Inner(1).get()))
    }

    #[cached(ttl = "1m", guard = "logical")]
    async fn captured(&self) -> Seen {
        saw(format!("{self}"))
    }
}

impl<T: Display> Display for Repo<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.fmt(f)
    }
}

struct Unique(u8);

impl CacheScope for Unique {}

impl Unique {
    #[cached(ttl = "1m", guard = "logical")]
    async fn counted(self: Arc<Self>) -> Seen {
        saw(self.0)
    }

    #[cached(ttl = "1m", guard = "logical")]
    async fn lent(self: &Arc<Self>) -> Seen {
        saw(self.0)
    }

    #[cached(ttl = "1m", guard = "logical")]
    async fn forever(&'static self) -> Seen {
        saw(self.0)
    }
}

trait Native: CacheScope + Display + Clone + Send + Sync + 'static {
    async fn required(&self, name: &str) -> Seen;

    #[cached(ttl = "1m", guard = "logical")]
    async fn provided(&self, name: &str) -> Seen {
        saw(format!("{self} {name}"))
    }
}

impl Native for Repo<u8> {
    #[cached(ttl = "1m", guard = "logical")]
    async fn required(&self, name: &str) -> Seen {
        self.shared(name).await;
        saw(name)
    }
}

#[async_trait]
trait Boxed {
    async fn find(&self, name: &str, limit: Option<&u8>, id: u8) -> Result<Seen, String>;
    async fn find_mut(&mut self, unused: u8) -> Seen;
    async fn find_arc(self: Arc<Self>) -> Seen;
}

#[async_trait]
impl Boxed for Repo<u8> {
    #[cached(ttl = "1m", guard = "logical")]
    #[tracing::instrument(skip(self))]
    async fn find(&self, name: &str, limit: Option<&u8>, mut id: u8) -> Result<Seen, String> {
        id += limit.ok_or("no limit")?;
        Ok(saw(format!("{} {name} {id}", self.0)))
    }

    #[cached(ttl = "1m", guard = "logical")]
    async fn find_mut(&mut self, _: u8) -> Seen {
        saw(self.0)
    }

    #[cached(ttl = "1m", guard = "logical")]
    async fn find_arc(self: Arc<Self>) -> Seen {
        saw(self.0)
    }
}

#[cached(ttl = "1m", guard = "logical")]
async fn borrowed<'a>(ids: &'a [u8], path: &'a Path, name: Option<&str>, n: &u8) -> Seen {
    saw(format!("{ids:?} {} {name:?} {n}", path.display()))
}

#[cached(ttl = "1m", guard = "logical", skip(scratch))]
async fn changed(mut name: String, scratch: &mut Vec<u8>, _: Unique, label: &'static str) -> Seen {
    name.push('!');
    scratch.push(1);
    saw(format!("{name} {label}"))
}

#[cached(ttl = "1m", guard = "logical")]
async fn generic<T, const N: usize>(
    lent: &T,
    owned: impl Serialize + Display + Clone + Send + 'static,
) -> Seen
where
    T: Serialize + Display + ToOwned<Owned: Send> + Sync + ?Sized + 'static,
{
    saw(format!("{lent} {owned} {N}"))
}

#[cached(ttl = "1m", guard = "logical")]
async fn anonymous(
    owned: impl Serialize + AsRef<str> + Clone + Send + 'static,
    lent: &(impl Serialize + AsRef<str> + Clone + Send + Sync + 'static),
) -> Seen {
    saw(owned.as_ref().len() + lent.as_ref().len())
}

#[cached(ttl = "1m", guard = "logical")]
async fn unsendable_error(text: &str) -> Result<Seen, Box<dyn std::error::Error>> {
    Ok(saw(text.parse::<u8>()?))
}

macro_rules! finder {
    ($name:ident, $argument:ident: $type:ty) => {
        impl Repo<char> {
            #[cached(ttl = "1m", guard = "logical")]
            async fn $name(&self, $argument: $type) -> Seen {
                saw(format!("{} {:?}", self.0, $argument))
            }
        }
    };
}

finder!(by_name, name: &str);
finder!(by_nickname, name: Option<&str>);

in_memory! {
    async fn every_receiver_is_copied() {
        let mut repo = Repo('r');
        refreshes!(repo.shared(&String::from("a")), "r a");
        refreshes!(repo.exclusive(), "r");
        refreshes!(repo.clone().owned(), "r");
        refreshes!(repo.nested(), "r 1");
        refreshes!(repo.captured(), "r");
    }

    async fn a_receiver_that_is_counted_or_static_need_not_be_clone() {
        let unique = Arc::new(Unique(7));
        refreshes!(unique.clone().counted(), "7");
        refreshes!(unique.lent(), "7");
        refreshes!(Unique(8).forever(), "8");
    }

    async fn trait_methods_refresh() {
        let mut repo = Repo(7);
        refreshes!(repo.required("a"), "a");
        refreshes!(repo.provided("a"), "7 a");
        refreshes!(async { repo.find("a", Some(&2), 1).await.unwrap() }, "7 a 3");
        refreshes!(repo.find_mut(0), "7");
        refreshes!(Arc::new(Repo(8)).find_arc(), "8");
    }

    async fn every_kind_of_argument_is_copied() {
        refreshes!(borrowed(&[1], Path::new("p"), Some("a"), &2), "[1] p Some(\"a\") 2");
        refreshes!(changed("a".into(), &mut Vec::new(), Unique(0), "b"), "a! b");
        refreshes!(generic::<str, 3>("a", 2), "a 2 3");
        refreshes!(anonymous("a", &String::from("bc")), "3");
        refreshes!(async { unsendable_error("5").await.unwrap() }, "5");
        refreshes!(Repo('r').by_name("a"), "r \"a\"");
        refreshes!(Repo('r').by_nickname(Some("a")), "r Some(\"a\")");
    }

    async fn copies_are_made_only_when_a_refresh_is_due() {
        struct NeverCopied;
        impl Clone for NeverCopied {
            fn clone(&self) -> Self {
                panic!("no refresh is due")
            }
        }

        #[cached(ttl = "1m", guard = "logical", skip(_pool))]
        async fn find(_pool: &NeverCopied) -> u64 {
            stamp()
        }
        hits!(find(&NeverCopied));
    }
}
