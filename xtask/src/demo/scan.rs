//! The scan scene: two runs of a schedule, between which a port opens, and a Scan that is refused.

use std::net::{Ipv4Addr, TcpListener};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde_json::json;
use testbed::scan::{self, Images, Runner};
use testbed::{ControlPlane, ObjectStore, Process, eventually};

use crate::table::heading;

const LAB: &str = "scans";

/// Returns the operator, and what runs its Jobs.
pub async fn show(cluster: &ControlPlane, store: &ObjectStore) -> Result<(Process, Runner)> {
    let (program, images) = (testbed::binary("scan-operator")?, Images::examples()?);
    println!();
    heading("scan-operator: a scanner, a parser and two hooks (examples/scan)");
    println!(
        "This cluster has no node, so no pod runs. The demo starts each container of a Job as a local"
    );
    println!(
        "process: the real lurker, and a small example scanner, parser and hooks. Results go to Garage."
    );

    let key = store.admin();
    let kubeconfig = scan::install(cluster, key).await?;
    scan::apply_in(
        cluster,
        LAB,
        testbed::workspace_root().join("examples/scan"),
    )
    .await?;
    let operator = scan::operator(
        &program,
        &kubeconfig,
        key,
        (Ipv4Addr::LOCALHOST, key.port()).into(),
    );
    let running = (
        operator.quiet().spawn()?,
        Runner::start(cluster, LAB, images)?,
    );

    let ports = [testbed::free_port()?, testbed::free_port()?];
    let spec = json!({"scanType": "probe", "parameters": ["-p", format!("{},{}", ports[0], ports[1]), "127.0.0.1"]});
    let first = TcpListener::bind((Ipv4Addr::LOCALHOST, ports[0]))?;
    cluster
        .apply(&scan::object(
            "ScheduledScan",
            LAB,
            "ports",
            json!({"interval": "24h", "scanSpec": spec}),
        ))
        .await?;
    print_findings(cluster, &program, 1, &[]).await?;

    drop(first);
    let _second = TcpListener::bind((Ipv4Addr::LOCALHOST, ports[1]))?;
    println!(
        "\nThe demo closes port {}, opens port {} and triggers the schedule again.",
        ports[0], ports[1]
    );
    let a_day_ago = jiff::Timestamp::now() - jiff::SignedDuration::from_hours(24);
    let overdue = json!({"status": {"lastScheduleTime": a_day_ago}});
    cluster
        .patch(&scan::path(LAB, "scheduledscans/ports/status"), &overdue)
        .await?;
    print_findings(cluster, &program, 2, &["--diff"]).await?;
    print_refusal(cluster).await?;
    Ok(running)
}

async fn print_refusal(cluster: &ControlPlane) -> Result<()> {
    let volumes = json!([{"name": "host", "hostPath": {"path": "/"}}]);
    let spec = json!({"scanType": "probe", "parameters": [], "volumes": volumes});
    cluster
        .apply(&scan::object("Scan", LAB, "host", spec))
        .await?;
    let ended = scan::ended(cluster, LAB, "host").await?;
    let reason = ended["status"]["errorDescription"].as_str();
    let reason = reason.filter(|reason| reason.contains("--scan-overrides"));
    println!("\nA Scan that asks for the node's file system gets no Job:");
    println!("  {}", reason.context("the Scan was not refused")?);
    Ok(())
}

async fn print_findings(
    cluster: &ControlPlane,
    program: &Path,
    run: usize,
    flags: &[&str],
) -> Result<()> {
    let name = eventually("the schedule creates a Scan", async || {
        let mut scans: Vec<serde_json::Value> =
            serde_json::from_value(cluster.get(&scan::path(LAB, "scans")).await?["items"].take())?;
        scans.sort_by_key(|scan| scan["metadata"]["creationTimestamp"].to_string());
        Ok(scans
            .get(run - 1)
            .and_then(|scan| scan["metadata"]["name"].as_str())
            .context("not yet")?
            .to_owned())
    })
    .await?;
    scan::ended(cluster, LAB, &name).await?;
    let arguments = [&["findings", "-n", LAB, &name], flags].concat();
    let output = Process::command(program)
        .args(&arguments)
        .env("KUBECONFIG", cluster.kubeconfig())
        .quiet()
        .output()
        .await?;
    ensure!(output.status.success(), "{}", output.stderr);
    println!("\n  $ scan-operator {}", arguments.join(" "));
    output.stdout.lines().for_each(|line| println!("  {line}"));
    Ok(())
}
