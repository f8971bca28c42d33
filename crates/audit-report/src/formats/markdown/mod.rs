//! The report as a summary for a pull request.

mod escape;

use std::io::{self, Write};

use audit_core::Violation;
use escape::{code, prose};

use crate::{
    cells::label,
    comparison::State,
    fold::{self, Row},
    formats::overview,
    report::Report,
    sentences,
    text::count,
};

/// GitHub takes a comment of 65,536 characters. The rest is for the last line, and for the
/// user's own.
const MOST_BYTES: usize = 60_000;
/// How many gaps, warnings or groups are listed.
const LISTED_NOTES: usize = 10;
/// The policies share this many rows, so that the first cannot crowd out the others. Rows that fail
/// the check have the first claim.
const LISTED_ROWS: usize = 200;
const LEAST_ROWS_OF_POLICY: usize = 3;

/// Lines, of which none is taken once one did not fit.
#[derive(Default)]
struct Page {
    text: String,
    is_full: bool,
}

impl Page {
    /// Tells whether the line did fit.
    fn add(&mut self, line: &str) -> bool {
        self.is_full |= self.text.len() + line.len() >= MOST_BYTES;
        if !self.is_full {
            self.text.extend([line, "\n"]);
        }
        !self.is_full
    }

    /// Each item starts with a word of ours, so that users' text starts no block.
    fn add_list(&mut self, items: impl ExactSizeIterator<Item = String>) {
        let total = items.len();
        for item in items.take(LISTED_NOTES) {
            self.add(&format!("- {item}"));
        }
        if total > LISTED_NOTES {
            self.add(&format!("- and {} more", total - LISTED_NOTES));
        }
    }
}

pub fn write(out: &mut impl Write, report: &Report) -> io::Result<()> {
    let mut page = Page::default();
    add_summary(&mut page, report);
    let shown = report
        .found()
        .filter(|(_, state)| *state != Some(State::Unchanged));
    let sections = overview::by_policy(report, shown.clone());
    let fails = |row: &Row| report.fails(row.first(), row.state);
    let rows = Vec::from_iter(sections.iter().map(|section| {
        let mut rows = fold::rows(section.iter().copied());
        rows.sort_by_key(|row| !fails(row));
        rows
    }));
    let failing = rows
        .iter()
        .map(|rows| rows.iter().filter(|it| fails(it)).count());
    let mut shares = vec![0; rows.len()];
    deal(&mut shares, &Vec::from_iter(failing));
    deal(&mut shares, &Vec::from_iter(rows.iter().map(Vec::len)));
    let mut listed = 0;
    for ((section, rows), share) in sections.iter().zip(&rows).zip(shares) {
        add_policy(&mut page, report, section);
        let share = share.max(LEAST_ROWS_OF_POLICY);
        for row in rows.iter().take(share) {
            if page.add(&item(report, row)) {
                listed += row.violations.len();
            }
        }
        if rows.len() > share {
            page.add(&format!("- and {} more", rows.len() - share));
        }
    }
    out.write_all(page.text.as_bytes())?;
    match shown.count() - listed {
        0 => Ok(()),
        rest => writeln!(
            out,
            "\nThis summary leaves out {}. `-o html` shows all.",
            count(rest, "violation")
        ),
    }
}

/// Hands out the rows that are left, one to each policy in turn, until each has what it wants.
fn deal(shares: &mut [usize], wanted: &[usize]) {
    for _ in shares.iter().sum::<usize>()..LISTED_ROWS {
        let open = shares
            .iter_mut()
            .zip(wanted)
            .filter(|(has, wants)| **has < **wants);
        match open.map(|(has, _)| has).min_by_key(|has| **has) {
            Some(least) => *least += 1,
            None => return,
        }
    }
}

fn add_summary(page: &mut Page, report: &Report) {
    let verdict = ["passed", "failed", "incomplete"][usize::from(report.exit_code())];
    page.add(&format!("## Policy audit: {verdict}\n"));
    page.add(&format!("{}\n", prose(&sentences::totals(report))));
    let lines = sentences::changes(report)
        .into_iter()
        .chain(sentences::heading(report));
    for line in lines {
        page.add(&format!("- {}", prose(&line)));
    }
    let note = |kind: &str, text: String| format!("**{kind}:** {}", prose(&text));
    let coverage = &report.coverage;
    page.add_list(
        coverage
            .gaps
            .iter()
            .map(|it| note("Not covered", it.to_string())),
    );
    page.add_list(
        coverage
            .not_audited
            .iter()
            .map(|it| note("Not audited", it.to_string())),
    );
    page.add_list(
        coverage
            .warnings
            .iter()
            .map(|it| note("Warning", it.to_string())),
    );
    if let Some(group_by) = &report.group_by {
        let groups = Vec::from_iter(overview::by_group(report, report.found()));
        page.add_list(groups.iter().map(|(name, found)| {
            let extent = fold::extent(found.iter().map(|it| it.0));
            format!("{extent} with {}", code(&group_by.title(name)))
        }));
    }
}

fn add_policy(page: &mut Page, report: &Report, section: &[(&Violation, Option<State>)]) {
    let id = &section[0].0.policy;
    let (about, name) = (report.about(id), code(&id.to_string()));
    page.add(&match about.title.as_str() {
        "" => format!("\n### {name}\n"),
        title => format!("\n### {} ({name})\n", prose(title)),
    });
    let mut facts = vec![fold::extent(section.iter().map(|it| it.0))];
    facts.extend(
        about
            .rating
            .severity
            .map(|it| format!("severity {}", it.name())),
    );
    facts.extend(Some(prose(&about.rating.category)).filter(|it| !it.is_empty()));
    page.add(&format!("{}\n", facts.join(" · ")));
    for (name, text) in [
        ("Description", &about.description),
        ("Remediation", &about.remediation),
    ] {
        if !text.is_empty() {
            page.add(&format!("**{name}:** {}\n", prose(text)));
        }
    }
}

fn item(report: &Report, row: &Row) -> String {
    let first = row.first();
    let verdict = match (row.state, report.fails(first, row.state)) {
        (Some(State::New), true) => "**New, fails:**",
        (Some(State::New), false) => "New:",
        (_, true) => "**Fails:**",
        (_, false) => "Note:",
    };
    let mut line = format!("- {verdict} {}", code(&row.subject()));
    for (word, text) in [("in", row.place()), ("of", report.group(first))] {
        if !text.is_empty() {
            line += &format!(" {word} {}", code(&text));
        }
    }
    format!(
        "{line} ({}): {}",
        prose(&label(first)),
        prose(&row.message())
    )
}
