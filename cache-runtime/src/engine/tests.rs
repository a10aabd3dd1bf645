//! The driver, on the embedded store, with text for values and the test for a body.

use std::future::poll_fn;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use futures_util::FutureExt;

use super::{
    Driver, Engine, Entries, Invocation, Loaded, Loader, Missing, Outcome, Returned, Values,
};
use crate::model::{Body, Family, Key, Limits, Policy, Settings, Shed, Site, TypeNames, codec};
use crate::services::{AnyValue, Tracker};
use crate::store::{self, Action, Op};

const TTL: Duration = Duration::from_secs(60);
static SITE: Site = Site::new(Policy {
    name: Some("row"),
    stale: Some(TTL),
    load_timeout: Some(TTL),
    has_fallback: true,
    ..Policy::DEFAULT
});

/// A function of two ids. Its body waits until it is given a result.
#[derive(Default)]
struct Rows([String; 2], Option<Result<&'static str, ()>>);

impl Loader for Rows {
    fn values(&mut self) -> &mut dyn Values {
        self
    }

    fn poll_body(&mut self, _: &mut Context<'_>, missing: Option<Missing<'_>>) -> Poll<Returned> {
        let Some(result) = self.1 else { return Poll::Pending };
        missing.unwrap().places().for_each(|at| self.0[at] = result.unwrap_or_default().into());
        Poll::Ready(Returned { failed: result.is_err(), at_once: false })
    }

    fn drop_body(&mut self) {}
}

impl Values for Rows {
    fn decode(&mut self, place: usize, body: Option<&Body>, limits: Limits) -> bool {
        body.and_then(|body| codec::decode(body, limits)).map(|it| self.0[place] = it).is_some()
    }

    fn encode(&self, place: usize, limits: Limits) -> Loaded {
        Loaded::Value(codec::encode(&self.0[place], None, limits).unwrap(), None)
    }

    fn copy(&self, _: usize) -> (AnyValue, usize) {
        unreachable!("the function has no near tier")
    }
}

struct Caller(Driver, Rows);

impl Caller {
    fn new(engine: &Arc<Engine>, places: &[usize]) -> Self {
        let names =
            TypeNames { item: "row", closure: "row", type_args: &[], output: "", value: "" };
        let call = Invocation { site: &SITE, names, engine: Some(engine), wanted: true, ttl: TTL };
        let entries = Entries { places, key: &|place, key| key.arg(&place), details: &|_, _| () };
        let mut values = Rows::default();
        Self(call.start(&entries, &mut values), values)
    }

    /// Whether the body has to run; `None` if the call is waiting.
    fn must_load(&mut self) -> Option<bool> {
        poll_fn(|cx| self.0.poll_lookup(cx, &mut self.1)).now_or_never()
    }

    /// What the caller gets, and its first value, if its body would return this.
    async fn finish(&mut self, body: Option<Result<&'static str, ()>>) -> (Outcome, &str) {
        self.1.1 = body;
        poll_fn(|cx| self.0.poll(cx, &mut self.1)).await;
        (self.0.outcome(), &self.1.0[0])
    }

    async fn load(&mut self, value: &'static str) {
        assert_eq!(self.finish(Some(Ok(value))).await.0, Outcome::Loaded);
    }
}

fn engine() -> Arc<Engine> {
    Arc::new(Engine::embedded(Settings::default()))
}

#[tokio::test(start_paused = true)]
async fn a_batch_loads_only_what_is_not_stored() {
    let engine = engine();
    Caller::new(&engine, &[0]).load("first").await;
    let mut batch = Caller::new(&engine, &[0, 1]);
    batch.load("second").await;
    assert_eq!(batch.1.0, ["first", "second"]);
}

#[tokio::test(start_paused = true)]
async fn a_follower_takes_over_from_a_cancelled_leader_and_serves_the_rest() {
    let engine = engine();
    let [mut first, mut second, mut third] = [(); 3].map(|()| Caller::new(&engine, &[0]));
    assert_eq!(
        [first.must_load(), second.must_load(), third.must_load()],
        [Some(true), None, None]
    );
    drop(first);
    second.load("second").await;
    assert_eq!(third.finish(None).await, (Outcome::Served, "second"));
}

#[tokio::test(start_paused = true)]
async fn an_invalidation_during_a_load_fences_its_fill() {
    let engine = engine();
    let mut overtaken = Caller::new(&engine, &[0]);
    assert_eq!(overtaken.must_load(), Some(true));
    super::invalidation_of_name(&engine, "row").unwrap().flush().await.unwrap();
    Caller::new(&engine, &[0]).load("new").await;
    overtaken.load("old").await;
    assert_eq!(Caller::new(&engine, &[0]).finish(None).await, (Outcome::Served, "new"));
}

#[tokio::test(start_paused = true)]
async fn a_failed_load_gives_a_stale_value_and_one_that_hangs_with_none_is_shed() {
    let engine = engine();
    Caller::new(&engine, &[0]).load("old").await;
    tokio::time::advance(TTL).await;
    let [mut failing, mut hanging] = [0, 1].map(|place| Caller::new(&engine, &[place]));
    assert_eq!([failing.must_load(), hanging.must_load()], [Some(true); 2]);
    assert_eq!(failing.finish(Some(Err(()))).await, (Outcome::Served, "old"));
    assert_eq!(hanging.finish(None).await.0, Outcome::Shed(Shed::LoadTimeout));
}

#[tokio::test]
async fn what_a_store_lacks_is_refused_by_name() {
    let settings = Settings::default();
    let mut store = store::embedded(&settings, Arc::new(Tracker::new(&settings)));
    (store.capabilities.bits, store.capabilities.scan) = (false, false);
    let key = Key::from(&b"key"[..]);
    let slice = store.run(Op::new(&key, Action::Slice { start: 0, len: 1 })).await.into_reading();
    assert!(slice.is_err_and(|error| error.to_string().contains("no bit operations")));
    let scan = store.delete_family(&Family(key)).await;
    assert!(scan.is_err_and(|error| error.to_string().contains("no scanning")));
}
