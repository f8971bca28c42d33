//! The report for a spreadsheet.

use std::io::{self, Write};

use report_formats::{Severity, csv::Sheet};

use crate::{
    cells::{field, rendered_from},
    comparison::State,
    report::Report,
    sentences,
};

const HEADER: [&str; 21] = [
    "state",
    "action",
    "constraint",
    "apiVersion",
    "kind",
    "namespace",
    "name",
    "owner",
    "file",
    "message",
    "policyError",
    "severity",
    "category",
    "exception",
    "reason",
    "group",
    "field",
    "title",
    "description",
    "remediation",
    "renderedFrom",
];

pub fn write(out: &mut impl Write, report: &Report) -> io::Result<()> {
    let mut sheet = Sheet::new(HEADER)?;
    let mut record = |cells: [&str; HEADER.len()]| sheet.add(cells);
    // First, so that nobody has to scroll to learn that the rest is not everything.
    let mut note = |state: &str, constraints: &str, message: &str| {
        let mut cells = [""; HEADER.len()];
        (cells[0], cells[2], cells[9]) = (state, constraints, message);
        record(cells)
    };
    let heading = sentences::heading(report).join(" ");
    note(
        "audit",
        "",
        &format!("{heading} {}", sentences::totals(report)),
    )?;
    for gap in &report.coverage.gaps {
        let constraints = Vec::from_iter(gap.constraints.iter().map(ToString::to_string)).join(" ");
        note("incomplete", &constraints, &gap.to_string())?;
    }
    for policy in &report.coverage.not_audited {
        note(
            "not audited",
            &policy.constraint.to_string(),
            &policy.reason,
        )?;
    }
    let found = report
        .all()
        .map(|(violation, state)| (violation, state.map_or("violation", State::name), None));
    let excepted = report.excepted.iter();
    let excepted = excepted.map(|it| (&it.violation, "excepted", Some(&it.exception)));
    for (violation, state, exception) in found.chain(excepted) {
        let (object, about) = (&violation.object, report.about(&violation.policy));
        let owner = object
            .owner()
            .map(|owner| format!("{}/{}", owner.kind, owner.name));
        record([
            state,
            &violation.enforcement.to_string(),
            &violation.policy.to_string(),
            &object.gvk.api_version(),
            &object.gvk.kind,
            object.namespace(),
            object.name(),
            &owner.unwrap_or_default(),
            &violation
                .origin()
                .map(ToString::to_string)
                .unwrap_or_default(),
            &violation.message,
            if violation.is_error { "yes" } else { "" },
            about.rating.severity.map_or("", Severity::name),
            &about.rating.category,
            exception.map_or("", |it| &it.name),
            exception.map_or("", |it| &it.reason),
            &report.group(violation),
            &field(violation),
            &about.title,
            &about.description,
            &about.remediation,
            rendered_from(violation),
        ])?;
    }
    sheet.write(out)
}
