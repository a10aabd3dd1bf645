//! Runs a scenario's contenders in interleaved rounds.

use std::rc::Rc;
use std::time::Duration;

use anyhow::Result;
use cache_runtime::Cache;
use futures_util::future::LocalBoxFuture;
use testbed::Server;

use crate::figure::{Figure, Sample, Spread};
use crate::options::Options;

/// What every trial has: an empty Redis, with the installed cache connected to it.
pub struct Env {
    pub server: Server,
    pub cache: Cache,
    pub quick: bool,
}

impl Env {
    pub async fn start(quick: bool) -> Result<Self> {
        let server = Server::start();
        let cache = Cache::connect(server.url()).await?;
        cache.install()?;
        Ok(Self { server, cache, quick })
    }

    pub fn pick<T>(&self, full: T, quick: T) -> T {
        if self.quick { quick } else { full }
    }

    /// How long one trial drives its calls.
    pub fn window(&self) -> Duration {
        Duration::from_millis(self.pick(250, 100))
    }
}

type Trial = Box<dyn Fn(&Env) -> LocalBoxFuture<'_, Result<Sample>>>;

#[derive(Clone, Copy)]
pub enum Bound {
    /// At least this many times as fast as the baseline.
    Speedup(f64),
    AtLeast(&'static str, f64),
    AtMost(&'static str, f64),
}

struct Contender {
    name: &'static str,
    trial: Trial,
    targets: Vec<Bound>,
}

pub struct Scenario {
    pub name: String,
    pub about: String,
    rounds: usize,
    opt_in: bool,
    /// The first contender added, even if the filter then leaves it out.
    baseline: Option<&'static str>,
    contenders: Vec<Contender>,
}

impl Scenario {
    pub fn new(name: impl Into<String>, about: impl Into<String>) -> Self {
        let (name, about) = (name.into(), about.into());
        Self { name, about, rounds: 5, opt_in: false, baseline: None, contenders: Vec::new() }
    }

    pub fn rounds(self, rounds: usize) -> Self {
        Self { rounds, ..self }
    }

    /// Keeps it out of a run that has no filter.
    pub fn opt_in(self) -> Self {
        Self { opt_in: true, ..self }
    }

    /// Adds a contender, whose trial sets itself up, measures and checks. The first is the baseline.
    pub fn with(
        mut self,
        name: &'static str,
        trial: impl AsyncFn(&Env) -> Result<Sample> + 'static,
    ) -> Self {
        let trial = Rc::new(trial);
        let trial: Trial = Box::new(move |env| {
            let trial = Rc::clone(&trial);
            Box::pin(async move { trial(env).await })
        });
        self.baseline.get_or_insert(name);
        self.contenders.push(Contender { name, trial, targets: Vec::new() });
        self
    }

    /// Sets a target for the contender added last.
    pub fn target(mut self, bound: Bound) -> Self {
        self.contenders.last_mut().expect("a contender before its target").targets.push(bound);
        self
    }

    /// Applies the filters, and says whether anything is left to run.
    pub fn select(&mut self, options: &Options) -> bool {
        let matches = |name: &str, filters: &[String]| {
            filters.is_empty() || filters.iter().any(|filter| name.contains(filter))
        };
        self.contenders.retain(|contender| matches(contender.name, &options.contenders));
        matches(&self.name, &options.scenarios)
            && !(self.opt_in && options.scenarios.is_empty())
            && !self.contenders.is_empty()
    }
}

pub struct Outcome {
    pub name: String,
    pub about: String,
    pub baseline: Option<&'static str>,
    pub rows: Vec<Row>,
}

pub struct Row {
    pub name: &'static str,
    pub targets: Vec<Bound>,
    /// One for each round, or the first failure.
    pub samples: Result<Vec<Sample>>,
}

pub async fn run(env: &Env, scenario: Scenario) -> Outcome {
    let Scenario { name, about, rounds, baseline, contenders, .. } = scenario;
    let (trials, mut rows): (Vec<_>, Vec<_>) = contenders
        .into_iter()
        .map(|Contender { name, trial, targets }| {
            (trial, Row { name, targets, samples: Ok(Vec::new()) })
        })
        .unzip();
    for round in 0..env.pick(rounds, 1) {
        // Each round starts one further on, so that nobody always goes first.
        for index in (0..rows.len()).map(|turn| (round + turn) % trials.len()) {
            let Ok(samples) = &mut rows[index].samples else { continue };
            env.server.run(&["FLUSHALL"]);
            // Lets the flush reach the installed cache's near tier.
            tokio::time::sleep(Duration::from_millis(5)).await;
            match trials[index](env).await {
                Ok(sample) => samples.push(sample),
                Err(error) => rows[index].samples = Err(error),
            }
        }
    }
    Outcome { name, about, baseline, rows }
}

impl Outcome {
    /// Each round is compared with the baseline's own, so that a drifting machine cancels out.
    pub fn speedup(&self, row: &Row) -> Option<Spread> {
        let baseline = self.rows.iter().find(|row| Some(row.name) == self.baseline)?;
        let rounds = row.rounds().iter().zip(baseline.rounds());
        Spread::of(rounds.filter_map(|(sample, baseline)| sample[0].speedup(&baseline[0])))
    }
}

impl Row {
    pub fn rounds(&self) -> &[Sample] {
        self.samples.as_deref().unwrap_or_default()
    }

    pub fn figures(&self, label: &str) -> impl Iterator<Item = &Figure> {
        self.rounds().iter().flatten().filter(move |figure| figure.label == label)
    }

    pub fn spread(&self, label: &str) -> Option<Spread> {
        Spread::of(self.figures(label).map(|figure| figure.value))
    }
}
