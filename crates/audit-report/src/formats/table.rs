//! The report for people.

use std::{
    cmp::Reverse,
    collections::BTreeMap,
    io::{self, Write},
};

use crate::{
    report::{Report, State, label, place},
    text::printable,
};

const NAMED_NAMESPACES: usize = 5;

pub fn write(out: &mut impl Write, report: &Report) -> io::Result<()> {
    let shown = report
        .all()
        .filter(|(_, state)| !matches!(state, Some(State::Unchanged | State::Unchecked)));
    let rows = shown.map(|(violation, state)| {
        [
            state.map_or("", State::name),
            &label(violation),
            &violation.policy.to_string(),
            &violation.object.to_string(),
            &place(violation),
            &violation.message,
        ]
        .map(|cell| printable(cell).into_owned())
    });
    let rows: Vec<_> = rows.collect();
    if !rows.is_empty() {
        let header = ["STATE", "ACTION", "CONSTRAINT", "OBJECT", "FILE", "MESSAGE"];
        write_columns(out, header.map(str::to_owned), &rows)?;
        writeln!(out)?;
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

/// Leaves out a column that is empty throughout, and never pads the last.
fn write_columns<const N: usize>(
    out: &mut impl Write,
    header: [String; N],
    rows: &[[String; N]],
) -> io::Result<()> {
    let widths: [usize; N] = std::array::from_fn(|column| {
        rows.iter()
            .map(|row| row[column].chars().count())
            .max()
            .unwrap_or(0)
    });
    for row in [&header].into_iter().chain(rows) {
        for column in (0..N - 1).filter(|column| widths[*column] > 0) {
            // No real name is this long, and `format` refuses widths over 65,535.
            write!(
                out,
                "{:width$}  ",
                row[column],
                width = widths[column].max(header[column].len()).min(200)
            )?;
        }
        writeln!(out, "{}", row[N - 1])?;
    }
    Ok(())
}
