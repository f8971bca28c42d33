//! Every command that talks to a cluster reads its kubeconfig in the same way.

use anyhow::{Context, Result, ensure};
use serde_json::json;
use testbed::{binary, free_port, workspace_root};

use super::{ANN, Rig, kubeconfig};

const CONTROLLER: &str = "--health-probe-bind-address=0 --metrics-bind-address=0 --log-level=debug";

#[tokio::test]
async fn every_command_takes_a_context_a_proxy_and_a_list_of_files() -> Result<()> {
    let rig = Rig::new().await?;
    // Without them the audit finds nothing to ask for, and so is never refused.
    let crds = workspace_root().join("deploy/audit-manager/crds.yaml");
    crate::cluster().await?.apply_path(crds).await?;
    rig.folder.write("token", format!("{}\n", rig.anns_token))?;
    let text = kubeconfig(
        "far",
        "gone",
        &rig.far_cluster,
        &json!({"tokenFile": "token"}),
    );
    rig.folder.write("config", text)?;
    let store = format!("127.0.0.1:{}", free_port()?);
    for (program, words, evidence) in [
        ("audit-manager", "check --cluster", ANN),
        ("audit-manager", "explain pod/web --cluster", ANN),
        ("audit-manager", CONTROLLER, ANN),
        ("token-requestor", "status", ANN),
        ("token-requestor", CONTROLLER, ANN),
        ("scan-operator", "findings nightly", ANN),
        ("scan-operator", CONTROLLER, ANN),
        ("cosi-controller", CONTROLLER, ANN),
        // It asks the API server nothing before a driver has answered.
        ("cosi-sidecar", CONTROLLER, r#""server":"0.0.0.0:"#),
    ] {
        let socket = rig.folder.path().join("driver.sock");
        let process = (rig.launch(binary(program)?))
            .args(words.split(' '))
            .arg("--context=far")
            .env("KUBECONFIG", "absent:config")
            .env("HTTPS_PROXY", rig.tunnel.url())
            .env("COSI_ENDPOINT", format!("unix://{}", socket.display()))
            .env("S3_ENDPOINT", &store)
            .env("S3_BUCKET", "results")
            .env("MINIO_ACCESS_KEY", "key")
            .env("MINIO_SECRET_KEY", "secret")
            .env("LURKER_IMAGE", "lurker")
            .spawn()?;
        let command = format!("{program} {words}");
        process
            .wait_for_log(evidence)
            .await
            .context(command.clone())?;
        ensure!(
            rig.tunnel.was_used() || evidence != ANN,
            "{command} went round the proxy"
        );
        rig.ensure_discreet(&process.logs()).context(command)?;
    }
    Ok(())
}
