//! A Deployment's pod, on a control plane that has no node.

use anyhow::{Context, Result, bail};
use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};
use testbed::{ControlPlane, Process, binary, free_port};

use crate::{items, name, pod, text};

/// Creates the pod as an object, in a namespace that enforces the restricted Pod Security level.
pub async fn admit(cluster: &ControlPlane, spec: &Value) -> Result<()> {
    let labels = json!({"pod-security.kubernetes.io/enforce": "restricted"});
    let metadata = json!({"name": "restricted", "labels": labels});
    cluster
        .apply(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}))
        .await?;
    let pod = json!({"metadata": {"generateName": "pod-"}, "spec": spec});
    cluster
        .post("/api/v1/namespaces/restricted/pods?dryRun=All", &pod)
        .await
        .map(drop)
}

pub struct Running {
    pub name: String,
    pub process: Process,
    /// Of the probes and the metrics.
    pub port: u16,
}

/// Runs the first container as a process, with its arguments, variables and ServiceAccount.
pub async fn run(cluster: &ControlPlane, deployment: &Value) -> Result<Running> {
    let (namespace, spec) = (text(&deployment["metadata"]["namespace"]), pod(deployment));
    let container = &spec["containers"][0];
    let program = text(&container["image"])
        .rsplit(['/', ':'])
        .nth(1)
        .context("no image")?;
    let account = text(&spec["serviceAccountName"]);
    let port = free_port()?;
    let mut launch = Process::command(binary(program)?)
        .env(
            "KUBECONFIG",
            cluster
                .service_account_kubeconfig(namespace, account)
                .await?,
        )
        .env("AWS_EC2_METADATA_DISABLED", "true")
        .args(items(&container["args"]).iter().map(text))
        .flag("--metrics-bind-address", format!("127.0.0.1:{port}"))
        .flag("--health-probe-bind-address", format!("127.0.0.1:{port}"));
    for variable in items(&container["env"]) {
        let (from, secret) = (
            &variable["valueFrom"],
            &variable["valueFrom"]["secretKeyRef"],
        );
        let value = match text(&from["fieldRef"]["fieldPath"]) {
            "metadata.name" => name(deployment).to_owned(),
            "metadata.namespace" => namespace.to_owned(),
            _ if from.is_null() => text(&variable["value"]).to_owned(),
            _ if secret.is_object() => {
                let path = format!(
                    "/api/v1/namespaces/{namespace}/secrets/{}",
                    text(&secret["name"])
                );
                let data = cluster.get(&path).await?["data"][text(&secret["key"])].take();
                String::from_utf8(BASE64_STANDARD.decode(text(&data))?)?
            }
            _ => bail!("cannot resolve {variable}"),
        };
        launch = launch.env(text(&variable["name"]), value);
    }
    Ok(Running {
        name: program.to_owned(),
        process: launch.spawn()?,
        port,
    })
}
