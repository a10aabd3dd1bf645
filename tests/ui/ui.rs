//! Compile errors. In `cases/`, each line that must get one ends in `//~`.
//!
//! After changing a message, run this with `TRYBUILD=overwrite` and read the difference.

use std::fs;

#[test]
fn each_mistake_gets_one_message_on_its_own_line() {
    trybuild::TestCases::new().compile_fail("cases/*.rs");

    // Keeps a cascade from being accepted along with a new wording.
    for path in fs::read_dir("cases").unwrap().map(|entry| entry.unwrap().path()) {
        if path.extension().is_some_and(|extension| extension == "rs") {
            let source = fs::read_to_string(&path).unwrap();
            let messages = fs::read_to_string(path.with_extension("stderr")).unwrap();
            assert_eq!(reported_lines(&messages), marked_lines(&source), "{}", path.display());
        }
    }
}

fn marked_lines(source: &str) -> Vec<usize> {
    (1..).zip(source.lines()).filter(|(_, line)| line.ends_with("//~")).map(|(n, _)| n).collect()
}

/// Warnings count too.
fn reported_lines(messages: &str) -> Vec<usize> {
    let line_of = |message: &str| message.split_once("--> ")?.1.split(':').nth(1)?.parse().ok();
    let mut lines: Vec<_> = messages.split("\n\n").map(|text| line_of(text).unwrap_or(0)).collect();
    lines.sort_unstable();
    lines
}
