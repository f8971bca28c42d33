//! The commands `run` and `findings`, which a user or a CI job runs with its own permissions.
//!
//! Each chooses some [runs](history::Choice) and hands them to [`conclude`], which downloads their
//! findings, compares them, writes the report and gives the exit code.

mod collector;
mod download;
pub mod findings;
mod formats;
mod history;
mod namespace;
mod options;
mod report;
pub mod run;
mod spool;

use std::{
    fs::File,
    io::{self, BufWriter, ErrorKind, Write},
};

use anyhow::{Context, Result, bail};

use self::{
    collector::Collector,
    history::Choice,
    options::{Format, ReportOptions},
    report::Report,
};
use crate::{accepted::Acceptance, text::quotable};

/// Prints the report of these runs, and returns the exit code. It blocks.
fn conclude<'a>(
    mut collector: Collector<'a>,
    runs: &[Choice<'a>],
    acceptances: &'a [Acceptance],
    options: &ReportOptions,
) -> Result<u8> {
    for run in runs {
        collector.add(run, acceptances);
    }
    let report = collector.finish(acceptances)?;
    let gaps = Vec::from_iter(report.gaps.iter().map(|gap| gap.message.as_str()));
    // A report of nothing would look like a clean result.
    if report.scans.is_empty() {
        bail!("{}", gaps.join("\nerror: "));
    }
    match write(&report, options.output, options, io::stdout().lock()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => {}
        written => written.context("cannot print the report")?,
    }
    for (format, path) in &options.save {
        let saved = File::create(path).and_then(|file| write(&report, *format, options, file));
        saved.with_context(|| format!("cannot write {}", path.display()))?;
    }
    gaps.iter().for_each(|gap| eprintln!("error: {gap}"));
    Ok(report.exit_code())
}

fn write(
    report: &Report,
    format: Format,
    options: &ReportOptions,
    to: impl Write,
) -> io::Result<()> {
    let mut out = BufWriter::new(to);
    formats::write(report, format, options, &mut out)?;
    out.flush()
}

fn warn(text: &str) {
    eprintln!("warning: {}", quotable(text));
}
