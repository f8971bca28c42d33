//! What an audit may say in a constraint's status, and the write that says it.

use audit_core::{Gap, Summary, Total, Violation};
use audit_report::text::{cut, cut_message};
use policy_engine::{Enforcement, Gvk, PolicyId, gatekeeper::CONSTRAINT_GROUP};
use serde_json::{Value, json};

use crate::{
    cluster::{Api, ApiError},
    policies::{Policies, is_same_version},
};

/// Caps that keep a status small. The log has everything.
const LISTED_PROBLEMS: usize = 10;
const PROBLEM_BYTES: usize = 1024;

/// One constraint's share of an audit.
pub struct ConstraintSummary<'a> {
    pub id: &'a PolicyId,
    pub document: &'a Value,
    /// `None` if it did not load.
    pub enforcement: Option<&'a Enforcement>,
    pub refusal: Option<&'a str>,
    pub total: Total,
    pub evaluated: u64,
    pub gaps: Vec<&'a Gap>,
    warnings: Vec<&'a str>,
}

impl<'a> ConstraintSummary<'a> {
    pub fn new(
        id: &'a PolicyId,
        document: &'a Value,
        policies: &'a Policies,
        summary: &'a Summary,
    ) -> Self {
        let coverage = &summary.coverage;
        let warnings = coverage.warnings.iter();
        let warnings = warnings.filter(|it| it.constraint.as_ref() == Some(id));
        Self {
            id,
            document,
            enforcement: policies.constraints.get(id).map(|it| it.enforcement()),
            refusal: policies.refused.get(id).map(String::as_str),
            total: summary.totals.get(id).cloned().unwrap_or_default(),
            evaluated: coverage.evaluated.get(id).copied().unwrap_or(0),
            gaps: coverage.gaps_of(id).collect(),
            warnings: warnings.map(|warning| warning.message.as_str()).collect(),
        }
    }

    fn keeps_previous_result(&self) -> bool {
        self.refusal.is_none() && self.gaps.iter().any(|gap| gap.reason.voids_count())
    }

    /// The best figure there is. It does not drop when an audit could not look.
    pub fn known_violations(&self) -> u64 {
        let previous = self.document["status"]["totalViolations"]
            .as_u64()
            .filter(|_| self.keeps_previous_result());
        self.total.violations().max(previous.unwrap_or(0))
    }

    /// A merge patch of our fields of the status, so null removes one.
    pub fn status_patch(&self, audit_id: &str) -> Value {
        let complete = self.gaps.is_empty();
        let gaps = self.gaps.iter().map(|gap| json!({"reason": gap.reason, "subject": gap.subject, "message": cut(&gap.message, PROBLEM_BYTES)}));
        let warnings = self.warnings.iter().map(|it| json!(cut(it, PROBLEM_BYTES)));
        let mut status = json!({"coverage": {
            "complete": complete,
            "checkedAt": audit_id,
            "observedGeneration": self.document["metadata"]["generation"],
            "evaluatedObjects": self.evaluated,
            "violationsFound": (!complete).then_some(self.total.violations()),
            "gaps": list_or_null(gaps.take(LISTED_PROBLEMS)),
            "warnings": list_or_null(warnings.take(LISTED_PROBLEMS)),
        }});
        if !self.keeps_previous_result() {
            status["auditTimestamp"] = json!(self.refusal.is_none().then_some(audit_id));
            // A fresh 0 always means that everything was looked at.
            status["totalViolations"] =
                json!((complete || self.total.violations() > 0).then_some(self.total.violations()));
            // Gatekeeper lists the smallest violations, with the largest of them first.
            status["violations"] = list_or_null(self.total.listed.iter().rev().map(listed));
        }
        status
    }
}

fn listed(violation: &Violation) -> Value {
    let (object, enforcement) = (&violation.object, &violation.enforcement);
    let gvk = &object.gvk;
    let mut listed = json!({"group": gvk.group, "version": gvk.version, "kind": gvk.kind, "name": object.name(), "message": cut_message(&violation.message), "enforcementAction": enforcement.action});
    if !object.namespace().is_empty() {
        listed["namespace"] = json!(object.namespace());
    }
    if !enforcement.scoped_actions.is_empty() {
        listed["enforcementActions"] = json!(enforcement.scoped_actions);
    }
    listed
}

fn list_or_null(items: impl Iterator<Item = Value>) -> Value {
    json!(Some(items.collect::<Vec<_>>()).filter(|items| !items.is_empty()))
}

/// A patch of one constraint's status.
pub struct StatusWrite {
    pub id: PolicyId,
    path: String,
    /// As much of the audited constraint as tells it from an edit.
    audited: Value,
    patch: Value,
}

impl StatusWrite {
    pub fn new(id: &PolicyId, document: &Value, mut status: Value, by_pod: Option<Value>) -> Self {
        let (PolicyId { kind, name }, metadata) = (id, &document["metadata"]);
        if let Some(by_pod) = by_pod {
            status["byPod"] = by_pod;
        }
        let (version, plural) = (Gvk::of(document).version, kind.to_lowercase());
        Self {
            id: id.clone(),
            path: format!("/apis/{CONSTRAINT_GROUP}/{version}/{plural}/{name}"),
            audited: json!({"metadata": {"uid": metadata["uid"], "generation": metadata["generation"]}, "spec": document["spec"]}),
            patch: json!({"metadata": {"resourceVersion": metadata["resourceVersion"]}, "status": status}),
        }
    }

    /// Writes nothing to a constraint that was deleted, replaced or edited since the audit read it.
    pub async fn send(&mut self, api: &Api) -> Result<(), ApiError> {
        let status_path = format!("{}/status", self.path);
        match api.merge(&status_path, &self.patch).await {
            Err(error) if matches!(error.code(), Some(404 | 409)) => {}
            written => return written,
        }
        let Some(current) = api.find::<Value>(&self.path).await? else {
            return Ok(());
        };
        if !is_same_version(&current, &self.audited) {
            return Ok(());
        }
        self.patch["metadata"]["resourceVersion"] = current["metadata"]["resourceVersion"].clone();
        api.merge(&status_path, &self.patch).await
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use audit_core::Reason::{self, *};

    #[test]
    fn an_incomplete_audit_never_writes_a_fresh_zero() {
        let id = PolicyId {
            kind: "K".into(),
            name: "n".into(),
        };
        let document = json!({"status": {"totalViolations": 7}});
        let (kept, removed) = (None, Some(Value::Null));
        let cases: [(Option<Reason>, u64, Option<Value>, u64); 8] = [
            (None, 0, Some(json!(0)), 0),
            (None, 3, Some(json!(3)), 3),
            (Some(EvaluationFailed), 3, Some(json!(3)), 3),
            (Some(EvaluationFailed), 0, removed.clone(), 0),
            (Some(ListFailed), 0, kept.clone(), 7),
            (Some(PolicyBehind), 0, kept.clone(), 7),
            (Some(PolicyStopped), 9, kept, 9),
            (Some(ConstraintInvalid), 0, removed, 0),
        ];
        for (reason, found, total, known) in cases {
            let gap = reason.map(|reason| Gap::new(reason, "subject", "message"));
            let refusal = (reason == Some(ConstraintInvalid)).then_some("bad");
            let gaps = gap.iter().collect();
            let summary = ConstraintSummary {
                id: &id,
                document: &document,
                enforcement: None,
                refusal,
                total: Total {
                    by_action: [("deny".to_owned(), found)].into(),
                    ..Total::default()
                },
                evaluated: 0,
                gaps,
                warnings: vec![],
            };
            let patch = summary.status_patch("now");
            assert_eq!(
                (patch.get("totalViolations"), summary.known_violations()),
                (total.as_ref(), known),
                "{reason:?}"
            );
            assert_eq!(
                patch.get("auditTimestamp").is_some(),
                total.is_some(),
                "{reason:?}"
            );
            assert_eq!(patch["coverage"]["complete"], reason.is_none());
        }
    }
}
