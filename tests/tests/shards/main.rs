//! Replicas that share the work: the shipped binaries under their shipped RBAC, on one control plane.

mod cosi;
mod evidence;
#[allow(dead_code, reason = "the COSI tests use the rest")]
#[path = "../cosi/other_driver.rs"]
mod other_driver;
mod replica;
mod scan;
mod token;

use anyhow::Result;
use serde_json::{Value, json};
use testbed::{ControlPlane, workspace_root};
use tokio::sync::OnceCell;

/// The control plane, with this namespace and these folders of `deploy/`.
async fn cluster(namespace: &str, folders: &[&str]) -> Result<&'static ControlPlane> {
    static CLUSTER: OnceCell<ControlPlane> = OnceCell::const_new();
    let cluster = CLUSTER.get_or_try_init(ControlPlane::start).await?;
    cluster
        .apply(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}}))
        .await?;
    for folder in folders {
        cluster
            .apply_path(workspace_root().join("deploy").join(folder))
            .await?;
    }
    Ok(cluster)
}

async fn list(cluster: &ControlPlane, path: &str) -> Result<Vec<Value>> {
    Ok(serde_json::from_value(
        cluster.get(path).await?["items"].take(),
    )?)
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
