//! What the commands print.

use std::{
    io::{self, Write},
    panic::resume_unwind,
    sync::mpsc::{SyncSender, sync_channel},
    thread,
};

use anyhow::Context;
use audit_core::{Gap, Warning};
use flotilla_text::printable;

/// How many of a gap's constraints are named before the rest are counted.
const NAMED_CONSTRAINTS: usize = 3;
const WAITING_CHUNKS: usize = 4;

/// Writes to standard output on a second thread, as that takes as long as making a large report.
/// Each write goes to that thread as it is, so a caller with much to write brings its own buffer.
pub fn print(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> anyhow::Result<()> {
    let (sender, chunks) = sync_channel::<Vec<u8>>(WAITING_CHUNKS);
    let printer = thread::Builder::new().spawn(move || {
        let mut out = io::stdout().lock();
        chunks.iter().try_for_each(|chunk| out.write_all(&chunk))?;
        out.flush()
    });
    let printer = printer.context("cannot start to write the report")?;
    let made = write(&mut Chunks(sender));
    let printed = printer.join().unwrap_or_else(|panic| resume_unwind(panic));
    match printed.and(made) {
        // `check | head` is no failure of the audit.
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        outcome => outcome.context("cannot write the report"),
    }
}

struct Chunks(SyncSender<Vec<u8>>);

impl Write for Chunks {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.send(bytes.to_vec()).map_err(io::Error::other)?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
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
