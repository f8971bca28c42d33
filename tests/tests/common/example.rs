//! The example controller, which has an owned kind, a second watch and a finalizer.

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use testbed::{Process, eventually};

use crate::Namespace;

#[tokio::test]
async fn the_example_follows_its_three_kinds_and_cleans_up() -> Result<()> {
    let cluster = Namespace::without_permissions("teams").await?.cluster;
    let _controller = Process::command(testbed::example("teams")?)
        .flag("--kubeconfig", cluster.kubeconfig())
        .args(["--health-probe-bind-address=0", "--metrics-bind-address=0"])
        .env("POD_NAMESPACE", "teams")
        .spawn()?;
    let shows = async |path: &str, field: &str, expected: Value| {
        eventually(&format!("{path} has {field}"), async || {
            let found = cluster.get(path).await?;
            ensure!(found.pointer(field) == Some(&expected), "{found}");
            Ok(())
        })
        .await
    };
    let maps = "/api/v1/namespaces/teams/configmaps";
    let account = "/api/v1/namespaces/teams/serviceaccounts/payments";
    let namespace = "/api/v1/namespaces/payments";
    let (owner, contact) = (
        "/metadata/ownerReferences/0/kind",
        "/metadata/annotations/example.com~1contact",
    );

    let metadata = json!({"namespace": "teams", "name": "payments"});
    cluster.apply(&json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"contact": "#pay"}})).await?;
    shows(account, owner, json!("ConfigMap")).await?;
    cluster.delete(account).await?;
    shows(account, owner, json!("ConfigMap")).await?;

    cluster
        .apply(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "payments"}}))
        .await?;
    shows(namespace, contact, json!("#pay")).await?;

    cluster.delete(&format!("{maps}/payments")).await?;
    let remaining = format!("{maps}?fieldSelector=metadata.name=payments");
    shows(&remaining, "/items", json!([])).await?;
    assert_eq!(cluster.get(namespace).await?.pointer(contact), None);
    Ok(())
}
