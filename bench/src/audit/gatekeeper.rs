//! Gatekeeper's audit of the same cluster.

use std::path::Path;

use anyhow::Result;
use serde_json::json;
use testbed::{ControlPlane, Process, Scratch, free_port};
use xtask::audit::{NAMESPACE, Search, first_audit};
use xtask::cost::PATIENCE;

use super::Measured;

const POD: &str = "gatekeeper-audit";

pub async fn measure(program: &Path, cluster: &ControlPlane) -> Result<Measured> {
    // It reads its own Pod at start-up, to own its status objects.
    let pod = json!({
        "apiVersion": "v1", "kind": "Pod", "metadata": {"name": POD, "namespace": NAMESPACE},
        "spec": {"containers": [{"name": "manager", "image": "gatekeeper"}]},
    });
    cluster.apply(&pod).await?;

    let spool = Scratch::new()?;
    std::fs::create_dir(spool.path().join("cache"))?;
    let gatekeeper = Process::command(program)
        .env("KUBECONFIG", cluster.kubeconfig())
        .env("POD_NAME", POD)
        .env("POD_NAMESPACE", NAMESPACE)
        .args(["--operation=audit", "--operation=status"])
        // Its first audit comes after one interval, by when it has to have loaded every policy.
        .arg("--audit-interval=45")
        .args(["--disable-cert-rotation", "--enable-external-data=false"])
        .arg("--default-create-vap-for-templates=false")
        .arg("--default-create-vap-binding-for-constraints=false")
        .flag("--api-cache-dir", spool.path().join("cache"))
        .arg("--host=127.0.0.1")
        .flag("--health-addr", format!("127.0.0.1:{}", free_port()?))
        // Its Prometheus backend listens on every address. This one opens no port and is never due.
        .args([
            "--metrics-backend=opentelemetry",
            "--otlp-metric-interval=24h",
        ])
        .flag("--otlp-endpoint", format!("127.0.0.1:{}", free_port()?))
        .patience(PATIENCE)
        .quiet();
    let (process, audit) = first_audit(gatekeeper, Search::Whole).await?;
    Ok(Measured {
        cost: audit.cost,
        findings: audit.findings(&process),
    })
}
