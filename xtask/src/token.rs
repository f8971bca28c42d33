//! token-requestor on a control plane, for the demo and the benchmark.

use std::path::{Path, PathBuf};

use anyhow::Result;
use testbed::{ControlPlane, Launch, Process, workspace_root};

/// Applies the shipped RBAC, and returns a kubeconfig that has no more than that.
pub async fn install(cluster: &ControlPlane) -> Result<PathBuf> {
    cluster
        .apply_path(workspace_root().join("deploy/token-requestor"))
        .await?;
    cluster
        .service_account_kubeconfig("flotilla-system", "token-requestor")
        .await
}

/// The controller within one cluster, on its default rules and with no port open.
pub fn command(program: &Path, kubeconfig: &Path) -> Launch {
    Process::command(program)
        .env("TARGET_KUBECONFIG", "")
        .flag("--kubeconfig", kubeconfig)
        .args(["--health-probe-bind-address=0", "--metrics-bind-address=0"])
        .quiet()
}
