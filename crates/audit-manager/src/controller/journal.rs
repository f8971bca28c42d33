//! One audit's log lines and Events, in Gatekeeper's format.

use std::{collections::BTreeMap, time::Duration};

use ctrl_common::{Events, log::json};
use k8s_openapi::api::core::v1::{Event, EventSource, ObjectReference};
use kube::api::ObjectMeta;
use policy_engine::{CONSTRAINT_GROUP, Enforcement, Gvk, ObjectRef};
use serde_json::Value;

use super::{Shared, rivals::RivalWrite, status::Outcome};
use crate::{
    coverage::Coverage,
    evaluation::Finding,
    policies::{ConstraintId, Documents, Policies},
    text::{count, cut_message},
};

const CONSTRAINT_VERSION: &str = "v1beta1";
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
    events: Events,
    namespace: String,
    emit_events: bool,
    events_beside_objects: bool,
    log_stats: bool,
    /// By the index of the constraint.
    annotations: Vec<Value>,
}

impl Journal {
    pub fn start(shared: &Shared, now: jiff::Timestamp) -> Self {
        let journal = Self {
            audit_id: now.strftime("%Y-%m-%dT%H:%M:%SZ").to_string(),
            events: shared.context.events().clone(),
            namespace: shared.args.policy.gatekeeper_namespace.clone(),
            emit_events: shared.args.emit_audit_events,
            events_beside_objects: shared.args.audit_events_involved_namespace,
            log_stats: shared.args.log_stats_audit,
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

    pub fn audit_id(&self) -> &str {
        &self.audit_id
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
        if self.emit_events {
            self.events
                .core(self.violation_event(id, enforcement, finding, &message));
        }
    }

    fn violation_event(
        &self,
        id: &ConstraintId,
        enforcement: &Enforcement,
        finding: &Finding,
        message: &str,
    ) -> Event {
        let ObjectRef {
            gvk:
                Gvk {
                    group,
                    version,
                    kind,
                },
            namespace,
            name,
        } = &finding.object.name;
        let annotations: [(&str, &str); 15] = [
            ("process", "audit"),
            ("auditTimestamp", &self.audit_id),
            ("event_type", "violation_audited"),
            ("constraint_group", CONSTRAINT_GROUP),
            ("constraint_api_version", CONSTRAINT_VERSION),
            ("constraint_kind", &id.kind),
            ("constraint_name", &id.name),
            ("constraint_namespace", ""),
            ("constraint_action", &enforcement.action),
            (
                "constraint_enforcement_actions",
                &enforcement.scoped_actions.join(","),
            ),
            ("resource_group", group),
            ("resource_api_version", version),
            ("resource_kind", kind),
            ("resource_namespace", namespace),
            ("resource_name", name),
        ];
        let annotations =
            BTreeMap::from(annotations.map(|(key, value)| (key.to_owned(), value.to_owned())));
        let mut involved = ObjectReference {
            kind: Some(kind.clone()),
            name: Some(name.clone()),
            namespace: Some(self.namespace.clone()),
            ..Default::default()
        };
        let mut text = format!("Constraint: {}, Message: {message}", id.name);
        if self.events_beside_objects {
            involved.namespace = Some(namespace.clone())
                .filter(|namespace| !namespace.is_empty())
                .or(involved.namespace);
            involved.uid = owned(&finding.metadata["uid"]);
            involved.resource_version = owned(&finding.metadata["resourceVersion"]);
        } else {
            involved.uid = Some(format!(
                "{kind}/{namespace}/{name}/{}//{}",
                id.kind, id.name
            ));
            text = format!("Resource Namespace: {namespace}, {text}");
        }
        Event {
            metadata: ObjectMeta {
                annotations: Some(annotations),
                ..Default::default()
            },
            involved_object: involved,
            type_: Some("Warning".to_owned()),
            reason: Some("AuditViolation".to_owned()),
            message: Some(text),
            source: Some(EventSource {
                component: Some("gatekeeper-audit".to_owned()),
                host: None,
            }),
            ..Default::default()
        }
    }

    pub fn rivals(&self, writes: &[RivalWrite]) {
        let Some(RivalWrite {
            id,
            document,
            manager,
        }) = writes.first()
        else {
            return;
        };
        let advice = "turn its audit off, or the two will overwrite each other's results";
        log!(
            warn,
            self,
            "another_auditor",
            "another auditor ({manager}) wrote the status of {}, such as {id}; {advice}",
            count(writes.len(), "constraint")
        );
        self.events.warning(
            &reference(document),
            "AnotherAuditor",
            &format!("another auditor ({manager}) writes this status; {advice}"),
        );
    }

    pub fn results(&self, outcomes: &[Outcome], coverage: &Coverage) {
        for outcome in outcomes {
            if let Some(gap) = outcome.gaps.first() {
                self.events.warning(
                    &reference(outcome.document),
                    "AuditIncomplete",
                    &format!("{}: {}", gap.subject, gap.message),
                );
            }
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
                "not covered: {}: {}",
                gap.subject,
                gap.message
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

fn owned(text: &Value) -> Option<String> {
    text.as_str().map(str::to_owned)
}

fn reference(object: &Value) -> ObjectReference {
    ObjectReference {
        api_version: owned(&object["apiVersion"]),
        kind: owned(&object["kind"]),
        name: owned(&object["metadata"]["name"]),
        uid: owned(&object["metadata"]["uid"]),
        ..Default::default()
    }
}
