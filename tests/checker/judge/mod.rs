//! Holds the history against the promises as it arrives.
//!
//! An event is a fact at once. Its verdict waits until everything that began before it ended has
//! been reported. A killed worker's last facts are lost, which can only make a rule more lenient.

mod exclusion;
mod filter;
mod freshness;
mod results;
mod tally;
mod timeline;

use std::collections::{BTreeMap, VecDeque};

pub use self::tally::{Promise, Tally};
use self::timeline::Timeline;
use crate::history::{Event, Key, Load, Process, Reach, Span, Time, millis};

/// How long facts are kept: longer than any operation or finite lifetime that a rule looks across.
const MEMORY: Time = millis(90_000);
const INSERTS_KEPT: usize = 1 << 18;

#[derive(Default)]
pub struct Judge {
    pub tally: Tally,
    facts: Facts,
    pending: VecDeque<(Process, Span, Event)>,
    forgot_at: Time,
}

#[derive(Default)]
struct Facts {
    versions: Timeline<Key, u64>,
    /// Each is filed under its process, and under `None`.
    invalidations: Timeline<(Reach, Option<Process>)>,
    puts: Timeline<(Key, Process)>,
    loads: Timeline<Key, (Process, Load)>,
    disturbances: Timeline<Reach>,
    outages: Timeline<()>,
    rebuilds: Timeline<()>,
    inserts: BTreeMap<u64, Span>,
}

impl Judge {
    pub fn record(&mut self, process: Process, span: Span, event: Event) {
        let facts = &mut self.facts;
        match event {
            Event::Read(_) | Event::Probe(_) => self.pending.push_back((process, span, event)),
            Event::Load(load) => {
                facts.loads.add(load.key, span, (process, load));
                self.pending.push_back((process, span, event));
            }
            Event::Wrote(key, version) => facts.versions.add(key, span, version),
            Event::Invalidated(reach) => {
                facts.invalidations.add((reach, Some(process)), span, ());
                facts.invalidations.add((reach, None), span, ());
                facts.disturbances.add(reach, span, ());
            }
            Event::Put(key) => facts.puts.add((key, process), span, ()),
            Event::Disturbed(reach) => facts.disturbances.add(reach, span, ()),
            Event::Outage => facts.outages.add((), span, ()),
            Event::Rebuilt => facts.rebuilds.add((), span, ()),
            Event::Inserted(id) => {
                facts.inserts.insert(id, span);
                if facts.inserts.len() > INSERTS_KEPT {
                    facts.inserts.pop_first();
                }
            }
            Event::Panicked(message) => {
                self.tally.violate(Promise::FunctionStaysTheFunction, format_args!("{message}"));
            }
        }
    }

    /// Everything that began before `horizon` has been recorded.
    pub fn advance(&mut self, horizon: Time) {
        let Self { tally, facts, pending, .. } = self;
        while let Some((process, span, event)) =
            pending.pop_front_if(|(_, span, _)| span.end < horizon)
        {
            match event {
                Event::Read(read) => {
                    results::judge_read(facts, tally, process, span, &read);
                    exclusion::note_wait(facts, tally, process, span, &read);
                    freshness::judge_read(facts, tally, process, span, &read);
                }
                Event::Load(load) => {
                    results::judge_load(tally, &load);
                    exclusion::judge_load(facts, tally, process, span, &load);
                    freshness::note_load(facts, tally, span, &load);
                }
                Event::Probe(probe) => filter::judge_probe(facts, tally, span, probe),
                _ => unreachable!("only the events above wait for a verdict"),
            }
        }
        if horizon > self.forgot_at + MEMORY / 10 {
            self.forgot_at = horizon;
            self.facts.forget_before(horizon.saturating_sub(MEMORY));
        }
    }
}

impl Facts {
    fn forget_before(&mut self, time: Time) {
        self.versions.forget_before(time);
        self.invalidations.forget_before(time);
        self.puts.forget_before(time);
        self.loads.forget_before(time);
        self.disturbances.forget_before(time);
        self.outages.forget_before(time);
        self.rebuilds.forget_before(time);
    }
}
