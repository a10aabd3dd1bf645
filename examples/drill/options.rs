//! The command line.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use crate::scenario::{SCENARIOS, Scenario};

pub const USAGE: &str = "\
usage: cargo run --example drill -- [--out FILE] [--only SCENARIO] [--svg FILE]

  --out FILE       write the page here; drill.html, unless --svg is given
  --only SCENARIO  run one of flood, hot-key, mass-expiry and outage
  --svg FILE       write the first scenario's chart as an image of its own";

pub struct Options {
    pub page: Option<PathBuf>,
    pub svg: Option<PathBuf>,
    /// Never empty.
    pub scenarios: Vec<&'static Scenario>,
}

impl Options {
    /// `None` if help was asked for.
    pub fn parse(mut words: impl Iterator<Item = String>) -> Result<Option<Self>> {
        let mut options = Self { page: None, svg: None, scenarios: SCENARIOS.iter().collect() };
        while let Some(word) = words.next() {
            let mut value = || {
                let value = words.next().filter(|value| !value.starts_with("--"));
                value.with_context(|| format!("{word} needs a value"))
            };
            match word.as_str() {
                "--out" => options.page = Some(file(&value()?)?),
                "--svg" => options.svg = Some(file(&value()?)?),
                "--only" => options.scenarios = vec![scenario(&value()?)?],
                "--help" | "-h" => return Ok(None),
                _ => bail!("unknown argument `{word}`"),
            }
        }
        if options.svg.is_none() {
            options.page.get_or_insert_with(|| "drill.html".into());
        }
        ensure!(options.page != options.svg, "--out and --svg name the same file");
        Ok(Some(options))
    }
}

fn scenario(name: &str) -> Result<&'static Scenario> {
    let scenario = SCENARIOS.iter().find(|scenario| scenario.name == name);
    scenario.with_context(|| format!("there is no scenario `{name}`"))
}

/// Finds a mistyped path now rather than after the run.
fn file(text: &str) -> Result<PathBuf> {
    let path = Path::new(text);
    ensure!(path.file_name().is_some() && !path.is_dir(), "`{text}` is not a file name");
    if let Some(parent) = path.parent().filter(|parent| !parent.as_os_str().is_empty()) {
        ensure!(parent.is_dir(), "there is no directory `{}`", parent.display());
    }
    Ok(path.into())
}
