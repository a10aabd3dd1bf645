//! Redis fails at one step of a call. Whatever the step and the guard, the body runs once and its
//! result is returned.

use cache_runtime::cached;
use futures_util::future::join_all;
use testbed::{Proxy, Server, Trap, Trigger, eventually};

use crate::repo::{Found, Repo, found, is_fresh, key, ms};

macro_rules! guarded {
    ($($function:ident = $guard:tt),*) => {
        const GUARDS: &[&str] = &[$($guard),*];

        impl Repo {
            $(
                #[cached(ttl = "5m", guard = $guard)]
                async fn $function(&self, id: i64) -> Found {
                    self.row(id).await
                }
            )*

            async fn under(&self, guard: &str, id: i64) -> Found {
                match guard {
                    $($guard => self.$function(id).await,)*
                    _ => unreachable!(),
                }
            }
        }
    };
}

guarded!(
    by_none = "none",
    by_local = "local",
    by_mutex = "mutex",
    by_early = "early",
    by_logical = "logical"
);

/// Each step, as the nth time that a command is sent.
const STEPS: [(&str, &str, usize); 3] =
    [("read", "MGET", 1), ("lease", "\r\nNX\r\n", 1), ("fill", "\r\nEVAL", 1)];

async fn at_each_step_under_each_guard(fault: impl Fn(Trigger<'_>) -> Trap) {
    let server = Server::start();
    let cases = GUARDS.iter().flat_map(|guard| STEPS.map(|step| (guard, step)));
    join_all(cases.zip(1..).map(async |((guard, (step, command, nth)), id)| {
        let proxy = Proxy::start(&server);
        let builder = support::builder().timeout(ms(1500)).lease(ms(200));
        let repo = Repo::new(&builder.connect(proxy.url()).await.unwrap());
        repo.until_ready().await;
        let trap = fault(proxy.when_sent(command).nth(nth));

        assert_eq!(repo.under(guard, id).await, found(id, 1), "{guard} at the {step}");
        assert_eq!(repo.loads(), 1, "{guard} at the {step}");
        trap.sprung().await;

        proxy.resume();
        eventually("caching to resume", async || {
            assert_eq!(repo.under(guard, id).await, found(id, 1));
            is_fresh(repo.under(guard, id)).await
        })
        .await;
    }))
    .await;
}

#[tokio::test]
async fn a_command_that_is_lost_runs_the_body_once() {
    at_each_step_under_each_guard(|trigger| trigger.cut()).await;
}

#[tokio::test]
async fn an_answer_that_is_lost_runs_the_body_once() {
    at_each_step_under_each_guard(|trigger| trigger.at_reply().cut()).await;
}

#[tokio::test]
async fn a_command_that_times_out_runs_the_body_once() {
    at_each_step_under_each_guard(|trigger| trigger.silence()).await;
}

#[tokio::test]
async fn scripts_flushed_before_the_lease_or_the_fill_cost_nothing() {
    let server = Server::start();
    let repo = Repo::at(server.url()).await;
    repo.until_cached(1..2).await;
    server.run(&["SCRIPT", "FLUSH"]);
    let mut gate = repo.gate();
    let call = repo.spawn_find(2);
    gate.reached().await;
    server.run(&["SCRIPT", "FLUSH"]);
    gate.answer();
    assert_eq!(call.await.unwrap(), found(2, 1));
    assert!(is_fresh(repo.find(2)).await);
}

#[tokio::test]
async fn a_cancelled_load_frees_its_lease_although_the_scripts_were_flushed() {
    let server = Server::start();
    let repo = Repo::at(server.url()).await;
    // The first release loads its script, so only the second is refused.
    for id in [1, 2] {
        let mut gate = repo.gate();
        let call = repo.spawn_find(id);
        gate.reached().await;
        server.run(&["SCRIPT", "FLUSH"]);
        call.abort();
        eventually("the lease to go", async || server.keys(&key(id)).is_empty()).await;
    }
}
