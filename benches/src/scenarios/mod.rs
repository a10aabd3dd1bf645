//! Every scenario, in the order that they run.

mod batches;
mod bloom;
mod build;
mod headline;
mod invalidation;
mod memory;
mod outage;
mod probes;
mod stampede;
mod wide;

use anyhow::{Result, bail};
use testbed::Parent;

use crate::runner::Scenario;

pub fn all() -> Vec<Scenario> {
    let groups = [
        headline::scenarios,
        stampede::scenarios,
        batches::scenarios,
        invalidation::scenarios,
        wide::scenarios,
        bloom::scenarios,
        memory::scenarios,
        outage::scenarios,
        build::scenarios,
    ];
    groups.into_iter().flat_map(|group| group()).collect()
}

/// A child process's part in a scenario.
pub async fn work(parent: Parent) -> Result<()> {
    match parent.role() {
        stampede::ROLE => stampede::work(parent).await,
        batches::ROLE => batches::work(parent).await,
        memory::ROLE => memory::work(parent).await,
        role => bail!("no such role: {role}"),
    }
}
