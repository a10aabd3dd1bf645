//! The worker processes, and the flow of their reports to the judge.

use std::time::{Duration, Instant};

use tempfile::TempDir;
use testbed::Worker;

use crate::history::{Event, Reach, Report, Span, Time, nanos, now};
use crate::judge::{Judge, Tally};
use crate::soak::Resources;
use crate::worker::{self, Origin};

const REPORT_INTERVAL: Duration = Duration::from_millis(50);
/// An operation that lasts this long hangs.
const HUNG: Duration = Duration::from_secs(60);

struct Member {
    worker: Worker,
    url: String,
    horizon: Time,
    resources: Resources,
}

pub struct Fleet {
    pub judge: Judge,
    /// Only the last is ever killed.
    members: Vec<Member>,
    origin: TempDir,
    next_seed: u64,
    /// The start of an outage that is still to be recorded.
    outage: Option<Time>,
}

impl Fleet {
    /// Starts a worker for each URL.
    pub fn start(seed: u64, urls: [String; 3]) -> Self {
        let origin = TempDir::new().unwrap();
        Origin::create(origin.path());
        let (judge, next_seed) = (Judge::default(), seed << 24);
        let mut fleet = Self { judge, members: Vec::new(), origin, next_seed, outage: None };
        urls.into_iter().for_each(|url| fleet.spawn(url));
        fleet
    }

    fn spawn(&mut self, url: String) {
        let horizon = now();
        self.next_seed += 1;
        let worker = Worker::builder("worker", &url)
            .env(worker::SEED, self.next_seed)
            .env(worker::ORIGIN, self.origin.path().display())
            .spawn();
        self.members.push(Member { worker, url, horizon, resources: Resources::default() });
    }

    pub async fn run_for(&mut self, duration: Duration) {
        let until = Instant::now() + duration;
        while Instant::now() < until {
            tokio::time::sleep(REPORT_INTERVAL).await;
            self.collect().await;
        }
    }

    /// Returns the time up to which the history is complete.
    async fn collect(&mut self) -> Time {
        let mut horizon = self.outage.unwrap_or_else(now);
        self.members.iter_mut().for_each(|member| member.worker.send("report"));
        for member in &mut self.members {
            let report: Report = serde_json::from_str(&member.worker.recv().await).unwrap();
            for (span, event) in report.events {
                self.judge.record(report.process, span, event);
            }
            self.judge.tally.operations += report.operations;
            (member.horizon, member.resources) = (report.horizon, report.resources);
            horizon = horizon.min(report.horizon);
        }
        assert!(now() - horizon < nanos(HUNG), "an operation hangs\n{}", self.judge.tally);
        self.judge.advance(horizon);
        horizon
    }

    /// Holds back all verdicts until [`end_outage`](Self::end_outage).
    pub fn begin_outage(&mut self) {
        self.outage = Some(now());
    }

    /// The workers report for themselves how long they take to recover.
    pub fn end_outage(&mut self) {
        let start = self.outage.take().expect("an outage has begun");
        let span = Span { start, end: now() + nanos(worker::STALL) };
        self.judge.record(std::process::id(), span, Event::Outage);
    }

    pub fn kill_and_replace_one(&mut self) {
        let Member { mut worker, url, horizon, .. } = self.members.pop().expect("a worker");
        worker.kill();
        // What it had not reported is lost, and its leases outlive it.
        let span = Span { start: horizon, end: now() + nanos(worker::LEASE) };
        self.judge.record(std::process::id(), span, Event::Disturbed(Reach::Everything));
        self.spawn(url);
    }

    /// What each worker that is never killed last reported.
    pub fn survivors(&self) -> impl Iterator<Item = Resources> {
        self.members[..self.members.len() - 1].iter().map(|member| member.resources)
    }

    /// Waits for every operation begun so far to end.
    pub async fn stop(mut self) -> Tally {
        let end = now();
        while self.collect().await < end {
            tokio::time::sleep(REPORT_INTERVAL).await;
        }
        self.judge.tally
    }
}
