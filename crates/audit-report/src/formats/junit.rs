//! The report as JUnit XML: a suite for each constraint, and one for the coverage.

use std::{
    collections::BTreeMap,
    io::{self, Write},
};

use audit_core::{Covered, Violation};
use flotilla_policy::PolicyId;
use report_formats::{
    Severity,
    junit::{self, Case, Outcome, Problem, Suite},
};

use crate::{
    cells::{label, object_via, place},
    comparison::State,
    gaps::GapIndex,
    report::Report,
    sentences,
    text::count,
};

pub fn write(out: &mut impl Write, report: &Report) -> io::Result<()> {
    let policies = cases_by_policy(report).into_iter().map(|(id, cases)| {
        let about = report.about(id).clone();
        let severity = about.rating.severity.map_or("", Severity::name);
        Suite {
            name: id.to_string(),
            properties: vec![
                ("title", about.title),
                ("description", about.description),
                ("remediation", about.remediation),
                ("severity", severity.to_owned()),
                ("category", about.rating.category),
            ],
            cases,
        }
    });
    let suites = Vec::from_iter(policies.chain([coverage(report)]));
    junit::write(out, "audit-manager", report.time, &suites)
}

fn cases_by_policy(report: &Report) -> BTreeMap<&PolicyId, Vec<Case>> {
    let mut suites: BTreeMap<&PolicyId, Vec<Case>> = BTreeMap::new();
    for (violation, state) in report.all() {
        suites
            .entry(&violation.policy)
            .or_default()
            .push(case_of(report, violation, state));
    }
    for covered in &report.excepted {
        let suite = suites.entry(&covered.violation.policy);
        suite.or_default().push(excepted_case(report, covered));
    }
    let clean = match report.filters.is_empty() {
        true => "no violation",
        false => "no violation passes the filters",
    };
    let gaps = GapIndex::of(&report.coverage);
    for (id, evaluated) in report.constraints() {
        suites.entry(id).or_insert_with(|| {
            vec![Case {
                problem: (!gaps.vouches_for(id)).then(|| Problem {
                    outcome: Outcome::Skipped,
                    message: "the audit is incomplete".to_owned(),
                    detail: vec![format!(
                        "{} evaluated; see the suite coverage",
                        count(evaluated, "object")
                    )],
                }),
                ..Case::passed(clean)
            }]
        });
    }
    for policy in &report.coverage.not_audited {
        let cases = suites.entry(&policy.constraint).or_default();
        cases.push(Case {
            problem: Some(Problem {
                outcome: Outcome::Skipped,
                message: format!("not audited: {}", policy.reason),
                detail: vec![policy.to_string()],
            }),
            ..Case::passed("not audited".to_owned())
        });
    }
    suites
}

/// The suite that says what was audited, and what could not be.
fn coverage(report: &Report) -> Suite {
    let gaps = report.coverage.gaps.iter().map(|gap| Case {
        problem: Some(Problem {
            outcome: Outcome::Error,
            message: format!("the audit is incomplete: {}", gap.message),
            detail: vec![gap.to_string()],
        }),
        ..Case::passed(format!("{:?} {}", gap.reason, gap.subject))
    });
    let complete = report
        .coverage
        .is_complete()
        .then(|| Case::passed("complete".to_owned()));
    Suite {
        name: "coverage".to_owned(),
        properties: vec![
            ("subject", report.subject.clone()),
            ("files", report.coverage.files.sentences().join(" ")),
            ("filters", report.filters.join(" ")),
            ("summary", sentences::totals(report)),
        ],
        cases: gaps.chain(complete).collect(),
    }
}

fn case_of(report: &Report, violation: &Violation, state: Option<State>) -> Case {
    // Few viewers show a suite's properties, so each case repeats what helps to fix it.
    let about = report.about(&violation.policy);
    let object = format!("{} {}", violation.object, place(violation));
    let lines = [object.trim_end(), &about.title, &about.remediation];
    let problem = |outcome, prefix: &str| Problem {
        outcome,
        message: format!("{prefix}: {}", violation.message),
        detail: lines
            .into_iter()
            .filter(|it| !it.is_empty())
            .map(str::to_owned)
            .collect(),
    };
    let origin = violation.origin().filter(|origin| origin.is_on_disk());
    Case {
        // Viewers merge cases of one name, and follow a name from run to run.
        name: format!("{}: {}", object_via(&[violation]), violation.message),
        file: origin.map(|origin| origin.file.to_string()),
        problem: match state {
            Some(State::Fixed) => None,
            Some(state @ (State::Unchanged | State::Unchecked)) => {
                Some(problem(Outcome::Skipped, state.name()))
            }
            _ if report.fails(violation, state) => {
                Some(problem(Outcome::Failure, &label(violation)))
            }
            _ => Some(problem(Outcome::Skipped, &label(violation))),
        },
    }
}

fn excepted_case(
    report: &Report,
    Covered {
        violation,
        exception,
    }: &Covered,
) -> Case {
    let mut case = case_of(report, violation, None);
    case.problem = case.problem.map(|problem| Problem {
        outcome: Outcome::Skipped,
        message: format!("excepted by {exception}"),
        ..problem
    });
    case
}
