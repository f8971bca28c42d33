//! One audit's log lines, in Gatekeeper's format.

use std::time::Duration;

use ctrl_common::log::json;
use policy_engine::{CONSTRAINT_GROUP, ObjectRef};
use serde_json::Value;

use super::{CONSTRAINT_VERSION, rivals::RivalWrites, status::Outcome};
use crate::{
    coverage::Coverage,
    evaluation::Finding,
    policies::{ConstraintId, Documents, Policies},
    text::cut_message,
};

const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

macro_rules! log {
    ($level:ident, $journal:expr, $event_type:literal, $($rest:tt)*) => {
        tracing::$level!(target: "controller", process = "audit", audit_id = $journal.audit_id, event_type = $event_type, $($rest)*)
    };
}

macro_rules! log_constraint {
    ($journal:expr, $event_type:literal, $id:expr, $enforcement:expr, $($rest:tt)*) => {
        log!(
            info, $journal, $event_type,
            constraint_group = CONSTRAINT_GROUP,
            constraint_api_version = CONSTRAINT_VERSION,
            constraint_kind = $id.kind,
            constraint_name = $id.name,
            constraint_namespace = "",
            constraint_action = $enforcement.action,
            $($rest)*
        )
    };
}

pub struct Journal {
    audit_id: String,
    log_stats: bool,
    /// By the index of the constraint.
    annotations: Vec<Value>,
}

impl Journal {
    pub fn start(audit_id: &str, log_stats: bool) -> Self {
        let journal = Self {
            audit_id: audit_id.to_owned(),
            log_stats,
            annotations: Vec::new(),
        };
        log!(
            info,
            journal,
            "audit_started",
            "auditing constraints and violations"
        );
        journal
    }

    pub fn describe_constraints(&mut self, policies: &Policies, documents: &Documents) {
        let annotations = |id: &ConstraintId| {
            let mut annotations =
                documents.constraints[id].value["metadata"]["annotations"].clone();
            annotations
                .as_object_mut()
                .map(|annotations| annotations.remove(LAST_APPLIED));
            annotations
        };
        self.annotations = policies.ids.iter().map(annotations).collect();
    }

    pub fn violation(&self, policies: &Policies, finding: &Finding) {
        let (id, enforcement) = (
            &policies.ids[finding.constraint],
            policies.constraints[finding.constraint].enforcement(),
        );
        let (
            ObjectRef {
                gvk,
                namespace,
                name,
            },
            whole,
        ) = (&finding.object.name, finding.violation.message.as_str());
        let message = cut_message(whole);
        log_constraint!(
            self,
            "violation_audited",
            id,
            enforcement,
            details = json(&finding.violation.details),
            constraint_enforcement_actions = json(&enforcement.scoped_actions),
            constraint_annotations = json(&self.annotations[finding.constraint]),
            resource_group = gvk.group,
            resource_api_version = gvk.version,
            resource_kind = gvk.kind,
            resource_namespace = namespace,
            resource_name = name,
            resource_labels = json(&finding.metadata["labels"]),
            full_message = (message != whole).then_some(whole),
            "{message}"
        );
    }

    pub fn rival_writes(&self, writes: &RivalWrites) {
        log!(warn, self, "another_auditor", "{writes}");
    }

    pub fn results(&self, outcomes: &[Outcome], coverage: &Coverage) {
        for outcome in outcomes {
            let Some(enforcement) = outcome.enforcement else {
                continue;
            };
            if outcome.found > 0 {
                let found = outcome.found.to_string();
                log_constraint!(
                    self,
                    "constraint_audited",
                    outcome.id,
                    enforcement,
                    constraint_status = "enforced",
                    constraint_violations = found,
                    "audit results for constraint"
                );
            }
            if self.log_stats {
                log_constraint!(
                    self,
                    "constraint_stats",
                    outcome.id,
                    enforcement,
                    evaluated_objects = outcome.evaluated,
                    "audit statistics for constraint"
                );
            }
        }
        for warning in &coverage.warnings {
            log!(warn, self, "audit_warning", "{warning}");
        }
        for gap in &coverage.gaps {
            log!(
                error,
                self,
                "audit_incomplete",
                reason = json(&gap.reason),
                constraints = json(&gap.constraints),
                "not covered: {gap}"
            );
        }
    }

    pub fn finish(&self, duration: Duration, coverage: &Coverage) {
        let duration = ctrl_common::duration::format(duration);
        log!(
            info,
            self,
            "audit_finished",
            duration,
            complete = coverage.is_complete(),
            objects = coverage.object_count(),
            "auditing is complete"
        );
    }
}
