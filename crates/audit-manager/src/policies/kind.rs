//! The kinds of policy that `--policy-kinds` chooses from.

use std::fmt;

use flotilla_policy::{
    PolicyId,
    admission::{ValidatingAdmissionPolicy, ValidatingPolicy},
    pod_security,
};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, clap::ValueEnum)]
#[value(rename_all = "verbatim")]
pub enum PolicyKind {
    /// Gatekeeper's constraints
    #[value(aliases = ["Gatekeeper", "ConstraintTemplate"])]
    Constraint,
    /// The Pod Security Standards
    PodSecurity,
    /// Kubernetes' own policies in CEL
    ValidatingAdmissionPolicy,
    /// Kyverno's policies in CEL, also the namespaced ones
    ValidatingPolicy,
    /// Policies that are only listed as not audited, such as Kyverno's ClusterPolicy
    Other,
}

impl PolicyKind {
    /// The kind of a policy that has, or once had, results.
    pub fn of(id: &PolicyId) -> Self {
        match id.kind.as_str() {
            pod_security::KIND => Self::PodSecurity,
            ValidatingAdmissionPolicy::KIND => Self::ValidatingAdmissionPolicy,
            ValidatingPolicy::KIND => Self::ValidatingPolicy,
            _ => Self::Constraint,
        }
    }
}

impl fmt::Display for PolicyKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}
