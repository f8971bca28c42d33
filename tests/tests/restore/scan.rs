//! scan-operator's part.

use std::net::Ipv4Addr;

use anyhow::Result;
use serde_json::{Value, json};
use testbed::{ControlPlane, Process, Proxy, S3Key, Verdict, scan};

use crate::until;

const SCANNERS: &str =
    "/apis/batch/v1/namespaces/default/jobs?labelSelector=securecodebox.io/job-type%3Dscanner";

pub struct Scans<'a> {
    cluster: &'a ControlPlane,
    pub process: Process,
    proxy: Proxy,
    /// The scanner's Job. In the snapshot it runs, and still has the finalizer of a new Job.
    job: Value,
}

impl<'a> Scans<'a> {
    pub async fn start(cluster: &'a ControlPlane, key: &S3Key) -> Result<Self> {
        let proxy = Proxy::start(scan::install(cluster, key).await?).await?;
        proxy.set_rule(|request| {
            match request.method == "PATCH" && request.path().contains("/jobs/") {
                true => Verdict::Status(500),
                false => Verdict::Forward,
            }
        });
        let (program, store) = (
            testbed::binary("scan-operator")?,
            (Ipv4Addr::LOCALHOST, key.port()),
        );
        let process = scan::operator(&program, proxy.kubeconfig(), key, store.into()).spawn()?;
        let pod = json!({"restartPolicy": "Never", "containers": [{"name": "probe", "image": "localhost/probe"}]});
        let scan_type = json!({
            "extractResults": {"type": "ports", "location": "/home/securecodebox/ports.xml"},
            "jobTemplate": {"spec": {"template": {"spec": pod}}},
        });
        let objects = [
            ("ScanType", "probe", scan_type),
            (
                "ParseDefinition",
                "ports",
                json!({"image": "localhost/parse"}),
            ),
            ("Scan", "s", json!({"scanType": "probe", "parameters": []})),
        ];
        let objects = objects.map(|(kind, name, spec)| scan::object(kind, "default", name, spec));
        cluster.apply_all(&objects).await?;
        reaches(cluster, "Scanning").await?;
        let job = cluster.get(SCANNERS).await?["items"][0].take();
        assert!(job["metadata"]["finalizers"].is_array(), "{job}");
        Ok(Self {
            cluster,
            process,
            proxy,
            job,
        })
    }

    pub async fn lost(&self) -> Result<()> {
        self.proxy.clear_rule();
        self.finish_scanning().await
    }

    /// After the restore the operator must leave the Job running, and remove its finalizer once more.
    pub async fn finish_scanning(&self) -> Result<()> {
        scan::pass(self.cluster, &self.job).await?;
        reaches(self.cluster, "Parsing").await?;
        let is_released = |job: &Value| job["metadata"]["finalizers"].is_null();
        until(self.cluster, &scan::job_path(&self.job), is_released)
            .await
            .map(drop)
    }
}

async fn reaches(cluster: &ControlPlane, state: &str) -> Result<()> {
    let path = scan::path("default", "scans/s");
    until(cluster, &path, |scan| scan["status"]["state"] == state)
        .await
        .map(drop)
}
