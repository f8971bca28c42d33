//! Scans with real pods. The only target is a port that this run listens on.

mod discovery;
mod failures;
mod gate;

use std::net::TcpListener;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use testbed::node::{self, ADDRESS, Image};
use testbed::{
    ControlPlane, Process, Scratch, eventually, programs, read_manifests, scan, workspace_root,
};

use super::chart::NAMESPACE;
use super::site::{PRIVATE_STORE, Site};
use crate::shell::succeed;

pub const LAB: &str = "scans";
const BUCKET: &str = "scans";
/// The ConfigMap with the store's authority, and its key.
const AUTHORITY: &str = "store-authority.crt";

struct Lab<'a> {
    site: &'a Site,
    cluster: &'a ControlPlane,
    port: String,
}

/// The chart's values for a store with a private authority, which is mounted beside the CA roots.
pub async fn values(site: &Site) -> Result<Value> {
    let admin = site.store.admin();
    let keys = json!({"accesskey": admin.id, "secretkey": admin.secret});
    site.put_secret(NAMESPACE, "store", keys).await?;
    put_authority(site, NAMESPACE).await?;
    let host = node::host_name(PRIVATE_STORE);
    Ok(json!({
        "s3": {"endpoint": host, "port": site.private_port, "bucket": BUCKET, "keySecret": "store"},
        "args": ["--harden-scanners", "--start-timeout=20s"],
        "config": {"discovery": discovery::settings()},
        "openReports": {"enabled": true},
        "env": [
            {"name": "CUSTOM_CA_CERTIFICATE_EXISTING_CERTIFICATE", "value": AUTHORITY},
            {"name": "CUSTOM_CA_CERTIFICATE_NAME", "value": AUTHORITY},
            {"name": "AWS_EC2_METADATA_DISABLED", "value": "true"},
        ],
        "volumes": [{"name": "authority", "configMap": {"name": AUTHORITY}}],
        "volumeMounts": [{"name": "authority", "subPath": AUTHORITY, "mountPath": format!("/etc/ssl/certs/{AUTHORITY}")}],
    }))
}

/// Creates the operator's bucket, with an object, because the first write to a young store stalls.
pub async fn create_bucket(site: &Site) -> Result<()> {
    for (path, body) in [
        (format!("/{BUCKET}"), ""),
        (format!("/{BUCKET}/first"), "data"),
    ] {
        let (status, answer) = site.store.admin().request("PUT", &path, body).await?;
        ensure!(
            matches!(status, 200 | 409),
            "PUT {path} answers {status}: {answer}"
        );
    }
    Ok(())
}

pub async fn checks(site: &Site) -> Result<()> {
    let cluster = site.cluster();
    scan::apply_in(cluster, LAB, workspace_root().join("examples/scan")).await?;
    site.restricted_namespace(LAB).await?;
    put_authority(site, LAB).await?;
    let target = TcpListener::bind((ADDRESS, 0))?;
    let port = target.local_addr()?.port().to_string();
    let lab = Lab {
        site,
        cluster,
        port,
    };
    tokio::try_join!(
        site.check(
            "nmap finds the open port, results travel over TLS, and two hooks run in order",
            lab.nmap()
        ),
        site.check("a sidecar does not keep a Scan from ending", lab.sidecar()),
        site.check("a listed exit code counts as success", lab.exit_code()),
        site.check(
            "a crash leaves its log, though its pod is deleted",
            lab.crash()
        ),
        site.check("an image that cannot be had ends its Scan", lab.no_image()),
        site.check(
            "a scanner that writes no file is not run again",
            lab.no_file()
        ),
        site.check(
            "`run nmap` exits 1 for a newly opened port, 0 once it is accepted, and 1 after the expiry",
            gate::follows_a_port(site)
        ),
        site.check(
            "a new Service in a namespace that has opted in is scanned, and its schedule goes with it",
            discovery::follows_a_service(site)
        ),
    )?;
    site.check(
        "deleting a Scan removes its pods and objects",
        lab.deletion(),
    )
    .await
}

/// Creates a namespace with the example scanners and parser. It has no hooks, which saves time.
async fn prepare_namespace(site: &Site, name: &str) -> Result<()> {
    site.restricted_namespace(name).await?;
    let mut objects = read_manifests(workspace_root().join("examples/scan"))?;
    objects.retain(|it| it["kind"] == "ScanType" || it["kind"] == "ParseDefinition");
    for object in &mut objects {
        object["metadata"]["namespace"] = json!(name);
    }
    site.cluster().apply_all(&objects).await?;
    put_authority(site, name).await
}

async fn put_authority(site: &Site, namespace: &str) -> Result<()> {
    let metadata = json!({"namespace": namespace, "name": AUTHORITY});
    let data = json!({AUTHORITY: site.authority.pem()});
    let config_map =
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data});
    site.cluster().apply(&config_map).await.map(drop)
}

/// The examples' scanners, parser and hooks.
pub async fn images(steps: &Path) -> Result<Vec<Image>> {
    let name = |short: &str| format!("localhost/flotilla/{short}:example");
    let nmap = programs::on_path("nmap").context("nmap is not on PATH: on Debian, install nmap")?;
    let nmap = Image::of(&name("nmap"), &nmap, &["/usr/bin/nmap"]).await?;
    let mut images = vec![
        nmap.with_file("/usr/share/nmap/nmap-services")
            .with_file("/usr/share/nmap/nmap-protocols"),
    ];
    for step in ["probe", "parse", "triage", "report"] {
        images.push(Image::of(&name(step), steps, &["/scan-steps", step]).await?);
    }
    let sleep = programs::on_path("sleep").context("sleep is not on PATH")?;
    images.push(Image::of(&name("sleep"), &sleep, &["/sleep"]).await?);
    Ok(images)
}

impl Lab<'_> {
    async fn nmap(&self) -> Result<()> {
        let parameters = json!(["-sT", "-Pn", "-n", "-p", self.port, ADDRESS]);
        let spec = json!({"scanType": "nmap", "parameters": parameters});
        self.cluster
            .apply(&scan::object("Scan", LAB, "nmap", spec))
            .await?;
        let status = &scan::ended(self.cluster, LAB, "nmap").await?["status"];
        ensure!(status["state"] == "Done", "{}", status["errorDescription"]);
        ensure!(
            status["findings"]["severities"]["medium"] == 1,
            "the counts are {}",
            status["findings"]
        );

        let location = format!("tcp://{ADDRESS}:{}", self.port);
        let folder = Scratch::new()?;
        let findings = Process::command(self.site.prepared.binaries.join("scan-operator"))
            .args(["findings", "nmap", "-n", LAB])
            .env("KUBECONFIG", self.cluster.kubeconfig())
            .env(
                "SSL_CERT_FILE",
                folder.write(AUTHORITY, self.site.authority.pem())?,
            );
        let findings = succeed(findings).await?;
        ensure!(
            findings.contains(&location),
            "the findings are {findings:?}"
        );
        // Only a report that ran after triage can have seen its severity.
        let pods = self
            .site
            .pods(LAB, "securecodebox.io/hook-name=report")
            .await?;
        let log = self
            .site
            .log(pods.first().context("no report ran")?)
            .await?;
        ensure!(
            log.contains("MEDIUM") && log.contains(&location),
            "the report is {log:?}"
        );
        Ok(())
    }

    /// Runs a Scan without hooks, of a type that is `probe` with other containers.
    async fn variant(&self, name: &str, change: impl FnOnce(&mut Vec<Value>)) -> Result<Value> {
        let mut spec = self
            .cluster
            .get(&scan::path(LAB, "scantypes/probe"))
            .await?["spec"]
            .take();
        change(
            spec["jobTemplate"]["spec"]["template"]["spec"]["containers"]
                .as_array_mut()
                .context("no containers")?,
        );
        self.cluster
            .apply(&scan::object("ScanType", LAB, name, spec))
            .await?;
        let parameters = if name == "no-file" {
            json!([])
        } else {
            json!(["-p", self.port, ADDRESS])
        };
        let spec = json!({"scanType": name, "parameters": parameters, "hookSelector": {"matchLabels": {"none": "none"}}});
        let mut object = scan::object("Scan", LAB, name, spec);
        object["metadata"]["labels"] = json!({"case": name});
        self.cluster.apply(&object).await?;
        Ok(scan::ended(self.cluster, LAB, name).await?["status"].take())
    }

    async fn sidecar(&self) -> Result<()> {
        let status = self
            .variant("sidecar", |containers| containers.push(sleeper("3600")))
            .await?;
        ensure!(
            status["state"] == "Done" && status["findings"]["count"] == 1,
            "{}",
            status["errorDescription"]
        );
        self.no_pods("case=sidecar,securecodebox.io/job-type=scanner")
            .await
    }

    async fn no_image(&self) -> Result<()> {
        let absent = |containers: &mut Vec<Value>| {
            containers[0]["image"] = json!("localhost/flotilla/absent:example");
            containers[0]["imagePullPolicy"] = json!("Never");
        };
        let reason = &self.variant("no-image", absent).await?["errorDescription"];
        ensure!(
            reason.to_string().contains("flotilla/absent"),
            "the reason is {reason}"
        );
        self.no_pods("case=no-image").await
    }

    async fn no_file(&self) -> Result<()> {
        let reason = &self
            .variant("no-file", |containers| containers[0] = sleeper("0"))
            .await?["errorDescription"];
        ensure!(
            reason
                .to_string()
                .contains("no result file at /home/securecodebox/ports.xml"),
            "the reason is {reason}"
        );
        ensure!(
            self.site.pods(LAB, "case=no-file").await?.len() == 1,
            "it ran more than once"
        );
        Ok(())
    }

    async fn deletion(&self) -> Result<()> {
        let path = scan::path(LAB, "scans/nmap");
        let deleted = self.cluster.get(&path).await?;
        let uid = deleted["metadata"]["uid"].as_str().context("no UID")?;
        let stored = async |file: &str| {
            anyhow::Ok(
                self.site
                    .store
                    .admin()
                    .request("GET", &format!("/{BUCKET}/scan-{uid}/{file}"), "")
                    .await?
                    .0,
            )
        };
        ensure!((stored("ports.xml").await?, stored("findings.json").await?) == (200, 200));
        self.cluster.delete(&path).await?;
        self.no_pods(&format!("flotilla/scan-uid={uid}")).await?;
        ensure!((stored("ports.xml").await?, stored("findings.json").await?) == (404, 404));
        Ok(())
    }

    async fn no_pods(&self, selector: &str) -> Result<()> {
        eventually(&format!("no pod has {selector}"), async || {
            let pods = self.site.pods(LAB, selector).await?;
            ensure!(
                pods.iter()
                    .all(|pod| pod["metadata"]["deletionTimestamp"].is_string()),
                "one is left"
            );
            Ok(())
        })
        .await
    }
}

fn sleeper(seconds: &str) -> Value {
    json!({
        "name": "sleeper",
        "image": "localhost/flotilla/sleep:example",
        "command": ["/sleep", seconds],
        "securityContext": {"runAsNonRoot": true},
    })
}
