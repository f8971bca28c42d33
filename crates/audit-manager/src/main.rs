//! Finds the Kubernetes objects that break Gatekeeper policies.
//!
//! ```text
//! manifests ─ files ───┐                  ┌─ check, explain: a report
//!                      ├─ evaluation ─────┤
//! cluster: pages ──────┘  (all cores)     └─ controller: statuses, logs, events, metrics
//!           policies ─ compiled once ─┘
//! ```

mod check;
mod cli;
mod cluster;
mod controller;
mod coverage;
mod evaluation;
mod explain;
mod files;
mod manifests;
mod outlets;
mod policies;
mod providers;
mod text;
mod verify;

use std::process::ExitCode;

use cli::{Cli, Command};

// Evaluation is mostly small allocations.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

// One thread moves bytes; the evaluation pool has the cores.
#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let cli: Cli = ctrl_common::parse();
    let outcome = match cli.command {
        Some(Command::Check(args)) => check::run(args).await,
        Some(Command::Explain(args)) => explain::run(args).await,
        Some(Command::Verify(args)) => verify::run(args),
        None => controller::run(cli.controller).await,
    };
    outcome.unwrap_or_else(|error| {
        eprintln!("error: {}", text::printable(&format!("{error:#}")));
        ExitCode::from(2)
    })
}
