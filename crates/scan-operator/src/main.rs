//! Runs secureCodeBox's scanners, parsers and hooks as Jobs, in place of its operator.
//!
//! `watches` sets up the controllers, of which `scan` and `schedule` are the main ones. Each
//! observes, plans and acts. The plans make no calls, and nor do the parts of `job` and `s3` that
//! they use.

mod accepted;
mod admission;
mod api;
mod cascade;
mod commands;
mod config;
mod definitions;
mod discovery;
mod findings;
#[cfg(test)]
mod fixtures;
mod job;
mod metrics;
mod queue;
mod reports;
mod run;
mod s3;
mod scan;
mod schedule;
mod settings;
mod text;
mod watches;

use std::process::ExitCode;

use ctrl_common::{Args, Context, Defaults, Need, Sharding};
use k8s_openapi::api::batch::v1::Job;

use crate::settings::{Flags, Settings};

struct ScanOperator;

impl Defaults for ScanOperator {
    const NAME: &str = "scan-operator";
    const LEASE_NAME: &str = "e341d981.securecodebox.io";
}

const EXAMPLES: &str = "\
The store is set in the environment: S3_ENDPOINT, S3_BUCKET, and MINIO_ACCESS_KEY with
MINIO_SECRET_KEY or S3_AUTH_TYPE=aws-iam. LURKER_IMAGE names the sidecar's image.

Examples:
  scan-operator crds | kubectl apply --server-side -f -
  scan-operator --scan-overrides=none --harden-scanners
  scan-operator run nmap -n security --fail-on medium -- shop.internal
  scan-operator findings -n security --schedule nightly --diff";

const EXIT_CODES: &str = "\
It exits with 0 if no finding fails the gate, with 1 if one does, and with 2 if a Scan did not
finish, its findings cannot be read, or anything else went wrong.";

/// Runs secureCodeBox scanners, parsers and hooks as Jobs
#[derive(clap::Parser)]
#[command(version, after_help = EXAMPLES, args_conflicts_with_subcommands = true)]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    flags: Flags,
    #[command(flatten)]
    shared: Args<ScanOperator>,
    #[command(flatten)]
    sharding: Sharding,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Create a Scan, wait for it, and print its findings
    #[command(after_help = EXIT_CODES)]
    Run(Box<commands::run::Options>),
    /// Print the findings of a Scan, a schedule or a namespace
    #[command(after_help = EXIT_CODES)]
    Findings(Box<commands::findings::Options>),
    /// Print the CustomResourceDefinitions
    Crds,
}

// One thread is plenty for work that waits on servers, and keeps the heap small. The queue's limits
// also rely on it: no reconcile runs between a Job's arrival in its store and the handler that gives it a slot.
#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let mut cli: Cli = ctrl_common::parse();
    cli.shared.set_sharding(cli.sharding);
    let code = match cli.command {
        Some(Command::Run(options)) => commands::run::main(&options).await,
        Some(Command::Findings(options)) => commands::findings::main(&options).await,
        Some(Command::Crds) => print_crds(),
        None => match Settings::read(cli.flags, &|name| std::env::var(name).ok()) {
            Ok(settings) => {
                return ctrl_common::run(&cli.shared, |context| run(context, settings)).await;
            }
            Err(error) => Err(error),
        },
    };
    ExitCode::from(code.unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        2
    }))
}

fn print_crds() -> anyhow::Result<u8> {
    ctrl_common::print(&api::crds::yaml()?)?;
    Ok(0)
}

async fn run(context: Context, settings: Settings) -> anyhow::Result<()> {
    // Nothing works without these permissions. Upstream's chart grants them all.
    let ours = |resource, verbs| Need::new("execution.securecodebox.io", "v1", resource, verbs);
    let needs = [
        ours("scans", &["list", "watch", "patch"]),
        ours("scans/status", &["patch"]),
        ours("scheduledscans", &["list", "watch"]),
        ours("scantypes", &["get"]),
        ours("parsedefinitions", &["get"]),
        ours("scancompletionhooks", &["list"]),
        Need::of::<Job>(&["list", "watch", "create", "patch"]),
    ];
    let within = |namespace| needs.clone().map(|need| need.within(namespace));
    let namespaces = settings.flags.namespaces().into_iter();
    context
        .require(&Vec::from_iter(namespaces.flat_map(within)))
        .await;
    watches::run(&context, Box::leak(Box::new(settings))).await
}
