//! What an audit looked at, and what it could not.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use policy_engine::Gvk;
use serde::Serialize;

use crate::policies::ConstraintId;

/// Why something was not covered. The names are part of the status, the metrics and the JSON.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub enum Reason {
    InputUnreadable,
    NoConstraints,
    PoliciesUnreadable,
    TemplateInvalid,
    TemplateOutdated,
    ExpressionInvalid,
    ConstraintInvalid,
    DuplicatePolicy,
    DiscoveryFailed,
    ListFailed,
    InventoryUnavailable,
    PolicyStopped,
    EvaluationFailed,
    ObjectUnreadable,
    NamespaceUnavailable,
    WatchBroken,
    ExpansionInvalid,
    MutatorInvalid,
    ExpansionFailed,
    ProviderUnavailable,
}

impl Reason {
    /// Whether so much was missed that a count would mislead. The others miss single objects.
    pub fn voids_count(self) -> bool {
        use Reason::*;
        matches!(
            self,
            PoliciesUnreadable
                | DiscoveryFailed
                | ListFailed
                | InventoryUnavailable
                | PolicyStopped
                | WatchBroken
                | ProviderUnavailable
        )
    }
}

/// Something that the audit could not read, list, compile or evaluate.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Gap {
    pub reason: Reason,
    /// `Kind/name` of a policy, `apiVersion Kind`, an `apiVersion`, or a place in a file.
    pub subject: String,
    /// The file and line of a policy.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<String>,
    pub message: String,
    /// The constraints whose results it leaves in doubt.
    pub constraints: BTreeSet<ConstraintId>,
}

impl Gap {
    pub fn new(reason: Reason, subject: impl ToString, message: impl ToString) -> Self {
        Self {
            reason,
            subject: subject.to_string(),
            source: None,
            message: message.to_string(),
            constraints: BTreeSet::new(),
        }
    }

    pub fn affecting<'a>(
        mut self,
        constraints: impl IntoIterator<Item = &'a ConstraintId>,
    ) -> Self {
        self.constraints.extend(constraints.into_iter().cloned());
        self
    }
}

impl std::fmt::Display for Gap {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match &self.source {
            Some(source) => write!(f, "{} ({source}): {}", self.subject, self.message),
            None => write!(f, "{}: {}", self.subject, self.message),
        }
    }
}

/// Something that is probably a mistake, but leaves the audit complete.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Warning {
    pub message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub constraint: Option<ConstraintId>,
}

impl Warning {
    pub fn general(message: String) -> Self {
        Self {
            message,
            constraint: None,
        }
    }

    pub fn about(constraint: &ConstraintId, message: String) -> Self {
        Self {
            message,
            constraint: Some(constraint.clone()),
        }
    }
}

impl std::fmt::Display for Warning {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match &self.constraint {
            Some(constraint) => write!(f, "{constraint}: {}", self.message),
            None => f.write_str(&self.message),
        }
    }
}

/// What a constraint cost.
#[derive(Debug, Clone, Copy, Default)]
pub struct Work {
    pub time: Duration,
    /// The times that its code ran, which leaves out the answers from the memo.
    pub evaluations: u64,
}

impl std::ops::AddAssign for Work {
    fn add_assign(&mut self, other: Self) {
        self.time += other.time;
        self.evaluations += other.evaluations;
    }
}

#[derive(Debug, Clone, Default)]
pub struct Coverage {
    /// The objects audited, by the type that they were read as.
    pub objects: BTreeMap<Gvk, u64>,
    /// The objects that the Config excludes.
    pub excluded: u64,
    /// How many objects each loaded constraint matched and was evaluated on.
    pub evaluated: BTreeMap<ConstraintId, u64>,
    pub work: BTreeMap<ConstraintId, Work>,
    /// The size of the inventory, by kind. `None` for a synced kind that could not be listed.
    pub synced: BTreeMap<Gvk, Option<u64>>,
    pub sync_seconds: f64,
    pub gaps: Vec<Gap>,
    pub warnings: Vec<Warning>,
}

impl Coverage {
    pub fn is_complete(&self) -> bool {
        self.gaps.is_empty()
    }

    pub fn object_count(&self) -> u64 {
        self.objects.values().sum()
    }

    pub fn gaps_of<'a>(&'a self, constraint: &'a ConstraintId) -> impl Iterator<Item = &'a Gap> {
        self.gaps
            .iter()
            .filter(|gap| gap.constraints.contains(constraint))
    }
}
