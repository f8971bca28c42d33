//! The report as JSON.

use std::io::{self, Write};

use audit_core::{Object, Violation, Workload};
use flotilla_policy::{ExceptionRef, PolicyId, pod_security};
use report_formats::Severity;
use serde::{Serialize, Serializer, ser::Error};
use serde_json::{Value, json, value::RawValue};

use crate::{
    about::About, comparison::State, gaps::GapIndex, readiness::Readiness, report::Report,
};

const VERSION: u32 = 2;

#[derive(Serialize)]
struct JsonReport<'a, Found, Gone> {
    version: u32,
    complete: bool,
    subject: &'a str,
    time: String,
    #[serde(rename = "failOn")]
    fail_on: String,
    filters: &'a [String],
    hidden: usize,
    #[serde(rename = "groupBy", skip_serializing_if = "Option::is_none")]
    group_by: Option<String>,
    violations: Found,
    #[serde(serialize_with = "write_excepted")]
    excepted: &'a Report,
    #[serde(skip_serializing_if = "Option::is_none")]
    baseline: Option<JsonBaseline<'a, Gone>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    readiness: Option<Value>,
    coverage: Value,
}

#[derive(Serialize)]
struct JsonBaseline<'a, Gone> {
    file: &'a str,
    new: usize,
    unchanged: usize,
    fixed: Gone,
    unchecked: Gone,
}

/// Writes the violations as the iterator gives them, so that they are never copied.
struct JsonViolations<'a, I>(&'a Report, I);

impl<'a, I: Iterator<Item = (&'a Violation, Option<State>)> + Clone> Serialize
    for JsonViolations<'a, I>
{
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let violations = self.1.clone();
        let violations =
            violations.map(|(violation, state)| json_violation(self.0, violation, state));
        serializer.collect_seq(violations.map(OneLine))
    }
}

/// Keeps a value on one line. Indented, a long report is much larger, and slower to write.
struct OneLine<T>(T);

impl<T: Serialize> Serialize for OneLine<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serde_json::value::to_raw_value(&self.0)
            .map_err(S::Error::custom)?
            .serialize(serializer)
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct JsonViolation<'a> {
    constraint: &'a PolicyId,
    object: &'a Object,
    #[serde(skip_serializing_if = "Option::is_none")]
    owner: Option<&'a Workload>,
    enforcement_action: &'a str,
    #[serde(skip_serializing_if = "<[String]>::is_empty")]
    enforcement_actions: &'a [String],
    #[serde(skip_serializing_if = "Option::is_none")]
    severity: Option<Severity>,
    #[serde(skip_serializing_if = "str::is_empty")]
    category: &'a str,
    #[serde(skip_serializing_if = "String::is_empty")]
    group: String,
    message: &'a str,
    /// Only Pod Security's, whose form is known and whose size is small.
    #[serde(skip_serializing_if = "Option::is_none")]
    details: Option<&'a RawValue>,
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
}

#[derive(Serialize)]
struct JsonExcepted<'a> {
    #[serde(flatten)]
    violation: JsonViolation<'a>,
    exception: &'a ExceptionRef,
}

fn write_excepted<S: Serializer>(report: &&Report, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(report.excepted.iter().map(|it| {
        OneLine(JsonExcepted {
            violation: json_violation(report, &it.violation, None),
            exception: &it.exception,
        })
    }))
}

fn json_violation<'a>(
    report: &'a Report,
    violation: &'a Violation,
    state: Option<State>,
) -> JsonViolation<'a> {
    let (object, rating) = (&violation.object, &report.about(&violation.policy).rating);
    let origin = violation.origin().filter(|origin| origin.is_on_disk());
    JsonViolation {
        constraint: &violation.policy,
        object,
        owner: object.owner(),
        enforcement_action: &violation.enforcement.action,
        enforcement_actions: &violation.enforcement.scoped_actions,
        severity: rating.severity,
        category: &rating.category,
        group: report.group(violation),
        message: &violation.message,
        details: Some(&violation.details)
            .filter(|it| violation.policy.kind == pod_security::KIND && *it != "null")
            .and_then(|it| serde_json::from_str(it).ok()),
        policy_error: violation.is_error,
        file: origin.map(|origin| &*origin.file),
        line: origin.map(|origin| origin.line),
        rendered_from: origin.and_then(|origin| origin.rendered_from()),
        field: violation.field.as_ref().map(|it| it.path.to_string()),
        state: state.map(State::name),
    }
}

pub fn write(out: &mut impl Write, report: &Report) -> io::Result<()> {
    let (mut coverage, files) = (coverage(report), &report.coverage.files);
    coverage["rendered"] = json!(files.rendered);
    coverage["skipped"] = json!(files.skipped);
    let document = JsonReport {
        version: VERSION,
        complete: report.coverage.is_complete(),
        subject: &report.subject,
        time: format!("{:.0}", report.time),
        fail_on: report.gate.to_string(),
        filters: &report.filters,
        hidden: report.hidden,
        group_by: report.group_by.as_ref().map(ToString::to_string),
        violations: JsonViolations(report, report.found()),
        excepted: report,
        baseline: report.baseline().map(|file| JsonBaseline {
            file,
            new: report.in_state(State::New).count(),
            unchanged: report.in_state(State::Unchanged).count(),
            fixed: JsonViolations(report, report.in_state(State::Fixed)),
            unchecked: JsonViolations(report, report.in_state(State::Unchecked)),
        }),
        readiness: report.readiness.as_ref().map(Readiness::to_json),
        coverage,
    };
    serde_json::to_writer_pretty(&mut *out, &document)?;
    writeln!(out)
}

#[derive(Serialize)]
struct Described<'a> {
    #[serde(flatten)]
    id: &'a PolicyId,
    #[serde(flatten)]
    about: &'a About,
}

/// The part of the `coverage` field that the HTML page has too.
pub fn coverage(report: &Report) -> Value {
    let coverage = &report.coverage;
    let kinds = coverage.objects.iter().map(|(gvk, objects)| json!({"group": gvk.group, "version": gvk.version, "kind": gvk.kind, "objects": objects}));
    let gaps = GapIndex::of(coverage);
    let constraints = report.constraints().map(|(id, evaluated)| {
        let mut constraint = json!(Described {
            id,
            about: report.about(id)
        });
        constraint["loaded"] = coverage.evaluated.contains_key(id).into();
        constraint["evaluated"] = evaluated.into();
        constraint["complete"] = (!gaps.names(id)).into();
        constraint
    });
    let exceptions = coverage.exceptions.values().map(|usage| {
        let mut fields = json!(usage.exception);
        let is_expired = usage.exception.is_expired;
        fields["expired"] = is_expired.into();
        fields["covered"] = if is_expired { 0 } else { usage.violations }.into();
        fields
    });
    json!({
        "objects": coverage.object_count(),
        "excluded": coverage.excluded,
        "oldReplicaSets": report.old_replica_sets,
        "kinds": kinds.collect::<Value>(),
        "constraints": constraints.collect::<Value>(),
        "exceptions": exceptions.collect::<Value>(),
        "gaps": coverage.gaps,
        "warnings": coverage.warnings,
        "notAudited": coverage.not_audited,
    })
}
