//! One audit's Events.

use std::collections::BTreeMap;

use ctrl_common::Events;
use k8s_openapi::api::core::v1::{Event, EventSource, ObjectReference};
use kube::api::ObjectMeta;
use policy_engine::{CONSTRAINT_GROUP, Enforcement, Gvk, ObjectRef};
use serde_json::Value;

use super::{CONSTRAINT_VERSION, Shared, rivals::RivalWrites, standing::Record, status::Outcome};
use crate::policies::{ConstraintId, Policies};

#[derive(Clone)]
pub struct Recorder {
    pub audit_id: String,
    events: Events,
    namespace: String,
    records_violations: bool,
    events_beside_objects: bool,
}

impl Recorder {
    pub fn new(shared: &Shared, audit_id: &str) -> Self {
        Self {
            audit_id: audit_id.to_owned(),
            events: shared.context.events().clone(),
            namespace: shared.args.policy.gatekeeper_namespace.clone(),
            records_violations: shared.args.emit_audit_events,
            events_beside_objects: shared.args.audit_events_involved_namespace,
        }
    }

    pub fn violation(&self, policies: &Policies, record: &Record, message: &str) {
        if self.records_violations {
            let enforcement = policies.enforcement(record.constraint, record.action);
            self.events.core(self.violation_event(
                &policies.ids[record.constraint],
                &enforcement,
                record,
                message,
            ));
        }
    }

    pub fn rival_writes(&self, writes: &RivalWrites) {
        self.events.warning(
            &reference(writes.example),
            "AnotherAuditor",
            &writes.to_string(),
        );
    }

    pub fn gaps(&self, outcomes: &[Outcome]) {
        for outcome in outcomes {
            if let Some(gap) = outcome.gaps.first() {
                self.events.warning(
                    &reference(outcome.document),
                    "AuditIncomplete",
                    &gap.to_string(),
                );
            }
        }
    }

    fn violation_event(
        &self,
        id: &ConstraintId,
        enforcement: &Enforcement,
        record: &Record,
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
        } = record.object;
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
            [involved.uid, involved.resource_version] = [record.uid, record.resource_version]
                .map(|text| (!text.is_empty()).then(|| text.to_owned()));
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
