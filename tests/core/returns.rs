//! Return types: where the value is in them, and what is an error or an absence.

use std::error::Error;
use std::rc::Rc;

use async_trait::async_trait;
use cache_runtime::{Cache, EntryState, cached, with_cache};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::common::{remember, stamp, state_of};

#[cached(ttl = "1m", null_ttl = "1m")]
async fn with_anyhow(text: &str) -> anyhow::Result<Option<u64>> {
    let id: u8 = text.parse()?;
    anyhow::ensure!(id < 100, "too large");
    Ok((id > 0).then(stamp))
}

#[cached(ttl = "1m")]
async fn with_a_box(text: &str) -> Result<u64, Box<dyn Error>> {
    if text.parse::<u8>()? == 0 {
        return Err("zero".into());
    }
    tokio::task::yield_now().await;
    Ok(stamp())
}

#[async_trait]
trait Parser {
    async fn parse(&self, text: &str) -> Result<Option<u64>, Box<dyn Error>>;
}

#[async_trait]
impl Parser for () {
    #[cached(ttl = "1m", stale = "1m", skip(self))]
    async fn parse(&self, text: &str) -> Result<Option<u64>, Box<dyn Error>> {
        text.parse::<u8>()?;
        Ok(Some(stamp()))
    }
}

type Lookup<T> = Result<Maybe<T>, u64>;
type Maybe<T> = Option<T>;

#[cached(ttl = "1m", null_ttl = "1m")]
async fn aliased(id: i32) -> Lookup<u64> {
    if id < 0 { Err(stamp()) } else { Ok((id > 0).then(stamp)) }
}

mod impostor {
    #[derive(Debug, PartialEq, serde::Serialize, serde::Deserialize)]
    pub enum Option<T> {
        None(T),
    }
}

#[cached(ttl = "1m")]
async fn only_named_option() -> impostor::Option<u64> {
    impostor::Option::None(stamp())
}

#[cached(ttl = "1m", null_ttl = "1m", skip(result))]
async fn generic_inside<T, E>(id: u8, result: Result<Option<T>, E>) -> Result<Option<T>, E>
where
    T: Serialize + DeserializeOwned,
{
    result
}

#[cached(ttl = "1m")]
async fn nothing() {}

#[cached(ttl = "1m")]
async fn single_threaded(id: Rc<u8>) -> Result<Rc<u64>, Rc<str>> {
    tokio::task::yield_now().await;
    Ok(Rc::new(stamp() + u64::from(*id)))
}

in_memory! {
    async fn question_marks_convert_and_errors_are_not_stored() {
        assert!(hits!(async { with_anyhow("1").await.unwrap() }).is_some());
        assert_eq!(with_anyhow("0").await.unwrap(), None);
        assert_eq!(state_of(with_anyhow("0")).await, EntryState::Absent);
        hits!(async { with_a_box("1").await.unwrap() });
        for text in ["x", "200"] {
            with_anyhow(text).await.unwrap_err();
            assert_eq!(state_of(with_anyhow(text)).await, EntryState::Missing);
        }
        for text in ["x", "0"] {
            with_a_box(text).await.unwrap_err();
            assert_eq!(state_of(with_a_box(text)).await, EntryState::Missing);
        }
    }

    async fn return_types_are_known_by_type_and_not_by_name() {
        hits!(aliased(1)).unwrap();
        reloads!(aliased(-1));
        assert_eq!(aliased(0).await, Ok(None));
        assert_eq!(state_of(aliased(0)).await, EntryState::Absent);
        hits!(only_named_option());
    }

    async fn a_bare_generic_return_never_stores_an_error_or_an_absence() {
        type Found = Result<Option<u8>, u8>;
        for result in [Err(1), Err(2), Ok(None), Ok(Some(3))] {
            assert_eq!(remember::<Found>(1, result).await, result);
        }
        assert_eq!(remember::<Found>(1, Err(4)).await, Ok(Some(3)));
        assert_eq!(remember(1, None::<u8>).await, None);
        assert_eq!(remember(1, Some(5u8)).await, Some(5));
    }

    async fn a_generic_value_needs_no_bound_on_its_error() {
        struct Opaque;
        assert!(generic_inside::<u8, _>(1, Err(Opaque)).await.is_err());
        assert!(matches!(generic_inside::<u8, Opaque>(1, Ok(Some(2))).await, Ok(Some(2))));
        assert!(matches!(generic_inside::<u8, _>(1, Err(Opaque)).await, Ok(Some(2))));
    }

    async fn no_return_type_is_a_value_too() {
        nothing().await;
        assert_eq!(state_of(nothing()).await, EntryState::Fresh);
    }

    async fn nothing_has_to_be_send() {
        hits!(single_threaded(Rc::new(1))).unwrap();
    }
}

#[tokio::test]
async fn an_error_that_is_not_send_leaves_the_future_send() {
    let calls = async {
        hits!(async { with_a_box("1").await.unwrap() });
        hits!(async { ().parse("1").await.unwrap() });
        assert!(().parse("x").await.is_err());
        assert!(().parse("x").await.is_err());
    };
    tokio::spawn(with_cache(&Cache::memory(), calls)).await.unwrap();
}
