//! `scan-operator run`, as a pipeline uses it.

use std::net::TcpListener;

use anyhow::{Result, ensure};
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use testbed::node::ADDRESS;
use testbed::{Process, Scratch, eventually};

use super::{AUTHORITY, prepare_namespace};
use crate::e2e::site::Site;

const NAMESPACE: &str = "pipeline";

pub async fn follows_a_port(site: &Site) -> Result<()> {
    prepare_namespace(site, NAMESPACE).await?;
    let port = testbed::free_port()?;
    run_nmap(site, port, 0).await?;
    let _listener = TcpListener::bind((ADDRESS, port))?;
    let report = run_nmap(site, port, 1).await?;
    let finding = &report[0];
    ensure!(
        finding["location"] == format!("tcp://{ADDRESS}:{port}"),
        "the report is {report}"
    );

    let accept_for = async |time| {
        let accepted = json!({
            "apiVersion": "scan.flotilla.dev/v1alpha1",
            "kind": "AcceptedFinding",
            "metadata": {"namespace": NAMESPACE, "name": "port"},
            "spec": {"fingerprints": [finding["fingerprint"]], "reason": "A test", "expires": Timestamp::now() + time},
        });
        site.cluster().apply(&accepted).await
    };
    accept_for(SignedDuration::from_hours(1)).await?;
    run_nmap(site, port, 0).await?;
    accept_for(SignedDuration::from_secs(2)).await?;
    let path =
        format!("/apis/scan.flotilla.dev/v1alpha1/namespaces/{NAMESPACE}/acceptedfindings/port");
    eventually("the acceptance expires", async || {
        let state = &site.cluster().get(&path).await?["status"]["state"];
        ensure!(state == "Expired", "it is {state}");
        Ok(())
    })
    .await?;
    run_nmap(site, port, 1).await.map(drop)
}

/// Returns the report of a run that exits with `code`.
async fn run_nmap(site: &Site, port: u16, code: i32) -> Result<Value> {
    let folder = Scratch::new()?;
    let authority = folder.write(AUTHORITY, site.authority.pem())?;
    let output = Process::command(site.prepared.binaries.join("scan-operator"))
        .args(["run", "nmap", "-n", NAMESPACE, "-o", "json", "--timeout=3m"])
        .args(["--", "-sT", "-Pn", "-n", "-p"])
        .args([port.to_string(), ADDRESS.to_string()])
        .env("KUBECONFIG", site.cluster().kubeconfig())
        .env("SSL_CERT_FILE", authority)
        .quiet()
        .output()
        .await?;
    ensure!(
        output.status.code() == Some(code),
        "it ends with {}, not {code}:\n{}{}",
        output.status,
        output.stdout,
        output.stderr
    );
    Ok(serde_json::from_str(&output.stdout)?)
}
