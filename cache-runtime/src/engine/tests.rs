//! The driver, on the embedded store, with text for values and the test for a body.

use std::future::poll_fn;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use futures_util::FutureExt;

use super::{Driver, Engine, Entries, Invocation, Keep, Loaded, Outcome, Values};
use crate::model::codec::{self, Body, Limits};
use crate::model::policy::Policy;
use crate::model::settings::Settings;
use crate::model::shed::Shed;
use crate::model::site::{Site, TypeNames};
use crate::services::near::AnyValue;

const TTL: Duration = Duration::from_secs(60);
static SITE: Site = Site::new(Policy {
    name: Some("row"),
    stale: Some(TTL),
    load_timeout: Some(TTL),
    has_fallback: true,
    ..Policy::DEFAULT
});

impl Values for [String; 2] {
    fn decode(&mut self, place: usize, body: Option<&Body>, limits: Limits) -> bool {
        body.and_then(|body| codec::decode(body, limits)).map(|it| self[place] = it).is_some()
    }

    fn encode(&self, place: usize, limits: Limits) -> Loaded {
        Loaded::Value(codec::encode(&self[place], None, limits).unwrap(), Keep::AsUsual)
    }

    fn copy(&self, _: usize) -> (AnyValue, usize) {
        unreachable!("the function has no near tier")
    }
}

struct Caller(Driver, [String; 2]);

impl Caller {
    fn new(engine: &Arc<Engine>, places: &[usize]) -> Self {
        let names =
            TypeNames { item: "row", closure: "row", type_args: &[], output: "", value: "" };
        let call = Invocation { site: &SITE, names, engine: Some(engine), wanted: true, ttl: TTL };
        let entries = Entries { places, key: &|place, key| key.arg(&place), details: &|_, _| () };
        let mut values = <[String; 2]>::default();
        Self(call.start(&entries, &mut values), values)
    }

    /// Whether the body has to run; `None` if the call is waiting.
    fn must_load(&mut self) -> Option<bool> {
        poll_fn(|cx| self.0.poll(cx, &mut self.1)).now_or_never()
    }

    fn load(&mut self, value: &str) {
        assert_eq!(self.must_load(), Some(true));
        self.0.missing().unwrap().into_iter().for_each(|place| self.1[place] = value.into());
        self.0.succeed(&self.1);
        assert_eq!(self.finish().0, Outcome::Loaded);
    }

    fn finish(&mut self) -> (Outcome, &str) {
        assert_eq!(self.must_load(), Some(false));
        (self.0.outcome(), &self.1[0])
    }
}

fn engine() -> Arc<Engine> {
    Arc::new(Engine::embedded(Settings::default()))
}

#[tokio::test(start_paused = true)]
async fn a_batch_loads_only_what_is_not_stored() {
    let engine = engine();
    Caller::new(&engine, &[0]).load("first");
    let mut batch = Caller::new(&engine, &[0, 1]);
    batch.load("second");
    assert_eq!(batch.1, ["first", "second"]);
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
    second.load("second");
    assert_eq!(third.finish(), (Outcome::Served, "second"));
}

#[tokio::test(start_paused = true)]
async fn an_invalidation_during_a_load_fences_its_fill() {
    let engine = engine();
    let mut overtaken = Caller::new(&engine, &[0]);
    assert_eq!(overtaken.must_load(), Some(true));
    super::invalidation_of_name(&engine, "row").unwrap().flush().await.unwrap();
    Caller::new(&engine, &[0]).load("new");
    overtaken.load("old");
    assert_eq!(Caller::new(&engine, &[0]).finish(), (Outcome::Served, "new"));
}

#[tokio::test(start_paused = true)]
async fn a_failed_load_gives_a_stale_value_and_one_that_hangs_with_none_is_shed() {
    let engine = engine();
    Caller::new(&engine, &[0]).load("old");
    tokio::time::advance(TTL).await;
    let [mut failing, mut hanging] = [0, 1].map(|place| Caller::new(&engine, &[place]));
    assert_eq!([failing.must_load(), hanging.must_load()], [Some(true); 2]);
    failing.0.fail();
    assert_eq!(failing.finish(), (Outcome::Served, "old"));
    poll_fn(|cx| hanging.0.poll_body(cx, &mut |_| Poll::Pending)).await;
    assert_eq!(hanging.finish().0, Outcome::Shed(Shed::LoadTimeout));
}
