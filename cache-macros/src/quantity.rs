//! Durations, ranges of them, and rates, as people write them.

use std::time::Duration;

const LONGEST: Duration = Duration::from_secs(100 * 365 * 24 * 3600);

pub(crate) fn duration(text: &str) -> Result<Duration, String> {
    // In lower case, since `5M` is far more likely minutes than months.
    let lower = text.trim().to_lowercase();
    // The parser panics on some sums that overflow, all far longer than any real duration.
    let too_long = lower.split(|c: char| !c.is_ascii_digit()).any(|digits| digits.len() > 15)
        || lower.len() > 100;
    match (!too_long).then(|| humantime::parse_duration(&lower)) {
        Some(Ok(duration)) if duration <= LONGEST => Ok(duration),
        None | Some(Ok(_) | Err(humantime::DurationError::NumberOverflow)) => {
            Err(format!("{text:?} is out of range: a duration is from 1ns to 100 years"))
        }
        Some(Err(_)) if is_number(&lower) => Err(format!(
            "{text:?} has no unit: write \"{lower}s\" for seconds, or \"{lower}m\" for minutes"
        )),
        Some(Err(_)) => Err(format!(
            "{text:?} is not a duration: write it like \"250ms\", \"90s\", \"5m\", \"1h 30m\" or \"7d\""
        )),
    }
}

/// `"1..5m"`, `"500ms..2s"`, or `"30s"` for `0..30s`.
pub(crate) fn range(text: &str) -> Result<(Duration, Duration), String> {
    let (lower, upper) = text.split_once("..").unwrap_or(("", text));
    let (lower, upper) = (lower.trim(), upper.trim_start_matches('=').trim());
    let most = duration(upper)?;
    let unit = upper.trim_start_matches(|c: char| c.is_ascii_digit() || c == '.');
    let least = match lower {
        "" | "0" => Duration::ZERO,
        _ if !is_number(lower) => duration(lower)?,
        _ if unit.contains(|c: char| c.is_ascii_digit()) => {
            return Err(format!("give the lower bound of {text:?} a unit of its own"));
        }
        _ => duration(&format!("{lower}{unit}"))?,
    };
    if least >= most {
        return Err(format!(
            "{text:?} is not a range: write the smaller bound first, like \"1..5m\""
        ));
    }
    Ok((least, most))
}

/// `"100/s"`, `"5 per minute"`, `"10/30s"`.
pub(crate) fn rate(text: &str) -> Result<(u32, Duration), String> {
    let lower = text.to_lowercase();
    let parsed =
        lower.split_once('/').or_else(|| lower.split_once(" per ")).and_then(|(count, period)| {
            let count = count.trim().replace('_', "").parse().ok().filter(|count| *count > 0)?;
            let period =
                duration(period).or_else(|_| duration(&format!("1{}", period.trim()))).ok()?;
            (!period.is_zero()).then_some((count, period))
        });
    parsed.ok_or_else(|| {
        format!("{text:?} is not a rate: write it like \"100/s\", \"5/min\" or \"10/30s\"")
    })
}

fn is_number(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_digit())
        && text.chars().all(|c| c.is_ascii_digit() || c == '.')
}

#[cfg(test)]
mod tests {
    use super::*;

    const fn secs(seconds: u64) -> Duration {
        Duration::from_secs(seconds)
    }

    #[test]
    fn ordinary_spellings_are_accepted() {
        for (text, seconds) in [
            ("90s", 90),
            ("1h30m", 5400),
            ("1h 30m", 5400),
            ("7d", 604_800),
            ("5 min", 300),
            (" 5M ", 300),
            ("1.5h", 5400),
        ] {
            assert_eq!(duration(text), Ok(secs(seconds)), "{text}");
        }
        for (text, least, most) in [
            ("1..5m", 60, 300),
            ("30s", 0, 30),
            ("30s .. 2 min", 30, 120),
            ("1..=5 Min", 60, 300),
            ("0.5..1.5m", 30, 90),
        ] {
            assert_eq!(range(text), Ok((secs(least), secs(most))), "{text}");
        }
        for (text, count, seconds) in
            [("100/s", 100, 1), ("5 per Minute", 5, 60), ("1_000 / 30s", 1000, 30)]
        {
            assert_eq!(rate(text), Ok((count, secs(seconds))), "{text}");
        }
    }

    #[test]
    fn mistakes_are_refused() {
        for text in ["", "300", "5x", "-5s", "101y", "18446744073709551615s 999999999ns 1ns"] {
            assert!(duration(text).is_err(), "{text}");
        }
        for text in ["5..1m", "5m..5m", "1..1h30m", "1..5", "0s"] {
            assert!(range(text).is_err(), "{text}");
        }
        for text in ["100", "0/s", "1/0s", "x/s", "1/"] {
            assert!(rate(text).is_err(), "{text}");
        }
    }
}
