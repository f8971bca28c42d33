//! Scans with real pods. The only target is a port that this run listens on.

use std::net::TcpListener;
use std::path::Path;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use testbed::node::{ADDRESS, Image, Node};
use testbed::{ControlPlane, ObjectStore, Process, Relay, eventually, programs, scan};

const LAB: &str = "lab";

struct Lab<'a> {
    cluster: &'a ControlPlane,
    store: &'a ObjectStore,
    operator: &'a Path,
    port: String,
}

pub async fn run(operator: &Path, lurker: &Path, steps: &Path) -> Result<()> {
    let began = Instant::now();
    let images = images(lurker, steps).await?;
    let (store, node) = tokio::try_join!(ObjectStore::start(), Node::start(&images))?;
    let (cluster, key) = (node.cluster(), store.admin());
    let kubeconfig = scan::install(cluster, key).await?;
    scan::apply_in(
        cluster,
        LAB,
        testbed::workspace_root().join("examples/scan"),
    )
    .await?;
    let restricted =
        json!({"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "restricted"}}});
    cluster
        .patch(&format!("/api/v1/namespaces/{LAB}"), &restricted)
        .await?;
    let relay = Relay::start(ADDRESS, key.port()).await?;
    let process = scan::operator(operator, &kubeconfig, key, relay.address())
        .args(["--harden-scanners", "--start-timeout=20s"])
        .quiet()
        .spawn()?;
    let target = TcpListener::bind((ADDRESS, 0))?;
    let lab = Lab {
        cluster,
        store: &store,
        operator,
        port: target.local_addr()?.port().to_string(),
    };
    println!(
        "ok    a node is ready, and enforces the restricted Pod Security level ({:.0?})",
        began.elapsed()
    );

    let report = async |name: &str, outcome: Result<()>| {
        outcome.with_context(|| name.to_owned())?;
        println!("ok    {name} ({:.0?})", began.elapsed());
        anyhow::Ok(())
    };
    let outcome = tokio::try_join!(
        async {
            report(
                "nmap finds the open port, and two hooks run in order",
                lab.nmap().await,
            )
            .await
        },
        async {
            report(
                "a sidecar does not keep a Scan from ending",
                lab.sidecar().await,
            )
            .await
        },
        async {
            report(
                "an image that cannot be had ends its Scan",
                lab.no_image().await,
            )
            .await
        },
        async {
            report(
                "a scanner that writes no file is not run again",
                lab.no_file().await,
            )
            .await
        },
    );
    let outcome = match outcome {
        Ok(_) => {
            report(
                "deleting a Scan removes its pods and objects",
                lab.deletion().await,
            )
            .await
        }
        Err(error) => Err(error),
    };
    if outcome.is_err() {
        eprintln!("{}{}", node.tails(), process.tail());
        let events = cluster
            .get(&format!("/api/v1/namespaces/{LAB}/events"))
            .await?;
        for event in events["items"].as_array().into_iter().flatten() {
            eprintln!(
                "{} {} {}",
                event["involvedObject"]["name"], event["reason"], event["message"]
            );
        }
    }
    outcome
}

async fn images(lurker: &Path, steps: &Path) -> Result<Vec<Image>> {
    let name = |short: &str| format!("localhost/flotilla/{short}:example");
    let nmap = programs::on_path("nmap").context("nmap is not on PATH: on Debian, install nmap")?;
    let nmap = Image::of(&name("nmap"), &nmap, &["/usr/bin/nmap"]).await?;
    let mut images = vec![
        nmap.with_file("/usr/share/nmap/nmap-services")
            .with_file("/usr/share/nmap/nmap-protocols"),
        Image::of(scan::LURKER_IMAGE, lurker, &["/lurker"]).await?,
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
        let findings = Process::command(self.operator).args(["findings", "nmap", "-n", LAB]);
        let findings = findings
            .env("KUBECONFIG", self.cluster.kubeconfig())
            .quiet()
            .output()
            .await?;
        ensure!(findings.stdout.contains(&location), "{findings:?}");
        // Only a report that ran after triage can have seen its severity.
        let pods = self.pods("securecodebox.io/hook-name=report").await?;
        let pod = pods
            .first()
            .and_then(|pod| pod["metadata"]["name"].as_str())
            .context("no report ran")?;
        let request = http::Request::get(format!("/api/v1/namespaces/{LAB}/pods/{pod}/log"))
            .body(Vec::new())?;
        let log = self.cluster.client().request_text(request).await?;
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
            self.pods("case=no-file").await?.len() == 1,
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
                self.store
                    .admin()
                    .request("GET", &scan::object_path(&format!("scan-{uid}/{file}")), "")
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

    async fn pods(&self, selector: &str) -> Result<Vec<Value>> {
        let path = format!("/api/v1/namespaces/{LAB}/pods?labelSelector={selector}");
        Ok(serde_json::from_value(
            self.cluster.get(&path).await?["items"].take(),
        )?)
    }

    async fn no_pods(&self, selector: &str) -> Result<()> {
        eventually(&format!("no pod has {selector}"), async || {
            let pods = self.pods(selector).await?;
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
