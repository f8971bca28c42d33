//! Running scan-operator, and standing in for the Job controller where there is none.

mod runner;

use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};

pub use self::runner::{Images, Runner};
use crate::{ControlPlane, Launch, Process, S3Key, eventually, read_manifests, workspace_root};

/// The operator's own namespace.
pub const NAMESPACE: &str = "securecodebox-system";
/// What [`operator`] names as the lurker's image.
pub const LURKER_IMAGE: &str = "localhost/flotilla/lurker:example";
const BUCKET: &str = "scans";

/// Applies the shipped CRDs and RBAC, creates the bucket, and returns the operator's kubeconfig.
pub async fn install(cluster: &ControlPlane, key: &S3Key) -> Result<PathBuf> {
    cluster
        .apply_path(workspace_root().join("deploy/scan-operator"))
        .await?;
    // The first write to a young store stalls, which should not be taken for an outage.
    for path in [format!("/{BUCKET}"), format!("/{BUCKET}/first")] {
        let (status, body) = key.request("PUT", &path, "").await?;
        ensure!(
            matches!(status, 200 | 409),
            "PUT {path} answers {status}: {body}"
        );
    }
    let (status, body) = key
        .request("PUT", &format!("/{BUCKET}/first"), "data")
        .await?;
    ensure!(status == 200, "the first write answers {status}: {body}");
    cluster
        .service_account_kubeconfig(NAMESPACE, "scan-operator")
        .await
}

/// Applies what discovery and `--open-reports` need beyond [`install`].
pub async fn install_options(cluster: &ControlPlane) -> Result<()> {
    for part in [
        "scan-operator/discovery",
        "scan-operator/open-reports",
        "audit-manager/open-reports/crds.yaml",
    ] {
        let path = workspace_root().join("deploy").join(part);
        cluster.apply_path(path).await?;
    }
    Ok(())
}

/// How to run the operator on the store at `store`, which is `key`'s or a relay to it.
pub fn operator(program: &Path, kubeconfig: &Path, key: &S3Key, store: SocketAddr) -> Launch {
    Process::command(program)
        .args(["--metrics-bind-address=0", "--health-probe-bind-address=0"])
        .env("KUBECONFIG", kubeconfig)
        .env("S3_ENDPOINT", store.ip().to_string())
        .env("S3_PORT", store.port().to_string())
        .env("S3_USE_SSL", "false")
        .env("S3_BUCKET", BUCKET)
        .env("S3_AUTH_TYPE", "")
        .env("MINIO_ROOT_USER", "")
        .env("MINIO_ACCESS_KEY", &key.id)
        .env("MINIO_SECRET_KEY", &key.secret)
        .env("AWS_EC2_METADATA_DISABLED", "true")
        .env("LURKER_IMAGE", LURKER_IMAGE)
        .env("LURKER_PULL_POLICY", "Never")
}

/// The path of an object in the operator's bucket, for [`S3Key::request`].
pub fn object_path(key: &str) -> String {
    format!("/{BUCKET}/{key}")
}

/// The API path of a namespace's `scans`, `scantypes` and so on, or of one of them.
pub fn path(namespace: &str, rest: &str) -> String {
    format!("/apis/execution.securecodebox.io/v1/namespaces/{namespace}/{rest}")
}

/// An object of one of the operator's kinds.
pub fn object(kind: &str, namespace: &str, name: &str, spec: Value) -> Value {
    json!({
        "apiVersion": "execution.securecodebox.io/v1",
        "kind": kind,
        "metadata": {"namespace": namespace, "name": name},
        "spec": spec,
    })
}

/// Applies the objects below `folder` in a namespace, which it creates.
pub async fn apply_in(
    cluster: &ControlPlane,
    namespace: &str,
    folder: impl AsRef<Path>,
) -> Result<Vec<Value>> {
    cluster
        .apply(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}}))
        .await?;
    let mut objects = read_manifests(folder)?;
    for object in &mut objects {
        object["metadata"]["namespace"] = json!(namespace);
    }
    cluster.apply_all(&objects).await?;
    Ok(objects)
}

/// Waits until a Scan is Done or Errored, and returns it.
pub async fn ended(cluster: &ControlPlane, namespace: &str, name: &str) -> Result<Value> {
    eventually(&format!("Scan {name} ends"), async || {
        let scan = cluster
            .get(&path(namespace, &format!("scans/{name}")))
            .await?;
        let state = &scan["status"]["state"];
        ensure!(state == "Done" || state == "Errored", "it is {state}");
        Ok(scan)
    })
    .await
}

/// The status patch that ends a Job: as a success, or as a failure for this reason.
pub fn ending(failure: Option<&str>) -> Value {
    let now = Timestamp::now().strftime("%Y-%m-%dT%H:%M:%SZ").to_string();
    let conditions = |kinds: [&str; 2]| {
        kinds.map(|kind| json!({"type": kind, "status": "True", "reason": failure}))
    };
    json!({"status": match failure {
        None => json!({"startTime": now, "completionTime": now, "succeeded": 1, "conditions": conditions(["SuccessCriteriaMet", "Complete"])}),
        Some(_) => json!({"startTime": now, "failed": 1, "conditions": conditions(["FailureTarget", "Failed"])}),
    }})
}

/// The arguments of a Job's last container: the lurker, parser or hook.
pub fn arguments(job: &Value) -> Vec<String> {
    let containers = job["spec"]["template"]["spec"]["containers"].as_array();
    let arguments = containers.and_then(|all| all.last()?["args"].as_array());
    arguments
        .into_iter()
        .flatten()
        .filter_map(|word| Some(word.as_str()?.to_owned()))
        .collect()
}

/// Sends a request to a presigned URL until the store gives a verdict: a busy one can answer 500.
pub async fn fetch(method: &str, url: &str, body: &str) -> Result<(u16, String)> {
    eventually(&format!("the store answers a {method}"), async || {
        let (status, body) = fetch_once(method, url, body).await?;
        ensure!(status < 500, "{status}: {body}");
        Ok((status, body))
    })
    .await
}

async fn fetch_once(method: &str, url: &str, body: &str) -> Result<(u16, String)> {
    let request = http::Request::builder().method(method).uri(url);
    let body = Some(body.to_owned()).filter(|_| method == "PUT");
    tokio::task::spawn_blocking(move || {
        let agent = ureq::Agent::config_builder()
            .proxy(None)
            .http_status_as_error(false)
            .build()
            .new_agent();
        let reply = match body {
            Some(body) => agent.run(request.body(body)?)?,
            None => agent.run(request.body(())?)?,
        };
        Ok((reply.status().as_u16(), reply.into_body().read_to_string()?))
    })
    .await?
}

/// Uploads `[]` as the result of a scan or parse Job.
pub async fn upload(job: &Value) -> Result<()> {
    let metadata = &job["metadata"];
    if matches!(
        metadata["labels"]["securecodebox.io/job-type"].as_str(),
        Some("scanner" | "parser")
    ) {
        let url = arguments(job).pop().context("the Job has no URL")?;
        let (status, body) = fetch("PUT", &url, "[]").await?;
        ensure!(status == 200, "the upload answers {status}: {body}");
    }
    Ok(())
}

/// Runs nothing: [uploads](upload) a result, and marks the Job complete.
pub async fn pass(cluster: &ControlPlane, job: &Value) -> Result<()> {
    upload(job).await?;
    cluster
        .patch(&format!("{}/status", job_path(job)), &ending(None))
        .await
        .map(drop)
}

/// The API path of a Job.
pub fn job_path(job: &Value) -> String {
    let text = |field| job["metadata"][field].as_str().unwrap_or_default();
    format!(
        "/apis/batch/v1/namespaces/{}/jobs/{}",
        text("namespace"),
        text("name")
    )
}
