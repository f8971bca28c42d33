//! The forms in which a report is written.

mod csv;
mod html;
mod json;
mod junit;
mod markdown;
mod overview;
mod sarif;
mod short_names;
mod table;

use std::io::{self, BufWriter, Write};

use audit_core::Warning;
use report_formats::sarif::MOST_RESULTS;

pub use self::json::shows_details;
use crate::report::Report;

const BUFFER_BYTES: usize = 256 << 10;

/// A form in which a report is written.
#[derive(Debug, Clone, Copy, clap::ValueEnum)]
pub enum Format {
    /// Columns, for a terminal.
    Table,
    /// For scripts, and as the next baseline.
    Json,
    /// SARIF 2.1.0, for code scanning.
    Sarif,
    /// JUnit XML, for a CI server's test page.
    Junit,
    /// For a spreadsheet.
    Csv,
    /// One page with search and charts.
    Html,
    /// A summary for a pull request.
    Markdown,
}

impl Report {
    /// A warning, if the report has more results than this format can hold.
    pub fn overflow(&self, format: Format) -> Option<Warning> {
        let results = || sarif::alerts(self).len() + self.coverage.gaps.len();
        let is_cut = matches!(format, Format::Sarif) && results() > MOST_RESULTS;
        is_cut.then(|| {
            Warning::general(format!(
                "SARIF holds only the {MOST_RESULTS} most important results, as GitHub takes no more"
            ))
        })
    }

    /// Writes the whole report and flushes `out`, which needs no buffer of its own.
    pub fn write(&self, format: Format, out: &mut dyn Write) -> io::Result<()> {
        let out = &mut BufWriter::with_capacity(BUFFER_BYTES, out);
        match format {
            Format::Table => table::write(out, self),
            Format::Json => json::write(out, self),
            Format::Sarif => sarif::write(out, self),
            Format::Junit => junit::write(out, self),
            Format::Csv => csv::write(out, self),
            Format::Html => html::write(out, self),
            Format::Markdown => markdown::write(out, self),
        }?;
        out.flush()
    }
}
