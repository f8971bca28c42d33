//! Compares two large runs of a schedule, in the command `findings` and in the operator.

use std::net::Ipv4Addr;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use testbed::{ControlPlane, ObjectStore, Process, eventually, scan};
use xtask::cost::Cost;
use xtask::table;

const LAB: &str = "bench";
const MOST_CPU_SECONDS: f64 = 2.0;
const MOST_MEMORY: u64 = 200 << 20;
/// The operator's buffers have a fixed limit, which small runs do not reach.
const MOST_GROWTH: u64 = 6 << 20;
const SMALL_RUN: usize = 1000;
/// Of this many findings, one is fixed and one is new in the second run.
const TURNOVER: usize = 100;

#[derive(clap::Parser)]
pub struct Options {
    /// How many findings each of the two runs has
    #[arg(long, default_value_t = 100_000)]
    findings: usize,
    /// How many links each finding has, which sets its size. The default gives the 3 kB of trivy's own
    #[arg(long, default_value_t = 12)]
    links: usize,
    /// Run a debug build of the operator, and hold it to no target
    #[arg(long)]
    debug: bool,
}

pub async fn run(options: &Options) -> Result<()> {
    let program = match options.debug {
        true => testbed::binary("scan-operator")?,
        false => testbed::release_binary("scan-operator")?,
    };
    let (store, cluster) = tokio::try_join!(ObjectStore::start(), ControlPlane::start())?;
    let (key, metrics) = (store.admin(), testbed::free_port()?);
    let kubeconfig = scan::install(&cluster, key).await?;
    scan::apply_in(
        &cluster,
        LAB,
        testbed::workspace_root().join("examples/scan"),
    )
    .await?;
    for hook in ["triage", "report"] {
        cluster
            .delete(&scan::path(LAB, &format!("scancompletionhooks/{hook}")))
            .await?;
    }
    let operator = scan::operator(
        &program,
        &kubeconfig,
        key,
        (Ipv4Addr::LOCALHOST, key.port()).into(),
    )
    .arg("--leader-elect=false")
    .flag("--metrics-bind-address", format!("127.0.0.1:{metrics}"))
    .quiet()
    .spawn()?;

    let (mut peaks, mut size) = (Vec::new(), 0);
    for (schedule, count) in [("small", SMALL_RUN), ("large", options.findings)] {
        let spec =
            json!({"schedule": "0 1 1 1 *", "scanSpec": {"scanType": "probe", "parameters": []}});
        cluster
            .apply(&scan::object("ScheduledScan", LAB, schedule, spec))
            .await?;
        for (run, new) in [count, count / TURNOVER].into_iter().enumerate() {
            let file = file(run, count, options.links);
            size = file.len();
            finish_run(&cluster, schedule, run, &file).await?;
            let line = format!(
                r#"flotilla_schedule_new_findings{{schedule="{schedule}",schedule_namespace="{LAB}",severity="high"}} {new}"#
            );
            eventually("the operator has counted the run", async || {
                let (_, page) = testbed::http_get(metrics, "/metrics").await?;
                ensure!(page.lines().any(|it| it == line), "there is no {line}");
                Ok(())
            })
            .await?;
        }
        peaks.push(operator.peak_rss()?);
    }

    let changed = options.findings / TURNOVER;
    let mut costs = Vec::new();
    for _ in 0..3 {
        let command = Process::command(&program)
            .args(["findings", "-n", LAB, "--schedule", "large", "--new-only"])
            .env("KUBECONFIG", cluster.kubeconfig());
        let (cost, table) = Cost::of_command(command, &[1]).await?;
        let summary = table.lines().last().unwrap_or_default();
        ensure!(
            summary.starts_with(&format!("{changed} new and {changed} fixed")),
            "it printed {summary}"
        );
        costs.push(cost);
    }
    let (cost, growth) = (Cost::median(&costs), peaks[1] - peaks[0]);
    let mebibytes = |bytes: u64| format!("{:.1} MiB", bytes as f64 / f64::from(1 << 20));
    table::heading(&format!(
        "scan-operator: two runs of {} findings and {} each",
        options.findings,
        mebibytes(size as u64)
    ));
    let rows = [
        (
            "findings --new-only: CPU time",
            format!("{:.2} s", cost.cpu.as_secs_f64()),
        ),
        (
            "findings --new-only: peak memory",
            mebibytes(cost.peak_bytes),
        ),
        (
            "operator's peak memory after two small runs",
            mebibytes(peaks[0]),
        ),
        (
            "operator's peak memory after these two",
            mebibytes(peaks[1]),
        ),
    ];
    table::print(
        ["MEASURE", "VALUE"],
        &rows.map(|(name, value)| [name.to_owned(), value]),
    );
    if !options.debug {
        ensure!(
            cost.cpu.as_secs_f64() < MOST_CPU_SECONDS,
            "the comparison takes more than {MOST_CPU_SECONDS} s of CPU"
        );
        ensure!(
            cost.peak_bytes < MOST_MEMORY,
            "the comparison takes more than {}",
            mebibytes(MOST_MEMORY)
        );
        ensure!(
            growth < MOST_GROWTH,
            "the operator grew by {}",
            mebibytes(growth)
        );
    }
    Ok(())
}

/// Findings with the fields of upstream's trivy parser.
fn file(run: usize, count: usize, links: usize) -> String {
    let finding = |index: usize| {
        let (id, package) = (
            format!("CVE-2020-{index}"),
            format!("library-{}", index % 997),
        );
        let links = Vec::from_iter(
            (0..links)
                .map(|it| format!("https://advisories-{it}.example/security/announcements/{id}")),
        );
        let cited = links
            .iter()
            .map(|link| json!({"type": "URL", "value": link}));
        let references = Value::from_iter(cited.chain([json!({"type": "CVE", "value": id})]));
        json!({
            "id": format!("{run:08}-0000-4000-8000-{index:012}"),
            "parsed_at": format!("2026-01-0{}T02:00:00.000Z", run + 1),
            "scan": {"name": format!("run-{run}"), "namespace": LAB, "scan_type": "trivy-image"},
            "name": format!("{package}: a crafted archive overflows a buffer"),
            "description": format!("{package} does not check the length of an entry's name before it copies it. ").repeat(6),
            "category": "Image Vulnerability",
            "location": "scb://trivy/?ArtifactName=registry.example/shop:1.4",
            "osi_layer": "NOT_APPLICABLE",
            "severity": "HIGH",
            "mitigation": format!("Update {package} to 1.2.4."),
            "references": references,
            "attributes": {
                "installedVersion": "1.2.3", "fixedVersion": "1.2.4", "packageName": package, "vulnerabilityId": id,
                "references": links, "foundIn": "registry.example/shop:1.4 (debian 12.5)",
            },
        })
        .to_string()
    };
    let findings = Vec::from_iter((run * (count / TURNOVER)..).take(count).map(finding));
    format!("[{}]", findings.join(","))
}

/// Triggers the schedule, and stands in for the scanner and the parser of its Scan.
async fn finish_run(cluster: &ControlPlane, schedule: &str, run: usize, file: &str) -> Result<()> {
    let overdue = json!({"status": {"lastScheduleTime": "2020-01-01T00:00:00Z"}});
    let status = scan::path(LAB, &format!("scheduledscans/{schedule}/status"));
    cluster.patch(&status, &overdue).await?;
    // The name has the first free second from the due time on.
    let name = format!("{schedule}-157784040{run}");
    let job = async |step: &str| {
        eventually(&format!("there is a Job {step}-{name}"), async || {
            let jobs = cluster
                .get(&format!("/apis/batch/v1/namespaces/{LAB}/jobs"))
                .await?;
            let mut jobs = jobs["items"].as_array().into_iter().flatten();
            let stem = format!("{step}-{name}-");
            let is_it = |job: &&Value| {
                job["metadata"]["name"]
                    .as_str()
                    .is_some_and(|it| it.starts_with(&stem))
            };
            jobs.find(is_it).cloned().context("there is none")
        })
        .await
    };
    scan::pass(cluster, &job("scan").await?).await?;
    let parser = job("parse").await?;
    let url = scan::arguments(&parser)
        .pop()
        .context("the parser has no URL")?;
    let (code, body) = scan::fetch("PUT", &url, file).await?;
    ensure!(code == 200, "the upload answers {code}: {body}");
    let status = format!("{}/status", scan::job_path(&parser));
    cluster.patch(&status, &scan::ending(None)).await?;
    scan::ended(cluster, LAB, &name).await.map(drop)
}
