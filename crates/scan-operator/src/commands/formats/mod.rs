//! Writes a report. Only JSON has more of a finding than its summary, which holds no secret.

mod csv;
mod json;
mod junit;
mod sarif;
mod table;

use std::{
    io::{self, Write},
    path::Path,
};

use kube::ResourceExt;
use serde_json::{Value, json};

use super::{
    options::{Format, ReportOptions},
    report::{Entry, Report},
};
use crate::{accepted::Acceptance, findings::Severity};

const TOOL: &str = env!("CARGO_PKG_NAME");

pub fn write(
    report: &Report,
    format: Format,
    options: &ReportOptions,
    out: &mut impl Write,
) -> io::Result<()> {
    match format {
        Format::Table => table::write(report, options, out),
        Format::Json => json::write(report, options, out),
        Format::Sarif => sarif::write(report, options, out),
        Format::Junit => junit::write(report, options, out),
        Format::Csv => csv::write(report, options, out),
    }
}

/// The name as secureCodeBox writes it.
fn upper(severity: Severity) -> String {
    severity.name().to_uppercase()
}

fn scan_name(entry: &Entry) -> String {
    entry.scan.map(ResourceExt::name_any).unwrap_or_default()
}

fn scan_type<'a>(entry: &Entry<'a>) -> &'a str {
    entry.scan.map_or("", |scan| &scan.spec.scan_type)
}

fn acceptance_json(acceptance: &Acceptance) -> Value {
    json!({"name": acceptance.name, "reason": acceptance.reason, "expires": acceptance.expires})
}

/// Such as `Accepted by old-tls until 2027-01-01T00:00:00Z: the reason`.
fn acceptance_text(acceptance: &Acceptance) -> String {
    let until = acceptance.expires.map(|time| format!(" until {time}"));
    let (name, reason) = (
        &acceptance.name,
        flotilla_text::one_line(&acceptance.reason, 1024),
    );
    format!("Accepted by {name}{}: {reason}", until.unwrap_or_default())
}

fn in_repository(file: &str, options: &ReportOptions) -> String {
    let relative =
        (options.source_root.as_ref()).and_then(|root| Path::new(file).strip_prefix(root).ok());
    relative.and_then(Path::to_str).unwrap_or(file).to_owned()
}
