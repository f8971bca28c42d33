//! Runs a binary that the kernel stops if it takes too much.

use anyhow::{Result, ensure};
use testbed::{Launch, Output, Process};

/// What a pod of any of the controllers can be expected to have.
pub const MEBIBYTES: usize = 512;
/// Ample for a debug build, and far too little for work that is quadratic in these inputs.
const CPU_SECONDS: u32 = 60;
/// The kernel counts whole stacks, used or not, and audit-manager has one for each core.
const STACK_MEBIBYTES: usize = 64;

pub fn capped(binary: &str, mebibytes: usize) -> Result<Launch> {
    let stacks = match binary {
        "audit-manager" => STACK_MEBIBYTES * (std::thread::available_parallelism()?.get() + 1),
        _ => 0,
    };
    let kibibytes = (mebibytes + stacks) << 10;
    let script = format!(
        r#"ulimit -c 0 && ulimit -t {CPU_SECONDS} && ulimit -d {kibibytes} && exec "$0" "$@""#
    );
    Ok(Process::command("sh")
        .args(["-c", &script])
        .arg(testbed::binary(binary)?)
        // The cap counts what is mapped, and an arena is mapped ahead of use and never unmapped.
        .env("MIMALLOC_DISALLOW_ARENA_ALLOC", "1")
        .quiet())
}

/// Runs it to its end, which must be an exit of its own.
pub async fn survive(launch: Launch) -> Result<Output> {
    let output = launch.output().await?;
    ensure!(
        output.status.code().is_some() && !output.stderr.contains("panicked"),
        "it ended with {}: {:.600}",
        output.status,
        output.stderr
    );
    Ok(output)
}

/// Fails with the names and causes of all the cases that failed.
pub fn all_pass(outcomes: Vec<(&str, Result<()>)>) -> Result<()> {
    let failure =
        |(name, outcome): (&str, Result<()>)| Some(format!("{name}: {:#}", outcome.err()?));
    let failures: Vec<_> = outcomes.into_iter().filter_map(failure).collect();
    ensure!(failures.is_empty(), "{}", failures.join("\n"));
    Ok(())
}

pub fn nested(open: &str, middle: &str, close: &str, levels: usize) -> String {
    format!("{}{middle}{}", open.repeat(levels), close.repeat(levels))
}

/// `step` for 1 to `count`, with `#` for the number and `@` for the one before.
pub fn chain(step: &str, count: usize) -> String {
    let numbered = |number: usize| {
        step.replace('#', &number.to_string())
            .replace('@', &(number - 1).to_string())
    };
    (1..=count).map(numbered).collect()
}
