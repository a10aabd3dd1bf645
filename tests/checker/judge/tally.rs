//! What was broken, and how often each rule was in a position to notice.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

/// Each case must come up this often for a run to count.
const ENOUGH: u64 = 3;
const EXAMPLES: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Promise {
    FunctionStaysTheFunction = 1,
    HitEqualsResult = 2,
    OneLoadPerKey = 3,
    InvalidationWins = 4,
    FilterNeverDenies = 6,
}

macro_rules! cases {
    ($($case:ident: $promise:ident, $text:literal;)*) => {
        /// A situation in which a rule rules something out.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Case { $($case),* }

        const CASES: &[(Case, Promise, &str)] = &[$((Case::$case, Promise::$promise, $text)),*];
    };
}

cases! {
    BodyRan: FunctionStaysTheFunction, "loads, each its call's only one";
    OwnResult: FunctionStaysTheFunction, "calls that had to return their own body's result";
    OwnError: FunctionStaysTheFunction, "errors, each from the call's own body";
    DuringOutage: FunctionStaysTheFunction, "calls answered during an outage";
    Hit: HitEqualsResult, "values from another call, compared in full";
    LoneLoad: OneLoadPerKey, "loads that no exception would have let another join";
    Waited: OneLoadPerKey, "calls that had to wait for another process's load";
    AfterKey: InvalidationWins, "calls within a TTL of a key's invalidation or put";
    AfterTag: InvalidationWins, "calls within a TTL of a tag's invalidation";
    AfterClear: InvalidationWins, "calls within a TTL of a clear";
    BatchAfter: InvalidationWins, "of those three, ids in batches";
    NearAfter: InvalidationWins, "of those three, calls with a near tier";
    NearCutOff: InvalidationWins, "near calls in an outage, just past another process's 2 s";
    AbsentAfter: InvalidationWins, "absences that the row had to have had since";
    Overtaken: InvalidationWins, "loads overtaken by an invalidation";
    KnownId: FilterNeverDenies, "known ids put to a filter that was refusing others";
    RacedId: FilterNeverDenies, "of those, ids inserted during a rebuild";
}

#[derive(Default)]
pub struct Tally {
    pub operations: u64,
    /// How many, and the first few.
    pub violations: BTreeMap<Promise, (u64, Vec<String>)>,
    /// The longest that a near tier went on serving what another process had invalidated.
    pub near_lag: Duration,
    /// Outdated results that a process without Redis took from its own loads in flight.
    pub shared_while_cut_off: u64,
    cases: [u64; CASES.len()],
}

impl Tally {
    pub fn count(&mut self, case: Case, applies: bool) {
        self.cases[case as usize] += u64::from(applies);
    }

    pub fn violate(&mut self, promise: Promise, evidence: fmt::Arguments<'_>) {
        let (count, examples) = self.violations.entry(promise).or_default();
        *count += 1;
        if examples.len() < EXAMPLES {
            examples.push(evidence.to_string());
        }
    }

    pub fn untested(&self) -> Vec<Case> {
        let cases = CASES.iter().map(|(case, ..)| *case);
        cases.filter(|case| self.cases[*case as usize] < ENOUGH).collect()
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{} operations\npromise  constrained", self.operations)?;
        for &(case, promise, text) in CASES {
            writeln!(f, "{:7} {:12}  {text}", promise as u8, self.cases[case as usize])?;
        }
        writeln!(f, "longest near lag: {:.1?}", self.near_lag)?;
        writeln!(f, "outdated loads shared while cut off: {}", self.shared_while_cut_off)?;
        let violations: u64 = self.violations.values().map(|(count, _)| count).sum();
        writeln!(f, "violations: {violations}")?;
        for (promise, (count, examples)) in &self.violations {
            writeln!(f, "{promise:?}, {count} times, such as\n  {}", examples.join("\n  "))?;
        }
        Ok(())
    }
}
