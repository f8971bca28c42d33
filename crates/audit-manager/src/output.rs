//! What the commands print.

use std::io::{self, Write};

use anyhow::Context;
use audit_core::{Gap, Warning};
use flotilla_text::printable;

/// How many of a gap's constraints are named before the rest are counted.
const NAMED_CONSTRAINTS: usize = 3;

pub fn print(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> anyhow::Result<()> {
    let mut out = io::stdout().lock();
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
