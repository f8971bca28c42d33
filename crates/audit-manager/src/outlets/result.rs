//! Every violation that stands at one moment.

use std::{collections::BTreeSet, sync::Arc};

use audit_core::{Coverage, Gap, Miss, Object, Passes, Reason, Violations};
use flotilla_policy::PolicyId;

use crate::policies::Policies;

pub struct AuditResult {
    pub policies: Arc<Policies>,
    /// Of the whole cluster.
    pub coverage: Coverage,
    /// The namespaces that it is about, with `""` for what is in none. `None` for all.
    pub namespaces: Option<BTreeSet<String>>,
    /// In the order of the objects.
    pub violations: Violations,
    /// Each policy and object that gave no result.
    pub misses: Vec<(Arc<PolicyId>, Arc<Object>, Miss)>,
    pub passes: Passes,
}

/// Whether the reports of the gap's constraints keep their old results of the objects that it may hide.
pub fn keeps_old_results(gap: &Gap) -> bool {
    use Reason::*;
    !matches!(
        gap.reason,
        EvaluationFailed
            | ObjectUnreadable
            | NamespaceUnavailable
            | ExpansionFailed
            | TemplateOutdated
    )
}
