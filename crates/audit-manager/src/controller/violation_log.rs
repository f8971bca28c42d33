//! A log line for each violation, in Gatekeeper's format, and an Event if that is asked for.

use std::{collections::HashMap, sync::Arc};

use audit_core::{Violation, Violations};
use audit_report::Severity;
use audit_report::text::cut_message;
use ctrl_common::log::{Batch, Fields};
use flotilla_policy::Gvk;

use super::events::Recorder;
use crate::policies::Policies;

/// The event type of the violations that an audit counted.
pub const AUDITED: &str = "violation_audited";
/// The event type of violations as they appear. Having their own keeps an audit's lines countable.
pub const FOUND: &str = "violation_found";

pub fn log_violations(
    event_type: &str,
    recorder: &Recorder,
    policies: &Policies,
    violations: &Violations,
) {
    let Some(mut batch) = Batch::info("controller") else {
        return violations
            .iter()
            .for_each(|violation| recorder.violation(&violation, policies));
    };
    let (mut of_object, mut of_violation) = (batch.fields(), batch.fields());
    // `violations` keeps alive all whose addresses are compared here.
    let mut last_object = std::ptr::null();
    let mut by_policy = HashMap::with_hasher(foldhash::fast::RandomState::default());
    for violation in violations.iter() {
        recorder.violation(&violation, policies);
        let object = &violation.object;
        if std::mem::replace(&mut last_object, Arc::as_ptr(object)) != Arc::as_ptr(object) {
            of_object
                .clear()
                .add("resource_group", &object.gvk.group)
                .add("resource_api_version", &object.gvk.version)
                .add("resource_kind", &object.gvk.kind)
                .add("resource_namespace", object.namespace())
                .add("resource_name", object.name())
                .add_json("resource_labels", object.labels());
        }
        let message = cut_message(&violation.message);
        of_violation.clear().add_json("details", &violation.details);
        if message.len() != violation.message.len() {
            of_violation.add("full_message", &violation.message);
        }
        if violation.is_error {
            of_violation.add("policy_error", &true);
        }
        let key = (
            Arc::as_ptr(&violation.policy),
            Arc::as_ptr(&violation.enforcement),
        );
        let of_policy = (by_policy.entry(key))
            .or_insert_with(|| policy_fields(&batch, event_type, recorder, policies, &violation));
        batch.line(&message, &[of_policy, &of_object, &of_violation]);
    }
}

/// What all of a policy's lines have in common.
fn policy_fields(
    batch: &Batch,
    event_type: &str,
    recorder: &Recorder,
    policies: &Policies,
    violation: &Violation,
) -> Fields {
    let (policy, enforcement) = (&violation.policy, &violation.enforcement);
    let (loaded, unknown) = (policies.loaded.get(policy), Gvk::default());
    let gvk = loaded.map_or(&unknown, |it| &it.gvk);
    let annotations = loaded.and_then(|it| it.annotations.as_ref());
    let mut fields = batch.fields();
    fields
        .add("process", "audit")
        .add("audit_id", &recorder.audit_id)
        .add("event_type", event_type)
        .add("semantic", &true)
        .add("constraint_group", &gvk.group)
        .add("constraint_api_version", &gvk.version)
        .add("constraint_kind", &policy.kind)
        .add("constraint_name", &policy.name)
        .add("constraint_namespace", &policy.namespace)
        .add("constraint_action", &enforcement.action)
        .add(
            "constraint_enforcement_actions",
            &enforcement.scoped_actions,
        )
        .add("constraint_annotations", &annotations);
    let rating = loaded.map(|it| &it.about.rating);
    let optional = [
        ("constraint_binding", policy.binding.as_str()),
        (
            "constraint_severity",
            rating.and_then(|it| it.severity).map_or("", Severity::name),
        ),
        ("constraint_category", rating.map_or("", |it| &it.category)),
    ];
    for (key, text) in optional.into_iter().filter(|(_, text)| !text.is_empty()) {
        fields.add(key, text);
    }
    fields
}
