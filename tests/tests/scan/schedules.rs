//! ScheduledScans.

use anyhow::Result;
use serde_json::{Value, json};
use testbed::{Verdict, scan};

use crate::support::*;

const LONG_AGO: &str = "2020-01-01T00:00:00Z";

/// Its Scans are suspended, so that the test decides how they end.
async fn schedule(lab: &Lab, name: &str, changes: Value) -> Result<Value> {
    let spec = json!({"interval": "24h", "scanSpec": merged(probe(), json!({"suspend": true}))});
    lab.apply("ScheduledScan", name, merged(spec, changes))
        .await
}

async fn trigger(lab: &Lab, name: &str) -> Result<Value> {
    lab.patch(
        &format!("scheduledscans/{name}/status"),
        json!({"status": {"lastScheduleTime": LONG_AGO}}),
    )
    .await
}

/// Waits until the schedule has recorded a run, and there are `count` Scans, which it returns.
async fn settled(lab: &Lab, name: &str, count: usize) -> Result<Vec<Value>> {
    let has_run = |schedule: &Value| text(&schedule["status"]["lastScheduleTime"]) > LONG_AGO;
    lab.until(&lab.path(&format!("scheduledscans/{name}")), has_run)
        .await?;
    let is_complete = |scans: &Value| {
        items(scans.clone()).len() == count && !scans.to_string().contains("\"flotilla/follows\"")
    };
    lab.until(&lab.path("scans"), is_complete).await.map(items)
}

async fn end(lab: &Lab, scan: &str, state: &str, findings: Value) -> Result<Value> {
    lab.patch(
        &format!("scans/{scan}/status"),
        json!({"status": {"state": state, "findings": findings}}),
    )
    .await
}

#[tokio::test]
async fn a_bad_schedule_warns_alone_and_a_good_one_hands_down_its_spec() -> Result<()> {
    let lab = Lab::new("schedules").await?;
    schedule(&lab, "days", json!({"interval": "7d"})).await?;
    schedule(&lab, "never", json!({"schedule": "0 0 30 2 *"})).await?;
    schedule(&lab, "neither", json!({"interval": ""})).await?;
    schedule(&lab, "paused", json!({"suspend": true})).await?;
    let good = schedule(&lab, "good", json!({})).await?;
    let annotations = json!({"a.securecodebox.io/x": "1", "flotilla/spread": "0s", "other": "1"});
    lab.patch(
        "scheduledscans/good",
        json!({"metadata": {"labels": {"team": "red"}, "annotations": annotations}}),
    )
    .await?;
    let _operator = lab.start()?;
    for (name, reason) in [
        ("days", "InvalidInterval"),
        ("never", "ScheduleParseError"),
        ("neither", "NoScheduleOrInterval"),
    ] {
        lab.event(name, reason).await?;
    }
    let child = settled(&lab, "good", 1).await?.remove(0);
    assert_eq!(child["spec"], good["spec"]["scanSpec"]);
    assert_eq!(child["spec"]["parameters"], json!([]));
    assert_eq!(child["metadata"]["labels"]["team"], "red");
    assert_eq!(
        child["metadata"]["annotations"],
        json!({"a.securecodebox.io/x": "1", "flotilla/spread": "0s"})
    );
    lab.patch("scheduledscans/paused", json!({"spec": {"suspend": false}}))
        .await?;
    settled(&lab, "paused", 2).await.map(drop)
}

#[tokio::test]
async fn a_timer_starts_the_next_run() -> Result<()> {
    let lab = Lab::new("timer").await?;
    let _operator = lab.start()?;
    schedule(&lab, "often", json!({"schedule": "@every 1s"})).await?;
    lab.until(&lab.path("scans"), |scans| items(scans.clone()).len() >= 2)
        .await
        .map(drop)
}

#[tokio::test]
async fn a_lost_status_write_makes_no_second_run_and_a_taken_name_no_lost_one() -> Result<()> {
    let lab = Lab::new("lost-status").await?;
    lab.proxy.set_rule(|request| {
        if request.path().ends_with("/daily/status") {
            Verdict::Hang
        } else {
            Verdict::Forward
        }
    });
    let crashing = lab.start()?;
    schedule(&lab, "daily", json!({})).await?;
    lab.until(&lab.path("scans"), |scans| items(scans.clone()).len() == 1)
        .await?;
    drop(crashing);
    lab.proxy.clear_rule();
    let _operator = lab.start()?;
    settled(&lab, "daily", 1).await?;

    lab.patch(
        "scheduledscans/daily",
        json!({"spec": {"schedule": "0 1 1 1 *"}}),
    )
    .await?;
    for (count, expected) in [(2, "daily-1577840400"), (3, "daily-1577840401")] {
        trigger(&lab, "daily").await?;
        assert!(
            settled(&lab, "daily", count)
                .await?
                .iter()
                .any(|scan| name(scan) == expected)
        );
    }
    Ok(())
}

#[tokio::test]
async fn forbid_delays_a_run_and_replace_deletes_the_unfinished_one() -> Result<()> {
    let lab = Lab::new("concurrency").await?;
    let _operator = lab.start()?;
    schedule(&lab, "daily", json!({"concurrencyPolicy": "Forbid"})).await?;
    let first = settled(&lab, "daily", 1).await?.remove(0);
    trigger(&lab, "daily").await?;
    lab.event("daily", "ConcurrencyPolicyBlocks").await?;
    assert_eq!(items(lab.get("scans").await?).len(), 1);
    end(&lab, name(&first), "Done", json!(null)).await?;
    let second = settled(&lab, "daily", 2).await?.remove(0);

    lab.patch(
        "scheduledscans/daily",
        json!({"spec": {"concurrencyPolicy": "Replace"}}),
    )
    .await?;
    trigger(&lab, "daily").await?;
    lab.event("daily", "JobReplaced").await?;
    let uids: Vec<_> = settled(&lab, "daily", 2)
        .await?
        .iter()
        .map(|scan| scan["metadata"]["uid"].clone())
        .collect();
    assert!(uids.contains(&first["metadata"]["uid"]) && !uids.contains(&second["metadata"]["uid"]));
    Ok(())
}

#[tokio::test]
async fn history_is_pruned_and_the_summary_replaced_whole() -> Result<()> {
    let lab = Lab::new("history").await?;
    let _operator = lab.start()?;
    schedule(&lab, "daily", json!({"schedule": "0 1 1 1 *", "successfulJobsHistoryLimit": 1, "failedJobsHistoryLimit": 0})).await?;
    for count in 1..=3 {
        trigger(&lab, "daily").await?;
        settled(&lab, "daily", count).await?;
    }
    let older = json!({"count": 2, "categories": {"old": 2}, "severities": {"high": 2}});
    let newer = json!({"count": 1, "categories": {"new": 1}, "severities": {"low": 1}});
    for (child, findings) in [("daily-1577840400", older), ("daily-1577840401", newer)] {
        end(&lab, child, "Done", findings.clone()).await?;
        lab.until(&lab.path("scheduledscans/daily"), |schedule| {
            schedule["status"]["findings"] == findings
        })
        .await?;
    }
    end(&lab, "daily-1577840402", "Errored", json!(null)).await?;
    assert_eq!(
        name(&settled(&lab, "daily", 1).await?[0]),
        "daily-1577840401"
    );
    Ok(())
}

#[tokio::test]
async fn a_changed_type_of_either_kind_causes_a_run_and_upstreams_hash_none() -> Result<()> {
    let lab = Lab::new("retrigger").await?;
    let cluster_type = merged(
        scan::object("ClusterScanType", "", "retrigger", json!({})),
        json!({"metadata": {"namespace": null}}),
    );
    lab.cluster.apply(&cluster_type).await?;
    for (name, kind, mode) in [
        ("local", "probe", "namespaceLocal"),
        ("wide", "retrigger", "clusterWide"),
    ] {
        let spec = json!({"interval": "8000h", "retriggerOnScanTypeChange": true, "scanSpec": {"scanType": kind, "resourceMode": mode}});
        schedule(&lab, name, spec).await?;
        let status =
            json!({"lastScheduleTime": jiff::Timestamp::now(), "scanTypeHash": "1234567890"});
        lab.patch(
            &format!("scheduledscans/{name}/status"),
            json!({"status": status}),
        )
        .await?;
    }
    let _operator = lab.start()?;
    let types = [
        lab.path("scantypes/probe"),
        "/apis/execution.securecodebox.io/v1/clusterscantypes/retrigger".into(),
    ];
    for (runs, (name, kind)) in ["local", "wide"].into_iter().zip(types).enumerate() {
        let is_ours =
            |schedule: &Value| text(&schedule["status"]["scanTypeHash"]).starts_with("flotilla:");
        lab.until(&lab.path(&format!("scheduledscans/{name}")), is_ours)
            .await?;
        assert_eq!(items(lab.get("scans").await?).len(), runs);
        lab.cluster
            .patch(
                &kind,
                &json!({"spec": {"extractResults": {"location": "/home/securecodebox/new"}}}),
            )
            .await?;
        lab.event(name, "Retriggered").await?;
        settled(&lab, name, runs + 1).await?;
    }
    Ok(())
}
