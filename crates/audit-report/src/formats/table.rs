//! The report for people.

use std::{
    borrow::Cow,
    cmp::Reverse,
    collections::BTreeMap,
    io::{self, Write},
};

use audit_core::Violation;
use flotilla_policy::ExceptionRef;
use flotilla_text::{printable, table};
use report_formats::Severity;

use crate::{
    readiness::Readiness,
    report::{Report, State, label, place},
};

const NAMED_NAMESPACES: usize = 5;
const HEADER: [&str; 7] = [
    "STATE",
    "ACTION",
    "SEVERITY",
    "CONSTRAINT",
    "OBJECT",
    "FILE",
    "MESSAGE",
];

type Row<'a> = [Cow<'a, str>; HEADER.len()];

pub fn write(out: &mut impl Write, report: &Report) -> io::Result<()> {
    let shown = report
        .all()
        .filter(|(_, state)| !matches!(state, Some(State::Unchanged | State::Unchecked)));
    let rows = Vec::from_iter(shown.map(|(violation, state)| row(report, violation, state)));
    write_rows(out, &rows)?;
    write_excepted(out, report)?;
    for policy in &report.coverage.not_audited {
        writeln!(out, "Not audited: {}.", printable(&policy.to_string()))?;
    }
    if let Some(readiness) = report.readiness.as_ref().and_then(Readiness::to_table) {
        writeln!(out, "Pod Security readiness:\n{readiness}")?;
    }
    let lines = [
        changes(report).or_else(|| worst_namespaces(report)),
        Some(report.summary()),
    ];
    for line in lines.into_iter().flatten() {
        writeln!(out, "{}", printable(&line))?;
    }
    Ok(())
}

fn row<'a>(report: &Report, violation: &'a Violation, state: Option<State>) -> Row<'a> {
    let severity = report.rating(&violation.policy).severity;
    [
        Cow::from(state.map_or("", State::name)),
        label(violation).into(),
        severity.map_or("", Severity::name).into(),
        violation.policy.to_string().into(),
        violation.object.to_string().into(),
        place(violation).into(),
        violation.message.as_str().into(),
    ]
}

fn write_rows(out: &mut impl Write, rows: &[Row]) -> io::Result<()> {
    if rows.is_empty() {
        return Ok(());
    }
    let header = HEADER.map(Cow::from);
    // A column that is empty throughout is left out.
    let is_used = |column: &usize| rows.iter().any(|row| !row[*column].is_empty());
    let last = header.len() - 1;
    let columns = Vec::from_iter((0..last).filter(is_used).chain([last]));
    let rows = [&header].into_iter().chain(rows);
    let cells = rows.map(|row| columns.iter().map(move |column| &row[*column]));
    out.write_all(table(cells).as_bytes())?;
    writeln!(out)
}

/// A table for each exception, under a line that gives its reason.
fn write_excepted(out: &mut impl Write, report: &Report) -> io::Result<()> {
    let mut by_exception: BTreeMap<&ExceptionRef, Vec<Row>> = BTreeMap::new();
    for covered in &report.excepted {
        let rows = by_exception.entry(&covered.exception).or_default();
        rows.push(row(report, &covered.violation, None));
    }
    for (exception, rows) in by_exception {
        writeln!(out, "Excepted by {}", printable(&exception.to_string()))?;
        write_rows(out, &rows)?;
    }
    Ok(())
}

fn changes(report: &Report) -> Option<String> {
    let file = report.baseline()?;
    let [new, fixed, unchanged, unchecked] =
        [State::New, State::Fixed, State::Unchanged, State::Unchecked]
            .map(|state| report.in_state(state).count());
    let line = format!("Since {file}: {new} new, {fixed} fixed, {unchanged} unchanged");
    Some(match unchecked {
        0 => format!("{line}."),
        _ => format!("{line}, and {unchecked} that this audit did not check."),
    })
}

/// `None` unless there are namespaces to compare.
fn worst_namespaces(report: &Report) -> Option<String> {
    let mut counts: BTreeMap<&str, usize> = BTreeMap::new();
    let namespaces = report
        .found()
        .map(|(violation, _)| violation.object.namespace());
    for namespace in namespaces.filter(|namespace| !namespace.is_empty()) {
        *counts.entry(namespace).or_default() += 1;
    }
    let mut counts = Vec::from_iter(counts);
    counts.sort_by_key(|(_, count)| Reverse(*count));
    let worst = counts.iter().take(NAMED_NAMESPACES);
    let worst: Vec<_> = worst
        .map(|(namespace, count)| format!("{namespace} ({count})"))
        .collect();
    (worst.len() > 1).then(|| format!("Worst namespaces: {}.", worst.join(", ")))
}
