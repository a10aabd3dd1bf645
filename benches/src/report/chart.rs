//! The headline ratios as bars, one panel for each scenario.

use std::path::Path;

use anyhow::Result;
use plotters::coord::Shift;
use plotters::prelude::*;

use crate::peers::OURS;
use crate::runner::{Bound, Outcome};

const PANEL: (u32, u32) = (480, 175);
const BAR_START: i32 = 125;
const LONGEST_BAR: f64 = 220.0;
const ROW_HEIGHT: i32 = 21;
const ACCENT: RGBColor = RGBColor(31, 111, 235);
const MUTED: RGBColor = RGBColor(175, 184, 193);

/// Writes nothing unless a headline scenario ran with its baseline.
pub fn chart(outcomes: &[Outcome], path: &Path) -> Result<()> {
    let headlines: Vec<(&str, &Outcome)> = outcomes
        .iter()
        .filter(|outcome| outcome.rows.iter().any(|row| outcome.speedup(row).is_some()))
        .filter_map(|outcome| Some((outcome.name.strip_prefix("headline/")?, outcome)))
        .collect();
    if headlines.is_empty() {
        return Ok(());
    }
    let lines = headlines.len().div_ceil(2);
    let root =
        SVGBackend::new(path, (2 * PANEL.0, 40 + lines as u32 * PANEL.1)).into_drawing_area();
    root.fill(&WHITE)?;
    let (title, body) = root.split_vertically(40);
    title.draw(&text("Speed relative to hand-written redis-rs; longer is faster", (10, 12), 21))?;
    for (area, (name, outcome)) in body.split_evenly((lines, 2)).iter().zip(headlines) {
        panel(area, name, outcome)?;
    }
    Ok(root.present()?)
}

fn panel(area: &DrawingArea<SVGBackend, Shift>, name: &str, outcome: &Outcome) -> Result<()> {
    let target = outcome.rows.iter().flat_map(|row| &row.targets).find_map(|bound| match bound {
        Bound::Speedup(ratio) => Some(format!(" (target {ratio}x)")),
        _ => None,
    });
    area.draw(&text(&format!("{name}{}", target.unwrap_or_default()), (10, 8), 18))?;
    let bars: Vec<_> =
        outcome.rows.iter().filter_map(|row| Some((row, outcome.speedup(row)?.median))).collect();
    let longest = bars.iter().map(|(_, ratio)| *ratio).fold(1.0, f64::max);
    for ((row, ratio), top) in bars.into_iter().zip((0..).map(|nth| 32 + nth * ROW_HEIGHT)) {
        let end = BAR_START + (ratio / longest * LONGEST_BAR).ceil() as i32;
        let colour = if row.name == OURS { ACCENT } else { MUTED };
        // A stampede is won by its loads as much as by its time.
        let loads = row.spread("loads").map(|loads| format!(", loads: {:.0}", loads.median));
        area.draw(&text(row.name, (10, top + 3), 15))?;
        area.draw(&Rectangle::new([(BAR_START, top), (end, top + 16)], colour.filled()))?;
        let label = format!("{ratio:.2}x{}", loads.unwrap_or_default());
        area.draw(&text(&label, (end + 5, top + 3), 15))?;
    }
    Ok(())
}

fn text(words: &str, at: (i32, i32), size: i32) -> Text<'static, (i32, i32), String> {
    Text::new(words.to_owned(), at, ("sans-serif", size).into_font())
}
