//! The flags that every controller has.

use std::{marker::PhantomData, path::PathBuf, time::Duration};

use crate::{
    Sharding,
    client::{
        ClusterArgs,
        kubeconfig::{CONTEXT_HELP, KUBECONFIG_HELP},
    },
    log,
    server::Address,
};
use go_compat::duration;

/// What differs between controllers in the shared flags. Implement it on an empty struct.
pub trait Defaults: 'static {
    /// The program's name: its user agent, and the reporter of its Events.
    const NAME: &'static str;
    /// The default of `--health-probe-bind-address`.
    const HEALTH_ADDRESS: &'static str = ":8081";
    /// The default of `--metrics-bind-address`.
    const METRICS_ADDRESS: &'static str = ":8080";
    /// The default of `--leader-election-id`.
    const LEASE_NAME: &'static str = Self::NAME;
    /// The controller's namespace where `POD_NAMESPACE` is unset. `None` asks the kubeconfig.
    const NAMESPACE: Option<&'static str> = None;
    /// For a program whose role allows only core `v1` Events: the `source.component` that they get.
    const CORE_EVENT_SOURCE: Option<&'static str> = None;
}

/// The shared flags. Flatten them into the program's own, and read them with [`parse`](crate::parse).
#[derive(Clone, Debug, clap::Args)]
#[group(skip)]
#[command(about = None, long_about = None)]
pub struct Args<D: Defaults> {
    /// `--kubeconfig`.
    #[arg(long, value_name = "FILE", help = KUBECONFIG_HELP)]
    pub kubeconfig: Option<PathBuf>,

    #[arg(long, value_name = "NAME", help = CONTEXT_HELP)]
    context: Option<String>,

    /// Address of /healthz and /readyz: HOST:PORT, :PORT or PORT; 0 turns them off
    #[arg(long, alias = "health-addr", value_name = "ADDRESS", default_value = D::HEALTH_ADDRESS, help_heading = "Probes and metrics")]
    pub(crate) health_probe_bind_address: Address,

    /// Address of /metrics: HOST:PORT, :PORT or PORT; 0 turns it off
    #[arg(long, aliases = ["metrics-addr", "prometheus-port"], value_name = "ADDRESS", default_value = D::METRICS_ADDRESS, help_heading = "Probes and metrics")]
    pub(crate) metrics_bind_address: Address,

    /// Work only while holding the Lease
    #[arg(long, aliases = ["enable-leader-election", "leader-election"], default_value_t = true, help_heading = ELECTION)]
    pub(crate) leader_elect: bool,

    /// Name of the Lease
    #[arg(long, alias = "leader-elect-resource-name", value_name = "NAME", default_value = D::LEASE_NAME, value_parser = clap::builder::NonEmptyStringValueParser::new(), help_heading = ELECTION)]
    pub(crate) leader_election_id: String,

    /// Namespace of the Lease [default: the controller's own]
    #[arg(long, alias = "leader-elect-resource-namespace", value_name = "NAMESPACE", help_heading = ELECTION)]
    pub(crate) leader_election_namespace: Option<String>,

    /// How long a standby waits for a silent leader
    #[arg(long, alias = "leader-election-lease-duration", value_name = "DURATION", default_value = "15s", value_parser = duration::parse, help_heading = ELECTION)]
    pub(crate) leader_elect_lease_duration: Duration,

    /// How long a leader that cannot renew goes on writing
    #[arg(long, alias = "leader-election-renew-deadline", value_name = "DURATION", default_value = "10s", value_parser = duration::parse, help_heading = ELECTION)]
    pub(crate) leader_elect_renew_deadline: Duration,

    /// Time between renewals
    #[arg(long, alias = "leader-election-retry-period", value_name = "DURATION", default_value = "2s", value_parser = duration::parse, help_heading = ELECTION)]
    pub(crate) leader_elect_retry_period: Duration,

    /// The logging flags.
    #[command(flatten)]
    pub log: log::Args,

    #[arg(skip)]
    pub(crate) dry_run: bool,

    #[arg(skip = 1_usize)]
    pub(crate) shards: usize,

    #[arg(skip)]
    defaults: PhantomData<fn() -> D>,
}

pub(crate) const ELECTION: &str = "Leader election";

impl<D: Defaults> Args<D> {
    /// The cluster that the flags choose.
    pub fn cluster(&self) -> ClusterArgs {
        ClusterArgs {
            kubeconfig: self.kubeconfig.clone(),
            context: self.context.clone(),
        }
    }

    /// For a run that only looks: it takes no Lease, so it displaces no leader, and records no Events.
    pub fn set_dry_run(&mut self) {
        self.leader_elect = false;
        self.dry_run = true;
    }

    /// For a body whose work is all done by [`Controller`](crate::Controller)s.
    pub fn set_sharding(&mut self, sharding: Sharding) {
        self.shards = sharding.shards.into();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Debug)]
    struct Auditor;

    impl Defaults for Auditor {
        const NAME: &'static str = "auditor";
        const HEALTH_ADDRESS: &'static str = ":9090";
    }

    #[derive(Debug, clap::Parser)]
    struct Cli {
        #[command(flatten)]
        shared: Args<Auditor>,
    }

    fn read(line: &str) -> Args<Auditor> {
        crate::try_parse_from::<Cli>(["auditor"].into_iter().chain(line.split_whitespace()))
            .unwrap()
            .shared
    }

    #[test]
    fn defaults_come_from_the_controller() {
        let args = read("");
        assert_eq!(args.health_probe_bind_address, Address::AnyHost(9090));
        assert_eq!(args.leader_election_id, "auditor");
        assert!(args.leader_elect);
    }

    #[test]
    fn upstream_spellings_are_aliases() {
        let cases = [
            ("-health-addr=:1", "--health-probe-bind-address :1"),
            ("--prometheus-port 2", "--metrics-bind-address :2"),
            ("--metrics-addr=0", "--metrics-bind-address 0"),
            ("--enable-leader-election=false", "--leader-elect=false"),
            ("--log-level=WARNING", "--log-level warn"),
            (
                "--zap-log-level=debug --zap-encoder=console",
                "--log-level DEBUG --log-format text",
            ),
        ];
        for (upstream, ours) in cases {
            assert_eq!(format!("{:?}", read(upstream)), format!("{:?}", read(ours)));
            assert_ne!(format!("{:?}", read(upstream)), format!("{:?}", read("")));
        }
    }
}
