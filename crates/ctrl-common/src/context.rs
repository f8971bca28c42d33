//! What a controller's body works with.

use std::{sync::Arc, time::Duration};

use kube::Client;
use prometheus::Registry;
use tokio_util::sync::CancellationToken;

use crate::{Backoff, Events, Need, Readiness, client, describe, fence::Fence, metrics::Metrics};

/// The running controller's client, metrics, Events and signals. Clones share them.
#[derive(Clone)]
pub struct Context(pub(crate) Arc<Shared>);

pub(crate) struct Shared {
    pub program: &'static str,
    pub client: Client,
    pub registry: Registry,
    pub metrics: Metrics,
    pub readiness: Readiness,
    pub events: Events,
    pub fence: Fence,
    pub shutdown: CancellationToken,
    pub pod_name: String,
    pub identity: String,
    pub namespace: String,
}

impl Context {
    /// The client. It refuses every request but a read once this replica's renew deadline has passed.
    ///
    /// It retries a 429, 503 or 504 five times. It sets no deadline on a call.
    pub fn client(&self) -> &Client {
        &self.0.client
    }

    /// A client for another cluster, behind the same fence.
    pub fn connect(&self, config: kube::Config) -> anyhow::Result<Client> {
        client::build(
            config,
            Some(self.0.program),
            self.0.fence.clone(),
            Some(self.0.metrics.requests.clone()),
        )
    }

    /// Whether writes are allowed at this instant. Ask before an effect that no client of ours carries.
    pub fn is_leading(&self) -> bool {
        self.0.fence.is_open()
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

    /// Cancelled on SIGTERM or SIGINT. The body then has one second to return before it is dropped.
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
