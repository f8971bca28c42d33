//! A schedule's findings, as a Report of openreports.io.

use anyhow::{Context, Result};
use k8s_openapi::jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use testbed::scan;

use crate::support::*;

/// Takes a Scan through its Jobs, and gives it this file of findings.
async fn parse(lab: &Lab, name: &str, findings: &str) -> Result<()> {
    lab.pass(&[&format!("scan-{name}")]).await?;
    let parser = lab.job(&format!("parse-{name}")).await?;
    let url = scan::arguments(&parser).pop().context("no URL")?;
    scan::fetch("PUT", &url, findings).await?;
    lab.end(&parser, None).await?;
    Ok(())
}

async fn finish(lab: &Lab, name: &str, findings: &str) -> Result<Value> {
    parse(lab, name, findings).await?;
    scan::ended(lab.cluster, lab.name, name).await
}

/// Starts a run of the schedule `s`, and returns it.
async fn trigger(lab: &Lab, index: usize) -> Result<Value> {
    let overdue = json!({"status": {"lastScheduleTime": "2020-01-01T00:00:00Z"}});
    lab.patch("scheduledscans/s/status", overdue).await?;
    let path = lab.path(&format!("scans/s-157784040{index}"));
    let is_recorded = |scan: &Value| scan["metadata"]["annotations"]["flotilla/follows"].is_null();
    lab.until(&path, is_recorded).await
}

#[tokio::test]
async fn a_report_shows_a_schedules_last_run_and_is_written_only_when_that_differs() -> Result<()> {
    let lab = Lab::new("reports").await?;
    let start = |limit| {
        (lab.operator()?
            .arg("--open-reports")
            .flag("--max-reports", limit))
        .spawn()
    };
    let operator = start("1")?;
    let spec =
        json!({"schedule": "0 1 1 1 *", "successfulJobsHistoryLimit": 9, "scanSpec": probe()});
    lab.apply("ScheduledScan", "s", spec).await?;
    let path = "/apis/openreports.io/v1alpha1/namespaces/reports/reports/scan-s";
    let shows = async |expected: &[&str]| {
        let line = |it: &Value| format!("{} {}", text(&it["result"]), text(&it["message"]));
        let lines = |report: &Value| {
            Vec::from_iter(report["results"].as_array().into_iter().flatten().map(line))
        };
        lab.until(path, |report| lines(report) == expected).await
    };
    let writes = || {
        let requests = lab.proxy.requests().into_iter();
        requests
            .filter(|it| it.is_write() && it.path().contains("openreports.io"))
            .count()
    };
    let port = json!({"name": "Open port", "severity": "MEDIUM", "location": "tcp://a.test:22"});
    let key = json!({"name": "Key", "severity": "HIGH", "description": "hunter22", "attributes": {"offender": "hunter22", "file": ".env"}});
    let (port_line, key_line) = ("fail Open port at tcp://a.test:22", "fail Key at .env");

    let run = trigger(&lab, 0).await?;
    finish(&lab, name(&run), &json!([port, key]).to_string()).await?;
    let report = shows(&[key_line, port_line]).await?;
    assert!(!report.to_string().contains("hunter22"), "{report}");
    assert_eq!(
        report["summary"],
        json!({"pass": 0, "fail": 2, "warn": 0, "error": 0, "skip": 0})
    );
    assert_eq!(report["scope"]["kind"], "ScheduledScan");
    assert_eq!(report["metadata"]["ownerReferences"][0]["name"], "s");

    // The same findings come from a run and its cascaded Scan, to an operator that has restarted.
    drop(operator);
    let operator = start("1")?;
    let run = trigger(&lab, 1).await?;
    let mut child = scan::object("Scan", lab.name, "child", probe());
    child["metadata"]["ownerReferences"] = json!([{"apiVersion": run["apiVersion"], "kind": "Scan", "name": name(&run), "uid": run["metadata"]["uid"]}]);
    lab.cluster.apply(&child).await?;
    finish(&lab, name(&run), &json!([key]).to_string()).await?;
    finish(&lab, "child", &json!([port]).to_string()).await?;

    let accept = async |expires: Timestamp| {
        let accepted = json!({
            "apiVersion": "scan.flotilla.dev/v1alpha1",
            "kind": "AcceptedFinding",
            "metadata": {"namespace": lab.name, "name": "ssh"},
            "spec": {"match": {"location": "*:22"}, "reason": "A bastion", "expires": expires},
        });
        lab.cluster.apply(&accepted).await
    };
    accept(Timestamp::now() + SignedDuration::from_hours(1)).await?;
    let report = shows(&[key_line, "skip Open port at tcp://a.test:22"]).await?;
    assert_eq!(
        report["results"][1]["properties"],
        json!({"acceptedFinding": "ssh", "reason": "A bastion"})
    );
    assert_eq!(writes(), 2);
    accept(Timestamp::now() + SignedDuration::from_secs(1)).await?;
    shows(&[key_line, port_line]).await?;
    lab.cluster.delete(path).await?;
    shows(&[key_line, port_line]).await?;

    let run = trigger(&lab, 2).await?;
    let job = lab.job(&format!("scan-{}", name(&run))).await?;
    lab.end(&job, Some("BackoffLimitExceeded")).await?;
    shows(&["error the last run failed", key_line, port_line]).await?;
    let run = trigger(&lab, 3).await?;
    finish(&lab, name(&run), &format!("[{port}, {{")).await?;
    shows(&["error findings.json: the file is cut off after finding 1"]).await?;

    // The file has left the store when the Report has to be made again.
    let run = trigger(&lab, 4).await?;
    let run = finish(&lab, name(&run), &json!([port]).to_string()).await?;
    shows(&[port_line]).await?;
    let file = scan::object_path(&format!(
        "scan-{}/findings.json",
        text(&run["metadata"]["uid"])
    ));
    // An operator that runs may have read the file just before it goes.
    drop(operator);
    assert_eq!(lab.key.request("DELETE", &file, "").await?.0, 204);
    lab.cluster.delete(path).await?;
    let operator = start("1")?;
    shows(&["error findings.json: the store does not have it"]).await?;

    // Each run is now deleted when it ends, while the older ones stay.
    lab.patch(
        "scheduledscans/s",
        json!({"spec": {"scanSpec": {"ttlSecondsAfterFinished": 0}}}),
    )
    .await?;
    let is_tracked = |it: &Value| it["metadata"]["annotations"]["flotilla/reported"].is_string();
    lab.until(&lab.path("scheduledscans/s"), is_tracked).await?;
    accept(Timestamp::now() + SignedDuration::from_hours(1)).await?;
    let run = trigger(&lab, 5).await?;
    parse(&lab, name(&run), &json!([port, key]).to_string()).await?;
    lab.gone(&lab.path(&format!("scans/{}", name(&run))))
        .await?;
    shows(&[key_line, "skip Open port at tcp://a.test:22"]).await?;
    accept(Timestamp::now() + SignedDuration::from_secs(1)).await?;
    shows(&[key_line, port_line]).await?;
    // The deleted run has left its name free.
    let run = trigger(&lab, 5).await?;
    let job = lab.job(&format!("scan-{}", name(&run))).await?;
    lab.end(&job, Some("BackoffLimitExceeded")).await?;
    lab.gone(&lab.path(&format!("scans/{}", name(&run))))
        .await?;
    shows(&["error the last run failed", key_line, port_line]).await?;
    lab.cluster.delete(path).await?;
    shows(&["error a run was deleted, and this Report lacks its findings"]).await?;

    drop(operator);
    let _operator = start("0")?;
    lab.gone(path).await?;
    lab.event("s", "NoReport").await.map(drop)
}
