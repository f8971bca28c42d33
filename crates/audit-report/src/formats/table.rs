//! The report for people.

use std::{
    borrow::Cow,
    cmp::Reverse,
    collections::BTreeMap,
    io::{self, Write},
};

use flotilla_policy::Severity;
use flotilla_text::{printable, table};

use crate::report::{Report, State, label, place};

const NAMED_NAMESPACES: usize = 5;

pub fn write(out: &mut impl Write, report: &Report) -> io::Result<()> {
    let shown = report
        .all()
        .filter(|(_, state)| !matches!(state, Some(State::Unchanged | State::Unchecked)));
    let rows = shown.map(|(violation, state)| {
        [
            Cow::from(state.map_or("", State::name)),
            label(violation).into(),
            report
                .rating(&violation.policy)
                .severity
                .map_or("", Severity::name)
                .into(),
            violation.policy.to_string().into(),
            violation.object.to_string().into(),
            place(violation).into(),
            violation.message.as_str().into(),
        ]
    });
    let rows: Vec<_> = rows.collect();
    if !rows.is_empty() {
        let header = [
            "STATE",
            "ACTION",
            "SEVERITY",
            "CONSTRAINT",
            "OBJECT",
            "FILE",
            "MESSAGE",
        ]
        .map(Cow::from);
        // A column that is empty throughout is left out.
        let is_used = |column: &usize| rows.iter().any(|row| !row[*column].is_empty());
        let last = header.len() - 1;
        let columns = Vec::from_iter((0..last).filter(is_used).chain([last]));
        let rows = [&header].into_iter().chain(&rows);
        let cells = rows.map(|row| columns.iter().map(move |column| &row[*column]));
        out.write_all(table(cells).as_bytes())?;
        writeln!(out)?;
    }
    for policy in &report.coverage.not_audited {
        writeln!(out, "Not audited: {}.", printable(&policy.to_string()))?;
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
