//! The commands, and the start-up checks.

use anyhow::{Context, Result};
use serde_json::{Value, json};
use testbed::{Process, scan};

use crate::support::*;

#[tokio::test]
async fn the_shipped_crds_are_current() -> Result<()> {
    let generated = Process::command(testbed::binary("scan-operator")?)
        .arg("crds")
        .quiet()
        .output()
        .await?;
    let shipped =
        std::fs::read_to_string(testbed::workspace_root().join("deploy/scan-operator/crds.yaml"))?;
    assert!(
        generated.stdout == shipped,
        "run: cargo run --bin scan-operator crds > deploy/scan-operator/crds.yaml"
    );
    Ok(())
}

#[tokio::test]
async fn a_bad_setting_stops_the_start_and_is_named() -> Result<()> {
    let lab = Lab::new("settings").await?;
    let output = lab
        .operator()?
        .arg("--zap-time-encoding=iso8601")
        .env("URL_EXPIRATION_HOOK", "1d")
        .output()
        .await?;
    assert!(
        !output.status.success() && output.stderr.contains("URL_EXPIRATION_HOOK"),
        "{output:?}"
    );
    Ok(())
}

#[tokio::test]
async fn findings_prints_a_scans_findings_and_what_changed_since_the_last_good_run() -> Result<()> {
    let lab = Lab::new("findings").await?;
    let _operator = lab.start()?;
    lab.apply(
        "ScheduledScan",
        "s",
        json!({"schedule": "0 1 1 1 *", "scanSpec": probe()}),
    )
    .await?;
    let finding = |name: &str, id: usize| json!({"id": id, "name": name, "category": "Test", "severity": "HIGH", "location": "here"});
    let runs = [
        Some(["kept", "mended"]),
        None,
        Some(["kept", "fresh\u{1b}[2J"]),
    ];
    for (index, names) in runs.into_iter().enumerate() {
        let name = format!("s-157784040{index}");
        lab.patch(
            "scheduledscans/s/status",
            json!({"status": {"lastScheduleTime": "2020-01-01T00:00:00Z"}}),
        )
        .await?;
        lab.until(&lab.path(&format!("scans/{name}")), |scan| {
            scan["metadata"]["annotations"].is_null()
        })
        .await?;
        lab.pass(&[&format!("scan-{name}")]).await?;
        let parser = lab.job(&format!("parse-{name}")).await?;
        if let Some(names) = names {
            let findings = json!(names.map(|name| finding(name, index))).to_string();
            scan::fetch(
                "PUT",
                &scan::arguments(&parser).pop().context("no URL")?,
                &findings,
            )
            .await?;
        }
        lab.end(&parser, None).await?;
        scan::ended(lab.cluster, lab.name, &name).await?;
    }
    let findings = async |line: &str| {
        let command =
            Process::command(testbed::binary("scan-operator")?).args(["findings", "-n", lab.name]);
        command
            .args(line.split(' '))
            .env("KUBECONFIG", lab.cluster.kubeconfig())
            .output()
            .await
    };
    let table = findings("s-1577840400").await?.stdout;
    assert_eq!(
        table,
        "SEVERITY  CATEGORY  LOCATION  NAME\nHIGH      Test      here      kept\nHIGH      Test      here      mended\n2 findings\n"
    );
    let table = findings("s-1577840402 --diff").await?.stdout;
    assert!(
        table.ends_with("1 new and 1 fixed since s-1577840400\n")
            && !table.contains(['\u{1b}', 'k']),
        "{table}"
    );
    let diff: Value = serde_json::from_str(&findings("s-1577840402 --diff -o json").await?.stdout)?;
    assert_eq!(diff["fixed"], json!([finding("mended", 0)]));
    for (line, expected) in [
        ("s-1577840400 --diff", "no earlier run"),
        ("s-1577840401", "failed"),
        ("absent", "no Scan absent"),
    ] {
        let output = findings(line).await?;
        assert!(
            output.status.code() == Some(2) && output.stderr.contains(expected),
            "{output:?}"
        );
    }
    Ok(())
}
