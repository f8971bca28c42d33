//! The permissions that audit-manager needs only when it loses a race.

use anyhow::{Result, ensure};
use serde_json::json;
use testbed::{ControlPlane, Process, Proxy, Verdict, binary, eventually, workspace_root};

const CONSTRAINT: &str = "/apis/constraints.gatekeeper.sh/v1beta1/requiredlabels/owned";

#[tokio::test]
async fn the_shipped_role_gets_an_audit_through_three_lost_races() -> Result<()> {
    let program = binary("audit-manager")?;
    let cluster = ControlPlane::start().await?;
    for path in [
        "deploy/audit-manager",
        "examples/audit/policies/templates/required-labels.yaml",
    ] {
        cluster.apply_path(workspace_root().join(path)).await?;
    }
    let account = cluster.service_account_kubeconfig("gatekeeper-system", "audit-manager");
    let proxy = Proxy::start(account.await?).await?;
    let mut was_read_again = false;
    proxy.set_rule(move |request| {
        was_read_again |= request.path().ends_with("/requiredlabels/owned");
        let writes_results = request.path().ends_with("/owned/status")
            && String::from_utf8_lossy(&request.body).contains("totalViolations");
        match request.path() {
            // It knows no Namespace, as with one that is newer than the list.
            "/api/v1/namespaces" => Verdict::Status(403),
            // A group goes away between two requests of discovery.
            "/apis/batch/v1" => Verdict::Status(404),
            // Somebody else has written to the constraint.
            _ if writes_results && !was_read_again => Verdict::Status(409),
            _ => Verdict::Forward,
        }
    });
    let _controller = Process::command(program)
        .env("KUBECONFIG", proxy.kubeconfig())
        .args(["--audit-mode=periodic", "--audit-interval=1"])
        .args(["--metrics-bind-address=0", "--health-probe-bind-address=0"])
        .spawn()?;

    let objects = [
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "bare"}}),
        json!({
            "apiVersion": "constraints.gatekeeper.sh/v1beta1",
            "kind": "RequiredLabels",
            "metadata": {"name": "owned"},
            "spec": {"parameters": {"keys": ["owner"]}, "match": {
                "kinds": [{"apiGroups": ["", "batch"], "kinds": ["ConfigMap", "Job"]}],
                "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "default"}},
            }},
        }),
    ];
    cluster.apply_all(&objects).await?;
    eventually("the audit is complete", async || {
        let status = cluster.get(CONSTRAINT).await?["status"].take();
        ensure!(
            status["totalViolations"] == 1 && status["coverage"]["complete"] == true,
            "{status}"
        );
        Ok(())
    })
    .await
}
