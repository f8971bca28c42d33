//! One replica behind a proxy of its own.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use testbed::{Launch, Process, Proxy, Signal, eventually, free_port, http_get};

/// For a replica that will be killed. The others' Leases are long, so that a slow machine does not
/// end them, but not endless, as it can make a release time out.
pub const MORTAL: [&str; 2] = [
    "--leader-elect-lease-duration=15s",
    "--leader-elect-renew-deadline=10s",
];

pub struct Replica {
    pub name: &'static str,
    pub process: Process,
    pub proxy: Proxy,
    port: u16,
}

impl Replica {
    /// `command` gets the proxy, so that it can set a rule before the first request.
    pub async fn start(
        name: &'static str,
        kubeconfig: &Path,
        flags: &[&str],
        command: impl FnOnce(&Proxy) -> Result<Launch>,
    ) -> Result<Self> {
        let (proxy, port) = (Proxy::start(kubeconfig).await?, free_port()?);
        let address = format!("127.0.0.1:{port}");
        let process = command(&proxy)?
            .env("KUBECONFIG", proxy.kubeconfig())
            .env("POD_NAME", name)
            .flag("--metrics-bind-address", &address)
            .flag("--health-probe-bind-address", &address)
            .args([
                "--leader-elect-lease-duration=70s",
                "--leader-elect-renew-deadline=50s",
            ])
            .args(flags)
            .spawn()?;
        Ok(Self {
            name,
            process,
            proxy,
            port,
        })
    }

    pub async fn metric(&self, name: &str) -> Result<usize> {
        let (_, page) = http_get(self.port, "/metrics").await?;
        let mut lines = page.lines();
        let value = lines.find_map(|line| line.strip_prefix(name)?.strip_prefix(' '));
        Ok(value
            .with_context(|| format!("there is no {name}"))?
            .parse()?)
    }

    pub async fn is_ready(&self) -> Result<bool> {
        Ok(http_get(self.port, "/readyz").await?.0 == 200)
    }

    pub async fn stop(&self) -> Result<()> {
        self.process.signal(Signal::SIGTERM)?;
        ensure!(self.process.wait().await?.success(), "{} failed", self.name);
        Ok(())
    }
}

/// Waits until each of them holds this many shards.
pub async fn each_holds(replicas: &[&Replica], shards: usize) -> Result<()> {
    eventually(&format!("each holds {shards} shards"), async || {
        for replica in replicas {
            let held = replica.metric("flotilla_shards_held").await?;
            ensure!(held == shards, "{} holds {held}", replica.name);
        }
        Ok(())
    })
    .await
}
