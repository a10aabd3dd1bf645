//! The faults, dealt like cards: each once in every round, in a seeded order.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use rand::prelude::*;
use testbed::{Proxy, Server};

use crate::fleet::Fleet;
use crate::worker::TIMEOUT;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Fault {
    KillWorker,
    FreezeBriefly,
    FreezePastTimeout,
    CutConnections,
    /// One worker hears nothing, for longer than its near tier may lag.
    Partition,
    /// Redis loses its scripts and one of the Bloom filter's keys.
    Forget,
}

const ALL: [Fault; 6] = [
    Fault::KillWorker,
    Fault::FreezeBriefly,
    Fault::FreezePastTimeout,
    Fault::CutConnections,
    Fault::Partition,
    Fault::Forget,
];

pub struct Faults<'a> {
    server: &'a Server,
    proxy: &'a Proxy,
    rng: StdRng,
    round: Vec<Fault>,
    counts: BTreeMap<Fault, u64>,
}

impl<'a> Faults<'a> {
    pub fn new(seed: u64, server: &'a Server, proxy: &'a Proxy) -> Self {
        let rng = StdRng::seed_from_u64(seed);
        Self { server, proxy, rng, round: Vec::new(), counts: BTreeMap::new() }
    }

    /// Injects a fault and heals it, with a spell of calm on either side.
    pub async fn inject_next(&mut self, fleet: &mut Fleet) {
        if self.round.is_empty() {
            self.round.extend(ALL);
            self.round.shuffle(&mut self.rng);
        }
        let fault = self.round.pop().expect("just dealt");
        *self.counts.entry(fault).or_default() += 1;
        fleet.run_for(Duration::from_millis(self.rng.random_range(200..800))).await;

        let (server, proxy) = (self.server, self.proxy);
        let (freeze, thaw) = (|| server.freeze(), || server.thaw());
        match fault {
            Fault::KillWorker => fleet.kill_and_replace_one(),
            Fault::FreezeBriefly => outage(fleet, freeze, TIMEOUT / 4, thaw).await,
            Fault::FreezePastTimeout => outage(fleet, freeze, TIMEOUT * 2, thaw).await,
            Fault::CutConnections => {
                outage(fleet, || server.cut_connections(), Duration::ZERO, || ()).await;
            }
            Fault::Partition => {
                let length = Duration::from_millis(2600);
                outage(fleet, || proxy.silence(), length, || proxy.resume()).await;
            }
            Fault::Forget => {
                let forget = || {
                    server.run(&["SCRIPT", "FLUSH"]);
                    if let Some(key) = server.keys("*#bloom*").choose(&mut self.rng) {
                        server.run(&["DEL", key]);
                    }
                };
                outage(fleet, forget, Duration::ZERO, || ()).await;
            }
        }
        fleet.run_for(Duration::from_millis(500)).await;
    }

    pub fn all_happened(&self) -> bool {
        self.counts.len() == ALL.len()
    }
}

async fn outage(fleet: &mut Fleet, begin: impl FnOnce(), length: Duration, heal: impl FnOnce()) {
    fleet.begin_outage();
    begin();
    fleet.run_for(length).await;
    heal();
    fleet.end_outage();
}

impl fmt::Display for Faults<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "faults: {:?}", self.counts)
    }
}
