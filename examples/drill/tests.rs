//! The command line and the reports, on made-up runs.

use std::path::Path;
use std::time::Duration;

use crate::measure::{Comparison, Outcome, Request, Run};
use crate::options::Options;
use crate::scenario::SCENARIOS;
use crate::{chart, page, table};

fn parse(line: &str) -> anyhow::Result<Option<Options>> {
    Options::parse(line.split_whitespace().map(String::from))
}

/// One side has 100 requests that take 1 to 100 ms and 30 queries at once; the other has nothing.
fn comparisons() -> Vec<Comparison> {
    let request = |number: u64| Request {
        due: Duration::from_millis(number * 40),
        latency: Duration::from_millis(number),
        outcome: match number {
            1..=3 => Outcome::Shed,
            99.. => Outcome::TimedOut,
            _ => Outcome::Answered,
        },
    };
    let compare = |scenario| Comparison {
        scenario,
        plain: Run {
            requests: (1..=100).rev().map(request).collect(),
            queries: vec![Duration::from_secs(2); 30],
        },
        guarded: Run { requests: Vec::new(), queries: Vec::new() },
    };
    SCENARIOS.iter().map(compare).collect()
}

#[test]
fn options_choose_the_files_and_the_scenarios() {
    let all = parse("").unwrap().unwrap();
    assert_eq!((all.page.as_deref(), all.svg), (Some(Path::new("drill.html")), None));
    assert_eq!(all.scenarios.len(), 4);

    let one = parse("--only outage --svg a.svg").unwrap().unwrap();
    assert_eq!((one.page, one.svg.as_deref()), (None, Some(Path::new("a.svg"))));
    assert_eq!(one.scenarios.iter().map(|scenario| scenario.name).collect::<Vec<_>>(), ["outage"]);

    assert!(parse("--help").unwrap().is_none());
}

#[test]
fn a_wrong_argument_is_named_before_anything_runs() {
    for (line, message) in [
        ("drill.html", "unknown argument `drill.html`"),
        ("--out", "--out needs a value"),
        ("--svg --only flood", "--svg needs a value"),
        ("--only fire", "there is no scenario `fire`"),
        ("--out .", "`.` is not a file name"),
        ("--out nowhere/a.html", "there is no directory `nowhere`"),
        ("--out a --svg a", "--out and --svg name the same file"),
    ] {
        assert_eq!(parse(line).err().map(|error| error.to_string()).as_deref(), Some(message));
    }
}

#[test]
fn the_table_has_the_figures_of_each_run() {
    let text = table::text(&comparisons()[..1]);
    let words = |line: &str| line.split_whitespace().collect::<Vec<_>>().join(" ");
    assert_eq!(
        text.lines().skip(1).map(words).collect::<Vec<_>>(),
        ["flood cache-aside 100 30 300 50.0 99.0 2 3", "#[cached] 0 0 0 0.0 0.0 0 0"]
    );
}

#[test]
fn the_page_has_every_chart_and_needs_no_other_file() {
    let page = page::render(&comparisons(), "On <one> core.").unwrap();
    assert_eq!(page.matches("<svg ").count(), 8);
    assert_eq!(page.matches("<pre>#[cached(ttl = ").count(), 4);
    assert!(page.contains(r#"guard = "logical")]</pre>"#));
    assert!(page.contains("<td>99.0</td>") && page.contains("On &lt;one> core."));
    for unwanted in ["src=", "href=", "url(", "<script", "NaN"] {
        assert!(!page.contains(unwanted), "{unwanted}");
    }
}

#[test]
fn a_chart_stands_alone_with_its_title_and_legend() {
    let svg = chart::standalone(&comparisons()[3]).unwrap();
    assert!(svg.starts_with("<svg ") && svg.trim_end().ends_with("</svg>"));
    for text in ["xmlns=", "Redis dies", "cache-aside: 30 queries", "#[cached]: 0 queries"] {
        assert!(svg.contains(text), "{text}");
    }
}
