//! The results as Markdown.

mod chart;

pub use self::chart::chart;
use crate::figure::Spread;
use crate::runner::{Bound, Env, Outcome, Row};

pub fn preamble(env: &Env) -> String {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let redis = env.server.info("redis_version").unwrap_or_default();
    format!(
        "# Benchmark results\n\n\
         {cores} cores, {} runtime threads, Redis {redis} on loopback. {}\n",
        tokio::runtime::Handle::current().metrics().num_workers(),
        env.pick(
            "A figure is the median of interleaved rounds, with the lowest and highest in brackets. \
             A speed is the median of each round's ratio to the baseline; above 1 is faster. \
             A slowest command of 0 means that none took a millisecond.",
            "A quick run: these figures are not measurements."
        )
    )
}

pub fn table(outcome: &Outcome) -> String {
    let mut labels = Vec::new();
    for figure in outcome.rows.iter().flat_map(Row::rounds).flatten() {
        if !labels.contains(&figure.label) {
            labels.push(figure.label);
        }
    }
    let compares =
        outcome.rows.len() > 1 && outcome.rows.iter().any(|row| outcome.speedup(row).is_some());
    let header = ["contender"].iter().chain(&labels).chain(compares.then_some(&"speed"));
    let rows = outcome.rows.iter().map(|row| {
        let mut cells = vec![row.name.to_owned()];
        if let Err(error) = &row.samples {
            cells.push(format!("FAILED: {error:#}").replace(['\n', '|'], " "));
            return cells;
        }
        cells.extend(labels.iter().map(|label| {
            row.spread(label)
                .map_or_else(String::new, |all| spread(&all, |one| show(row, label, one)))
        }));
        if compares {
            cells.push(match outcome.speedup(row) {
                _ if Some(row.name) == outcome.baseline => "baseline".into(),
                Some(speedup) => spread(&speedup, times),
                None => String::new(),
            });
        }
        cells
    });
    format!("\n## {}\n\n{}\n\n{}", outcome.name, outcome.about, grid(header.copied(), rows))
}

/// Every target of the scenarios that ran, and whether it is met.
pub fn targets(outcomes: &[Outcome]) -> String {
    let mut rows = Vec::new();
    for outcome in outcomes {
        for row in &outcome.rows {
            for &bound in &row.targets {
                let names = [outcome.name.clone(), row.name.to_owned()];
                rows.push(names.into_iter().chain(judge(outcome, row, bound)).collect());
            }
        }
    }
    if rows.is_empty() {
        return String::new();
    }
    format!(
        "\n## Targets\n\n{}",
        grid(["scenario", "contender", "target", "measured", "met"], rows)
    )
}

/// The target, the measurement and the verdict.
fn judge(outcome: &Outcome, row: &Row, bound: Bound) -> [String; 3] {
    let (label, limit, measured) = match bound {
        Bound::Speedup(limit) => ("speed", limit, outcome.speedup(row)),
        Bound::AtLeast(label, limit) | Bound::AtMost(label, limit) => {
            (label, limit, row.spread(label))
        }
    };
    let show = |value| match bound {
        Bound::Speedup(_) => times(value),
        _ => show(row, label, value),
    };
    let at_most = matches!(bound, Bound::AtMost(..));
    let target =
        format!("{label}: {} {}", if at_most { "at most" } else { "at least" }, show(limit));
    let Some(Spread { median, .. }) = measured else {
        return [target, String::new(), "not measured".into()];
    };
    let met = if at_most { median <= limit } else { median >= limit };
    [target, show(median), if met { "yes" } else { "NO" }.into()]
}

fn show(row: &Row, label: &str, value: f64) -> String {
    row.figures(label).next().map_or_else(|| value.to_string(), |figure| figure.unit.show(value))
}

fn times(ratio: f64) -> String {
    format!("{ratio:.2}x")
}

fn spread(spread: &Spread, show: impl Fn(f64) -> String) -> String {
    let [low, median, high] = [spread.low, spread.median, spread.high].map(show);
    if low == high { median } else { format!("{median} ({low} to {high})") }
}

/// A Markdown table, padded so that it reads in a terminal too.
fn grid<'a>(
    header: impl IntoIterator<Item = &'a str>,
    rows: impl IntoIterator<Item = Vec<String>>,
) -> String {
    let mut lines = vec![header.into_iter().map(str::to_owned).collect::<Vec<_>>()];
    lines.extend(rows);
    let columns = lines.iter().map(Vec::len).max().unwrap_or_default();
    lines.iter_mut().for_each(|line| line.resize(columns, String::new()));
    let width = |column: usize| lines.iter().map(|line| line[column].chars().count()).max();
    let widths: Vec<usize> = (0..columns).filter_map(width).collect();
    lines.insert(1, widths.iter().map(|width| "-".repeat(*width)).collect());
    let pad = |line: &Vec<String>| {
        let cells = line.iter().zip(&widths).map(|(cell, width)| format!("| {cell:width$} "));
        cells.collect::<String>() + "|\n"
    };
    lines.iter().map(pad).collect()
}
