//! How many objects pass each policy, and how many fail it.

use std::{
    collections::{BTreeMap, HashSet},
    sync::Arc,
};

use audit_core::{Covered, Violation};
use flotilla_policy::PolicyId;
use serde::Serialize;

/// Of the objects that a policy evaluated, those that did not pass.
#[derive(Clone, Copy, Default, Serialize)]
pub struct Unpassed {
    pub failed: u64,
    /// The objects all of whose violations are excepted.
    pub excepted: u64,
}

pub type Results = BTreeMap<PolicyId, Unpassed>;

pub fn count(violations: &[Violation], excepted: &[Covered]) -> Results {
    let standing = violations.iter().map(|it| (it, false));
    let excepted = excepted.iter().map(|it| (&it.violation, true));
    let (mut seen, mut results) = (HashSet::new(), BTreeMap::<_, Unpassed>::new());
    for (violation, is_excepted) in standing.chain(excepted) {
        if seen.insert((&*violation.policy, Arc::as_ptr(&violation.object))) {
            let counts = results.entry(&*violation.policy).or_default();
            match is_excepted {
                true => counts.excepted += 1,
                false => counts.failed += 1,
            }
        }
    }
    let owned = results.into_iter().map(|(id, counts)| (id.clone(), counts));
    owned.collect()
}
