//! The command line.

mod check;
mod controller;
mod policy;
mod repository;

pub use check::*;
use clap::{Parser, Subcommand};
pub use controller::*;
pub use policy::*;

/// Finds the Kubernetes objects that break Gatekeeper's constraints, ValidatingAdmissionPolicies, Kyverno's ValidatingPolicies or Pod Security.
///
/// Without a subcommand it is the controller: it audits the cluster at start and then every
/// --audit-interval, and writes what it finds to each constraint's status.
#[derive(Parser)]
#[command(version, args_conflicts_with_subcommands = true)]
#[command(after_help = "\
Examples:
  audit-manager check --policies rules/ -f apps/     audit files
  audit-manager check --cluster                      audit a cluster once, read-only
  audit-manager explain pod/web -n shop --cluster    learn why one object is flagged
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
--fail-on chooses other violations than deny. With --baseline, only a new violation gives 1.

Examples:
  audit-manager check --policies policies/ -f manifests/
  helm template my-chart | audit-manager check --policies policies/ -f - -n shop
  audit-manager check --cluster -o html --group-by label:team > report.html
  audit-manager check --cluster -l team=payments --fail-on high
  audit-manager check --policies policies/ -f manifests/ -o json > main.json
  audit-manager check --policies policies/ -f manifests/ --baseline main.json
  audit-manager check --cluster -n shop
  audit-manager check --cluster -f new-policy.yaml
  audit-manager check --against-cluster -f manifests/")]
    Check(CheckArgs),
    /// Show why one object is flagged, or is not, and the input that the policies saw
    #[command(
        override_usage = "audit-manager explain [OPTIONS] <KIND/NAME> <--filename <PATH>...|--cluster>",
        after_help = "\
Examples:
  audit-manager explain pod/debug --policies policies/ -f manifests/
  audit-manager explain deploy/web -n shop --cluster
  audit-manager explain ingress.networking.k8s.io/pay -n shop --cluster -o json"
    )]
    Explain(ExplainArgs),
    /// Run gator's Suites and Kyverno's Tests
    #[command(
        after_help = "Examples:\n  audit-manager verify policies/\n  audit-manager verify suite.yaml --run 'labels//missing' -v"
    )]
    Verify(VerifyArgs),
}

#[cfg(test)]
fn parse(line: &str) -> Result<Cli, clap::Error> {
    ctrl_common::try_parse_from(["audit-manager"].into_iter().chain(line.split_whitespace()))
}

#[cfg(test)]
mod tests {
    use std::path::PathBuf;

    use super::*;

    #[test]
    fn check_needs_something_to_audit() {
        assert!(parse("check").is_err());
        assert!(parse("check -f a --context b").is_err());
        assert!(parse("--operation=webhook").is_err());
        let Some(Command::Check(args)) = parse("check -f a b -f - -o json").unwrap().command else {
            panic!("not check")
        };
        assert_eq!(args.sources.filename, ["a", "b", "-"].map(PathBuf::from));
    }
}
