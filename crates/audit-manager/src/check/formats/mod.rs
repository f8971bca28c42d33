//! The forms in which a report is written.

mod csv;
mod html;
mod json;
mod junit;
mod sarif;
mod table;

use std::io::{self, Write};

use super::report::Report;
use crate::cli::Output;

pub fn write(out: &mut impl Write, format: Output, report: &Report) -> io::Result<()> {
    match format {
        Output::Table => table::write(out, report),
        Output::Json => json::write(out, report),
        Output::Sarif => sarif::write(out, report),
        Output::Junit => junit::write(out, report),
        Output::Csv => csv::write(out, report),
        Output::Html => html::write(out, report),
    }
}
