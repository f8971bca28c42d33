//! One audit's Events.

use std::collections::BTreeMap;

use audit_core::Violation;
use audit_report::text::cut_message;
use ctrl_common::Events;
use k8s_openapi::api::core::v1::{Event, EventSource, ObjectReference};
use kube::api::ObjectMeta;
use serde_json::Value;

use super::{other_auditor::ForeignWrites, shared::Shared, status::ConstraintSummary};
use crate::policies::{LoadedPolicy, Policies};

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

    pub fn violation(&self, violation: &Violation, policies: &Policies) {
        if self.records_violations
            && let Some(loaded) = policies.loaded.get(&violation.policy)
        {
            self.events.core(self.violation_event(violation, loaded));
        }
    }

    pub fn foreign_writes(&self, writes: &ForeignWrites) {
        let (constraint, note) = (reference(writes.example), writes.to_string());
        self.events.warning(&constraint, "AnotherAuditor", &note);
    }

    pub fn gaps(&self, summaries: &[ConstraintSummary]) {
        for summary in summaries {
            if let Some(gap) = summary.gaps.first()
                && let Some(policy) = policy_reference(summary)
            {
                self.events
                    .warning(&policy, "AuditIncomplete", &gap.to_string());
            }
        }
    }

    fn violation_event(&self, violation: &Violation, loaded: &LoadedPolicy) -> Event {
        let (id, object) = (&violation.policy, &violation.object);
        let (kind, namespace, name) = (&object.gvk.kind, object.namespace(), object.name());
        let message = cut_message(&violation.message);
        let scoped_actions = violation.enforcement.scoped_actions.join(",");
        let annotations: [(&str, &str); 15] = [
            ("process", "audit"),
            ("auditTimestamp", &self.audit_id),
            ("event_type", "violation_audited"),
            ("constraint_group", &loaded.gvk.group),
            ("constraint_api_version", &loaded.gvk.version),
            ("constraint_kind", &id.kind),
            ("constraint_name", &id.name),
            ("constraint_namespace", &id.namespace),
            ("constraint_action", &violation.enforcement.action),
            ("constraint_enforcement_actions", &scoped_actions),
            ("resource_group", &object.gvk.group),
            ("resource_api_version", &object.gvk.version),
            ("resource_kind", kind),
            ("resource_namespace", namespace),
            ("resource_name", name),
        ];
        let mut annotations =
            BTreeMap::from(annotations.map(|(key, value)| (key.to_owned(), value.to_owned())));
        if !id.binding.is_empty() {
            annotations.insert("constraint_binding".to_owned(), id.binding.clone());
        }
        let mut involved = ObjectReference {
            kind: Some(kind.clone()),
            name: Some(name.to_owned()),
            namespace: Some(self.namespace.clone()),
            ..Default::default()
        };
        let mut text = format!("Constraint: {}, Message: {message}", id.name);
        if self.events_beside_objects {
            involved.namespace = Some(namespace.to_owned())
                .filter(|namespace| !namespace.is_empty())
                .or(involved.namespace);
            [involved.uid, involved.resource_version] = [object.uid(), object.resource_version()]
                .map(|text| (!text.is_empty()).then(|| text.to_owned()));
        } else {
            let constraint = format!("{}/{}/{}", id.kind, id.namespace, id.name);
            involved.uid = Some(format!("{kind}/{namespace}/{name}/{constraint}"));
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

/// `None` for a policy that has no document, or that is no constraint and did not load.
fn policy_reference(summary: &ConstraintSummary) -> Option<ObjectReference> {
    if !summary.document.is_null() {
        return Some(reference(summary.document));
    }
    let (id, loaded) = (summary.id, summary.loaded.filter(|it| !it.uid.is_empty())?);
    Some(ObjectReference {
        api_version: Some(loaded.gvk.api_version()),
        kind: Some(loaded.gvk.kind.clone()),
        namespace: Some(id.namespace.clone()).filter(|it| !it.is_empty()),
        name: Some(id.name.clone()),
        uid: Some(loaded.uid.clone()),
        ..Default::default()
    })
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
