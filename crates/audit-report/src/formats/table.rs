//! The report for a terminal.

use std::{
    borrow::Cow,
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
    io::{self, Write},
};

use flotilla_policy::ExceptionRef;
use flotilla_text::{one_line, printable, table};
use report_formats::Severity;

use crate::{
    cells::label,
    comparison::State,
    fold::{self, Row},
    formats::{
        overview::{self, by_group},
        short_names::ShortNames,
    },
    group::GroupBy,
    readiness::Readiness,
    report::Report,
    sentences,
};

const NAMED_NAMESPACES: usize = 5;
/// A table with more rows than a terminal's screen starts with a summary.
const SHORT_TABLE: usize = 24;
const TEXT_LENGTH: usize = 600;
const HEADER: [&str; 7] = [
    "STATE",
    "ACTION",
    "SEVERITY",
    "CONSTRAINT",
    "OBJECT",
    "FILE",
    "MESSAGE",
];

pub fn write(out: &mut impl Write, report: &Report) -> io::Result<()> {
    let (names, shown) = (&ShortNames::of(report), report.all());
    let shown =
        shown.filter(|(_, state)| !matches!(state, Some(State::Unchanged | State::Unchecked)));
    let groups = Vec::from_iter(by_group(report, shown).map(|(name, it)| (name, fold::rows(it))));
    if groups.iter().map(|(_, rows)| rows.len()).sum::<usize>() > SHORT_TABLE {
        write_summary(out, report, names)?;
    }
    for (name, rows) in &groups {
        if let Some(group_by) = &report.group_by {
            let found = rows.iter().filter(|row| row.state != Some(State::Fixed));
            let extent = fold::extent(found.flat_map(|row| row.violations.iter().copied()));
            writeln!(out, "{}: {extent}", printable(&group_by.title(name)))?;
        }
        write_rows(out, report, names, rows)?;
    }
    write_excepted(out, report, names)?;
    write_descriptions(out, report, groups.iter().flat_map(|(_, rows)| rows))?;
    for policy in &report.coverage.not_audited {
        writeln!(out, "Not audited: {}.", printable(&policy.to_string()))?;
    }
    if let Some(readiness) = report.readiness.as_ref().and_then(Readiness::to_table) {
        writeln!(out, "Pod Security readiness:\n{readiness}")?;
    }
    write_totals(out, report)
}

fn write_totals(out: &mut impl Write, report: &Report) -> io::Result<()> {
    let mut lines = sentences::heading(report);
    lines.extend(sentences::changes(report).or_else(|| worst_namespaces(report)));
    lines.push(sentences::totals(report));
    (lines.iter()).try_for_each(|line| writeln!(out, "{}", printable(line)))
}

/// The totals, and a row for each policy and for each group.
fn write_summary(out: &mut impl Write, report: &Report, names: &ShortNames) -> io::Result<()> {
    write_totals(out, report)?;
    writeln!(out)?;
    let sections = overview::by_policy(report, report.found());
    let policies = sections.iter().map(|it| {
        let (first, about) = (it[0].0, report.about(&it[0].0.policy));
        let (violations, workloads) = fold::counts(it.iter().map(|it| it.0));
        [
            violations.to_string(),
            workloads.to_string(),
            first.enforcement.to_string(),
            about.rating.severity.map_or("", Severity::name).to_owned(),
            names.cell(&first.policy),
            about.title.clone(),
        ]
    });
    let header = [
        "VIOLATIONS",
        "WORKLOADS",
        "ACTION",
        "SEVERITY",
        "CONSTRAINT",
        "TITLE",
    ];
    write_table(out, header, &Vec::from_iter(policies))?;
    names.write_key(out, sections.iter().map(|it| &*it[0].0.policy))?;
    let Some(group_by) = &report.group_by else {
        return Ok(());
    };
    let groups = by_group(report, report.found()).map(|(name, found)| {
        let (violations, workloads) = fold::counts(found.iter().map(|it| it.0));
        [
            violations.to_string(),
            workloads.to_string(),
            group_by.title(&name),
        ]
    });
    write_table(
        out,
        ["VIOLATIONS", "WORKLOADS", "GROUP"],
        &Vec::from_iter(groups),
    )
}

fn write_rows(
    out: &mut impl Write,
    report: &Report,
    names: &ShortNames,
    rows: &[Row],
) -> io::Result<()> {
    let cells = rows.iter().map(|row| {
        let first = row.first();
        [
            Cow::from(row.state.map_or("", State::name)),
            label(first).into(),
            report.severity(first).map_or("", Severity::name).into(),
            names.cell(&first.policy).into(),
            row.subject().into(),
            row.place().into(),
            row.message(),
        ]
    });
    write_table(out, HEADER, &Vec::from_iter(cells))?;
    names.write_key(out, rows.iter().map(|row| &*row.first().policy))
}

/// A column that is empty throughout is left out.
fn write_table<const WIDTH: usize>(
    out: &mut impl Write,
    header: [&str; WIDTH],
    rows: &[[impl AsRef<str>; WIDTH]],
) -> io::Result<()> {
    if rows.is_empty() {
        return Ok(());
    }
    let is_used = |column: &usize| rows.iter().any(|row| !row[*column].as_ref().is_empty());
    let columns = Vec::from_iter((0..WIDTH).filter(is_used));
    let rows = rows.iter().map(|row| row.each_ref().map(AsRef::as_ref));
    let rows = [header].into_iter().chain(rows);
    let cells = rows.map(|row| columns.iter().map(move |column| row[*column]));
    writeln!(out, "{}", table(cells))
}

/// A table for each exception, under a line that gives its reason.
fn write_excepted(out: &mut impl Write, report: &Report, names: &ShortNames) -> io::Result<()> {
    let mut by_exception: BTreeMap<&ExceptionRef, Vec<_>> = BTreeMap::new();
    for covered in &report.excepted {
        let violations = by_exception.entry(&covered.exception).or_default();
        violations.push((&covered.violation, None));
    }
    for (exception, violations) in by_exception {
        writeln!(out, "Excepted by {}", printable(&exception.to_string()))?;
        write_rows(out, report, names, &fold::rows(violations))?;
    }
    Ok(())
}

/// What the authors say about the policies of these rows.
fn write_descriptions<'a>(
    out: &mut impl Write,
    report: &Report,
    rows: impl Iterator<Item = &'a Row<'a>>,
) -> io::Result<()> {
    for id in BTreeSet::from_iter(rows.map(|row| &row.first().policy)) {
        let about = report.about(id);
        let facts = [
            ("Title", &about.title),
            ("Category", &about.rating.category),
            ("Description", &about.description),
            ("Remediation", &about.remediation),
        ];
        let facts = Vec::from_iter(facts.iter().filter(|(_, text)| !text.is_empty()));
        if facts.is_empty() {
            continue;
        }
        writeln!(out, "{}", printable(&id.to_string()))?;
        for (name, text) in facts {
            writeln!(out, "  {name}: {}", one_line(text, TEXT_LENGTH))?;
        }
        writeln!(out)?;
    }
    Ok(())
}

/// `None` unless there are namespaces to compare, and the table is not grouped by them.
fn worst_namespaces(report: &Report) -> Option<String> {
    let mut counts: BTreeMap<&str, usize> = BTreeMap::new();
    let namespaces = report.found().map(|(it, _)| it.object.namespace());
    for namespace in namespaces.filter(|namespace| !namespace.is_empty()) {
        *counts.entry(namespace).or_default() += 1;
    }
    let mut counts = Vec::from_iter(counts);
    counts.sort_by_key(|(_, count)| Reverse(*count));
    let worst = counts.iter().take(NAMED_NAMESPACES);
    let worst = Vec::from_iter(worst.map(|(namespace, count)| format!("{namespace} ({count})")));
    (worst.len() > 1 && report.group_by != Some(GroupBy::Namespace))
        .then(|| format!("Worst namespaces: {}.", worst.join(", ")))
}
