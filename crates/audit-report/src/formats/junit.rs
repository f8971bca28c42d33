//! The report as JUnit XML: a suite for each constraint, and one for the coverage.

use std::{
    collections::BTreeMap,
    io::{self, Write},
};

use audit_core::{Covered, Violation};
use flotilla_text::printable;
use quick_xml::{
    Writer,
    events::{BytesDecl, BytesText, Event},
};

use crate::{
    gaps::GapIndex,
    report::{Report, State, fails, label, place},
    text::count,
};

struct Case {
    name: String,
    file: Option<String>,
    /// `None` if it passed.
    problem: Option<Problem>,
}

struct Problem {
    /// `failure`, `error` or `skipped`.
    element: &'static str,
    message: String,
    detail: String,
}

pub fn write(out: &mut impl Write, report: &Report) -> io::Result<()> {
    let suites = suites(report);
    let mut xml = Writer::new_with_indent(&mut *out, ' ', 2);
    xml.write_event(Event::Decl(BytesDecl::new("1.0", Some("UTF-8"), None)))?;
    write_group(
        &mut xml,
        "testsuites",
        "audit-manager",
        suites.values().flatten(),
        |xml| {
            suites.iter().try_for_each(|(suite, cases)| {
                write_group(xml, "testsuite", suite, cases.iter(), |xml| {
                    cases
                        .iter()
                        .try_for_each(|case| write_case(xml, suite, case))
                })
            })
        },
    )?;
    writeln!(out)
}

fn suites(report: &Report) -> BTreeMap<String, Vec<Case>> {
    let passed = |name| Case {
        name,
        file: None,
        problem: None,
    };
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
                    element: "skipped",
                    message: "the audit is incomplete".to_owned(),
                    detail: format!(
                        "{} evaluated; see the suite coverage",
                        count(evaluated, "object")
                    ),
                }),
                ..passed("no violation".to_owned())
            }]
        });
    }
    for policy in &report.coverage.not_audited {
        let cases = suites.entry(policy.constraint.to_string()).or_default();
        cases.push(Case {
            problem: Some(Problem {
                element: "skipped",
                message: format!("not audited: {}", policy.reason),
                detail: policy.to_string(),
            }),
            ..passed("not audited".to_owned())
        });
    }
    let gaps = report.coverage.gaps.iter().map(|gap| Case {
        problem: Some(Problem {
            element: "error",
            message: format!("the audit is incomplete: {}", gap.message),
            detail: gap.to_string(),
        }),
        ..passed(format!("{:?} {}", gap.reason, gap.subject))
    });
    let complete = report
        .coverage
        .is_complete()
        .then(|| passed("complete".to_owned()));
    suites.insert("coverage".to_owned(), gaps.chain(complete).collect());
    suites
}

fn case_of(violation: &Violation, state: Option<State>) -> Case {
    let problem = |element, prefix: &str| Problem {
        element,
        message: format!("{prefix}: {}", violation.message),
        detail: format!("{} {}", violation.object, place(violation))
            .trim_end()
            .to_owned(),
    };
    let origin = violation
        .object
        .origin()
        .filter(|origin| origin.is_on_disk());
    Case {
        // Viewers merge cases of one name, and follow a name from run to run.
        name: format!("{}: {}", violation.object, violation.message),
        file: origin.map(|origin| origin.file.to_string()),
        problem: match state {
            Some(State::Fixed) => None,
            Some(state @ (State::Unchanged | State::Unchecked)) => {
                Some(problem("skipped", state.name()))
            }
            _ if fails(violation, state) => Some(problem("failure", &label(violation))),
            _ => Some(problem("skipped", &label(violation))),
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
        element: "skipped",
        message: format!("excepted by {exception}"),
        ..problem
    });
    case
}

fn write_group<'a, W: Write>(
    xml: &mut Writer<W>,
    element: &str,
    name: &str,
    cases: impl Iterator<Item = &'a Case> + Clone,
    content: impl FnOnce(&mut Writer<W>) -> io::Result<()>,
) -> io::Result<()> {
    let with = |element: &str| {
        let problems = cases.clone().flat_map(|case| &case.problem);
        problems
            .filter(|problem| problem.element == element)
            .count()
            .to_string()
    };
    xml.create_element(element)
        .with_attributes([
            ("name", &*printable(name)),
            ("tests", &cases.clone().count().to_string()),
            ("failures", &with("failure")),
            ("errors", &with("error")),
            ("skipped", &with("skipped")),
        ])
        .write_inner_content(content)
        .map(drop)
}

fn write_case<W: Write>(xml: &mut Writer<W>, suite: &str, case: &Case) -> io::Result<()> {
    let file = case.file.as_deref().map(printable);
    let element = xml
        .create_element("testcase")
        .with_attributes([
            ("classname", &*printable(suite)),
            ("name", &*printable(&case.name)),
        ])
        .with_attributes(file.as_deref().map(|file| ("file", file)));
    match &case.problem {
        None => element.write_empty(),
        Some(problem) => element.write_inner_content(|xml| {
            xml.create_element(problem.element)
                .with_attribute(("message", &*printable(&problem.message)))
                .write_text_content(BytesText::new(&printable(&problem.detail)))
                .map(drop)
        }),
    }
    .map(drop)
}
