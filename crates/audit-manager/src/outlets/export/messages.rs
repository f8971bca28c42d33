//! The messages of one exported audit.

use audit_report::Rating;
use serde::Serialize;
use serde_json::{Map, Value, json, value::RawValue};

use crate::outlets::result::AuditResult;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct ExportedViolation<'a> {
    id: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    details: Option<&'a RawValue>,
    event_type: &'a str,
    group: &'a str,
    version: &'a str,
    kind: &'a str,
    name: &'a str,
    #[serde(skip_serializing_if = "str::is_empty")]
    namespace: &'a str,
    #[serde(skip_serializing_if = "str::is_empty")]
    binding: &'a str,
    #[serde(flatten)]
    rating: &'a Rating,
    #[serde(skip_serializing_if = "str::is_empty")]
    message: &'a str,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    policy_error: bool,
    enforcement_action: &'a str,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    enforcement_actions: &'a [String],
    #[serde(skip_serializing_if = "Option::is_none")]
    constraint_annotations: Option<&'a Map<String, Value>>,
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
    audit: &AuditResult,
    mut send: impl FnMut(&[u8]) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    let start = json!({"id": id, "message": "audit is started"});
    send(&serde_json::to_vec(&start)?)?;

    for violation in audit.violations.iter() {
        let (constraint, object) = (&*violation.policy, &violation.object);
        let loaded = &audit.policies.loaded[constraint];
        let labels: Option<&RawValue> = serde_json::from_str(object.labels())?;
        send(&serde_json::to_vec(&ExportedViolation {
            id,
            details: serde_json::from_str(&violation.details)?,
            event_type: "violation_audited",
            group: &loaded.gvk.group,
            version: &loaded.gvk.version,
            kind: &constraint.kind,
            name: &constraint.name,
            namespace: &constraint.namespace,
            binding: &constraint.binding,
            rating: &loaded.about.rating,
            message: &violation.message,
            policy_error: violation.is_error,
            enforcement_action: &violation.enforcement.action,
            enforcement_actions: &violation.enforcement.scoped_actions,
            constraint_annotations: loaded.annotations.as_ref().filter(|it| !it.is_empty()),
            resource_group: &object.gvk.group,
            resource_version: &object.gvk.version,
            resource_kind: &object.gvk.kind,
            resource_namespace: object.namespace(),
            resource_name: object.name(),
            resource_labels: labels.filter(|labels| labels.get() != "{}"),
        })?)?;
    }

    let mut end = match audit.coverage.gaps.as_slice() {
        [] => json!({"id": id, "message": "audit is completed"}),
        gaps => json!({"id": id, "message": "audit is incomplete", "details": {"gaps": gaps}}),
    };
    if !audit.coverage.not_audited.is_empty() {
        end["details"]["notAudited"] = json!(audit.coverage.not_audited);
    }
    send(&serde_json::to_vec(&end)?)
}
