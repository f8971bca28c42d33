//! Finds the Kubernetes objects that break Gatekeeper policies.
//!
//! ```text
//! files ─────────────┐                ┌─ check, explain, verify
//! cluster: one list ─┼─ audit-core ───┤
//! cluster: watches ──┘       │        └─ controller: statuses, logs, Events, metrics, outlets
//!                        policies
//! ```

mod builtin_kinds;
mod check;
mod cli;
mod cluster;
mod controller;
mod explain;
mod files;
mod idle;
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

fn main() -> ExitCode {
    let pause = std::env::var("PAUSE")
        .ok()
        .and_then(|it| it.parse().ok())
        .map(std::time::Duration::from_micros);
    tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .on_thread_park(move || {
            pause.map(std::thread::sleep);
        })
        .build()
        .unwrap()
        .block_on(run())
}

async fn run() -> ExitCode {
    // The default of a second lets a list's freed pages pile up.
    mimalloc::option_set(mimalloc::sys::mi_option_purge_delay, 25);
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
