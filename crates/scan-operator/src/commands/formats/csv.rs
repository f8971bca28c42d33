//! A row for each finding and for each gap, for a spreadsheet.

use std::io::{self, Write};

use report_formats::csv::Sheet;

use super::{scan_name, scan_type, upper};
use crate::commands::{
    options::ReportOptions,
    report::{Entry, Report},
};

const COLUMNS: [&str; 13] = [
    "state",
    "severity",
    "scanType",
    "scan",
    "category",
    "location",
    "name",
    "rule",
    "description",
    "fingerprint",
    "acceptedBy",
    "reason",
    "expires",
];

pub fn write(report: &Report, options: &ReportOptions, out: &mut impl Write) -> io::Result<()> {
    let mut sheet = Sheet::new(COLUMNS)?;
    for gap in &report.gaps {
        sheet.add(COLUMNS.map(|column| match column {
            "state" => "error",
            "scanType" => gap.scan_type.as_str(),
            "description" => gap.message.as_str(),
            _ => "",
        }))?;
    }
    let state = |entry: &Entry| match &report.comparison {
        _ if entry.mark.is_accepted => "accepted",
        Some(_) => entry.change().name(),
        None => "found",
    };
    let fixed = report.comparison.iter().filter(|_| options.diff);
    let fixed = fixed.flat_map(|it| &it.fixed).map(|entry| ("fixed", entry));
    for (state, entry) in report.entries.iter().map(|it| (state(it), it)).chain(fixed) {
        let ((it, fingerprint), accepted) = (report.describe(entry)?, entry.accepted_by());
        let expires = accepted.and_then(|it| it.expires).map(|it| it.to_string());
        sheet.add([
            state,
            &upper(it.severity),
            scan_type(entry),
            &scan_name(entry),
            &it.category,
            &it.location,
            &it.name,
            &it.rule,
            &it.description,
            &fingerprint,
            accepted.map_or("", |it| &it.name),
            accepted.map_or("", |it| &it.reason),
            &expires.unwrap_or_default(),
        ])?;
    }
    sheet.write(out)
}
