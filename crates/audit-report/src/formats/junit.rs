//! The report as JUnit XML: a suite for each constraint, and one for the coverage.

use std::{
    collections::BTreeMap,
    io::{self, Write},
};

use audit_core::{Covered, Violation};
use report_formats::junit::{self, Case, Outcome, Problem, Suite};

use crate::{
    gaps::GapIndex,
    report::{Report, State, fails, label, place},
    text::count,
};

pub fn write(out: &mut impl Write, report: &Report) -> io::Result<()> {
    let suites = suites(report).into_iter().map(|(name, cases)| Suite {
        name,
        cases,
        ..Suite::default()
    });
    junit::write(
        out,
        "audit-manager",
        jiff::Timestamp::now(),
        &Vec::from_iter(suites),
    )
}

fn suites(report: &Report) -> BTreeMap<String, Vec<Case>> {
    let mut suites: BTreeMap<String, Vec<Case>> = BTreeMap::new();
    for (violation, state) in report.all() {
        suites
            .entry(violation.policy.to_string())
            .or_default()
            .push(case_of(violation, state));
    }
    for covered in &report.excepted {
        let suite = suites.entry(covered.violation.policy.to_string());
        suite.or_default().push(excepted_case(covered));
    }
    let gaps = GapIndex::of(&report.coverage);
    for (id, evaluated) in report.constraints() {
        suites.entry(id.to_string()).or_insert_with(|| {
            vec![Case {
                problem: (!gaps.vouches_for(id)).then(|| Problem {
                    outcome: Outcome::Skipped,
                    message: "the audit is incomplete".to_owned(),
                    detail: vec![format!(
                        "{} evaluated; see the suite coverage",
                        count(evaluated, "object")
                    )],
                }),
                ..Case::passed("no violation".to_owned())
            }]
        });
    }
    for policy in &report.coverage.not_audited {
        let cases = suites.entry(policy.constraint.to_string()).or_default();
        cases.push(Case {
            problem: Some(Problem {
                outcome: Outcome::Skipped,
                message: format!("not audited: {}", policy.reason),
                detail: vec![policy.to_string()],
            }),
            ..Case::passed("not audited".to_owned())
        });
    }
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
    suites.insert("coverage".to_owned(), gaps.chain(complete).collect());
    suites
}

fn case_of(violation: &Violation, state: Option<State>) -> Case {
    let problem = |outcome, prefix: &str| Problem {
        outcome,
        message: format!("{prefix}: {}", violation.message),
        detail: vec![
            format!("{} {}", violation.object, place(violation))
                .trim_end()
                .to_owned(),
        ],
    };
    let origin = violation.origin().filter(|origin| origin.is_on_disk());
    Case {
        // Viewers merge cases of one name, and follow a name from run to run.
        name: format!("{}: {}", violation.object, violation.message),
        file: origin.map(|origin| origin.file.to_string()),
        problem: match state {
            Some(State::Fixed) => None,
            Some(state @ (State::Unchanged | State::Unchecked)) => {
                Some(problem(Outcome::Skipped, state.name()))
            }
            _ if fails(violation, state) => Some(problem(Outcome::Failure, &label(violation))),
            _ => Some(problem(Outcome::Skipped, &label(violation))),
        },
    }
}

fn excepted_case(
    Covered {
        violation,
        exception,
    }: &Covered,
) -> Case {
    let mut case = case_of(violation, None);
    case.problem = case.problem.map(|problem| Problem {
        outcome: Outcome::Skipped,
        message: format!("excepted by {exception}"),
        ..problem
    });
    case
}
