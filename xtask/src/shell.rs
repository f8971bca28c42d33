//! Running a program that has to succeed.

use std::process::Command;

use anyhow::{Context, Result, ensure};
use testbed::Launch;

/// Runs it to its end, and returns its standard output. An error quotes the end of its log.
pub async fn succeed(launch: Launch) -> Result<String> {
    let process = launch.quiet().spawn()?;
    let status = process.wait().await?;
    ensure!(status.success(), "it failed ({status})\n{}", process.tail());
    Ok(process.stdout())
}

/// Runs it to its end on our terminal, with no time limit.
pub fn show(command: &mut Command) -> Result<()> {
    let words = std::iter::once(command.get_program()).chain(command.get_args());
    let line = Vec::from_iter(words.map(|word| word.to_string_lossy())).join(" ");
    println!("$ {line}");
    let status = command
        .status()
        .with_context(|| format!("could not run `{line}`"))?;
    ensure!(status.success(), "`{line}` failed ({status})");
    Ok(())
}
