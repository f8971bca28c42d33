//! JUnit XML, for a CI server's page of test results.

use std::io::{self, Write};

use flotilla_text::printable;
use jiff::Timestamp;
use quick_xml::{
    Writer,
    events::{BytesDecl, BytesText, Event},
};

/// Cases that belong together, such as those of one policy.
#[derive(Default)]
pub struct Suite {
    /// It is also the `classname` of each case.
    pub name: String,
    /// Names and values that describe the suite. An empty value is left out.
    pub properties: Vec<(&'static str, String)>,
    /// The suite's cases.
    pub cases: Vec<Case>,
}

/// One test case.
pub struct Case {
    /// Viewers merge cases of one name, and follow a name from run to run.
    pub name: String,
    /// The file that the case is about.
    pub file: Option<String>,
    /// `None` if the case passed.
    pub problem: Option<Problem>,
}

/// Why a case did not pass.
pub struct Problem {
    /// What the problem does to the case.
    pub outcome: Outcome,
    /// One line.
    pub message: String,
    /// The lines that a viewer shows below the message.
    pub detail: Vec<String>,
}

/// How a case that did not pass has ended.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Outcome {
    /// It was checked, and fails the gate.
    Failure,
    /// It could not be checked.
    Error,
    /// It fails no gate.
    Skipped,
}

impl Case {
    /// A case that passed.
    pub fn passed(name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            file: None,
            problem: None,
        }
    }
}

/// Writes the suites of one run of `tool`.
pub fn write(
    out: &mut impl Write,
    tool: &str,
    time: Timestamp,
    suites: &[Suite],
) -> io::Result<()> {
    // JUnit's schema allows no time zone.
    let time = time.strftime("%Y-%m-%dT%H:%M:%S").to_string();
    let mut xml = Writer::new_with_indent(&mut *out, ' ', 2);
    xml.write_event(Event::Decl(BytesDecl::new("1.0", Some("UTF-8"), None)))?;
    let cases = suites.iter().flat_map(|suite| &suite.cases);
    write_group(&mut xml, "testsuites", [tool, &time], cases, |xml| {
        suites.iter().try_for_each(|suite| {
            let (name, cases) = (&*suite.name, suite.cases.iter());
            write_group(xml, "testsuite", [name, &time], cases.clone(), |xml| {
                write_properties(xml, &suite.properties)?;
                cases.clone().try_for_each(|it| write_case(xml, name, it))
            })
        })
    })?;
    writeln!(out)
}

fn write_group<'a, W: Write>(
    xml: &mut Writer<W>,
    element: &str,
    [name, time]: [&str; 2],
    cases: impl Iterator<Item = &'a Case> + Clone,
    content: impl FnOnce(&mut Writer<W>) -> io::Result<()>,
) -> io::Result<()> {
    let with = |outcome: Outcome| {
        let problems = cases.clone().flat_map(|case| &case.problem);
        let problems = problems.filter(|problem| problem.outcome == outcome);
        problems.count().to_string()
    };
    xml.create_element(element)
        .with_attributes([
            ("name", &*printable(name)),
            ("tests", &cases.clone().count().to_string()),
            ("failures", &with(Outcome::Failure)),
            ("errors", &with(Outcome::Error)),
            ("skipped", &with(Outcome::Skipped)),
            ("timestamp", time),
        ])
        .write_inner_content(content)
        .map(drop)
}

fn write_properties<W: Write>(xml: &mut Writer<W>, all: &[(&str, String)]) -> io::Result<()> {
    let given = Vec::from_iter(all.iter().filter(|(_, value)| !value.is_empty()));
    if given.is_empty() {
        return Ok(());
    }
    let properties = xml.create_element("properties").write_inner_content(|xml| {
        given.iter().try_for_each(|(name, value)| {
            xml.create_element("property")
                .with_attributes([("name", *name), ("value", &*printable(value))])
                .write_empty()
                .map(drop)
        })
    });
    properties.map(drop)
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
    let Some(problem) = &case.problem else {
        return element.write_empty().map(drop);
    };
    let name = match problem.outcome {
        Outcome::Failure => "failure",
        Outcome::Error => "error",
        Outcome::Skipped => "skipped",
    };
    let detail = Vec::from_iter(problem.detail.iter().map(|line| printable(line))).join("\n");
    let element = element.write_inner_content(|xml| {
        xml.create_element(name)
            .with_attribute(("message", &*printable(&problem.message)))
            .write_text_content(BytesText::new(&detail))
            .map(drop)
    });
    element.map(drop)
}
