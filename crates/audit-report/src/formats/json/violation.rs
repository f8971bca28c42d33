//! One violation as JSON. What it has in common with others is encoded once.

use std::{collections::HashMap, sync::Arc};

use audit_core::{Object, Violation, Workload};
use flotilla_policy::{Enforcement, ExceptionRef, PolicyId, pod_security};
use foldhash::fast::RandomState;
use report_formats::Severity;
use serde::Serialize;

use crate::{comparison::State, report::Report};

#[derive(Serialize)]
struct Constraint<'a> {
    constraint: &'a PolicyId,
}

#[derive(Serialize)]
struct Subject<'a> {
    object: &'a Object,
    #[serde(skip_serializing_if = "Option::is_none")]
    owner: Option<&'a Workload>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Rating<'a> {
    enforcement_action: &'a str,
    #[serde(skip_serializing_if = "<[String]>::is_empty")]
    enforcement_actions: &'a [String],
    #[serde(skip_serializing_if = "Option::is_none")]
    severity: Option<Severity>,
    #[serde(skip_serializing_if = "str::is_empty")]
    category: &'a str,
}

#[derive(Serialize)]
struct Message<'a> {
    #[serde(skip_serializing_if = "String::is_empty")]
    group: String,
    message: &'a str,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Rest<'a> {
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    policy_error: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    file: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    line: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    rendered_from: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    field: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    state: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    exception: Option<&'a ExceptionRef>,
}

/// Encodes the violations of one report, which keeps alive all whose addresses stand here.
pub struct Encoder<'a> {
    report: &'a Report,
    /// A [`Constraint`] and a [`Rating`].
    policies: HashMap<(*const PolicyId, *const Enforcement), [Vec<u8>; 2], RandomState>,
    subjects: HashMap<*const Object, Vec<u8>, RandomState>,
}

impl<'a> Encoder<'a> {
    pub fn new(report: &'a Report) -> Self {
        Self {
            report,
            policies: HashMap::default(),
            subjects: HashMap::default(),
        }
    }

    pub fn append(
        &mut self,
        out: &mut Vec<u8>,
        violation: &'a Violation,
        state: Option<State>,
        exception: Option<&ExceptionRef>,
    ) {
        let (report, policy, object) = (self.report, &violation.policy, &violation.object);
        let key = (Arc::as_ptr(policy), Arc::as_ptr(&violation.enforcement));
        let [constraint, rating] = self.policies.entry(key).or_insert_with(|| {
            let rating = &report.about(policy).rating;
            let rating = Rating {
                enforcement_action: &violation.enforcement.action,
                enforcement_actions: &violation.enforcement.scoped_actions,
                severity: rating.severity,
                category: &rating.category,
            };
            [fields(Constraint { constraint: policy }), fields(rating)]
        });
        let subject = self.subjects.entry(Arc::as_ptr(object)).or_insert_with(|| {
            let owner = object.owner();
            fields(Subject { object, owner })
        });
        let start = out.len();
        for part in [constraint, subject, rating] {
            out.extend_from_slice(part);
        }
        let (group, message) = (report.group(violation), &violation.message);
        append_fields(out, Message { group, message });
        if shows_details(policy) && violation.details != "null" {
            out.extend_from_slice(br#","details":"#);
            out.extend_from_slice(violation.details.as_bytes());
        }
        let origin = violation.origin().filter(|origin| origin.is_on_disk());
        let rest = Rest {
            policy_error: violation.is_error,
            file: origin.map(|origin| &*origin.file),
            line: origin.map(|origin| origin.line),
            rendered_from: origin.and_then(|origin| origin.rendered_from()),
            field: violation.field.as_ref().map(|it| it.path.to_string()),
            state: state.map(State::name),
            exception,
        };
        append_fields(out, rest);
        out[start] = b'{';
        out.push(b'}');
    }
}

/// Whether a report has the details of a policy's violations. Only Pod Security's have a form that is
/// known and a size that is small.
pub fn shows_details(policy: &PolicyId) -> bool {
    policy.kind == pod_security::KIND
}

fn fields(of: impl Serialize) -> Vec<u8> {
    let mut encoded = Vec::with_capacity(256);
    append_fields(&mut encoded, of);
    encoded
}

/// Appends the fields of a struct, each after a comma.
fn append_fields(out: &mut Vec<u8>, of: impl Serialize) {
    let start = out.len();
    serde_json::to_writer(&mut *out, &of).expect("text and numbers encode into memory");
    let has_fields = out.len() - start > "{}".len();
    out[start] = b',';
    out.truncate(if has_fields { out.len() - 1 } else { start });
}
