//! `audit-manager check`: one audit of files or of a cluster, printed.

mod baseline;
mod collector;
mod formats;
mod report;
mod sources;
mod workload;

use std::{
    io::{self, BufWriter, StdoutLock, Write},
    process::ExitCode,
    sync::Arc,
};

use anyhow::Context;
use baseline::Baseline;
pub use collector::Collector;
use report::Report;
pub use report::Row;
pub use sources::Sources;

use crate::{
    cli::CheckArgs,
    cluster::{self, Scope},
    coverage::{Gap, Warning},
    files,
    text::printable,
};

/// How many of a gap's constraints are named before the rest are counted.
const NAMED_CONSTRAINTS: usize = 3;

pub async fn run(args: CheckArgs) -> anyhow::Result<ExitCode> {
    let baseline = args.baseline.as_deref().map(Baseline::read).transpose()?;
    let Sources {
        policies,
        objects,
        api,
        name,
        ..
    } = Sources::read(&args.sources, args.baseline.as_deref()).await?;

    let collector = Arc::new(Collector::new(policies.clone())?);
    let coverage = match &api {
        Some(api) => {
            let scope = Scope {
                page_size: args.sources.policy.audit_chunk_size,
                synced_only: false,
            };
            cluster::audit(api, policies.clone(), scope, collector.clone()).await
        }
        None => files::audit(objects, None, policies.clone(), collector.clone()).await,
    };
    let mut report = Report {
        subject: name,
        rows: collector.finish(),
        coverage: coverage?,
        policies,
        comparison: None,
    };
    if let Some(baseline) = baseline {
        baseline.compare(&mut report);
    }

    print(|out| formats::write(out, args.output, &report))?;
    print_problems(&report.coverage.gaps, &report.coverage.warnings);
    Ok(report.exit_code().into())
}

pub fn print(
    write: impl FnOnce(&mut BufWriter<StdoutLock<'static>>) -> io::Result<()>,
) -> anyhow::Result<()> {
    let mut out = BufWriter::new(io::stdout().lock());
    match write(&mut out).and_then(|()| out.flush()) {
        // `check | head` is no failure of the audit.
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        outcome => outcome.context("cannot write the report"),
    }
}

/// Prints the warnings and the gaps on standard error.
pub fn print_problems(gaps: &[Gap], warnings: &[Warning]) {
    let mut lines = Vec::new();
    for warning in warnings {
        lines.push(format!("warning: {warning}"));
    }
    for gap in gaps {
        lines.push(format!("not covered: {gap}"));
        let named = gap.constraints.iter().take(NAMED_CONSTRAINTS);
        let mut names: Vec<_> = named.map(ToString::to_string).collect();
        if gap.constraints.len() > NAMED_CONSTRAINTS {
            names.push(format!(
                "and {} more",
                gap.constraints.len() - NAMED_CONSTRAINTS
            ));
        }
        if !names.is_empty() && names[0] != gap.subject {
            lines.push(format!("  affects {}", names.join(", ")));
        }
    }
    for line in lines {
        writeln!(io::stderr(), "{}", printable(&line)).ok();
    }
}
