//! The command line.

use std::{path::PathBuf, time::Duration};

use clap::{ArgGroup, Args, Parser, Subcommand, ValueEnum};
use policy_engine::Options;

const DEFAULT_NAMESPACE: &str = "gatekeeper-system";

/// Finds the Kubernetes objects that break Gatekeeper policies.
///
/// Without a subcommand it is the controller: it audits the cluster at start and then every
/// --audit-interval, and writes what it finds to each constraint's status.
#[derive(Parser)]
#[command(version, args_conflicts_with_subcommands = true)]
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

#[derive(Args)]
pub struct VerifyArgs {
    /// Suite files, or folders to search for them
    #[arg(required = true, value_name = "PATH")]
    pub paths: Vec<PathBuf>,
    /// Run only these: TEST//CASE, or one regular expression for either name
    #[arg(long, short, value_name = "FILTER")]
    pub run: Option<String>,
    /// Also list the cases that pass or are skipped
    #[arg(short, long)]
    pub verbose: bool,
    #[command(flatten)]
    pub engine: EngineArgs,
}

#[derive(Args)]
pub struct EngineArgs {
    /// Run a template's CEL in preference to its Rego
    #[arg(long, default_value_t = true, help_heading = "Policies")]
    enable_k8s_native_validation: bool,
    /// Let Rego read data.inventory
    #[arg(long, default_value_t = true, help_heading = "Policies")]
    enable_referential_rules: bool,
    /// Refuse templates that call this builtin (repeatable)
    #[arg(long, value_name = "NAME", help_heading = "Policies")]
    disable_opa_builtin: Vec<String>,
    /// The most that one constraint may spend on one object
    #[arg(long, value_name = "DURATION", default_value = "5s", value_parser = ctrl_common::duration::parse, help_heading = "Policies")]
    evaluation_timeout: Duration,
}

impl EngineArgs {
    pub fn options(&self) -> Options {
        let mut options = Options::default();
        options.cel = self.enable_k8s_native_validation;
        options.referential_rules = self.enable_referential_rules;
        options.disabled_builtins = self.disabled_builtins().map(str::to_owned).collect();
        options.time_limit = self.evaluation_timeout;
        options
    }

    pub fn warnings(&self) -> Vec<String> {
        let unknown = self
            .disabled_builtins()
            .filter(|name| !policy_engine::is_rego_builtin(name));
        unknown
            .map(|name| format!("--disable-opa-builtin: {name:?} is not a Rego builtin"))
            .collect()
    }

    /// Gatekeeper's own manifest writes `{http.send}`, which is Helm's list syntax.
    fn disabled_builtins(&self) -> impl Iterator<Item = &str> {
        let names = self
            .disable_opa_builtin
            .iter()
            .flat_map(|value| value.trim_matches(['{', '}']).split(','));
        names.map(str::trim).filter(|name| !name.is_empty())
    }
}

/// What `check` and the controller share.
#[derive(Args)]
pub struct PolicyArgs {
    /// The most objects in one list request; 0 asks for all at once
    #[arg(long, value_name = "COUNT", default_value_t = 500)]
    pub audit_chunk_size: u32,
    /// Namespace of the Config
    #[arg(long, value_name = "NAMESPACE", env = "POD_NAMESPACE", default_value = DEFAULT_NAMESPACE, help_heading = "Policies")]
    pub gatekeeper_namespace: String,
    /// Report an ExpansionTemplate, which is not supported, as a gap in the audit
    #[arg(long, default_value_t = true, help_heading = "Policies")]
    pub enable_generator_resource_expansion: bool,
    #[command(flatten)]
    pub engine: EngineArgs,
}

pub struct AuditDefaults;

impl ctrl_common::Defaults for AuditDefaults {
    const NAME: &str = "audit-manager";
    const HEALTH_ADDRESS: &str = ":9090";
    const METRICS_ADDRESS: &str = ":8888";
    const NAMESPACE: Option<&str> = Some(DEFAULT_NAMESPACE);
}

#[derive(Args)]
pub struct ControllerArgs {
    /// Seconds from the start of one audit to the next; 0 turns auditing off
    #[arg(long, value_name = "SECONDS", default_value_t = 60)]
    pub audit_interval: u32,
    /// Violations listed in each constraint's status; 0 keeps only the total
    #[arg(long, value_name = "COUNT", default_value_t = 20)]
    pub constraint_violations_limit: usize,
    /// Audit only the kinds that the Config and the SyncSets sync
    #[arg(long)]
    pub audit_from_cache: bool,
    /// Record an Event for each violation
    #[arg(long)]
    pub emit_audit_events: bool,
    /// Put each Event in its object's namespace
    #[arg(long)]
    pub audit_events_involved_namespace: bool,
    /// Log how many objects each constraint was evaluated on
    #[arg(long)]
    pub log_stats_audit: bool,
    /// What to do (repeatable) [default: audit, and generate and status unless a Gatekeeper does them]
    #[arg(long, value_enum, value_delimiter = ',')]
    pub operation: Vec<Operation>,
    #[command(flatten)]
    pub policy: PolicyArgs,
    #[command(flatten)]
    pub shared: ctrl_common::Args<AuditDefaults>,
    #[command(flatten)]
    pub upstream: UpstreamArgs,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Operation {
    /// Audit the cluster
    Audit,
    /// Create each template's constraint CRD
    Generate,
    /// Fill status.byPod of templates and constraints
    Status,
    /// Gatekeeper's audit pod passes it, and there are no mutators here.
    #[value(hide = true)]
    MutationStatus,
}

/// The rest of Gatekeeper's flags, so that its manifest works unchanged.
#[derive(Args)]
pub struct UpstreamArgs {
    #[arg(long, hide = true)]
    pub enable_violation_export: bool,
    #[arg(long, hide = true)]
    pub metrics_backend: Vec<String>,
    #[arg(long = "audit-match-kind-only", hide = true, aliases = [
        "default-create-vap-binding-for-constraints", "default-create-vap-for-templates", "disable-cert-rotation",
        "enable-external-data", "logtostderr", "sync-vap-enforcement-scope",
    ])]
    switches_without_effect: bool,
    #[arg(long = "api-cache-dir", hide = true, aliases = [
        "audit-channel", "audit-connection", "cert-dir", "default-wait-for-vapb-generation", "exempt-namespace",
        "exempt-namespace-prefix", "exempt-namespace-suffix", "external-data-provider-response-cache-ttl",
        "mutating-webhook-configuration-name", "shutdown-delay", "validating-webhook-configuration-name",
    ])]
    values_without_effect: Vec<String>,
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(line: &str) -> Result<Cli, clap::Error> {
        ctrl_common::try_parse_from(["audit-manager"].into_iter().chain(line.split_whitespace()))
    }

    #[test]
    fn the_arguments_of_gatekeepers_audit_pod_are_accepted() {
        let args = parse(
            "--audit-interval=30 --log-level=INFO --constraint-violations-limit=5 -audit-from-cache=false --audit-chunk-size 100 \
             --validating-webhook-configuration-name=a --mutating-webhook-configuration-name=b --audit-match-kind-only=false \
             --emit-audit-events=true --operation=audit --operation=status --operation=mutation-status --operation=generate \
             --logtostderr --health-addr=:9090 --prometheus-port=8888 --enable-external-data=true --metrics-backend=prometheus \
             --disable-cert-rotation --disable-opa-builtin={http.send} --enable-k8s-native-validation=false -shutdown-delay 0",
        )
        .unwrap()
        .controller;
        assert_eq!(
            (
                args.audit_interval,
                args.constraint_violations_limit,
                args.policy.audit_chunk_size
            ),
            (30, 5, 100)
        );
        assert!(args.emit_audit_events && !args.audit_from_cache);
        let options = args.policy.engine.options();
        assert_eq!(
            (options.cel, Vec::from_iter(options.disabled_builtins)),
            (false, vec!["http.send".to_owned()])
        );
        assert!(args.policy.engine.warnings().is_empty());
    }

    #[test]
    fn a_misspelt_builtin_is_pointed_out() {
        let warnings = parse("--disable-opa-builtin={count,http.sned}")
            .unwrap()
            .controller
            .policy
            .engine
            .warnings();
        assert_eq!(
            warnings,
            [r#"--disable-opa-builtin: "http.sned" is not a Rego builtin"#]
        );
    }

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
