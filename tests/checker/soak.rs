//! What the workers that are never killed hold, over time.

use std::time::Duration;
use std::{fmt, fs};

use serde::{Deserialize, Serialize};

use crate::fleet::Fleet;

/// Each column, and how far it may rise. Background refreshes and reconnections come and go.
const COLUMNS: [(&str, u64); 5] =
    [("resident KiB", 4096), ("tasks", 16), ("threads", 2), ("sockets", 2), ("Redis clients", 3)];
/// In a shorter run, the allocator is still finding its level.
const MEMORY_SETTLES: Duration = Duration::from_secs(60);
/// Past this, every other sample is dropped.
const MAX_SAMPLES: usize = 4096;
const ROWS_SHOWN: usize = 40;

/// A process's share of all but the last column.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Resources([u64; 4]);

impl Resources {
    pub fn of_this_process() -> Self {
        let status = fs::read_to_string("/proc/self/status").unwrap();
        let field = |name| {
            let line = status.lines().find_map(|line| line.strip_prefix(name)).unwrap();
            line.split_whitespace().next().unwrap().parse().unwrap()
        };
        let files = fs::read_dir("/proc/self/fd").unwrap();
        let targets = files.filter_map(|file| fs::read_link(file.ok()?.path()).ok());
        let sockets = targets.filter(|to| to.to_string_lossy().starts_with("socket:")).count();
        let tasks = tokio::runtime::Handle::current().metrics().num_alive_tasks();
        Self([field("VmRSS:"), tasks as u64, field("Threads:"), sockets as u64])
    }
}

#[derive(Default)]
pub struct Soak {
    samples: Vec<(Duration, [u64; 5])>,
}

impl Soak {
    pub fn sample(&mut self, at: Duration, fleet: &Fleet, clients: u64) {
        let mut row = [0, 0, 0, 0, clients];
        for Resources(held) in fleet.survivors() {
            row.iter_mut().zip(held).for_each(|(sum, held)| *sum += held);
        }
        if self.samples.len() == MAX_SAMPLES {
            self.samples = self.samples.iter().copied().step_by(2).collect();
        }
        self.samples.push((at, row));
    }

    /// The columns that spend the whole last third of the run well above the first third's peak,
    /// or above the middle third's median.
    pub fn growing(&self) -> Vec<&'static str> {
        let third = self.samples.len() / 3;
        let settled = self.samples.last().is_some_and(|(at, _)| *at >= MEMORY_SETTLES);
        let grows = |column: usize, allowance: u64| {
            let mut series: Vec<_> = self.samples.iter().map(|(_, row)| row[column]).collect();
            let floor = series.iter().rev().take(third).copied().min()?;
            let peak = series[..third].iter().copied().max()?;
            let median = *series[third..2 * third].select_nth_unstable(third / 2).1;
            Some(floor > peak.min(median) + allowance)
        };
        let columns = COLUMNS.into_iter().enumerate().skip(usize::from(!settled));
        columns
            .filter(|(column, (_, allowance))| grows(*column, *allowance) == Some(true))
            .map(|(_, (name, _))| name)
            .collect()
    }
}

impl fmt::Display for Soak {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "summed over the workers that are never killed\nsecond")?;
        COLUMNS.iter().try_for_each(|(name, _)| write!(f, "{name:>15}"))?;
        for (at, row) in self.samples.iter().step_by(self.samples.len() / ROWS_SHOWN + 1) {
            write!(f, "\n{:6}", at.as_secs())?;
            row.iter().try_for_each(|value| write!(f, "{value:15}"))?;
        }
        writeln!(f)
    }
}

#[test]
fn a_steady_rise_is_not_flat_but_a_spike_is() {
    let row = |minute: u64| [20_000 + 2000 * minute, 100 + 500 * u64::from(minute == 9), 8, 4, 3];
    let samples = (0..10).map(|minute| (Duration::from_secs(60 * minute), row(minute))).collect();
    assert_eq!(Soak { samples }.growing(), ["resident KiB"]);
}
