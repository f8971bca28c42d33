//! What a controller's body works with.

use std::{sync::Arc, time::Duration};

use kube::Client;
use prometheus::Registry;
use tokio_util::sync::CancellationToken;

use crate::{
    Args, Backoff, Cluster, Defaults, Events, Group, Need, Readiness, Shards, Term, client,
    describe, fence::Fence, metrics::Metrics, store::Watches,
};

/// The running controller's client, metrics, Events and signals. Clones share them.
#[derive(Clone)]
pub struct Context(pub(crate) Arc<Shared>);

pub(crate) struct Shared {
    pub program: &'static str,
    cluster: Cluster,
    config: kube::Config,
    pub registry: Registry,
    pub metrics: Metrics,
    pub readiness: Readiness,
    pub events: Events,
    pub fence: Fence,
    pub shards: Shards,
    pub watches: Watches,
    pub shutdown: CancellationToken,
    pub pod_name: String,
    pub identity: String,
    pub namespace: String,
}

impl Context {
    pub(crate) fn new<D: Defaults>(args: &Args<D>, config: kube::Config) -> anyhow::Result<Self> {
        let variable = |name| std::env::var(name).ok().filter(|value| !value.is_empty());
        let pod_name = variable("POD_NAME")
            .or_else(|| hostname::get().ok()?.into_string().ok())
            .unwrap_or_else(|| D::NAME.to_owned());
        let namespace = variable("POD_NAMESPACE")
            .unwrap_or_else(|| D::NAMESPACE.unwrap_or(&config.default_namespace).to_owned());
        let registry = Registry::new();
        let metrics = Metrics::new(&registry)?;
        anyhow::ensure!(
            args.shards == 1 || args.leader_elect || args.dry_run,
            "--shards needs --leader-elect: without Leases every replica would work on every object"
        );
        let shards = if args.leader_elect { args.shards } else { 1 };
        metrics.shards.set(shards as i64);
        let fence = if args.leader_elect {
            Fence::closed()
        } else {
            Fence::open()
        };
        let client = client::build(
            config.clone(),
            D::NAME,
            fence.clone(),
            Some(metrics.requests.clone()),
        )?;
        Ok(Self(Arc::new(Shared {
            program: D::NAME,
            events: Events::start(
                (!args.dry_run).then(|| client.clone()),
                D::NAME,
                D::CORE_EVENT_SOURCE,
                &pod_name,
                metrics.events.clone(),
            ),
            // A restarted container has the same pod name, and must not inherit the Lease.
            identity: format!(
                "{pod_name}_{:016x}",
                fastrand::u64(..) ^ jiff::Timestamp::now().as_nanosecond() as u64
            ),
            readiness: Readiness::default(),
            watches: Watches::default(),
            shards: Shards::new(shards, metrics.shards_held.clone()),
            shutdown: CancellationToken::new(),
            cluster: Cluster::new(client),
            config,
            registry,
            metrics,
            fence,
            pod_name,
            namespace,
        })))
    }

    /// The client. It refuses every request but a read once this replica's renew deadline has passed.
    ///
    /// It retries a 429, 503 or 504 five times. It sets no deadline on a call.
    pub fn client(&self) -> &Client {
        self.0.cluster.client()
    }

    /// Typed reads and version-checked writes through [`client`](Self::client).
    pub fn cluster(&self) -> &Cluster {
        &self.0.cluster
    }

    /// The same, with connections of its own.
    pub fn separate_client(&self) -> anyhow::Result<Client> {
        self.connect(self.0.config.clone())
    }

    /// A client for another cluster, behind the same fence.
    pub fn connect(&self, config: kube::Config) -> anyhow::Result<Client> {
        client::build(
            config,
            self.0.program,
            self.0.fence.clone(),
            Some(self.0.metrics.requests.clone()),
        )
    }

    /// Whether writes are allowed at this instant. Ask before an effect that no client of ours carries.
    pub fn is_leading(&self) -> bool {
        self.0.fence.is_open()
    }

    /// Waits until this replica leads. Among several shards, the leader is the holder of the first.
    pub async fn elected(&self) -> Term {
        let mut changes = self.shards().subscribe();
        loop {
            if let Some(term) = self.shards().term(Group::FIRST) {
                return term;
            }
            let _ = changes.changed().await;
        }
    }

    /// The shards, and which of them this replica holds.
    pub fn shards(&self) -> &Shards {
        &self.0.shards
    }

    /// The registry behind `/metrics`.
    pub fn registry(&self) -> &Registry {
        &self.0.registry
    }

    /// What `/readyz` answers.
    pub fn readiness(&self) -> &Readiness {
        &self.0.readiness
    }

    /// The recorder of Events.
    pub fn events(&self) -> &Events {
        &self.0.events
    }

    /// Cancelled on SIGTERM or SIGINT. The body then has one second to return before it is dropped,
    /// which with several shards counts from the end of their running work.
    pub fn shutdown(&self) -> &CancellationToken {
        &self.0.shutdown
    }

    /// `$POD_NAME`, else the host's name.
    pub fn pod_name(&self) -> &str {
        &self.0.pod_name
    }

    /// This process's name in the Lease: [`pod_name`](Self::pod_name) with a random suffix.
    pub fn identity(&self) -> &str {
        &self.0.identity
    }

    /// The controller's own namespace: `$POD_NAMESPACE`, else
    /// [`Defaults::NAMESPACE`](crate::Defaults::NAMESPACE), else the client's default.
    pub fn namespace(&self) -> &str {
        &self.0.namespace
    }

    /// Waits until every need is met. Meanwhile the log and `/readyz` name what is missing.
    pub async fn require(&self, needs: &[Need]) {
        let backoff = Backoff::new(Duration::from_millis(250), Duration::from_secs(10));
        let mut reported = Vec::new();
        let mut _not_ready = self.readiness().hold("checking permissions");
        for failures in 1.. {
            let problems = match tokio::time::timeout(
                Duration::from_secs(30),
                Need::unmet(self.client(), needs),
            )
            .await
            {
                Ok(Ok(problems)) if problems.is_empty() => return,
                Ok(Ok(problems)) => problems,
                Ok(Err(error)) => vec![format!("cannot check permissions: {}", describe(&error))],
                Err(elapsed) => vec![format!("cannot check permissions: {elapsed}")],
            };
            for problem in problems
                .iter()
                .filter(|problem| !reported.contains(*problem))
            {
                tracing::error!("{problem}");
            }
            _not_ready = self.readiness().hold(problems.join("\n"));
            reported = problems;
            tokio::time::sleep(backoff.delay(failures)).await;
        }
    }
}

#[cfg(test)]
pub(crate) mod tests {
    use super::*;

    struct Tester;

    impl Defaults for Tester {
        const NAME: &str = "tester";
    }

    #[derive(clap::Parser)]
    struct Cli {
        #[command(flatten)]
        shared: Args<Tester>,
    }

    /// The server of a client that must never connect: nothing can listen on port 0.
    fn nowhere() -> kube::Config {
        kube::Config::new("http://127.0.0.1:0".parse().unwrap())
    }

    /// The context of a replica that has not been elected.
    pub(crate) fn standby() -> Context {
        sharded(1)
    }

    /// Likewise, of a controller with this many shards.
    pub(crate) fn sharded(shards: usize) -> Context {
        let mut cli: Cli = crate::try_parse_from(["tester"]).unwrap();
        cli.shared.shards = shards;
        Context::new(&cli.shared, nowhere()).unwrap()
    }

    #[tokio::test]
    async fn every_client_of_a_standby_is_fenced() {
        let context = standby();
        assert!(!context.is_leading());
        for client in [
            context.client().clone(),
            context.connect(nowhere()).unwrap(),
        ] {
            let error = client
                .request_text(http::Request::post("/").body(vec![]).unwrap())
                .await
                .unwrap_err();
            assert!(describe(&error).contains("not the leader"), "{error}");
        }
    }

    #[tokio::test]
    async fn two_processes_in_one_pod_differ_in_identity() {
        let (first, second) = (standby(), standby());
        assert!(first.identity().starts_with(second.pod_name()));
        assert_ne!(first.identity(), second.identity());
    }
}
