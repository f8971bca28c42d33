//! What an audit found for each report, first as digests, then in full for the few that changed.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    num::Wrapping,
};

use audit_core::{Gap, Object, Violation};
use flotilla_policy::PolicyId;
use serde_json::Value;

use super::{
    result::{Digest, ReportResult, object_key},
    store::{MANAGER, MANAGER_LABEL, REPORT_GROUP, ReportId},
};
use crate::{
    outlets::result::{AuditResult, keeps_old_results},
    policies::uid_of,
};

/// What one report should show.
#[derive(Default)]
pub struct Expected {
    pub digest: Digest,
    pub count: usize,
    /// The keys of the objects that could not be evaluated. Their old results stay.
    pub missed: BTreeSet<u64>,
    /// So do those of the objects that these may hide.
    pub gaps: Vec<Gap>,
}

/// The UID of a constraint, or `""` if it is gone.
pub fn owner_of<'a>(audit: &'a AuditResult, constraint: &PolicyId) -> &'a str {
    let document = audit.policies.documents.constraints.get(constraint);
    document.map_or("", |document| uid_of(&document.value))
}

/// Tells whether the audit can speak for this report, apart from the objects that it missed.
pub fn covers(audit: &AuditResult, id: &ReportId) -> bool {
    let (documents, policies) = (&audit.policies.documents, &audit.policies);
    let is_in_scope = (audit.namespaces.as_ref()).is_none_or(|names| names.contains(&id.namespace));
    // A deleted constraint has no violations. One that is invalid or unread may have.
    let has_run = policies.constraints.contains_key(&id.constraint)
        || (!documents.constraints.contains_key(&id.constraint) && documents.missed.is_empty());
    is_in_scope && has_run && !policies.is_blocked
}

pub fn of_all(audit: &AuditResult) -> BTreeMap<ReportId, Expected> {
    let mut by_report: BTreeMap<ReportId, Expected> = BTreeMap::new();
    for violation in reported(audit) {
        let id = report_of(&violation.policy, &violation.object);
        let expected = by_report.entry(id).or_default();
        expected.digest += ReportResult::of(&violation).digest(owner_of(audit, &violation.policy));
        expected.count += 1;
    }
    for (policy, object, _) in &audit.misses {
        let expected = by_report.entry(report_of(policy, object)).or_default();
        expected.missed.insert(object_key(object));
    }
    by_report
}

/// The results of each of these reports.
pub fn collect(audit: &AuditResult, reports: &[ReportId]) -> Vec<Vec<ReportResult<'static>>> {
    let places: HashMap<_, usize> = reports.iter().zip(0..).collect();
    let mut results = vec![Vec::new(); reports.len()];
    for violation in reported(audit) {
        if let Some(place) = places.get(&report_of(&violation.policy, &violation.object)) {
            results[*place].push(ReportResult::of(&violation).into_owned());
        }
    }
    results
}

fn report_of(policy: &PolicyId, object: &Object) -> ReportId {
    ReportId {
        namespace: object.namespace().to_owned(),
        constraint: policy.clone(),
    }
}

impl Expected {
    /// A digest of the results and of the objects that were missed.
    pub fn fingerprint(&self) -> Digest {
        self.digest + Wrapping(super::result::hash((&self.missed, &self.gaps)))
    }

    /// Notes the gaps that bear on the report `id`.
    pub fn under_gaps(self, audit: &AuditResult, id: &ReportId) -> Self {
        let gaps = audit.coverage.gaps_of(&id.constraint);
        let gaps = gaps.filter(|gap| keeps_old_results(gap)).cloned().collect();
        Self { gaps, ..self }
    }
}

/// The violations of all but our own reports, which a constraint on all kinds would keep alive.
fn reported(audit: &AuditResult) -> impl Iterator<Item = Violation> {
    let is_ours = |object: &Object| {
        object.gvk.group == REPORT_GROUP
            && serde_json::from_str::<Value>(object.labels())
                .is_ok_and(|it| it[MANAGER_LABEL] == MANAGER)
    };
    let violations = audit.violations.iter();
    violations.filter(move |violation| !is_ours(&violation.object))
}
