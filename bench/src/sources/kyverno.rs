//! Kyverno's policies for Pod Security on one cluster: its CLI against `check --cluster`.

use anyhow::{Context, Result};
use serde_json::Value;
use testbed::{Process, free_port, programs};
use xtask::audit::{Finding, Findings, Installation, items, text};
use xtask::cost::Cost;
use xtask::table;

use super::Bench;
use crate::audit::scorecard::Scorecard;

const LEAST_RATIO: f64 = 200.0;

pub async fn measure(bench: &Bench<'_>, pods: usize, scorecard: &mut Scorecard) -> Result<()> {
    let policies = bench.policies("kyverno/pod-security-vpol", "ValidatingPolicy")?;
    let shape = bench.settings.shape(pods);
    table::heading(&format!(
        "\nAgainst Kyverno's CLI: {} policies on {shape}",
        policies.len()
    ));
    let measure = format!("Kyverno's time / ours, {shape}");
    let Some(kyverno) = programs::on_path("kyverno") else {
        println!("  SKIPPED: kyverno is not on PATH.");
        scorecard.skip(measure);
        return Ok(());
    };
    let cluster = bench.settings.cluster(pods).await?;
    let installation = Installation::new(&cluster.control_plane, &bench.program, None).await?;
    let files = || policies.iter().map(|(file, _)| file);

    let check = || {
        files().fold(bench.check_command(&installation), |it, file| {
            it.arg("--policies").arg(file)
        })
    };
    let (ours, report) = bench.check(check).await?;
    // Go sends all but loopback traffic to the proxy, and nothing listens on this port.
    let nowhere = format!("http://127.0.0.1:{}", free_port()?);
    let apply = Process::command(kyverno)
        .arg("apply")
        .args(files())
        .args([
            "--cluster",
            "--policy-report",
            "--output-format",
            "json",
            "--kubeconfig",
        ])
        .arg(cluster.control_plane.kubeconfig())
        .env("HTTP_PROXY", &nowhere)
        .env("HTTPS_PROXY", &nowhere)
        .env("NO_PROXY", "127.0.0.1")
        .env("no_proxy", "127.0.0.1");
    let (theirs, output) = Cost::of_command(apply, &[0, 1])
        .await
        .context("kyverno apply")?;

    let report: Value = serde_json::from_str(&report)?;
    // The CLI lists only the kinds that a policy names, so it never runs the rules for workloads.
    let all = items(&report["violations"]);
    let violations = all.iter().filter(|it| it["object"]["kind"] == "Pod");
    let found: Findings = violations
        .map(|it| finding(&it["constraint"]["name"], &it["object"], it))
        .collect();
    let count = found.agree_with(&failures(&output)?, "Kyverno's CLI")?;
    table::print(
        ["", "WALL", "CPU", "PEAK MEMORY"],
        &[
            theirs.row("kyverno apply"),
            ours.row("check --cluster"),
            theirs.ratio_row(&ours),
        ],
    );
    println!(
        "  Both found the same {count} failures of Pods, message by message. We found {} more in workloads.",
        all.len() - found.iter().count()
    );
    let ratio = theirs.wall.div_duration_f64(ours.wall);
    scorecard.add(
        measure,
        format!("{ratio:.0}x"),
        &format!("at least {LEAST_RATIO}x"),
        ratio >= LEAST_RATIO,
    );
    Ok(())
}

fn finding(policy: &Value, object: &Value, result: &Value) -> Finding {
    [
        policy,
        &object["kind"],
        &object["namespace"],
        &object["name"],
        &result["message"],
    ]
    .map(|it| text(it).to_owned())
}

/// The results that are no pass and no skip, in the reports that `kyverno apply` printed.
fn failures(output: &str) -> Result<Findings> {
    let mut findings = Vec::new();
    for line in output.lines().filter(|line| line.starts_with('{')) {
        let report: Value = serde_json::from_str(line).context("Kyverno's report")?;
        let failed = items(&report["results"])
            .iter()
            .filter(|it| it["result"] != "pass" && it["result"] != "skip");
        findings.extend(failed.map(|it| finding(&it["policy"], &it["resources"][0], it)));
    }
    Ok(findings.into_iter().collect())
}
