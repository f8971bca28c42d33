//! Running a task as the whole of a program.

use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use tokio::signal::unix::{SignalKind, signal};

/// Prints the error, if there is one, and gives the code to exit with.
pub fn exit_code(outcome: Result<ExitCode>) -> ExitCode {
    outcome.unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        ExitCode::FAILURE
    })
}

/// Runs `task`. A signal drops it, which stops its processes and removes their files.
#[tokio::main]
pub async fn until_interrupted(task: impl Future<Output = Result<()>>) -> Result<ExitCode> {
    const INTERRUPTED: u8 = 130;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    let signalled = tokio::spawn(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
        // A task that blocks in a build or a download cannot be dropped. Its children die with us.
        std::thread::spawn(|| {
            std::thread::sleep(Duration::from_secs(3));
            std::process::exit(INTERRUPTED.into());
        });
    });
    tokio::select! {
        outcome = task => outcome.map(|()| ExitCode::SUCCESS),
        _ = signalled => Ok(INTERRUPTED.into()),
    }
}
