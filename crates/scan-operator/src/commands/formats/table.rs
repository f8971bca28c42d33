//! The table for a terminal or a CI log.

use std::{
    cmp::Reverse,
    io::{self, Write},
};

use flotilla_text::{one_line, printable};

use super::{acceptance_text, scan_name, upper};
use crate::commands::{
    options::ReportOptions,
    report::{Change, Entry, Report},
};

/// The entries that have one word in the column CHANGE.
type Group<'a> = (&'static str, Vec<&'a Entry<'a>>);

pub fn write(report: &Report, options: &ReportOptions, out: &mut impl Write) -> io::Result<()> {
    let open = || report.entries.iter().filter(|it| !it.mark.is_accepted);
    let with = |change| Vec::from_iter(open().filter(|it| it.change() == change));
    let mut groups: Vec<Group> = Vec::new();
    let mut summary = match &report.comparison {
        None => {
            groups.push(("", open().collect()));
            findings(open().count())
        }
        Some(comparison) => {
            let (new, changed) = (with(Change::New), with(Change::Changed));
            let mut summary = match changed.len() {
                0 => String::new(),
                count => format!("{count} changed in severity\n"),
            };
            let counts = format!("{} new and {} fixed", new.len(), comparison.fixed.len());
            summary += &match comparison.since.as_slice() {
                [] => format!("{} new, with no earlier run", new.len()),
                [since] => format!("{counts} since {}", printable(since)),
                _ => format!("{counts} since the previous runs"),
            };
            groups.extend([("new", new), ("changed", changed)]);
            groups.extend((options.diff).then(|| ("fixed", comparison.fixed.iter().collect())));
            summary
        }
    };
    let mut sections = vec![table(report, groups)?];
    let mut notes = String::new();
    for acceptance in report.acceptances {
        let is_covered = |entry: &&Entry| {
            entry
                .covered_by
                .is_some_and(|it| it.name == acceptance.name)
        };
        let covered = Vec::from_iter(report.entries.iter().filter(is_covered));
        match (covered.first(), acceptance.expires) {
            (Some(first), _) if first.mark.is_accepted => {
                sections.push(
                    acceptance_text(acceptance) + "\n" + &table(report, vec![("", covered)])?,
                );
            }
            (Some(_), Some(time)) => {
                let (name, count) = (&acceptance.name, findings(covered.len()));
                notes += &format!(
                    "AcceptedFinding {name} expired at {time}, which brought back {count}\n"
                );
            }
            _ => {}
        }
    }
    if let accepted @ 1.. = report.entries.len() - open().count() {
        summary += &format!("; {accepted} accepted");
    }
    if let Some(threshold) = report.threshold {
        summary += &format!(
            "; {} at or above --fail-on {}",
            report.failing(),
            threshold.name()
        );
    }
    if !report.gaps.is_empty() {
        summary += "; the report is incomplete";
    }
    let gap = if sections.len() > 1 { "\n" } else { "" };
    sections.retain(|section| !section.is_empty());
    writeln!(out, "{}{gap}{notes}{summary}", sections.join("\n"))
}

fn findings(count: usize) -> String {
    format!("{count} finding{}", if count == 1 { "" } else { "s" })
}

/// Lists each group's findings, the most severe first.
fn table(report: &Report, groups: Vec<Group>) -> io::Result<String> {
    // Whoever fails a gate needs the fingerprint, to accept the finding.
    let (has_groups, has_gate) = (groups.len() > 1, report.threshold.is_some());
    let shown = [
        has_groups,
        true,
        report.scans.len() > 1,
        true,
        true,
        has_gate,
        true,
    ];
    let row = |cells: [String; 7]| {
        Vec::from_iter(
            (cells.into_iter().zip(shown)).filter_map(|(cell, is_shown)| is_shown.then_some(cell)),
        )
    };
    let headings = [
        "CHANGE",
        "SEVERITY",
        "SCAN",
        "CATEGORY",
        "LOCATION",
        "FINGERPRINT",
        "NAME",
    ];
    let mut rows = vec![row(headings.map(str::to_owned))];
    for (change, mut entries) in groups {
        entries.sort_by_key(|entry| Reverse(entry.mark.severity));
        for entry in entries {
            let (it, fingerprint) = report.describe(entry)?;
            let severity = match entry.earlier.filter(|earlier| *earlier != it.severity) {
                Some(earlier) => format!("{}->{}", upper(earlier), upper(it.severity)),
                None => upper(it.severity),
            };
            let [category, location, name] =
                [it.category, it.location, it.name].map(|it| one_line(&it, 100));
            let (change, scan) = (change.to_owned(), scan_name(entry));
            rows.push(row([
                change,
                severity,
                scan,
                category,
                location,
                fingerprint,
                name,
            ]));
        }
    }
    Ok(match rows.len() {
        1 => String::new(),
        _ => flotilla_text::table(rows),
    })
}
