//! Database load and latency over time, as SVG.

use anyhow::Result;
use plotters::coord::Shift;
use plotters::coord::ranged1d::ValueFormatter;
use plotters::coord::types::RangedCoordf64;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use crate::database::{CONNECTIONS, POOL_TIMEOUT};
use crate::measure::{Comparison, Run, peak};
use crate::run::Contender;
use crate::scenario::LENGTH;

type Area<'a> = DrawingArea<SVGBackend<'a>, Shift>;

const PANEL: (u32, u32) = (460, 270);
const INK: RGBColor = RGBColor(31, 41, 55);
const MUTED: RGBColor = RGBColor(100, 110, 125);
const GRID: RGBColor = RGBColor(229, 231, 235);
/// The latency axis is logarithmic, and starts here.
const FLOOR_MS: f64 = 0.5;

/// Told apart with any kind of colour blindness.
pub fn colour(contender: Contender) -> RGBColor {
    match contender {
        Contender::Plain => RGBColor(213, 94, 0),
        Contender::Guarded => RGBColor(0, 114, 178),
    }
}

/// The two panels as images of their own, for a page to lay out.
pub fn panels(comparison: &Comparison) -> Result<[String; 2]> {
    Ok([svg(PANEL, |area| load(area, comparison))?, svg(PANEL, |area| latency(area, comparison))?])
}

/// Both panels under a title and a legend.
pub fn standalone(comparison: &Comparison) -> Result<String> {
    let (header, width) = (48, PANEL.0 * 2 + 24);
    svg((width, header + PANEL.1 + 8), |area| {
        let title = font(22).style(FontStyle::Bold).color(&INK);
        area.draw_text(comparison.scenario.title, &title, (20, 18))?;
        for (x, (contender, run)) in [490, 730].into_iter().zip(comparison.runs()) {
            area.draw(&PathElement::new(
                [(x, 26), (x + 22, 26)],
                colour(contender).stroke_width(3),
            ))?;
            let label = format!("{}: {}", contender.label(), run.summary());
            area.draw_text(&label, &font(17).color(&INK), (x + 30, 20))?;
        }
        let (left, right) = area.margin(header, 8, 12, 12).split_horizontally(PANEL.0);
        load(&left, comparison)?;
        latency(&right, comparison)
    })
}

fn svg(size: (u32, u32), draw: impl FnOnce(&Area<'_>) -> Result<()>) -> Result<String> {
    let mut svg = String::new();
    {
        let area = SVGBackend::with_string(&mut svg, size).into_drawing_area();
        area.fill(&WHITE)?;
        draw(&area)?;
        area.present()?;
    }
    Ok(svg)
}

fn load(area: &Area<'_>, comparison: &Comparison) -> Result<()> {
    let capacity = f64::from(CONNECTIONS) / comparison.scenario.query_cost.as_secs_f64();
    let peaks = comparison.runs().map(|(_, run)| peak(&run.load_over_time()));
    let top = peaks.into_iter().fold(capacity, f64::max) * 1.15;
    let mut chart = frame(area, "Database queries a second")?
        .build_cartesian_2d(0.0..LENGTH.as_secs_f64(), 0.0..top)?;
    plot(&mut chart, comparison, ("capacity", capacity), Run::load_over_time)
}

fn latency(area: &Area<'_>, comparison: &Comparison) -> Result<()> {
    let timeout = POOL_TIMEOUT.as_secs_f64() * 1e3;
    let mut chart = frame(area, "Latency in ms, 95th percentile, log scale")?
        .build_cartesian_2d(0.0..LENGTH.as_secs_f64(), (FLOOR_MS..timeout * 3.0).log_scale())?;
    plot(&mut chart, comparison, ("timeout", timeout), Run::latency_over_time)
}

fn frame<'a, 'b>(area: &'a Area<'b>, title: &str) -> Result<ChartBuilder<'a, 'b, SVGBackend<'b>>> {
    area.draw_text(title, &font(17).color(&INK), (8, 8))?;
    let mut builder = ChartBuilder::on(area);
    builder.margin_top(32).margin_right(16).x_label_area_size(26).y_label_area_size(46);
    Ok(builder)
}

/// Draws the grid, the time of trouble, a named limit, and a line for each contender.
fn plot<Y: Ranged<ValueType = f64> + ValueFormatter<f64>>(
    chart: &mut ChartContext<'_, SVGBackend<'_>, Cartesian2d<RangedCoordf64, Y>>,
    comparison: &Comparison,
    (limit_name, limit): (&str, f64),
    points: fn(&Run) -> Vec<(f64, f64)>,
) -> Result<()> {
    let note = |across, down| font(15).color(&MUTED).pos(Pos::new(across, down));
    let (end, bottom, top) = (chart.x_range().end, chart.y_range().start, chart.y_range().end);
    chart
        .configure_mesh()
        .disable_x_mesh()
        .max_light_lines(0)
        .bold_line_style(GRID)
        .axis_style(GRID)
        .label_style(font(15).color(&MUTED))
        .x_labels(6)
        .y_labels(6)
        .x_label_formatter(&|seconds| format!("{seconds:.0} s"))
        .y_label_formatter(&|value| format!("{value:.0}"))
        .draw()?;

    let area = chart.plotting_area();
    if let Some(trouble) = &comparison.scenario.trouble {
        let (from, until) = (trouble.from.as_secs_f64(), trouble.until.as_secs_f64());
        area.draw(&Rectangle::new([(from, bottom), (until, top)], MUTED.mix(0.09).filled()))?;
        let label = Text::new(trouble.label, (0, 4), note(HPos::Center, VPos::Top));
        area.draw(&(EmptyElement::at(((from + until) / 2.0, top)) + label))?;
    }
    let label = Text::new(limit_name.to_owned(), (4, -3), note(HPos::Left, VPos::Bottom));
    area.draw(&(EmptyElement::at((0.0, limit)) + label))?;
    chart.draw_series(DashedLineSeries::new([(0.0, limit), (end, limit)], 5, 5, MUTED.into()))?;

    for (contender, run) in comparison.runs() {
        let points = points(run).into_iter().map(|(at, value)| (at, value.clamp(bottom, top)));
        chart.draw_series(LineSeries::new(points, colour(contender).stroke_width(2)))?;
    }
    Ok(())
}

fn font(size: u32) -> FontDesc<'static> {
    ("Helvetica, Arial, sans-serif", size).into_font()
}
