//! The project's automation, run as `cargo xtask`.

mod audit;
mod bench;
mod conformance;
mod cosi;
mod demo;
mod e2e;
mod faults;
mod generate;
mod images;
mod installs;
mod lint;
mod release;
mod shell;
mod soak;
mod table;
mod test;
mod token;

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use clap::Parser;
use tokio::signal::unix::{SignalKind, signal};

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
        /// The folder that holds gatekeeper-library/, opa/, cel-spec/, crds/ and golden/
        corpus: PathBuf,
    },
    /// Measure the controllers, and their peers in the same run
    Bench {
        /// One controller's benchmark [default: all of them]
        #[command(subcommand)]
        only: Option<bench::Benchmark>,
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
        Task::Conformance { corpus } => until_interrupted(conformance::run(&corpus)),
        Task::Bench { only } => until_interrupted(bench::run(only)),
    };
    outcome.unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        ExitCode::FAILURE
    })
}

/// Runs `task`. A signal drops it, which stops its processes and removes their files.
#[tokio::main]
async fn until_interrupted(task: impl Future<Output = Result<()>>) -> Result<ExitCode> {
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
