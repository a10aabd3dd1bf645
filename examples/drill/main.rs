//! Four ways in which a cache takes a database down, each run with plain cache-aside and with
//! `#[cached]`: `cargo run --example drill -- --out drill.html`.
//!
//! It starts its own Redis and SQLite database, and takes under a minute. The two contenders are
//! in `plain.rs` and `guarded.rs`, and the traffic is in `scenario.rs`.

mod chart;
mod database;
mod guarded;
mod measure;
mod options;
mod page;
mod plain;
mod run;
mod scenario;
mod table;
#[cfg(test)]
mod tests;

use std::path::Path;
use std::process::{Command, ExitCode};
use std::{env, fs};

use anyhow::{Context, Result};

use crate::measure::Comparison;
use crate::options::{Options, USAGE};
use crate::run::{Contender, run};

fn main() -> ExitCode {
    let arguments = env::args_os().skip(1).map(|word| word.to_string_lossy().into_owned());
    match Options::parse(arguments) {
        Ok(Some(options)) => {
            if let Err(error) = drill(&options) {
                eprintln!("error: {error:#}");
                return ExitCode::FAILURE;
            }
        }
        Ok(None) => println!("{USAGE}"),
        Err(error) => {
            eprintln!("error: {error}\n\n{USAGE}");
            return ExitCode::from(2);
        }
    }
    ExitCode::SUCCESS
}

#[tokio::main]
async fn drill(options: &Options) -> Result<()> {
    let setting = describe_setting()?;
    let mut comparisons = Vec::new();
    for (index, &scenario) in options.scenarios.iter().enumerate() {
        eprintln!("[{}/{}] {}", index + 1, options.scenarios.len(), scenario.title);
        let plain = run(scenario, Contender::Plain).await?;
        let guarded = run(scenario, Contender::Guarded).await?;
        comparisons.push(Comparison { scenario, plain, guarded });
    }

    println!("\n{}\n{setting}", table::text(&comparisons));
    if let Some(path) = &options.page {
        write(path, &page::render(&comparisons, &setting)?)?;
    }
    if let Some(path) = &options.svg {
        write(path, &chart::standalone(&comparisons[0])?)?;
    }
    Ok(())
}

/// What the figures were measured on. Fails if there is no Redis to start.
fn describe_setting() -> Result<String> {
    let server = env::var_os("REDIS_SERVER").filter(|path| !path.is_empty());
    let server = server.unwrap_or_else(|| "redis-server".into());
    let output = Command::new(&server).arg("--version").output().with_context(|| {
        format!(
            "the drill starts a Redis of its own: install one (`apt install redis-server`, \
             `brew install redis`), or set REDIS_SERVER to its path. Cannot run {server:?}"
        )
    })?;
    let output = String::from_utf8_lossy(&output.stdout);
    let (name, rest) = output
        .split_once(" server v=")
        .with_context(|| format!("{server:?} is not a Redis or Valkey server"))?;
    let version = rest.split(' ').next().unwrap_or_default();
    let cores = std::thread::available_parallelism()?;
    let build = if cfg!(debug_assertions) { "debug" } else { "release" };
    Ok(format!("Measured on {cores} cores, in a {build} build, with {name} {version} on loopback."))
}

fn write(path: &Path, text: &str) -> Result<()> {
    fs::write(path, text).with_context(|| format!("cannot write {}", path.display()))?;
    println!("Wrote {}", path.display());
    Ok(())
}
