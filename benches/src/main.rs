//! Benchmarks against hand-written code and other libraries, on a Redis that they start themselves.

mod drive;
mod figure;
mod options;
mod origin;
mod peers;
mod report;
mod runner;
mod scenarios;
mod values;

use std::process::ExitCode;
use std::time::Instant;

use anyhow::{Result, ensure};
use testbed::Worker;

use crate::options::Options;
use crate::runner::Env;

fn main() -> ExitCode {
    start().map_or_else(
        |error| {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

fn start() -> Result<()> {
    let options = Options::parse()?;
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(options.threads.get())
        .enable_all()
        .build()?;
    match Worker::parent() {
        Some(parent) => runtime.block_on(scenarios::work(parent)),
        None => runtime.block_on(run(options)),
    }
}

async fn run(options: Options) -> Result<()> {
    let mut scenarios = scenarios::all();
    if options.list {
        scenarios.iter().for_each(|scenario| println!("{:28}{}", scenario.name, scenario.about));
        return Ok(());
    }
    scenarios.retain_mut(|scenario| scenario.select(&options));
    ensure!(!scenarios.is_empty(), "nothing matches the filters; see --list");

    let (start, env) = (Instant::now(), Env::start(options.quick).await?);
    let mut markdown = report::preamble(&env);
    print!("{markdown}");
    let mut outcomes = Vec::new();
    for scenario in scenarios {
        let outcome = runner::run(&env, scenario).await;
        let table = report::table(&outcome);
        print!("{table}");
        markdown += &table;
        outcomes.push(outcome);
    }
    let targets = report::targets(&outcomes);
    print!("{targets}");
    eprintln!("took {:.0?}", start.elapsed());

    if let Some(dir) = &options.out {
        std::fs::create_dir_all(dir)?;
        std::fs::write(dir.join("results.md"), markdown + &targets)?;
        report::chart(&outcomes, &dir.join("headline.svg"))?;
    }
    let failures = outcomes.iter().flat_map(|outcome| &outcome.rows);
    let failures = failures.filter(|row| row.samples.is_err()).count();
    ensure!(failures == 0, "{failures} contenders failed a check; see the tables");
    Ok(())
}
