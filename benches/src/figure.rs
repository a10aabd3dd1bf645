//! What a trial measures.

use std::time::Duration;

/// One trial's figures. Contenders are compared by the first.
pub type Sample = Vec<Figure>;

#[derive(Clone, Copy)]
pub struct Figure {
    pub label: &'static str,
    pub unit: Unit,
    pub value: f64,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Unit {
    PerSecond,
    Seconds,
    Bytes,
    Percent,
    Count,
}

impl Figure {
    pub fn new(label: &'static str, unit: Unit, value: f64) -> Self {
        Self { label, unit, value }
    }

    pub fn rate(label: &'static str, count: u64, time: Duration) -> Self {
        Self::new(label, Unit::PerSecond, count as f64 / time.as_secs_f64())
    }

    pub fn time(label: &'static str, time: Duration) -> Self {
        Self::new(label, Unit::Seconds, time.as_secs_f64())
    }

    pub fn bytes(label: &'static str, bytes: u64) -> Self {
        Self::new(label, Unit::Bytes, bytes as f64)
    }

    pub fn share(label: &'static str, part: u64, whole: u64) -> Self {
        Self::new(label, Unit::Percent, 100.0 * part as f64 / whole as f64)
    }

    pub fn count(label: &'static str, count: u64) -> Self {
        Self::new(label, Unit::Count, count as f64)
    }

    /// Above 1 where this is the better figure. `None` where a ratio would mean nothing.
    pub fn speedup(&self, baseline: &Self) -> Option<f64> {
        match self.unit {
            Unit::PerSecond => Some(self.value / baseline.value),
            Unit::Seconds => Some(baseline.value / self.value),
            Unit::Bytes | Unit::Percent | Unit::Count => None,
        }
    }
}

impl Unit {
    /// Three significant digits, in the largest multiple that fits.
    pub fn show(self, value: f64) -> String {
        let scales: &[(f64, &str)] = match self {
            Self::Count => return format!("{value:.0}"),
            Self::Percent if value == 0.0 => return "0%".into(),
            _ if value == 0.0 => return "0".into(),
            Self::PerSecond => &[(1.0, " /s"), (1e3, " k/s"), (1e6, " M/s")],
            Self::Seconds => &[(1e-9, " ns"), (1e-6, " µs"), (1e-3, " ms"), (1.0, " s")],
            Self::Bytes => &[(1.0, " B"), (1024.0, " KiB"), (1_048_576.0, " MiB")],
            Self::Percent => &[(1.0, "%")],
        };
        let (scale, suffix) =
            scales.iter().rfind(|(scale, _)| value >= *scale).unwrap_or(&scales[0]);
        let value = value / scale;
        let decimals = usize::from(value < 100.0) + usize::from(value < 10.0);
        format!("{value:.decimals$}{suffix}")
    }
}

/// A figure over the rounds.
pub struct Spread {
    pub low: f64,
    pub median: f64,
    pub high: f64,
}

impl Spread {
    pub fn of(values: impl IntoIterator<Item = f64>) -> Option<Self> {
        let mut values: Vec<f64> = values.into_iter().collect();
        values.sort_by(f64::total_cmp);
        Some(Self {
            low: *values.first()?,
            median: values[values.len() / 2],
            high: *values.last()?,
        })
    }
}
