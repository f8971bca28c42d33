//! The report as JSON.

mod layout;
mod violation;

use std::io::{self, Write};

use flotilla_policy::PolicyId;
use serde::Serialize;
use serde_json::{Value, json};

pub use self::violation::shows_details;
use self::{layout::Fields, violation::Encoder};
use crate::{about::About, comparison::State, gaps::GapIndex, report::Report};

const VERSION: u32 = 2;

pub fn write(out: &mut impl Write, report: &Report) -> io::Result<()> {
    let mut encoder = Encoder::new(report);
    Fields::document(out, |fields| {
        fields.value("version", VERSION)?;
        fields.value("complete", report.coverage.is_complete())?;
        fields.value("subject", &report.subject)?;
        fields.value("time", format!("{:.0}", report.time))?;
        fields.value("failOn", report.gate.to_string())?;
        fields.value("filters", &report.filters)?;
        fields.value("hidden", report.hidden)?;
        if let Some(group_by) = &report.group_by {
            fields.value("groupBy", group_by.to_string())?;
        }
        fields.lines("violations", report.found(), |(it, state), line| {
            encoder.append(line, it, state, None);
        })?;
        fields.lines("excepted", report.excepted.iter(), |it, line| {
            encoder.append(line, &it.violation, None, Some(&it.exception));
        })?;
        if let Some(file) = report.baseline() {
            fields.object("baseline", |fields| {
                fields.value("file", file)?;
                fields.value("new", report.in_state(State::New).count())?;
                fields.value("unchanged", report.in_state(State::Unchanged).count())?;
                for (key, gone) in [("fixed", State::Fixed), ("unchecked", State::Unchecked)] {
                    fields.lines(key, report.in_state(gone), |(it, state), line| {
                        encoder.append(line, it, state, None);
                    })?;
                }
                Ok(())
            })?;
        }
        if let Some(readiness) = &report.readiness {
            fields.value("readiness", readiness.to_json())?;
        }
        let (mut coverage, files) = (coverage(report), &report.coverage.files);
        coverage["rendered"] = json!(files.rendered);
        coverage["skipped"] = json!(files.skipped);
        fields.value("coverage", coverage)
    })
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
