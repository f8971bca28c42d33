//! A suite for each scan type, and a case for each finding.

use std::{
    collections::BTreeMap,
    io::{self, Write},
};

use flotilla_text::one_line;
use report_formats::junit::{self, Case, Outcome, Problem, Suite};

use super::{TOOL, acceptance_text, in_repository, scan_name, scan_type, upper};
use crate::{
    commands::{
        options::ReportOptions,
        report::{Entry, Report},
    },
    findings::Severity,
};

pub fn write(report: &Report, options: &ReportOptions, out: &mut impl Write) -> io::Result<()> {
    // Viewers follow a name from run to run, and each run's Scans have new names.
    let mut cases = BTreeMap::<&str, Vec<Case>>::new();
    for scan in &report.scans {
        cases.entry(&scan.spec.scan_type).or_default();
    }
    for (number, gap) in (1..).zip(&report.gaps) {
        let problem = Problem {
            outcome: Outcome::Error,
            message: gap.message.clone(),
            detail: Vec::new(),
        };
        cases.entry(&gap.scan_type).or_default().push(Case {
            name: format!("incomplete ({number})"),
            file: None,
            problem: Some(problem),
        });
    }
    for entry in &report.entries {
        cases
            .entry(scan_type(entry))
            .or_default()
            .push(case(report, options, entry)?);
    }
    let suites = cases.into_iter().map(|(name, mut cases)| {
        // Some viewers fail a report that has no case.
        cases.extend(cases.is_empty().then(|| Case::passed("no findings")));
        Suite {
            name: name.to_owned(),
            cases,
            ..Suite::default()
        }
    });
    junit::write(out, TOOL, report.time, &Vec::from_iter(suites))
}

fn case(report: &Report, options: &ReportOptions, entry: &Entry) -> io::Result<Case> {
    let (it, fingerprint) = report.describe(entry)?;
    let (name, location) = (one_line(&it.name, 200), one_line(&it.location, 200));
    let found = format!("{}: {name}", upper(it.severity));
    // Without a gate, a page of skipped cases would read as a clean result.
    let threshold = report.threshold.unwrap_or(Severity::Informational);
    let (outcome, message) = match entry.accepted_by() {
        Some(acceptance) => (Outcome::Skipped, acceptance_text(acceptance)),
        None if entry.fails(threshold) => (Outcome::Failure, found),
        None if entry.is_worse() => (Outcome::Skipped, format!("Below --fail-on. {found}")),
        None => (Outcome::Skipped, format!("Not new. {found}")),
    };
    let detail = vec![
        one_line(&it.description, 1000),
        format!("Location: {location}"),
        format!("Category: {}", one_line(&it.category, 200)),
        format!("Scan: {}", scan_name(entry)),
    ];
    Ok(Case {
        name: format!("{name} ({fingerprint})"),
        file: it.file.map(|(file, _)| in_repository(&file, options)),
        problem: Some(Problem {
            outcome,
            message,
            detail,
        }),
    })
}
