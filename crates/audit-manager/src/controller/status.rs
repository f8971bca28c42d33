//! What an audit may say in a constraint's status, and the write that says it.

use std::collections::HashSet;

use audit_core::{Gap, Summary, Total, Violation};
use audit_report::text::{cut, cut_message};
use flotilla_policy::{Gvk, PolicyId, gatekeeper::CONSTRAINT_GROUP};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    cluster::{Api, ApiError},
    policies::{LoadedPolicy, Policies, is_same_version},
};

/// Caps that keep a status small. The log has everything.
const LISTED_PROBLEMS: usize = 10;
const PROBLEM_BYTES: usize = 1024;
/// etcd takes 1.5 MiB by default, and the rest of the constraint needs room too.
const VIOLATIONS_BYTES: usize = 1 << 20;

/// One policy's share of an audit.
pub struct ConstraintSummary<'a> {
    pub id: &'a PolicyId,
    /// A constraint, with its status. Null for a policy of another source.
    pub document: &'a Value,
    /// `None` if it did not load.
    pub loaded: Option<&'a LoadedPolicy>,
    pub refusal: Option<&'a str>,
    pub total: Total,
    pub evaluated: u64,
    pub gaps: Vec<&'a Gap>,
    warnings: Vec<&'a str>,
    /// How many violations a status may list.
    limit: usize,
}

impl<'a> ConstraintSummary<'a> {
    pub fn new(
        id: &'a PolicyId,
        document: &'a Value,
        policies: &'a Policies,
        summary: &'a Summary,
        limit: usize,
    ) -> Self {
        let coverage = &summary.coverage;
        let warnings = coverage.warnings.iter();
        let warnings = warnings.filter(|it| it.constraint.as_ref() == Some(id));
        Self {
            id,
            document,
            loaded: policies.loaded.get(id),
            refusal: policies.refused.get(id).map(String::as_str),
            total: summary.totals.get(id).cloned().unwrap_or_default(),
            evaluated: coverage.evaluated.get(id).copied().unwrap_or(0),
            gaps: coverage.gaps_of(id).collect(),
            limit,
            warnings: warnings.map(|warning| warning.message.as_str()).collect(),
        }
    }

    /// The gaps behind which violations that were found earlier may still stand.
    fn hiding_gaps(&self) -> impl Iterator<Item = &&Gap> {
        let gaps = self.gaps.iter();
        gaps.filter(|gap| self.refusal.is_none() && gap.reason.voids_count())
    }

    /// The violations that the status lists, of objects that this audit could not look at.
    fn carried(&self) -> Vec<&Value> {
        let previous = self.document["status"]["violations"].as_array();
        let is_hidden = |entry: &&Value| {
            let gvk = || Gvk::deserialize(*entry).unwrap_or_default();
            self.hiding_gaps().any(|gap| gap.may_hide(&gvk()))
        };
        let mut carried = Vec::from_iter(previous.into_iter().flatten().rev().filter(is_hidden));
        if !carried.is_empty() {
            let found = self.total.listed.iter().map(|it| object_of(&listed(it)));
            let found = HashSet::<_>::from_iter(found);
            carried.retain(|entry| !found.contains(&object_of(entry)));
        }
        carried
    }

    /// The violations that this audit found, and those found earlier that a gap may still hide.
    pub fn known_violations(&self) -> u64 {
        self.total_with(|| self.carried().len())
    }

    /// [`Self::known_violations`], where `carried` gives the length of [`Self::carried`].
    fn total_with(&self, carried: impl FnOnce() -> usize) -> u64 {
        let (found, status) = (self.total.violations(), &self.document["status"]);
        if self.hiding_gaps().next().is_none() {
            return found;
        }
        let listed = status["violations"].as_array().map_or(0, Vec::len) as u64;
        // Where a list is cut short, the status does not tell which violations are still found.
        match status["totalViolations"].as_u64() {
            Some(previous) if previous > listed || found > self.limit as u64 => {
                found + previous.saturating_sub(self.found_under_same_gaps().unwrap_or(found))
            }
            _ => found + carried() as u64,
        }
    }

    /// What the last audit found, if the same kinds were hidden from it. The rest of its total is
    /// then still behind those gaps.
    fn found_under_same_gaps(&self) -> Option<u64> {
        let coverage = &self.document["status"]["coverage"];
        let is_listed = |gap: &&Gap| {
            let mut before = coverage["gaps"].as_array().into_iter().flatten();
            before.any(|it| it["reason"] == json!(gap.reason) && it["subject"] == *gap.subject)
        };
        let gaps = || self.gaps.iter().take(LISTED_PROBLEMS);
        let is_same = coverage["gaps"].as_array()?.len() == gaps().count()
            && gaps().all(is_listed)
            && self.hiding_gaps().all(|gap| gap.hidden_kind.is_some());
        coverage["violationsFound"].as_u64().filter(|_| is_same)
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
        // The time is that of the last audit that could look, and a 0 means that it looked at all.
        if self.hiding_gaps().next().is_none() {
            status["auditTimestamp"] = json!(self.refusal.is_none().then_some(audit_id));
        }
        let carried = self.carried();
        let total = self.total_with(|| carried.len());
        status["totalViolations"] = json!((complete || total > 0).then_some(total));
        let found = self.total.listed.iter().map(listed);
        let violations = Vec::from_iter(found.chain(carried.into_iter().cloned()).take(self.limit));
        // Gatekeeper lists the smallest violations, with the largest of them first.
        status["violations"] = list_or_null(violations.into_iter().rev());
        status
    }
}

fn object_of(entry: &Value) -> [Value; 4] {
    ["group", "kind", "namespace", "name"].map(|field| entry[field].clone())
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
    if violation.is_error {
        listed["policyError"] = true.into();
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
        let (PolicyId { kind, name, .. }, metadata) = (id, &document["metadata"]);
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

    /// Lists fewer violations where the cluster has no room for all. The total stays as it is.
    pub async fn send(&mut self, api: &Api) -> Result<(), ApiError> {
        let mut bytes = self.shorten(VIOLATIONS_BYTES);
        loop {
            match self.send_once(api).await {
                Err(error) if error.is_too_large() && bytes > 0 => bytes = self.shorten(bytes / 2),
                written => return written,
            }
        }
    }

    /// Keeps the smallest violations that fit into `room` bytes, and tells how many they take.
    fn shorten(&mut self, room: usize) -> usize {
        let Some(Value::Array(listed)) = self.patch["status"].get_mut("violations") else {
            return 0;
        };
        let sizes = listed.iter().rev().scan(0, |bytes, entry| {
            *bytes += entry.to_string().len();
            (*bytes <= room).then_some(*bytes)
        });
        let (count, bytes) = (1..).zip(sizes).last().unwrap_or((0, 0));
        listed.drain(..listed.len() - count);
        bytes
    }

    /// Writes nothing to a constraint that was deleted, replaced or edited since the audit read it.
    async fn send_once(&mut self, api: &Api) -> Result<(), ApiError> {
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
        let id = PolicyId::new("K", "n");
        let document = json!({"status": {"totalViolations": 7}});
        // The gap, the violations found, the total to write, and whether the time is written.
        let cases: [(Option<Reason>, u64, Option<u64>, bool); 9] = [
            (None, 0, Some(0), true),
            (None, 3, Some(3), true),
            (Some(EvaluationFailed), 3, Some(3), true),
            (Some(EvaluationFailed), 0, None, true),
            (Some(ListFailed), 0, Some(7), false),
            (Some(ListFailed), 3, Some(7), false),
            (Some(PolicyBehind), 0, Some(7), false),
            (Some(PolicyStopped), 9, Some(9), false),
            (Some(ConstraintInvalid), 0, None, true),
        ];
        for (reason, found, total, is_timed) in cases {
            let gap = reason.map(|reason| Gap::new(reason, "subject", "message"));
            let refusal = (reason == Some(ConstraintInvalid)).then_some("bad");
            let gaps = gap.iter().collect();
            let summary = ConstraintSummary {
                id: &id,
                document: &document,
                loaded: None,
                refusal,
                total: Total {
                    by_action: [("deny".to_owned(), found)].into(),
                    ..Total::default()
                },
                evaluated: 0,
                gaps,
                warnings: vec![],
                limit: 20,
            };
            let patch = summary.status_patch("now");
            assert_eq!(patch["totalViolations"], json!(total), "{reason:?}");
            assert_eq!(
                patch.get("auditTimestamp").is_some(),
                is_timed,
                "{reason:?}"
            );
            assert_eq!(patch["coverage"]["complete"], reason.is_none());
        }
    }

    #[test]
    fn a_long_total_follows_what_is_found_while_one_kind_stays_hidden() {
        let id = PolicyId::new("K", "n");
        let gap = Gap {
            hidden_kind: Some(Gvk::new("v1", "Secret")),
            ..Gap::new(ListFailed, "v1 Secret", "403")
        };
        let mut document = json!({"status": {"totalViolations": 100}});
        for (found, total) in [(70, 100), (75, 105), (40, 70), (0, 30)] {
            let summary = ConstraintSummary {
                id: &id,
                document: &document,
                loaded: None,
                refusal: None,
                total: Total {
                    by_action: [("deny".to_owned(), found)].into(),
                    ..Total::default()
                },
                evaluated: 0,
                gaps: vec![&gap],
                warnings: vec![],
                limit: 20,
            };
            document = json!({"status": summary.status_patch("now")});
            assert_eq!(document["status"]["totalViolations"], total, "{found}");
        }
    }
}
