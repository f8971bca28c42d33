//! Running Helm on the shipped chart.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use crate::{Process, Scratch, programs, workspace_root};

/// The chart's folder.
pub fn chart() -> PathBuf {
    workspace_root().join("deploy/chart")
}

/// Runs Helm in the workspace's root, and returns what it prints. An error holds its message.
///
/// It sees none of the user's plugins or settings, and no cluster but that of `kubeconfig`.
pub async fn run(kubeconfig: Option<&Path>, args: &[&str]) -> Result<String> {
    let home = Scratch::new()?;
    let mut helm = Process::command(programs::find(programs::HELM)?)
        .current_dir(workspace_root())
        .env(
            "KUBECONFIG",
            kubeconfig.unwrap_or(&home.path().join("none")),
        )
        .args(args)
        .quiet();
    for variable in [
        "HELM_CACHE_HOME",
        "HELM_CONFIG_HOME",
        "HELM_DATA_HOME",
        "KUBECACHEDIR",
    ] {
        helm = helm.env(variable, home.path());
    }
    let output = helm.output().await?;
    ensure!(
        output.status.success(),
        "helm {}: {}",
        args.join(" "),
        output.stderr
    );
    Ok(output.stdout)
}

/// The manifests of a release named `flotilla`, without CRDs.
pub async fn template(args: &[&str]) -> Result<String> {
    let command = [
        "template",
        "flotilla",
        "deploy/chart",
        "--set=auditManager.crds=false,auditManager.policyReports.crds=false",
        "--set=auditManager.openReports.crds=false,scanOperator.openReports.crds=false",
        "--set=cosiController.crds=false,scanOperator.crds=false",
    ];
    run(None, &[&command, args].concat()).await
}
