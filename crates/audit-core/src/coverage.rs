//! What an audit looked at, and what it could not.

use std::collections::{BTreeMap, BTreeSet};

use flotilla_policy::{Gvk, PolicyId, Work};
use serde::Serialize;

use crate::exceptions::ExceptionUse;

/// Why something was not covered. The names are part of the status, the metrics and the JSON.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[allow(
    missing_docs,
    reason = "docs/reference/audit-coverage.md has the causes"
)]
pub enum Reason {
    InputUnreadable,
    NoConstraints,
    PoliciesUnreadable,
    TemplateInvalid,
    TemplateOutdated,
    ExpressionInvalid,
    ConstraintInvalid,
    PolicyInvalid,
    ExceptionInvalid,
    DuplicatePolicy,
    DuplicateObject,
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
    PolicyBehind,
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
                | PolicyBehind
                | WatchBroken
                | ProviderUnavailable
        )
    }
}

/// Something that the audit could not read, list, compile or evaluate.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct Gap {
    /// The class of the cause.
    pub reason: Reason,
    /// `Kind/name` of a policy, `apiVersion Kind`, an `apiVersion`, or a place in a file.
    pub subject: String,
    /// The file and line of a policy.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<String>,
    /// The cause.
    pub message: String,
    /// The constraints whose results it leaves in doubt.
    pub constraints: BTreeSet<PolicyId>,
    /// The one kind whose objects it hides, or with an empty `kind` the one group. `None` for any.
    #[serde(skip)]
    pub hidden_kind: Option<Gvk>,
}

impl Gap {
    /// A gap that names no policy yet.
    pub fn new(reason: Reason, subject: impl ToString, message: impl ToString) -> Self {
        Self {
            reason,
            subject: subject.to_string(),
            source: None,
            message: message.to_string(),
            constraints: BTreeSet::new(),
            hidden_kind: None,
        }
    }

    /// Whether it may hide violations of any policy, as it names none. An exception that is left
    /// unused can only add violations, and an invalid document hides only those of the policies it names.
    pub fn is_general(&self) -> bool {
        self.constraints.is_empty()
            && !matches!(
                self.reason,
                Reason::ExceptionInvalid | Reason::PolicyInvalid
            )
    }

    /// Whether objects of this kind may be among those that it hides.
    pub fn may_hide(&self, gvk: &Gvk) -> bool {
        let mut kinds = self.hidden_kind.iter();
        kinds.all(|it| it.group == gvk.group && (it.kind.is_empty() || it.kind == gvk.kind))
    }

    /// Adds policies whose results it leaves in doubt.
    pub fn affecting<'a>(mut self, constraints: impl IntoIterator<Item = &'a PolicyId>) -> Self {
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
    /// What looks wrong.
    pub message: String,
    /// The policy that it is about, if it is about one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub constraint: Option<PolicyId>,
}

impl Warning {
    /// A warning about no one policy.
    pub fn general(message: String) -> Self {
        Self {
            message,
            constraint: None,
        }
    }

    /// A warning about one policy.
    pub fn about(constraint: &PolicyId, message: String) -> Self {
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

/// A policy that no audit can judge. It leaves the audit complete, and never counts as passed.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct NotAudited {
    /// The policy.
    pub constraint: PolicyId,
    /// Why it cannot be judged.
    pub reason: String,
}

impl std::fmt::Display for NotAudited {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}: {}", self.constraint, self.reason)
    }
}

/// What an audit looked at, and what it could not.
#[derive(Debug, Clone, Default)]
pub struct Coverage {
    /// The objects audited, by the type that they were read as.
    pub objects: BTreeMap<Gvk, u64>,
    /// The objects that the Config excludes.
    pub excluded: u64,
    /// How many objects each loaded constraint matched and was evaluated on.
    pub evaluated: BTreeMap<PolicyId, u64>,
    /// What each policy has cost since the summary before.
    pub work: BTreeMap<PolicyId, Work>,
    /// The size of the inventory, by kind. `None` for a synced kind that could not be listed.
    pub synced: BTreeMap<Gvk, Option<u64>>,
    /// The exceptions that loaded, by name.
    pub exceptions: BTreeMap<String, ExceptionUse>,
    /// Empty for a complete audit.
    pub gaps: Vec<Gap>,
    /// Likely mistakes.
    pub warnings: Vec<Warning>,
    /// The policies that no audit can judge.
    pub not_audited: Vec<NotAudited>,
    /// The files that were rendered or left out.
    pub files: manifests::Selection,
}

impl Coverage {
    /// Whether nothing was missed.
    pub fn is_complete(&self) -> bool {
        self.gaps.is_empty()
    }

    /// The objects audited, of all kinds.
    pub fn object_count(&self) -> u64 {
        self.objects.values().sum()
    }

    /// The gaps that leave this policy's results in doubt.
    pub fn gaps_of<'a>(&'a self, constraint: &'a PolicyId) -> impl Iterator<Item = &'a Gap> {
        self.gaps
            .iter()
            .filter(|gap| gap.constraints.contains(constraint))
    }
}
