//! `check`: runs the probe once, and prints each attempt.

use std::{io, process::ExitCode};

use tokio::signal::unix::{SignalKind, signal};
use tonic::Status;

use crate::{
    isolation::{Attempt, Outcome, Probe, Verdict},
    store::Store,
};

pub const AFTER_HELP: &str =
    "Exit code: 0 if the store isolates tenants, 1 if it does not, 2 if the test did not finish.";

pub async fn run(store: anyhow::Result<Store>) -> ExitCode {
    let probe = match store {
        Ok(store) => Probe::new(store.into()),
        Err(error) => {
            eprintln!("error: {error:#}");
            return ExitCode::from(2);
        }
    };
    let attempts = tokio::select! {
        biased;
        signal = interrupted() => Err(signal.map_or_else(Status::from, |()| Status::cancelled("interrupted"))),
        attempts = probe.run() => attempts,
    };
    let cleaned = probe.clean_up().await;
    for Attempt { what, outcome } in attempts.iter().flatten() {
        match outcome {
            Outcome::Refused => println!("ok    {what}: refused"),
            Outcome::Allowed => println!("FAIL  {what}: allowed"),
            Outcome::Unavoidable => {
                println!("note  {what}: allowed, and undone by a revoke")
            }
            Outcome::Unknown(cause) => println!("ERROR {what}: {cause}"),
        }
    }
    if let Err(status) = &cleaned {
        eprintln!("error: {probe} may be left: {}", status.message());
    }
    let verdict = Verdict::of(attempts);
    println!("{verdict}");
    ExitCode::from(match verdict {
        Verdict::Isolated if cleaned.is_ok() => 0,
        Verdict::Leaks(_) => 1,
        _ => 2,
    })
}

async fn interrupted() -> io::Result<()> {
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    tokio::select! {
        _ = interrupt.recv() => Ok(()),
        _ = terminate.recv() => Ok(()),
    }
}
