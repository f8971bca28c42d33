//! Runs the COSI programs on a control plane, under their shipped RBAC.

use std::path::Path;

use anyhow::Result;
use testbed::{ControlPlane, Launch, Process, workspace_root};

/// The path of COSI's resources.
pub const API: &str = "/apis/objectstorage.k8s.io/v1alpha1";

/// Applies the shipped CRDs and RBAC.
pub async fn install(cluster: &ControlPlane) -> Result<()> {
    for folder in ["cosi-crds", "cosi-controller", "cosi-sidecar"] {
        cluster
            .apply_path(workspace_root().join("deploy").join(folder))
            .await?;
    }
    Ok(())
}

/// `program`, as one of the ServiceAccounts of [`install`].
pub async fn command_as(cluster: &ControlPlane, account: &str, program: &Path) -> Result<Launch> {
    let kubeconfig = cluster
        .service_account_kubeconfig("cosi-system", account)
        .await?;
    Ok(Process::command(program)
        .env("KUBECONFIG", kubeconfig)
        .quiet())
}

/// Like [`command_as`], for a controller that opens no port.
pub async fn controller(cluster: &ControlPlane, account: &str, program: &Path) -> Result<Launch> {
    let command = command_as(cluster, account, program).await?;
    Ok(command.args(["--health-probe-bind-address=0", "--metrics-bind-address=0"]))
}
