//! One page that needs no other file.

use anyhow::{Context, Result};
use plotters::style::RGBColor;

use crate::database::{CONNECTIONS, POOL_TIMEOUT};
use crate::measure::{Comparison, STEP};
use crate::scenario::LENGTH;
use crate::{chart, guarded, table};

pub fn render(comparisons: &[Comparison], setting: &str) -> Result<String> {
    let sections = comparisons.iter().map(section).collect::<Result<String>>()?;
    Ok(format!(
        include_str!("page.html"),
        style = include_str!("page.css"),
        sections = sections,
        setting = escape(setting),
        connections = CONNECTIONS,
        length = LENGTH.as_secs(),
        timeout = POOL_TIMEOUT.as_secs(),
        step = STEP.as_millis(),
    ))
}

fn section(comparison: &Comparison) -> Result<String> {
    let scenario = comparison.scenario;
    let [load, latency] = chart::panels(comparison)?;
    let attribute = guarded::attribute(scenario).context("a scenario has no cached function")?;
    let headings = table::HEADINGS.map(|heading| format!("<th>{heading}</th>")).concat();
    let rows = comparison.runs().map(|(contender, run)| {
        let (RGBColor(red, green, blue), label) = (chart::colour(contender), contender.label());
        let key = format!(r#"<i style="background: rgb({red} {green} {blue})"></i>"#);
        let cells = table::cells(run).map(|cell| format!("<td>{cell}</td>")).concat();
        format!("<tr><th>{key}{label}</th>{cells}</tr>")
    });
    Ok(format!(
        r#"<section id="{name}">
<h2>{title}</h2>
<p>{story}</p>
<pre>{attribute}</pre>
<p>{remedy}</p>
<div class="figures"><table><tr><td></td>{headings}</tr>{rows}</table></div>
<div class="charts">{load}{latency}</div>
</section>
"#,
        name = scenario.name,
        title = escape(scenario.title),
        story = escape(scenario.story),
        attribute = escape(attribute),
        remedy = escape(scenario.remedy),
        rows = rows.concat(),
    ))
}

fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;")
}
