//! The figures of each run, for the terminal and for the page.

use crate::measure::{Comparison, Outcome, Run, peak};

pub const HEADINGS: [&str; 7] =
    ["requests", "queries", "peak queries/s", "p50 ms", "p99 ms", "timed out", "shed"];

pub fn cells(run: &Run) -> [String; 7] {
    [
        run.requests.len().to_string(),
        run.queries.len().to_string(),
        format!("{:.0}", peak(&run.load_over_time())),
        format!("{:.1}", run.latency(50)),
        format!("{:.1}", run.latency(99)),
        run.count(Outcome::TimedOut).to_string(),
        run.count(Outcome::Shed).to_string(),
    ]
}

pub fn text(comparisons: &[Comparison]) -> String {
    let mut text = line("scenario", "", HEADINGS.map(String::from));
    for comparison in comparisons {
        for (name, (contender, run)) in [comparison.scenario.name, ""].iter().zip(comparison.runs())
        {
            text += &line(name, contender.label(), cells(run));
        }
    }
    text
}

fn line(scenario: &str, contender: &str, cells: [String; 7]) -> String {
    let pad = |(cell, heading): (&String, &str)| format!("{cell:>0$}", heading.len() + 2);
    let cells: String = cells.iter().zip(HEADINGS).map(pad).collect();
    format!("{scenario:<13}{contender:<11}{cells}\n")
}
