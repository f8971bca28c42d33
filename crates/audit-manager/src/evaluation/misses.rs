//! The objects that one constraint was not evaluated on, as gaps.

use std::collections::BTreeMap;

use crate::{
    coverage::{Gap, Reason},
    policies::ConstraintId,
};

/// By reason, a count and an example. One stands for all, as a broken policy fails alike on
/// thousands of objects.
#[derive(Default)]
pub struct Misses(BTreeMap<Reason, (u64, String)>);

impl Misses {
    pub fn add(&mut self, reason: Reason, count: u64, example: String) {
        let (total, smallest) = self.0.entry(reason).or_insert_with(|| (0, example.clone()));
        *total += count;
        // The smallest, so that the report does not depend on which thread came first.
        if example < *smallest {
            *smallest = example;
        }
    }

    pub fn merge(&mut self, other: Self) {
        for (reason, (count, example)) in other.0 {
            self.add(reason, count, example);
        }
    }

    pub fn into_gaps(mut self, id: &ConstraintId, is_stopped: bool) -> impl Iterator<Item = Gap> {
        let skipped = self.0.remove(&Reason::PolicyStopped);
        let stopped = (is_stopped || skipped.is_some())
            .then(|| self.0.remove(&Reason::EvaluationFailed).or(skipped))
            .flatten()
            .map(|(_, example)| {
                (
                    Reason::PolicyStopped,
                    format!("stopped, as it keeps hitting limits, such as on {example}"),
                )
            });
        let others = self
            .0
            .into_iter()
            .map(|(reason, (count, example))| match count {
                1 => (reason, format!("not evaluated on {example}")),
                _ => (
                    reason,
                    format!("not evaluated on {count} objects, such as {example}"),
                ),
            });
        stopped
            .into_iter()
            .chain(others)
            .map(move |(reason, message)| Gap::new(reason, id, message).affecting([id]))
    }
}
