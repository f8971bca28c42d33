//! The report for a spreadsheet.

use std::{
    io::{self, Write},
    sync::LazyLock,
};

use csv::{QuoteStyle, Terminator, WriterBuilder};
use flotilla_policy::Severity;
use flotilla_text::printable;
use regex::Regex;

use crate::report::{Report, State, place};

const HEADER: [&str; 15] = [
    "state",
    "action",
    "constraint",
    "apiVersion",
    "kind",
    "namespace",
    "name",
    "owner",
    "file",
    "message",
    "policyError",
    "severity",
    "category",
    "exception",
    "reason",
];

pub fn write(out: &mut impl Write, report: &Report) -> io::Result<()> {
    let mut csv = WriterBuilder::new()
        .quote_style(QuoteStyle::Always)
        .terminator(Terminator::CRLF)
        .from_writer(Vec::new());
    let mut record = |cells: [&str; HEADER.len()]| csv.write_record(cells.map(as_text));
    record(HEADER)?;
    // First, so that nobody has to scroll to learn that the rest is not everything.
    let mut note = |state: &str, constraints: &str, message: &str| {
        let mut cells = [""; HEADER.len()];
        (cells[0], cells[2], cells[9]) = (state, constraints, message);
        record(cells)
    };
    for gap in &report.coverage.gaps {
        let constraints = Vec::from_iter(gap.constraints.iter().map(ToString::to_string)).join(" ");
        note("incomplete", &constraints, &gap.to_string())?;
    }
    for policy in &report.coverage.not_audited {
        note(
            "not audited",
            &policy.constraint.to_string(),
            &policy.reason,
        )?;
    }
    let found = report
        .all()
        .map(|(violation, state)| (violation, state.map_or("violation", State::name), None));
    let excepted = report.excepted.iter();
    let excepted = excepted.map(|it| (&it.violation, "excepted", Some(&it.exception)));
    for (violation, state, exception) in found.chain(excepted) {
        let (object, rating) = (&violation.object, report.rating(&violation.policy));
        let owner = object
            .owner()
            .map(|owner| format!("{}/{}", owner.kind, owner.name));
        record([
            state,
            &violation.enforcement.to_string(),
            &violation.policy.to_string(),
            &object.gvk.api_version(),
            &object.gvk.kind,
            object.namespace(),
            object.name(),
            &owner.unwrap_or_default(),
            &place(violation),
            &violation.message,
            if violation.is_error { "yes" } else { "" },
            rating.severity.map_or("", Severity::name),
            &rating.category,
            exception.map_or("", |it| &it.name),
            exception.map_or("", |it| &it.reason),
        ])?;
    }
    let bytes = csv.into_inner().map_err(|error| error.into_error())?;
    if !bytes.is_ascii() {
        // Without the mark, Excel reads the file in the machine's code page.
        out.write_all("\u{feff}".as_bytes())?;
    }
    out.write_all(&bytes)
}

/// Puts an apostrophe before what a spreadsheet would run, or turn into a number or a date.
fn as_text(cell: &str) -> String {
    // Where lists are written with semicolons, a spreadsheet starts a cell after each.
    static FORMULA: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#"(^|;)([\s"]*[=+\-@＝＋－＠])"#).expect("it is valid"));
    static VALUE: LazyLock<Regex> = LazyLock::new(|| {
        let month = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)";
        Regex::new(&format!(
            r"(?i-u)^ *(true|false|({month}[- ]?)?[0-9][0-9e.,:/% +-]*{month}?)$"
        ))
        .expect("it is valid")
    });
    let cell = printable(cell);
    if VALUE.is_match(&cell) {
        format!("'{cell}")
    } else {
        FORMULA.replace_all(&cell, "$1'$2").into_owned()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cell_stays_text() {
        for cell in [
            "=1+1",
            "+1",
            "-1",
            "@SUM(A1)",
            "  =1",
            "＝1",
            "007",
            "1e5",
            "2025-01-31",
            "mar-1",
            "true",
        ] {
            assert_eq!(as_text(cell), format!("'{cell}"));
        }
        for cell in ["", "web-1", "a=b", "3scale", "v1", "one; two"] {
            assert_eq!(as_text(cell), cell);
        }
        assert_eq!(as_text("a;=1"), "a;'=1");
        assert_eq!(as_text("\t=1\r\n=2"), r"\t=1\r\n=2");
    }
}
