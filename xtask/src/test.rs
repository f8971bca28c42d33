//! `cargo xtask test`.

use std::os::unix::process::CommandExt;
use std::process::ExitCode;

use anyhow::{Context, Result};
use testbed::programs;

pub fn run(args: &[String]) -> Result<ExitCode> {
    for program in programs::ALL {
        programs::find(*program)?;
    }
    let mut cargo = testbed::cargo();
    Err(cargo
        .args(["test", "--workspace", "--no-fail-fast"])
        .args(args)
        .exec())
    .context("could not run cargo")
}
