//! Finds the Kubernetes objects that break policies.
//!
//! ```text
//! files ─────────────┐                ┌─ check, explain, verify
//! cluster: one list ─┼─ audit-core ───┤
//! cluster: watches ──┘       │        └─ controller: statuses, logs, Events, metrics, outlets
//!                        policies
//! ```

mod against;
mod builtin_kinds;
mod check;
mod cli;
mod cluster;
mod controller;
mod explain;
mod files;
mod idle;
mod old_replica_sets;
mod once;
mod outlets;
mod output;
mod policies;
mod providers;
mod readiness;
mod settings;
mod sources;
mod triage;
mod trust;
mod verify;

use std::{ffi::c_long, process::ExitCode, time::Duration};

use anyhow::Context;
use cli::{Cli, Command};
use flotilla_text::printable;

// Evaluation is mostly small allocations.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// The API server sends a list in thousands of small writes. Letting some gather before each wait
/// saves a tenth of an audit's CPU time.
const PAUSE_BEFORE_WAITING: Duration = Duration::from_millis(1);
/// The allocator's default of a second lets the freed pages of a list pile up.
const PURGE_DELAY_MILLISECONDS: c_long = 20;

fn main() -> ExitCode {
    mimalloc::option_set(
        mimalloc::sys::mi_option_purge_delay,
        PURGE_DELAY_MILLISECONDS,
    );
    // This thread only moves bytes. Evaluating has threads of its own.
    let mut builder = tokio::runtime::Builder::new_current_thread();
    builder.on_thread_park(|| std::thread::sleep(PAUSE_BEFORE_WAITING));
    let runtime = builder.enable_all().build().context("cannot start");
    let outcome = runtime.and_then(|runtime| runtime.block_on(run(ctrl_common::parse())));
    outcome.unwrap_or_else(|error| {
        eprintln!("error: {}", printable(&format!("{error:#}")));
        ExitCode::from(2)
    })
}

async fn run(cli: Cli) -> anyhow::Result<ExitCode> {
    let cli = settings::apply(cli)?;
    match cli.command {
        Some(Command::Check(args)) => check::run(args).await,
        Some(Command::Explain(args)) => explain::run(args).await,
        Some(Command::Verify(args)) => verify::run(args).await,
        None => controller::run(cli.controller).await,
    }
}
