//! A result for each finding, for code scanning.

use std::{
    collections::BTreeMap,
    io::{self, Write},
};

use flotilla_text::one_line;
use report_formats::sarif::{self, Finding, Gap, Level, Location, Rule, Run, Suppression};
use serde_json::{Map, json};

use super::{TOOL, acceptance_json, in_repository, scan_name, scan_type};
use crate::{
    commands::{options::ReportOptions, report::Report, warn},
    findings::Severity,
};

pub fn write(report: &Report, options: &ReportOptions, out: &mut impl Write) -> io::Result<()> {
    let (mut rules, mut findings) = (BTreeMap::new(), Vec::new());
    // Known findings are written too, since code scanning closes the alert of one that is absent.
    for entry in &report.entries {
        let (it, fingerprint) = report.describe(entry)?;
        let (severity, level) = match it.severity {
            Severity::Informational => (report_formats::Severity::Info, Level::Note),
            Severity::Low => (report_formats::Severity::Low, Level::Note),
            Severity::Medium => (report_formats::Severity::Medium, Level::Warning),
            Severity::High => (report_formats::Severity::High, Level::Error),
        };
        let id = one_line(&format!("{}/{}", scan_type(entry), it.rule), 250);
        let rule = rules.entry(id.clone()).or_insert_with(|| Rule {
            id: id.clone(),
            name: it.rule.clone(),
            title: one_line(&it.name, 250),
            description: one_line(&it.description, 1000),
            category: it.category.clone(),
            ..Rule::default()
        });
        rule.severity = rule.severity.max(Some(severity));
        let place =
            (!it.location.is_empty()).then(|| format!(" at {}", one_line(&it.location, 500)));
        findings.push(Finding {
            rule: id,
            level,
            message: one_line(&it.name, 500)
                + &place.unwrap_or_default()
                + &format!(" (fingerprint {fingerprint})"),
            location: match it.file {
                Some((file, line)) => {
                    Location::File(in_repository(&file, options), line.unwrap_or(1) as usize)
                }
                None => Location::Other(one_line(&it.location, 500)),
            },
            resource: None,
            is_new: report.comparison.as_ref().map(|_| entry.is_worse()),
            suppression: entry.accepted_by().map(|acceptance| Suppression {
                justification: acceptance.reason.clone(),
                properties: acceptance_json(acceptance),
            }),
            properties: json!({"fingerprint": fingerprint, "scan": scan_name(entry)}),
            identity: fingerprint,
        });
    }
    let gaps = report.gaps.iter().map(|gap| Gap {
        reason: "ScanIncomplete".to_owned(),
        message: gap.message.clone(),
        location: Location::Other(gap.scan_type.clone()),
    });
    let run = Run {
        tool: TOOL,
        time: report.time,
        exit_code: report.exit_code(),
        rules: rules.into_values().collect(),
        findings,
        gaps: gaps.collect(),
        warnings: Vec::new(),
        properties: Map::new(),
    };
    if let left_out @ 1.. = sarif::write(out, run)? {
        warn(&format!(
            "SARIF leaves out the {left_out} least important findings, as code scanning takes at most {}",
            sarif::MOST_RESULTS
        ));
    }
    Ok(())
}
