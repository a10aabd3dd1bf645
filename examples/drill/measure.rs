//! What a run recorded, and the figures that follow from it.

use std::time::Duration;

use crate::run::Contender;
use crate::scenario::{LENGTH, Scenario};

/// The time that one point of a chart covers.
pub const STEP: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, PartialEq)]
pub enum Outcome {
    Answered,
    Shed,
    TimedOut,
}

pub struct Request {
    pub due: Duration,
    pub latency: Duration,
    pub outcome: Outcome,
}

pub struct Run {
    pub requests: Vec<Request>,
    /// When each query was sent to the database.
    pub queries: Vec<Duration>,
}

pub struct Comparison {
    pub scenario: &'static Scenario,
    pub plain: Run,
    pub guarded: Run,
}

impl Comparison {
    pub fn runs(&self) -> [(Contender, &Run); 2] {
        [(Contender::Plain, &self.plain), (Contender::Guarded, &self.guarded)]
    }
}

impl Run {
    pub fn summary(&self) -> String {
        match self.queries.len() {
            1 => "1 query".into(),
            queries => format!("{queries} queries"),
        }
    }

    pub fn count(&self, outcome: Outcome) -> usize {
        self.requests.iter().filter(|request| request.outcome == outcome).count()
    }

    /// In milliseconds, over all requests, whatever their outcome.
    pub fn latency(&self, percent: usize) -> f64 {
        percentile(self.requests.iter(), percent)
    }

    /// Queries a second, at each step.
    pub fn load_over_time(&self) -> Vec<(f64, f64)> {
        over_time(|step| {
            self.queries.iter().filter(|&at| step.contains(at)).count() as f64 / STEP.as_secs_f64()
        })
    }

    /// The 95th percentile in milliseconds, of the requests due in each step.
    pub fn latency_over_time(&self) -> Vec<(f64, f64)> {
        over_time(|step| {
            percentile(self.requests.iter().filter(|request| step.contains(&request.due)), 95)
        })
    }
}

pub fn peak(points: &[(f64, f64)]) -> f64 {
    points.iter().map(|&(_, value)| value).fold(0.0, f64::max)
}

fn over_time(value: impl Fn(std::ops::Range<Duration>) -> f64) -> Vec<(f64, f64)> {
    let starts = (0..).map(|step| STEP * step).take_while(|&from| from < LENGTH);
    starts.map(|from| ((from + STEP / 2).as_secs_f64(), value(from..from + STEP))).collect()
}

/// By nearest rank; zero if there are no requests.
fn percentile<'a>(requests: impl Iterator<Item = &'a Request>, percent: usize) -> f64 {
    let mut latencies: Vec<_> = requests.map(|request| request.latency).collect();
    latencies.sort_unstable();
    let rank = (latencies.len() * percent).div_ceil(100);
    latencies.get(rank.saturating_sub(1)).map_or(0.0, |latency| latency.as_secs_f64() * 1e3)
}
