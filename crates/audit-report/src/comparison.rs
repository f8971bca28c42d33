//! Compares an audit's violations with those of a baseline.

use std::{collections::HashSet, sync::Arc};

use audit_core::{Covered, Violation};
use report_formats::Severity;

use crate::{
    baseline::{Baseline, pairing},
    gate::Gate,
    identity::Identity,
};

/// How a violation compares with the baseline.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum State {
    New,
    Unchanged,
    Fixed,
    /// The violation was not found, but this audit could not have found it.
    Unchecked,
}

impl State {
    pub fn name(self) -> &'static str {
        match self {
            Self::New => "new",
            Self::Unchanged => "unchanged",
            Self::Fixed => "fixed",
            Self::Unchecked => "unchecked",
        }
    }
}

/// What the comparison needs of this audit.
pub struct Current<'a> {
    pub violations: &'a [Violation],
    pub excepted: &'a [Covered],
    /// Those of `violations` that an exception excused until it expired.
    pub returned: &'a [Covered],
    pub gate: Gate,
    pub severity: &'a dyn Fn(&Violation) -> Option<Severity>,
    /// Whether this audit would have found a violation of the baseline, were it still there.
    pub has_checked: &'a dyn Fn(&Violation) -> bool,
}

pub struct Comparison {
    /// The baseline's file.
    pub file: Arc<str>,
    /// The filters with which the baseline was saved.
    pub filters: Vec<String>,
    /// The state of each of the audit's violations.
    pub states: Vec<State>,
    /// For each excepted violation, whether the baseline has it, excepted or not.
    pub has_excepted: Vec<bool>,
    /// The violations that only the baseline has, in its order.
    pub gone: Vec<(Violation, State)>,
}

impl Current<'_> {
    pub fn compare(&self, baseline: Baseline) -> Comparison {
        let (now, before) = (self.violations.iter(), baseline.violations.iter());
        let (mut known, remaining) = pairing::in_common(now.clone(), before, &baseline);
        // What was let through before is new once it is a denial, or once it fails the gate.
        for (index, was_denied) in self.stopped_before(&baseline, Gate::default()) {
            known[index] = was_denied;
        }
        if self.gate != Gate::default() {
            for (index, was_stopped) in self.stopped_before(&baseline, self.gate) {
                known[index] &= was_stopped;
            }
        }
        // A baseline that is older than an exception has its violations, and must not outlive it.
        let returned = self.returned.iter();
        let returned = returned.filter(|it| !baseline.knows_expiry_of(&it.exception));
        let returned: HashSet<_> = returned.map(|it| Identity::of(&it.violation)).collect();
        let states = now.zip(known).map(|(violation, is_known)| {
            let has_returned = !returned.is_empty() && returned.contains(&Identity::of(violation));
            match is_known && !has_returned {
                true => State::Unchanged,
                false => State::New,
            }
        });
        let states = states.collect();
        let (has_excepted, are_excepted) = self.excepted_in(&baseline);
        let mut are_excepted = are_excepted.into_iter();
        let gone = baseline.violations.into_iter().zip(remaining);
        // What is excepted now has not been fixed.
        let gone = gone.filter(|(_, remains)| are_excepted.next() != Some(true) && !remains);
        let gone = gone.map(|(violation, _)| match (self.has_checked)(&violation) {
            true => (violation, State::Fixed),
            false => (violation, State::Unchecked),
        });
        Comparison {
            file: baseline.file,
            filters: baseline.filters,
            states,
            has_excepted,
            gone: gone.collect(),
        }
    }

    /// The index of each violation that `gate` stops, and whether it also stopped that of the baseline.
    fn stopped_before(&self, baseline: &Baseline, gate: Gate) -> Vec<(usize, bool)> {
        let stops = |it: &Violation| gate.stops(&it.enforcement, (self.severity)(it));
        let now = self.violations.iter().enumerate();
        let (indexes, now): (Vec<_>, Vec<_>) = now.filter(|(_, it)| stops(it)).unzip();
        let before = baseline.violations.iter().filter(|it| {
            gate.stops(
                &it.enforcement,
                baseline.severities.get(&it.policy).copied(),
            )
        });
        let (was_stopped, _) = pairing::in_common(now.into_iter(), before, baseline);
        indexes.into_iter().zip(was_stopped).collect()
    }

    /// Which excepted violations the baseline has, and which of the baseline's are excepted now.
    fn excepted_in(&self, baseline: &Baseline) -> (Vec<bool>, Vec<bool>) {
        if self.excepted.is_empty() {
            return Default::default();
        }
        let now = self.excepted.iter().map(|it| &it.violation);
        pairing::in_common(
            now,
            baseline.violations.iter().chain(&baseline.excepted),
            baseline,
        )
    }
}
