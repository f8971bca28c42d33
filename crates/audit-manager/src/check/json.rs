//! The report as JSON.

use std::io::{self, Write};

use policy_engine::ObjectRef;
use serde::Serialize;
use serde_json::{Value, json};

use super::Report;
use crate::policies::ConstraintId;

#[derive(Serialize)]
struct Document<'a> {
    complete: bool,
    violations: Vec<Violation<'a>>,
    coverage: Value,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Violation<'a> {
    constraint: &'a ConstraintId,
    object: &'a ObjectRef,
    enforcement_action: &'a str,
    #[serde(skip_serializing_if = "<[String]>::is_empty")]
    enforcement_actions: &'a [String],
    message: &'a str,
}

pub fn write(out: &mut impl Write, report: &Report) -> io::Result<()> {
    let violations = report
        .violations()
        .map(|(row, constraint, enforcement)| Violation {
            constraint,
            object: &row.object,
            enforcement_action: &enforcement.action,
            enforcement_actions: &enforcement.scoped_actions,
            message: &row.message,
        });
    let coverage = &report.coverage;
    let kinds = coverage.objects.iter().map(|(gvk, objects)| json!({"group": gvk.group, "version": gvk.version, "kind": gvk.kind, "objects": objects}));
    let refused = report.policies.refused.keys().map(|id| (id, &0));
    let constraints = coverage.evaluated.iter().chain(refused).map(|(id, evaluated)| {
        json!({"kind": id.kind, "name": id.name, "evaluated": evaluated, "complete": coverage.gaps_of(id).next().is_none()})
    });
    let document = Document {
        complete: coverage.is_complete(),
        violations: violations.collect(),
        coverage: json!({
            "objects": coverage.object_count(),
            "excluded": coverage.excluded,
            "kinds": kinds.collect::<Value>(),
            "constraints": constraints.collect::<Value>(),
            "gaps": coverage.gaps,
            "warnings": coverage.warnings,
        }),
    };
    serde_json::to_writer_pretty(&mut *out, &document)?;
    writeln!(out)
}
