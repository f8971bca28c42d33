//! The audit's totals and coverage at one moment.

use std::collections::BTreeMap;

use flotilla_policy::PolicyId;

use crate::{coverage::Coverage, violation::Violation};

/// The totals at one moment. Making one costs the same however many objects there are.
#[derive(Default)]
pub struct Summary {
    /// What was looked at, and what could not be.
    pub coverage: Coverage,
    /// For each policy of the plan.
    pub totals: BTreeMap<PolicyId, Total>,
}

/// One policy's violations.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Total {
    /// How many there are of each enforcement action.
    pub by_action: BTreeMap<String, u64>,
    /// The smallest, in ascending order.
    pub listed: Vec<Violation>,
    /// The policy has not had all its objects yet, and soon will. The total means nothing until then.
    pub is_pending: bool,
}

impl Total {
    /// How many there are.
    pub fn violations(&self) -> u64 {
        self.by_action.values().sum()
    }
}
