//! The controller's flags.

use std::time::Duration;

use clap::{Args, ValueEnum};

use super::{DEFAULT_NAMESPACE, PolicyArgs};

pub struct AuditDefaults;

impl ctrl_common::Defaults for AuditDefaults {
    const NAME: &str = "audit-manager";
    const HEALTH_ADDRESS: &str = ":9090";
    const METRICS_ADDRESS: &str = ":8888";
    const NAMESPACE: Option<&str> = Some(DEFAULT_NAMESPACE);
}

#[derive(Args)]
pub struct ControllerArgs {
    /// How the results are kept up to date
    #[arg(long, value_name = "MODE", value_enum, default_value_t = AuditMode::Watch)]
    pub audit_mode: AuditMode,
    /// Seconds from the start of one audit to the next; 0 turns auditing off
    #[arg(long, value_name = "SECONDS", default_value_t = 60, value_parser = whole_seconds)]
    pub audit_interval: u32,
    /// While watching, the least time between two writes of a status that changes call for
    #[arg(long, value_name = "DURATION", default_value = "1s", value_parser = go_compat::duration::parse)]
    pub audit_status_interval: Duration,
    /// While watching, the most lines a second, on average, for logging known violations again; 0 is no limit
    #[arg(long, value_name = "COUNT", default_value_t = 2000)]
    pub audit_log_rate: u64,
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
    pub outlets: OutletArgs,
    #[command(flatten)]
    pub shared: ctrl_common::Args<AuditDefaults>,
    #[command(flatten)]
    pub upstream: UpstreamArgs,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum AuditMode {
    /// List once, then follow the changes
    Watch,
    /// List everything for each audit, and keep nothing in between
    Periodic,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Operation {
    /// Audit the cluster
    Audit,
    /// Create each template's constraint CRD
    Generate,
    /// Fill status.byPod of templates and constraints
    Status,
    /// Gatekeeper's audit pod passes it; `status` covers mutators too.
    #[value(hide = true)]
    MutationStatus,
}

#[derive(Args)]
#[command(next_help_heading = "Export and reports")]
pub struct OutletArgs {
    /// Keep the violations in PolicyReports and ClusterPolicyReports
    #[arg(long)]
    pub policy_reports: bool,
    /// Keep the violations in the Reports and ClusterReports of openreports.io
    #[arg(long)]
    pub open_reports: bool,
    /// The most reports to keep, in each of those APIs. A report that is split counts once
    #[arg(long, value_name = "COUNT", default_value_t = 10_000)]
    pub reports_limit: usize,
    /// The most that their results may take together, in each API. The largest reports are cut short
    #[arg(long, value_name = "MIB", default_value_t = 256)]
    pub reports_size_limit: usize,
    /// Send every violation of each audit to a Connection
    #[arg(long)]
    pub enable_violation_export: bool,
    /// Name of that Connection, in --gatekeeper-namespace
    #[arg(long, value_name = "NAME", default_value = "audit-connection")]
    pub audit_connection: String,
    /// The folder below the Connection's path, or the Dapr topic
    #[arg(long, value_name = "NAME", default_value = "audit-channel")]
    pub audit_channel: String,
}

/// The rest of Gatekeeper's flags, so that its manifest works unchanged.
#[derive(Args)]
pub struct UpstreamArgs {
    #[arg(long, hide = true)]
    metrics_backend: Vec<String>,
    #[arg(long, hide = true, aliases = ["exempt-namespace-prefix", "exempt-namespace-suffix"])]
    exempt_namespace: Vec<String>,
    #[arg(long = "audit-match-kind-only", hide = true, aliases = [
        "admission-events-involved-namespace", "crash-on-failure-fetching-expectations", "debug-use-fake-pod",
        "default-create-vap-binding-for-constraints", "default-create-vap-for-templates", "disable-cert-rotation",
        "disable-enforcementaction-validation", "emit-admission-events", "enable-mutation", "enable-pprof",
        "enable-remote-cluster", "enable-tls-healthcheck", "log-denies", "log-mutations", "log-stats-admission",
        "mutation-annotations", "stackdriver-only-when-available", "sync-vap-enforcement-scope",
        "alsologtostderr", "logtostderr",
    ])]
    switches_without_effect: bool,
    #[arg(long = "api-cache-dir", hide = true, aliases = [
        "additional-mutating-webhook-configs-to-rotate-certs", "additional-validating-webhook-configs-to-rotate-certs",
        "cert-service-name", "client-ca-name", "client-cn-name", "default-wait-for-vapb-generation", "host",
        "max-serving-threads", "mutating-webhook-configuration-name", "otlp-endpoint", "otlp-metric-interval", "port",
        "pprof-port", "readiness-retries", "shutdown-delay", "stackdriver-metric-interval", "tls-min-version",
        "validating-webhook-configuration-name",
        "log_backtrace_at", "log_dir", "log_link", "logbuflevel", "stderrthreshold", "v", "vmodule",
    ])]
    values_without_effect: Vec<String>,
}

impl UpstreamArgs {
    /// About the flags that someone may expect an effect of.
    pub fn warnings(&self) -> Vec<String> {
        let backends = self.metrics_backend.iter();
        let mut warnings = Vec::from_iter(backends.filter(|it| !it.eq_ignore_ascii_case("prometheus")).map(|backend| {
            format!("--metrics-backend={backend} is not supported; metrics are served for Prometheus only")
        }));
        if !self.exempt_namespace.is_empty() {
            warnings.push(format!(
                "--exempt-namespace, -prefix and -suffix do not affect an audit; to leave out {}, use the Config's spec.match",
                self.exempt_namespace.join(", ")
            ));
        }
        warnings
    }
}

fn whole_seconds(text: &str) -> Result<u32, &'static str> {
    text.parse()
        .map_err(|_| "expected whole seconds without a unit, such as 60")
}

#[cfg(test)]
mod tests {
    use crate::cli::parse;

    #[test]
    fn the_arguments_of_gatekeepers_audit_pod_are_accepted() {
        let args = parse(
            "--audit-interval=30 --log-level=INFO --constraint-violations-limit=5 -audit-from-cache=false --audit-chunk-size 100 \
             --validating-webhook-configuration-name=a --mutating-webhook-configuration-name=b --audit-match-kind-only=false \
             --emit-audit-events=true --operation=audit --operation=status --operation=mutation-status --operation=generate \
             --logtostderr --health-addr=:9090 --prometheus-port=8888 --enable-external-data=true --metrics-backend=prometheus \
             --disable-cert-rotation --disable-opa-builtin={http.send} --enable-k8s-native-validation=false -shutdown-delay 0 \
             --readiness-retries -1 --enable-pprof --pprof-port=6060 --otlp-endpoint=collector:4318 --otlp-metric-interval=10s \
             --stackdriver-only-when-available=true --stackdriver-metric-interval=10s --enable-remote-cluster=false -v=2",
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
        assert!(args.policy.engine.warnings().is_empty() && args.upstream.warnings().is_empty());
    }

    #[test]
    fn flags_that_promise_too_much_are_pointed_out() {
        let line = "--exempt-namespace=a --exempt-namespace-prefix=b --exempt-namespace-suffix c --metrics-backend=stackdriver";
        assert_eq!(
            parse(line).unwrap().controller.upstream.warnings(),
            [
                "--metrics-backend=stackdriver is not supported; metrics are served for Prometheus only",
                "--exempt-namespace, -prefix and -suffix do not affect an audit; to leave out a, b, c, use the Config's spec.match",
            ]
        );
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
}
