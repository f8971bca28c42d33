//! Finds the Kubernetes objects that break Gatekeeper policies.
//!
//! ```text
//! files ─────────────┐                ┌─ check, explain, verify
//! cluster: one list ─┼─ audit-core ───┤
//! cluster: watches ──┘       │        └─ controller: statuses, logs, Events, metrics, outlets
//!                        policies
//! ```

mod check;
mod cli;
mod cluster;
mod controller;
mod duplicates;
mod explain;
mod files;
mod once;
mod outlets;
mod output;
mod policies;
mod providers;
mod sources;
mod verify;

use std::process::ExitCode;

use cli::{Cli, Command};

// Evaluation is mostly small allocations.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

// This thread only moves bytes. Evaluating has threads of its own.
#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let cli: Cli = ctrl_common::parse();
    let outcome = match cli.command {
        Some(Command::Check(args)) => check::run(args).await,
        Some(Command::Explain(args)) => explain::run(args).await,
        Some(Command::Verify(args)) => verify::run(args).await,
        None => controller::run(cli.controller).await,
    };
    outcome.unwrap_or_else(|error| {
        eprintln!(
            "error: {}",
            audit_report::text::printable(&format!("{error:#}"))
        );
        ExitCode::from(2)
    })
}
