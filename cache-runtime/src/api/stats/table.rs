//! [`Stats`] as text: a row for each name, then a line for each name that has more to say.

use std::fmt;

use super::{NameStats, Stats};

type Column = (&'static str, fn(&NameStats) -> String);

const COLUMNS: [Column; 11] = [
    ("hit %", |it| it.hit_ratio().map_or("-".into(), |ratio| format!("{:.1}", ratio * 100.0))),
    ("near", |it| it.near_hits.to_string()),
    ("hits", |it| it.hits.to_string()),
    ("misses", |it| it.misses.to_string()),
    ("absent", |it| it.absent_hits.to_string()),
    ("bloom", |it| it.bloom_refusals.to_string()),
    ("stale", |it| it.stale_serves.to_string()),
    ("waits", |it| it.waits.to_string()),
    ("loads", |it| it.loads.to_string()),
    ("mean load", |it| format!("{:.1?}", it.load_time.div_f64(it.loads.max(1) as f64))),
    ("max load", |it| format!("{:.1?}", it.longest_load)),
];

impl fmt::Display for Stats {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut rows = vec![("name".to_owned(), COLUMNS.map(|(heading, _)| heading.to_owned()))];
        for (name, stats) in self.iter() {
            rows.push((name.escape_debug().to_string(), COLUMNS.map(|(_, cell)| cell(stats))));
        }
        let name_width = rows.iter().map(|(name, _)| name.chars().count()).max().unwrap_or(0);
        let width = |at: usize| rows.iter().map(|row| row.1[at].chars().count()).max().unwrap_or(0);
        let widths: [_; COLUMNS.len()] = std::array::from_fn(width);
        for (at, (name, cells)) in rows.iter().enumerate() {
            write!(f, "{}{name:<name_width$}", if at == 0 { "" } else { "\n" })?;
            cells.iter().zip(widths).try_for_each(|(cell, width)| write!(f, "  {cell:>width$}"))?;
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

fn notes(stats: &NameStats) -> Vec<String> {
    let is_notable = |name: &str| matches!(name, "undecodable" | "load_failures" | "refreshes");
    let others = stats.counts().filter(|it| is_notable(it.0)).map(|it| (it.1, it.0.to_owned()));
    let sheds = stats.shed.counts().map(|(cause, count)| (count, format!("shed ({cause})")));
    let unstored = stats.not_stored.counts().map(|it| (it.1, format!("not stored ({})", it.0)));
    let counts = others.chain(sheds).chain(unstored).filter(|(count, _)| *count > 0);
    let counts = counts.map(|(count, what)| format!("{count} {}", what.replace('_', " ")));
    counts.chain(stats.breaker.map(|state| format!("breaker {state:?}").to_lowercase())).collect()
}
