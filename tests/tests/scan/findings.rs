//! `scan-operator findings`, and its comparison of two runs.

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use serde_json::{Value, json};
use testbed::scan;

use crate::support::*;

/// Triggers the schedule `s`. Its Scan ends with these findings, or fails for lack of any.
async fn run(lab: &Lab, index: usize, findings: Option<Value>) -> Result<()> {
    let name = format!("s-157784040{index}");
    let overdue = json!({"status": {"lastScheduleTime": "2020-01-01T00:00:00Z"}});
    lab.patch("scheduledscans/s/status", overdue).await?;
    lab.until(&lab.path(&format!("scans/{name}")), |scan| {
        scan["metadata"]["annotations"].is_null()
    })
    .await?;
    lab.pass(&[&format!("scan-{name}")]).await?;
    let parser = lab.job(&format!("parse-{name}")).await?;
    if let Some(findings) = findings {
        let url = scan::arguments(&parser).pop().context("no URL")?;
        scan::fetch("PUT", &url, &findings.to_string()).await?;
    }
    lab.end(&parser, None).await?;
    scan::ended(lab.cluster, lab.name, &name).await.map(drop)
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
        let findings = names.map(|names| json!(names.map(|name| finding(name, index))));
        run(&lab, index, findings).await?;
    }
    let findings = async |line: &str| lab.findings(line).await;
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
    let fingerprint = json!({"fingerprint": diff["fixed"][0]["fingerprint"]});
    assert_eq!(
        diff["fixed"],
        json!([merged(finding("mended", 0), fingerprint)])
    );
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

#[tokio::test]
async fn a_diff_tells_apart_findings_of_one_name_and_location() -> Result<()> {
    let lab = Lab::new("fingerprints").await?;
    let _operator = lab.start()?;
    let schedule = json!({"schedule": "0 1 1 1 *", "scanSpec": probe()});
    lab.apply("ScheduledScan", "s", schedule).await?;
    // These have the fields of upstream's gitleaks, trivy and nuclei parsers.
    let key = |file: &str, line: u32| {
        let attributes = json!({"file": file, "line_number": line, "commit": "abc"});
        json!({"name": "aws-key", "category": "Potential Secret", "severity": "MEDIUM", "attributes": attributes})
    };
    let cve = |id: &str, severity: &str| {
        let attributes =
            json!({"vulnerabilityId": id, "packageName": "zlib", "installedVersion": "1.0"});
        json!({"name": "overflow", "category": "Image", "location": "app:1", "severity": severity, "attributes": attributes})
    };
    let header = |day: u32| {
        let time = format!("2026-01-0{day}T10:00:00Z");
        let attributes = json!({"timestamp": time, "response": format!("reply {day}"), "ip_addresses": [format!("192.0.2.{day}")]});
        json!({"id": day, "parsed_at": time, "name": "no HSTS", "category": "Header", "location": "app.test", "severity": "LOW", "attributes": attributes})
    };
    let twice = cve("CVE-2000-1", "LOW");
    let first = json!([
        key("a.env", 1),
        twice,
        twice,
        cve("CVE-2000-2", "LOW"),
        cve("CVE-2000-3", "LOW"),
        header(1)
    ]);
    let second = json!([
        header(2),
        key("b.env", 1),
        key("a.env", 9),
        key("c.env", 1),
        twice,
        twice,
        cve("CVE-2000-2", "MEDIUM"),
        cve("CVE-2000-4", "HIGH")
    ]);
    run(&lab, 0, Some(first)).await?;
    run(&lab, 1, Some(second)).await?;

    assert_eq!(
        lab.findings("s-1577840401 --diff").await?.stdout,
        "CHANGE   SEVERITY     CATEGORY          LOCATION  NAME\n\
         new      HIGH         Image             app:1     overflow\n\
         new      MEDIUM       Potential Secret  b.env     aws-key\n\
         new      MEDIUM       Potential Secret  c.env     aws-key\n\
         changed  LOW->MEDIUM  Image             app:1     overflow\n\
         fixed    LOW          Image             app:1     overflow\n\
         1 changed in severity\n\
         3 new and 1 fixed since s-1577840400\n"
    );
    let printed = async |line: &str| -> Result<Value> {
        Ok(serde_json::from_str(&lab.findings(line).await?.stdout)?)
    };
    let changed = &printed("s-1577840401 --diff -o json").await?["changed"][0];
    assert_eq!(changed["attributes"]["vulnerabilityId"], "CVE-2000-2");
    assert_eq!(changed["previous_severity"], "LOW");
    let fingerprints = |findings: Value| {
        let all = findings.as_array().into_iter().flatten();
        BTreeSet::from_iter(all.map(|it| text(&it["fingerprint"]).to_owned()))
    };
    let first = fingerprints(printed("s-1577840400 -o json").await?);
    let second = fingerprints(printed("s-1577840401 -o json").await?);
    let shared = first.intersection(&second).count();
    assert_eq!((first.len(), second.len(), shared), (6, 8, 5));
    Ok(())
}
