//! Facts by subject, in the order that they ended.

use std::collections::{BTreeMap, HashMap};
use std::hash::Hash;

use crate::history::{Span, Time};

pub struct Timeline<S, F = ()>(HashMap<S, BTreeMap<(Time, Time), F>>);

impl<S, F> Default for Timeline<S, F> {
    fn default() -> Self {
        Self(HashMap::new())
    }
}

impl<S: Hash + Eq, F> Timeline<S, F> {
    pub fn add(&mut self, subject: S, span: Span, fact: F) {
        self.0.entry(subject).or_default().insert((span.end, span.start), fact);
    }

    /// Latest first.
    pub fn ended_before(&self, subject: S, time: Time) -> impl Iterator<Item = (Span, &F)> {
        let facts = self.0.get(&subject).into_iter();
        facts.flat_map(move |facts| facts.range(..(time, 0)).rev()).map(with_span)
    }

    pub fn overlapping(&self, subject: S, span: Span) -> impl Iterator<Item = (Span, &F)> {
        let facts = self.0.get(&subject).into_iter();
        let ended_since = facts.flat_map(move |facts| facts.range((span.start, 0)..));
        ended_since.map(with_span).filter(move |(other, _)| other.start <= span.end)
    }

    pub fn touches(&self, subject: S, span: Span) -> bool {
        self.overlapping(subject, span).next().is_some()
    }

    pub fn forget_before(&mut self, time: Time) {
        self.0.retain(|_, facts| {
            *facts = facts.split_off(&(time, 0));
            !facts.is_empty()
        });
    }
}

fn with_span<'a, F>((&(end, start), fact): (&(Time, Time), &'a F)) -> (Span, &'a F) {
    (Span { start, end }, fact)
}
