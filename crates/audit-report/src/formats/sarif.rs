//! The report as SARIF, for code scanning.

use std::{
    collections::HashMap,
    io::{self, Write},
};

use audit_core::{Gap, Violation};
use flotilla_policy::ExceptionRef;
use report_formats::sarif::{self, Finding, Level, Location, Rule, Run, Suppression};
use serde_json::{Map, Value, json};

use crate::{
    cells::{line, object_via, rendered_from},
    comparison::State,
    gate::Action,
    identity::Identity,
    numbering::Numbering,
    report::Report,
    sentences,
};

/// The violations that one result stands for. They differ only in their chart or overlay.
pub struct Alert<'a> {
    violations: Vec<&'a Violation>,
    /// Whether any of them is new. It is `None` without a baseline.
    is_new: Option<bool>,
    exception: Option<&'a ExceptionRef>,
}

/// Joins what several charts or overlays have from one line, as one edit fixes it for all.
pub fn alerts(report: &Report) -> Vec<Alert<'_>> {
    let found = report.found().map(|(it, state)| (it, state, None));
    let excepted = report.excepted_with_states();
    let excepted = excepted.map(|(it, state)| (&it.violation, state, Some(&*it.exception)));
    let (mut faults, mut repeats) = (Numbering::new(), HashMap::<_, usize>::new());
    let (mut numbers, mut alerts) = (Numbering::new(), Vec::<Alert>::new());
    for (violation, state, exception) in found.chain(excepted) {
        let fault = faults.number((
            Identity::of(violation),
            (violation.object.name(), &violation.message),
            (&violation.enforcement, violation.is_error),
            line(violation),
            exception.map(|it| &it.name),
        ));
        // A violation that one object has twice stays two results.
        let repeat = repeats
            .entry((fault, rendered_from(violation)))
            .or_default();
        *repeat += 1;
        let is_new = state.map(|state| state == State::New);
        match alerts.get_mut(numbers.number((fault, *repeat))) {
            Some(alert) => {
                alert.violations.push(violation);
                alert.is_new = alert.is_new.max(is_new);
            }
            None => alerts.push(Alert {
                violations: vec![violation],
                is_new,
                exception,
            }),
        }
    }
    alerts
}

pub fn write(out: &mut impl Write, report: &Report) -> io::Result<()> {
    let coverage = &report.coverage;
    let rules = report.constraints().map(|(id, _)| {
        let about = report.about(id).clone();
        Rule {
            id: id.to_string(),
            name: id.name.clone(),
            title: match about.title.is_empty() {
                true => format!("Violates the constraint {id}"),
                false => about.title,
            },
            description: about.description,
            remediation: about.remediation,
            severity: about.rating.severity,
            category: about.rating.category,
        }
    });
    let not_audited = coverage.not_audited.iter();
    let not_audited = not_audited.map(|it| (Some("NotAudited"), format!("Not audited: {it}")));
    let warnings = coverage.warnings.iter().map(|it| (None, it.to_string()));
    let files = coverage.files.sentences().into_iter().map(|it| (None, it));
    let mut properties = Map::from_iter([
        ("subject".to_owned(), json!(report.subject)),
        ("filters".to_owned(), json!(report.filters)),
        ("summary".to_owned(), json!(sentences::totals(report))),
    ]);
    // Code scanning opens an alert for every result, so what is gone is only counted.
    if report.baseline().is_some() {
        let states = [State::New, State::Unchanged, State::Fixed, State::Unchecked];
        let counts = states.map(|state| (state.name(), report.in_state(state).count()));
        properties.insert("baseline".to_owned(), Value::from_iter(counts));
    }
    let run = Run {
        tool: "audit-manager",
        time: report.time,
        exit_code: report.exit_code(),
        rules: rules.collect(),
        findings: alerts(report).iter().map(finding).collect(),
        gaps: coverage.gaps.iter().map(gap).collect(),
        warnings: not_audited.chain(warnings).chain(files).collect(),
        properties,
    };
    sarif::write(out, run).map(drop)
}

fn finding(alert: &Alert) -> Finding {
    let violation = alert.violations[0];
    let object = &violation.object;
    let location = match violation.origin().filter(|origin| origin.is_on_disk()) {
        Some(origin) => Location::File(origin.file.to_string(), origin.line),
        None => Location::Other([object.namespace(), &object.gvk.kind, object.name()].join("/")),
    };
    let level = match Action::of(&violation.enforcement) {
        Action::Deny => Level::Error,
        Action::Warn => Level::Warning,
        Action::Audit | Action::Dryrun => Level::Note,
    };
    let (mark, properties) = match violation.is_error {
        true => ("policy error: ", json!({"policyError": true})),
        false => ("", Value::Null),
    };
    let identity = Identity::of(violation);
    Finding {
        rule: violation.policy.to_string(),
        level,
        message: format!(
            "{}: {mark}{}",
            object_via(&alert.violations),
            violation.message
        ),
        location,
        resource: Some([object.name().to_owned(), object.to_string()]),
        identity: json!([identity.policy, identity.object, identity.message]).to_string(),
        is_new: alert.is_new,
        suppression: alert.exception.map(|exception| Suppression {
            justification: exception.reason.clone(),
            properties: json!({"exception": exception}),
        }),
        properties,
    }
}

fn gap(gap: &Gap) -> sarif::Gap {
    let place = gap.source.as_ref().unwrap_or(&gap.subject);
    let line = place.rsplit_once(':');
    let line =
        line.and_then(|(file, line)| Some(Location::File(file.to_owned(), line.parse().ok()?)));
    sarif::Gap {
        reason: format!("{:?}", gap.reason),
        message: format!("The audit is incomplete: {gap}"),
        location: line.unwrap_or_else(|| Location::Other(place.clone())),
    }
}
