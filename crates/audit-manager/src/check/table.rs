//! The report for people.

use std::{
    collections::BTreeMap,
    io::{self, Write},
};

use policy_engine::Enforcement;

use super::Report;
use crate::{
    coverage::Coverage,
    text::{count, printable},
};

/// How many of a gap's constraints are named before the rest are counted.
const NAMED_CONSTRAINTS: usize = 3;

pub fn write(out: &mut impl Write, report: &Report) -> io::Result<()> {
    let rows = report.violations().map(|(row, constraint, enforcement)| {
        let file = row
            .origin
            .as_ref()
            .map(ToString::to_string)
            .unwrap_or_default();
        [
            action(enforcement),
            constraint.to_string(),
            row.object.to_string(),
            file,
            row.message.clone(),
        ]
        .map(|cell| printable(&cell).into_owned())
    });
    let rows: Vec<_> = rows.collect();
    if !rows.is_empty() {
        write_columns(
            out,
            ["ACTION", "CONSTRAINT", "OBJECT", "FILE", "MESSAGE"].map(str::to_owned),
            &rows,
        )?;
        writeln!(out)?;
    }
    writeln!(out, "{}", summary(report))
}

pub fn write_problems(out: &mut impl Write, coverage: &Coverage) -> io::Result<()> {
    for warning in &coverage.warnings {
        writeln!(out, "warning: {}", printable(&warning.to_string()))?;
    }
    for gap in &coverage.gaps {
        writeln!(out, "not covered: {}", printable(&gap.to_string()))?;
        let mut names: Vec<_> = gap
            .constraints
            .iter()
            .take(NAMED_CONSTRAINTS)
            .map(ToString::to_string)
            .collect();
        if gap.constraints.len() > NAMED_CONSTRAINTS {
            names.push(format!(
                "and {} more",
                gap.constraints.len() - NAMED_CONSTRAINTS
            ));
        }
        if !names.is_empty() && names[0] != gap.subject {
            writeln!(out, "  affects {}", printable(&names.join(", ")))?;
        }
    }
    Ok(())
}

fn action(enforcement: &Enforcement) -> String {
    if enforcement.scoped_actions.is_empty() {
        enforcement.action.clone()
    } else {
        enforcement.scoped_actions.join(",")
    }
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

fn summary(report: &Report) -> String {
    let mut by_action: BTreeMap<String, usize> = BTreeMap::new();
    report
        .violations()
        .for_each(|(.., enforcement)| *by_action.entry(action(enforcement)).or_default() += 1);
    let by_action: Vec<_> = by_action
        .iter()
        .map(|(action, count)| format!("{count} {}", printable(action)))
        .collect();
    let coverage = &report.coverage;
    let mut line = count(report.rows.len(), "violation");
    if !by_action.is_empty() {
        line += &format!(" ({})", by_action.join(", "));
    }
    line += &format!(
        " in {}, against {}",
        count(coverage.object_count(), "object"),
        count(coverage.evaluated.len(), "constraint")
    );
    if coverage.excluded > 0 {
        line += &format!("; the Config excludes {} more", coverage.excluded);
    }
    match coverage.gaps.len() {
        0 => format!("{line}."),
        gaps => format!("INCOMPLETE, with {}: at least {line}.", count(gaps, "gap")),
    }
}
