//! [`Stats`] as text: a row for each name, then a line for each name that has more to say.

use std::fmt;

use super::{NameStats, Stats};

const HEADINGS: [&str; 12] = [
    "name",
    "hit %",
    "near",
    "hits",
    "misses",
    "absent",
    "bloom",
    "stale",
    "waits",
    "loads",
    "mean load",
    "max load",
];

impl fmt::Display for Stats {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut rows = vec![HEADINGS.map(String::from)];
        rows.extend(self.iter().map(|(name, stats)| row(name, stats)));
        let widths: [usize; 12] = std::array::from_fn(|column| {
            rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0)
        });
        for (at, [name, cells @ ..]) in rows.iter().enumerate() {
            write!(f, "{}{name:<width$}", if at == 0 { "" } else { "\n" }, width = widths[0])?;
            cells
                .iter()
                .zip(&widths[1..])
                .try_for_each(|(cell, width)| write!(f, "  {cell:>width$}"))?;
        }
        for (name, stats) in self.iter() {
            let notes = notes(stats);
            if !notes.is_empty() {
                write!(f, "\n{}: {}", name.escape_debug(), notes.join(", "))?;
            }
        }
        Ok(())
    }
}

fn row(name: &str, stats: &NameStats) -> [String; 12] {
    [
        name.escape_debug().to_string(),
        stats.hit_ratio().map_or("-".into(), |ratio| format!("{:.1}", ratio * 100.0)),
        stats.near_hits.to_string(),
        stats.hits.to_string(),
        stats.misses.to_string(),
        stats.absent_hits.to_string(),
        stats.bloom_refusals.to_string(),
        stats.stale_serves.to_string(),
        stats.waits.to_string(),
        stats.loads.to_string(),
        format!("{:.1?}", stats.load_time.div_f64(stats.loads.max(1) as f64)),
        format!("{:.1?}", stats.longest_load),
    ]
}

fn notes(stats: &NameStats) -> Vec<String> {
    let others = stats
        .counts()
        .filter(|(name, _)| matches!(*name, "undecodable" | "load_failures" | "refreshes"));
    let counts = others
        .map(|(name, count)| (count, name.to_owned()))
        .chain(stats.shed.counts().map(|(cause, count)| (count, format!("shed ({cause})"))))
        .chain(
            stats
                .not_stored
                .counts()
                .map(|(cause, count)| (count, format!("not stored ({cause})"))),
        );
    let counts = counts
        .filter(|(count, _)| *count > 0)
        .map(|(count, what)| format!("{count} {}", what.replace('_', " ")));
    counts.chain(stats.breaker.map(|state| format!("breaker {state:?}").to_lowercase())).collect()
}
