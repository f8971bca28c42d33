//! What an audit found for each report, first as digests, then in full for the few that changed.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    num::Wrapping,
    sync::Arc,
};

use audit_core::{Gap, Object, Violation};
use flotilla_policy::{ExceptionRef, PolicyId};
use report_formats::open_reports::MANAGER_LABEL;
use serde_json::Value;

use super::{
    api::ReportApi,
    heading::{Heading, MANAGER, ReportId},
    result::{Digest, ReportResult, hash, object_key},
};
use crate::outlets::result::{AuditResult, keeps_old_results};

/// What one report should show.
#[derive(Default)]
pub struct Expected {
    pub digest: Digest,
    pub count: usize,
    pub bytes: usize,
    /// The most bytes that its results may take.
    pub room: usize,
    /// `None` if a gap may hide objects, so that the old count stays.
    pub passes: Option<u64>,
    /// The keys of the objects that could not be evaluated. Their old results stay.
    pub missed: BTreeSet<u64>,
    /// So do those of the objects that these may hide.
    pub gaps: Vec<Gap>,
}

/// Tells whether the audit can speak for this report, apart from the objects that it missed.
pub fn covers(audit: &AuditResult, id: &ReportId) -> bool {
    let policies = &audit.policies;
    let is_in_scope = (audit.namespaces.as_ref()).is_none_or(|names| names.contains(&id.namespace));
    // A deleted policy has no violations. One that is invalid or unread may have.
    is_in_scope && (policies.loaded.contains_key(&id.policy) || !policies.may_exist(&id.policy))
}

pub fn of_all(audit: &AuditResult) -> BTreeMap<ReportId, Expected> {
    let (mut by_report, mut headings) = (BTreeMap::<_, Expected>::new(), HashMap::new());
    for (violation, exception) in reported(audit) {
        let (id, result) = (
            report_of(&violation.policy, &violation.object),
            ReportResult::of(&violation, exception.as_deref()),
        );
        // Only the owner differs between namespaces, and a digest does not depend on that.
        let heading = headings.entry(violation.policy.clone());
        let heading = heading.or_insert_with(|| Heading::of(&id, &audit.policies));
        let expected = by_report.entry(id).or_default();
        expected.digest += heading.digest(&result);
        expected.bytes += heading.bytes + result.bytes();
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
    for (violation, exception) in reported(audit) {
        if let Some(place) = places.get(&report_of(&violation.policy, &violation.object)) {
            results[*place].push(ReportResult::of(&violation, exception.as_deref()).into_owned());
        }
    }
    results
}

fn report_of(policy: &PolicyId, object: &Object) -> ReportId {
    ReportId {
        namespace: object.namespace().to_owned(),
        policy: policy.clone(),
    }
}

impl Expected {
    pub fn is_too_large(&self) -> bool {
        self.bytes > self.room
    }

    /// A digest of the results, of the objects that were missed, and of where the report is cut.
    pub fn fingerprint(&self) -> Digest {
        let cut = self.is_too_large().then_some(self.room);
        self.digest + Wrapping(hash((&self.missed, &self.gaps, cut)))
    }

    /// Notes the gaps and the passes that bear on the report `id`.
    pub fn complete(&mut self, audit: &AuditResult, id: &ReportId) {
        let gaps = audit.coverage.gaps_of(&id.policy);
        self.gaps = gaps.filter(|gap| keeps_old_results(gap)).cloned().collect();
        let passes = (audit.passes.get(&id.namespace)).and_then(|it| it.get(&id.policy));
        self.passes = self.gaps.is_empty().then(|| passes.copied().unwrap_or(0));
    }
}

/// The violations of all but our own reports, which a policy on all kinds would keep alive.
/// Each comes with the exception that excuses it.
fn reported(audit: &AuditResult) -> impl Iterator<Item = (Violation, Option<Arc<ExceptionRef>>)> {
    let is_ours = |object: &Object| {
        ReportApi::is_group(&object.gvk.group)
            && serde_json::from_str::<Value>(object.labels())
                .is_ok_and(|it| it[MANAGER_LABEL] == MANAGER)
    };
    let standing = audit.violations.iter().map(|violation| (violation, None));
    let excepted = (audit.violations.excepted()).map(|it| (it.violation, Some(it.exception)));
    standing
        .chain(excepted)
        .filter(move |(violation, _)| !is_ours(&violation.object))
}
