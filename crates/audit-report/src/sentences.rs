//! What every format says about a report as a whole. Each count is made here once, so the formats agree.

use std::collections::BTreeMap;

use flotilla_policy::Enforcement;

use crate::{comparison::State, gate::Gate, report::Report, text::count};

/// What was audited and when, what was rendered or skipped, and then the filters and the gate, if any is set.
pub fn heading(report: &Report) -> Vec<String> {
    let mut lines = vec![audited(report)];
    lines.extend(report.coverage.files.sentences());
    lines.extend(choices(report));
    lines
}

pub fn audited(report: &Report) -> String {
    let time = report.time.strftime("%Y-%m-%d %H:%M UTC");
    format!("Audited {} at {time}.", report.subject)
}

/// The filters and the gate, if any is set.
pub fn choices(report: &Report) -> Vec<String> {
    let mut lines = Vec::new();
    if !report.filters.is_empty() {
        let (filters, hidden) = (report.filters.join(" "), count(report.hidden, "violation"));
        lines.push(format!("Filtered by {filters}, which hides {hidden}."));
    }
    if report.gate != Gate::default() {
        lines.push(format!(
            "With --fail-on {}, {}.",
            report.gate,
            failing(report)
        ));
    }
    lines
}

/// `2 violations fail the check`.
pub fn failing(report: &Report) -> String {
    match report.failing() {
        0 => "no violation fails the check".to_owned(),
        1 => "1 violation fails the check".to_owned(),
        many => format!("{} fail the check", count(many, "violation")),
    }
}

/// The totals, in one sentence.
pub fn totals(report: &Report) -> String {
    let mut by_enforcement: BTreeMap<&Enforcement, usize> = BTreeMap::new();
    let mut errors = 0;
    for (violation, _) in report.found() {
        *by_enforcement.entry(&violation.enforcement).or_default() += 1;
        errors += usize::from(violation.is_error);
    }
    // `deny` and a scoped `deny` are written alike, so they are counted together.
    let mut by_action: BTreeMap<String, usize> = BTreeMap::new();
    for (enforcement, count) in by_enforcement {
        *by_action.entry(enforcement.to_string()).or_default() += count;
    }
    let mut line = count(by_action.values().sum::<usize>(), "violation");
    if !by_action.is_empty() {
        let parts = by_action
            .iter()
            .map(|(action, count)| format!("{count} {action}"));
        line += &format!(" ({})", Vec::from_iter(parts).join(", "));
    }
    let mut clauses = vec![format!("{line} in {}", extent(report))];
    if errors > 0 {
        clauses.push(format!("that counts {}", count(errors, "policy error")));
    }
    if !report.excepted.is_empty() {
        let excepted = count(report.excepted.len(), "other violation");
        clauses.push(format!("exceptions cover {excepted}"));
    }
    clauses.extend(omissions(report));
    match (clauses.join("; "), report.coverage.gaps.len()) {
        (line, 0) => format!("{line}."),
        (line, gaps) => format!("INCOMPLETE, with {}: at least {line}.", count(gaps, "gap")),
    }
}

/// `8 objects, against 4 constraints`.
pub fn extent(report: &Report) -> String {
    let objects = count(report.coverage.object_count(), "object");
    let constraints = count(report.coverage.evaluated.len(), "constraint");
    format!("{objects}, against {constraints}")
}

/// A clause for each kind of thing that the audit left out.
pub fn omissions(report: &Report) -> Vec<String> {
    let (coverage, mut clauses) = (&report.coverage, Vec::new());
    if !report.refused.is_empty() {
        let refused = count(report.refused.len(), "other constraint");
        clauses.push(format!("{refused} did not load"));
    }
    if coverage.excluded > 0 {
        let (objects, namespaces) = (
            count(coverage.excluded, "object"),
            &report.excluded_namespaces,
        );
        clauses.push(format!(
            "the Config excludes {objects} in {}",
            namespaces.join(", ")
        ));
    }
    match report.old_replica_sets {
        0 => {}
        1 => clauses.push("1 old ReplicaSet is left out".to_owned()),
        old => clauses.push(format!("{old} old ReplicaSets are left out")),
    }
    match coverage.not_audited.len() {
        0 => {}
        1 => clauses.push("1 policy is not audited".to_owned()),
        policies => clauses.push(format!("{policies} policies are not audited")),
    }
    clauses
}

/// How the report compares with its baseline, if it has one.
pub fn changes(report: &Report) -> Option<String> {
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
