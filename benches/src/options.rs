//! The command line.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::{Result, ensure};

const USAGE: &str = "\
usage: cargo run --release --manifest-path benches/Cargo.toml -- [OPTIONS] [SCENARIO..]

  SCENARIO          only the scenarios whose name contains this, such as `headline`;
                    `build` runs only when it is asked for
  --contender NAME  only the contenders whose name contains this; may be repeated
  --threads N       Tokio's worker threads; 2 on any machine, unless this is given
  --quick           one short round on smaller inputs: a check, not a measurement
  --out DIR         also write results.md and headline.svg there
  --list            list the scenarios";

pub struct Options {
    pub scenarios: Vec<String>,
    pub contenders: Vec<String>,
    pub threads: NonZeroUsize,
    pub quick: bool,
    pub list: bool,
    pub out: Option<PathBuf>,
}

impl Options {
    pub fn parse() -> Result<Self> {
        let mut args = pico_args::Arguments::from_env();
        if args.contains(["-h", "--help"]) {
            println!("{USAGE}");
            std::process::exit(0);
        }
        let mut options = Self {
            contenders: args.values_from_str("--contender")?,
            out: args.opt_value_from_str("--out")?,
            threads: args.opt_value_from_str("--threads")?.unwrap_or(2.try_into()?),
            quick: args.contains("--quick"),
            list: args.contains("--list"),
            scenarios: Vec::new(),
        };
        while let Some(name) = args.opt_free_from_str::<String>()? {
            ensure!(!name.starts_with('-'), "unknown option {name}\n{USAGE}");
            options.scenarios.push(name);
        }
        Ok(options)
    }
}
