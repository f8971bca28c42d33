//! The report as JSON.

use std::io::{self, Write};

use policy_engine::ObjectRef;
use serde::Serialize;
use serde_json::{Value, json};

use crate::{
    check::{
        report::{Report, Row, State},
        workload::Workload,
    },
    policies::ConstraintId,
};

const VERSION: u32 = 2;

#[derive(Serialize)]
struct Document<'a> {
    version: u32,
    complete: bool,
    violations: Vec<Violation<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    baseline: Option<Baseline<'a>>,
    coverage: Value,
}

#[derive(Serialize)]
struct Baseline<'a> {
    file: &'a str,
    new: usize,
    unchanged: usize,
    fixed: Vec<Violation<'a>>,
    unchecked: Vec<Violation<'a>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Violation<'a> {
    constraint: &'a ConstraintId,
    object: &'a ObjectRef,
    #[serde(skip_serializing_if = "Option::is_none")]
    owner: Option<&'a Workload>,
    enforcement_action: &'a str,
    #[serde(skip_serializing_if = "<[String]>::is_empty")]
    enforcement_actions: &'a [String],
    message: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    file: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    line: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    state: Option<&'static str>,
}

fn violation(row: &Row) -> Violation<'_> {
    let origin = row.origin.as_ref().filter(|origin| origin.is_on_disk());
    Violation {
        constraint: &row.constraint,
        object: &row.object,
        owner: row.owner.as_ref(),
        enforcement_action: &row.enforcement_action,
        enforcement_actions: &row.scoped_actions,
        message: &row.message,
        file: origin.map(|origin| &*origin.file),
        line: origin.map(|origin| origin.line),
        state: row.state.map(State::name),
    }
}

pub fn write(out: &mut impl Write, report: &Report) -> io::Result<()> {
    let document = Document {
        version: VERSION,
        complete: report.coverage.is_complete(),
        violations: report.rows.iter().map(violation).collect(),
        baseline: report.comparison.as_ref().map(|comparison| Baseline {
            file: &comparison.file,
            new: report.rows_in(State::New).count(),
            unchanged: report.rows_in(State::Unchanged).count(),
            fixed: report.rows_in(State::Fixed).map(violation).collect(),
            unchecked: report.rows_in(State::Unchecked).map(violation).collect(),
        }),
        coverage: coverage(report),
    };
    serde_json::to_writer_pretty(&mut *out, &document)?;
    writeln!(out)
}

pub fn coverage(report: &Report) -> Value {
    let coverage = &report.coverage;
    let kinds = coverage.objects.iter().map(|(gvk, objects)| json!({"group": gvk.group, "version": gvk.version, "kind": gvk.kind, "objects": objects}));
    let constraints = report.constraints().map(|(id, evaluated)| {
        json!({"kind": id.kind, "name": id.name, "evaluated": evaluated, "complete": coverage.gaps_of(id).next().is_none()})
    });
    json!({
        "objects": coverage.object_count(),
        "excluded": coverage.excluded,
        "kinds": kinds.collect::<Value>(),
        "constraints": constraints.collect::<Value>(),
        "gaps": coverage.gaps,
        "warnings": coverage.warnings,
    })
}
