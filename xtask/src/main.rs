//! The project's automation, run as `cargo xtask`.

mod conformance;
mod demo;
mod e2e;
mod faults;
mod generate;
mod installs;
mod lint;
mod release;
mod soak;
mod test;

use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::Parser;
use xtask::task::{exit_code, until_interrupted};
use xtask::{audit, cosi, images, shell, table, token};

/// Flotilla's demo, tests and benchmarks
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Run the controllers on a local control plane and show what they do
    Demo {
        /// Leave everything running until Ctrl-C, and print the KUBECONFIG
        #[arg(long)]
        keep: bool,
    },
    /// Run every test, those on a real control plane included
    Test {
        /// Passed on to `cargo test`
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        args: Vec<String>,
    },
    /// Check the workflows, and the licences and sources of the dependencies
    Lint(lint::Options),
    /// Build an image for each binary, without a Docker daemon
    Images(images::Options),
    /// Make the images, the chart and the archives of a release
    Release(release::Options),
    /// Install each binary from git and from its package, and run the demo on the results
    Installs(installs::Options),
    /// Install the chart on a node of its own, and see the controllers work as pods. Needs root
    E2e(e2e::Options),
    /// Write the manifests, CRDs and reference pages that derive from the chart and the code
    Generate(generate::Options),
    /// Inject every fault at every write of each controller
    Faults(faults::Options),
    /// Run all four controllers through churn, a restart of the API server, an outage and a restore of etcd
    Soak(soak::Options),
    /// Check our results against public test data
    Conformance {
        /// The folder that holds gatekeeper-library/, opa/, cel-spec/, pod-security/, vap/, kyverno/, crds/ and golden/
        corpus: PathBuf,
        /// Run only the checks that have this in their names, such as "pod security"
        #[arg(long, value_name = "TEXT")]
        only: Option<String>,
    },
    /// Measure the controllers, and their peers in the same run
    #[command(disable_help_flag = true)]
    Bench {
        /// A benchmark and its options, which `cargo xtask bench --help` lists [default: all]
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        args: Vec<String>,
    },
}

fn main() -> ExitCode {
    let outcome = match Task::parse() {
        Task::Demo { keep } => until_interrupted(demo::run(keep)),
        Task::Test { .. } => test::run(&test::arguments(std::env::args())),
        Task::Lint(options) => until_interrupted(lint::run(options)),
        Task::Images(options) => until_interrupted(images::run(options)),
        Task::Release(options) => until_interrupted(release::run(options)),
        Task::Installs(options) => until_interrupted(installs::run(options)),
        Task::E2e(options) => until_interrupted(e2e::run(options)),
        Task::Generate(options) => until_interrupted(generate::run(options)),
        Task::Faults(options) => until_interrupted(faults::run(options)),
        Task::Soak(options) => until_interrupted(soak::run(options)),
        Task::Conformance { corpus, only } => {
            until_interrupted(conformance::run(&corpus, &only.unwrap_or_default()))
        }
        Task::Bench { args } => bench(&args),
    };
    exit_code(outcome)
}

/// Builds the benchmarks' program and becomes it, so that signals and the exit code are its own.
fn bench(args: &[String]) -> Result<ExitCode> {
    let mut program = std::process::Command::new(testbed::binary("bench")?);
    Err(program.args(args).exec()).context("could not run the benchmarks")
}
