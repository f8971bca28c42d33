//! The messages of one exported audit.

use policy_engine::CONSTRAINT_GROUP;
use serde::Serialize;
use serde_json::{Map, Value, json, value::RawValue};

use crate::controller::{CONSTRAINT_VERSION, Record, Standing};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Violation<'a> {
    id: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    details: Option<&'a RawValue>,
    event_type: &'a str,
    group: &'a str,
    version: &'a str,
    kind: &'a str,
    name: &'a str,
    #[serde(skip_serializing_if = "str::is_empty")]
    message: &'a str,
    enforcement_action: &'a str,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    enforcement_actions: &'a [String],
    #[serde(skip_serializing_if = "Map::is_empty")]
    constraint_annotations: &'a Map<String, Value>,
    #[serde(skip_serializing_if = "str::is_empty")]
    resource_group: &'a str,
    #[serde(rename = "resourceAPIVersion")]
    resource_version: &'a str,
    resource_kind: &'a str,
    #[serde(skip_serializing_if = "str::is_empty")]
    resource_namespace: &'a str,
    resource_name: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    resource_labels: Option<&'a RawValue>,
}

/// The start, every violation, and the end, each as JSON. It stops at the first error.
pub fn for_each(
    id: &str,
    standing: &Standing,
    mut send: impl FnMut(&[u8]) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    send(&serde_json::to_vec(
        &json!({"id": id, "message": "audit is started"}),
    )?)?;

    let policies = &standing.policies;
    let annotations: Vec<_> = (policies.ids.iter())
        .map(|id| standing.documents.constraints[id].annotations())
        .collect();
    let mut send_violation = |record: &Record| {
        let (constraint, object) = (&policies.ids[record.constraint], record.object);
        let enforcement = policies.enforcement(record.constraint, record.action);
        let labels: Option<&RawValue> = serde_json::from_str(record.labels)?;
        send(&serde_json::to_vec(&Violation {
            id,
            details: serde_json::from_str(record.details)?,
            event_type: "violation_audited",
            group: CONSTRAINT_GROUP,
            version: CONSTRAINT_VERSION,
            kind: &constraint.kind,
            name: &constraint.name,
            message: record.message,
            enforcement_action: &enforcement.action,
            enforcement_actions: &enforcement.scoped_actions,
            constraint_annotations: &annotations[record.constraint],
            resource_group: &object.gvk.group,
            resource_version: &object.gvk.version,
            resource_kind: &object.gvk.kind,
            resource_namespace: &object.namespace,
            resource_name: &object.name,
            resource_labels: labels.filter(|labels| labels.get() != "{}"),
        })?)
    };
    let mut sent = Ok(());
    standing.for_each(|record| {
        if sent.is_ok() {
            sent = send_violation(record);
        }
    });
    sent?;

    let end = match standing.coverage.gaps.as_slice() {
        [] => json!({"id": id, "message": "audit is completed"}),
        gaps => json!({"id": id, "message": "audit is incomplete", "details": {"gaps": gaps}}),
    };
    send(&serde_json::to_vec(&end)?)
}
