//! The command line.

mod controller;
mod policy;

use std::path::PathBuf;

use clap::{ArgGroup, Args, Parser, Subcommand, ValueEnum};
pub use controller::*;
pub use policy::*;

/// Finds the Kubernetes objects that break Gatekeeper policies.
///
/// Without a subcommand it is the controller: it audits the cluster at start and then every
/// --audit-interval, and writes what it finds to each constraint's status.
#[derive(Parser)]
#[command(version, args_conflicts_with_subcommands = true)]
#[command(after_help = "\
Examples:
  audit-manager check -f policies/ -f manifests/     audit files
  audit-manager check --cluster                      audit a cluster once, read-only
  audit-manager verify policies/                     test policies
  audit-manager --kubeconfig ~/.kube/config          run the controller")]
pub struct Cli {
    #[command(subcommand)]
    pub command: Option<Command>,
    #[command(flatten)]
    pub controller: ControllerArgs,
}

#[derive(Subcommand)]
pub enum Command {
    /// Audit files, or a cluster once and read-only
    #[command(after_help = "\
Exit code: 0 without a deny violation, 1 with one, 2 if the audit is incomplete or the input is bad.

Examples:
  audit-manager check -f policies/ -f manifests/
  helm template my-chart | audit-manager check -f policies/ -f -
  audit-manager check --cluster -o json
  audit-manager check --cluster -f new-policy.yaml")]
    Check(CheckArgs),
    /// Run gator Suites
    #[command(
        after_help = "Examples:\n  audit-manager verify policies/\n  audit-manager verify suite.yaml --run 'labels//missing' -v"
    )]
    Verify(VerifyArgs),
}

#[derive(Args)]
#[command(group = ArgGroup::new("input").args(["filename", "cluster"]).required(true).multiple(true))]
pub struct CheckArgs {
    /// Files or folders with policies and objects, or - for standard input
    #[arg(short, long, value_name = "PATH", num_args = 1..)]
    pub filename: Vec<PathBuf>,
    /// Audit the cluster. Policies in the files are added to its own, or replace those of the same name
    #[arg(long)]
    pub cluster: bool,
    /// Format of the report
    #[arg(short, long, value_enum, default_value_t = Output::Table)]
    pub output: Output,
    /// Kubeconfig file [default: $KUBECONFIG, else the pod's ServiceAccount, else ~/.kube/config]
    #[arg(long, value_name = "FILE", requires = "cluster")]
    pub kubeconfig: Option<PathBuf>,
    #[command(flatten)]
    pub policy: PolicyArgs,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Output {
    Table,
    Json,
}

#[cfg(test)]
fn parse(line: &str) -> Result<Cli, clap::Error> {
    ctrl_common::try_parse_from(["audit-manager"].into_iter().chain(line.split_whitespace()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn check_needs_something_to_audit() {
        assert!(parse("check").is_err());
        assert!(parse("--operation=webhook").is_err());
        let Some(Command::Check(args)) = parse("check -f a b -f - -o json").unwrap().command else {
            panic!("not check")
        };
        assert_eq!(args.filename, ["a", "b", "-"].map(PathBuf::from));
    }
}
