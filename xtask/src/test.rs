//! `cargo xtask test`.

mod permissions;

use std::os::unix::process::CommandExt;
use std::process::ExitCode;
use std::{env, fs};

use anyhow::{Context, Result};
use testbed::{programs, rbac};

/// Options of `cargo test` and of the tests that leave no test out.
const SELECTS_NOTHING: [&str; 10] = [
    "--",
    "--locked",
    "--offline",
    "--frozen",
    "--release",
    "-q",
    "--quiet",
    "--nocapture",
    "--no-capture",
    "--show-output",
];
const TAKES_A_VALUE: [&str; 4] = ["--test-threads", "--color", "--jobs", "-j"];

/// All that follows `xtask test`. clap would drop a leading `--`, which `cargo test` needs.
pub fn arguments(command_line: impl Iterator<Item = String>) -> Vec<String> {
    command_line.skip(2).collect()
}

pub fn run(args: &[String]) -> Result<ExitCode> {
    if let [flag, records] = args
        && flag == "--check-permissions"
    {
        return permissions::check(records.as_ref()).map(|()| ExitCode::SUCCESS);
    }
    for program in programs::ALL {
        programs::find(*program)?;
    }
    programs::moto()?;
    let mut cargo = testbed::cargo();
    cargo
        .args(["test", "--workspace", "--exclude=bench", "--no-fail-fast"])
        .args(args);
    if !runs_every_test(args) {
        return Err(cargo.exec()).context("could not run cargo");
    }

    let records = env::current_exe()?.with_file_name("request-records");
    if records.exists() {
        fs::remove_dir_all(&records)?;
    }
    let status = cargo.env(rbac::RECORDS_VARIABLE, &records).status();
    if !status.context("could not run cargo")?.success() || !compare_with_gator(args)? {
        return Ok(ExitCode::FAILURE);
    }
    permissions::check(&records).map(|()| ExitCode::SUCCESS)
}

/// Runs the ignored tests that need gator, or says that it cannot. Tells whether none failed.
fn compare_with_gator(args: &[String]) -> Result<bool> {
    if programs::on_path("gator").is_none() {
        println!(
            "SKIPPED: the comparisons with gator, which is not on PATH. They are listed above as ignored."
        );
        return Ok(true);
    }
    let mut cargo = testbed::cargo();
    cargo.args(["test", "--test", "audit_features"]);
    cargo.args(args.iter().take_while(|arg| *arg != "--"));
    let status = cargo.args(["--", "--ignored", "gator::"]).status();
    Ok(status.context("could not run cargo")?.success())
}

fn runs_every_test(args: &[String]) -> bool {
    let mut args = args.iter();
    while let Some(arg) = args.next() {
        let name = arg.split_once('=').map_or(arg.as_str(), |(name, _)| name);
        if TAKES_A_VALUE.contains(&arg.as_str()) {
            args.next();
        } else if !TAKES_A_VALUE.contains(&name) && !SELECTS_NOTHING.contains(&name) {
            return false;
        }
    }
    true
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_leading_separator_is_passed_on() {
        let line = ["xtask", "test", "--", "--test-threads", "4"].map(str::to_owned);
        assert_eq!(arguments(line.into_iter()), ["--", "--test-threads", "4"]);
    }

    #[test]
    fn only_a_run_without_a_filter_is_complete() {
        for (line, expected) in [
            ("", true),
            ("--locked -- --test-threads 2", true),
            ("-- --test-threads=2 --nocapture", true),
            ("-- --test-threads=2 election", false),
            ("--test token", false),
            ("--no-run", false),
        ] {
            let args: Vec<_> = line.split_whitespace().map(str::to_owned).collect();
            assert_eq!(runs_every_test(&args), expected, "{line}");
        }
    }
}
