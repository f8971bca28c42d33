//! Deleting a Scan deletes the Scans that it owns, so TTLs and history limits wait for them.

use anyhow::Result;
use serde_json::{Value, json};
use testbed::scan;

use crate::support::*;

/// Creates a Scan as upstream's cascading-scans hook does.
pub async fn cascade(lab: &Lab, parent: &Value, child: &str) -> Result<Value> {
    follow_up(lab, parent, child, child, json!({})).await
}

/// Like [`cascade`], for the finding with this ID and with `changes` to the spec.
pub async fn follow_up(
    lab: &Lab,
    parent: &Value,
    child: &str,
    finding: &str,
    changes: Value,
) -> Result<Value> {
    let owner = json!({
        "apiVersion": parent["apiVersion"], "kind": "Scan", "name": name(parent),
        "uid": parent["metadata"]["uid"], "controller": true, "blockOwnerDeletion": true,
    });
    let scan = scan::object("Scan", lab.name, child, merged(probe(), changes));
    let annotations = json!({
        "cascading.securecodebox.io/matched-finding": finding, "cascading.securecodebox.io/chain": "rule",
    });
    let owned = json!({"metadata": {"ownerReferences": [owner], "annotations": annotations}});
    lab.cluster.apply(&merged(scan, owned)).await
}

async fn finish(lab: &Lab, name: &str) -> Result<()> {
    lab.pass(&[&format!("scan-{name}"), &format!("parse-{name}")])
        .await
}

async fn assert_kept(lab: &Lab, name: &str) -> Result<()> {
    let scan = lab.get(&format!("scans/{name}")).await?;
    assert_eq!(scan["status"]["state"], "Done");
    assert!(scan["metadata"]["deletionTimestamp"].is_null(), "{name}");
    Ok(())
}

#[tokio::test]
async fn a_ttl_waits_for_cascaded_scans_at_any_depth() -> Result<()> {
    let lab = Lab::new("cascade-ttl").await?;
    let _operator = lab.start()?;
    let brief = json!({"ttlSecondsAfterFinished": 0});
    let parent = lab
        .scan("parent", merged(brief.clone(), json!({"cascades": {}})))
        .await?;
    let child = cascade(&lab, &parent, "child").await?;
    cascade(&lab, &child, "grandchild").await?;
    finish(&lab, "parent").await?;
    finish(&lab, "child").await?;
    lab.done("parent").await?;
    lab.done("child").await?;
    // A Scan that finishes later and expires shows that the parent's turn has passed.
    lab.scan("alone", brief).await?;
    finish(&lab, "alone").await?;
    lab.gone(&lab.path("scans/alone")).await?;
    assert_kept(&lab, "parent").await?;
    lab.event("parent", "cascaded Scans still run").await?;

    finish(&lab, "grandchild").await?;
    lab.gone(&lab.path("scans/parent")).await
}

#[tokio::test]
async fn a_ttl_counts_from_the_last_finish_of_a_cascaded_scan() -> Result<()> {
    let lab = Lab::new("cascade-last").await?;
    let _operator = lab.start()?;
    let spec = json!({"ttlSecondsAfterFinished": 3600, "cascades": {}});
    let parent = lab.scan("parent", spec).await?;
    cascade(&lab, &parent, "child").await?;
    for scan in ["parent", "child"] {
        finish(&lab, scan).await?;
        lab.done(scan).await?;
    }
    let long_ago = json!({"status": {"finishedAt": "2020-01-01T00:00:00Z"}});
    lab.patch("scans/parent/status", long_ago.clone()).await?;
    // A Scan that finishes later and expires shows that the parent's turn has passed.
    lab.scan("alone", json!({"ttlSecondsAfterFinished": 0}))
        .await?;
    finish(&lab, "alone").await?;
    lab.gone(&lab.path("scans/alone")).await?;
    assert_kept(&lab, "parent").await?;

    lab.patch("scans/child/status", long_ago).await?;
    lab.gone(&lab.path("scans/parent")).await
}

#[tokio::test]
async fn the_history_limit_waits_for_cascaded_scans() -> Result<()> {
    let lab = Lab::new("cascade-history").await?;
    let _operator = lab.start()?;
    let schedule =
        json!({"schedule": "0 1 1 1 *", "successfulJobsHistoryLimit": 0, "scanSpec": probe()});
    lab.apply("ScheduledScan", "s", schedule).await?;
    let (first, second) = ("s-1577840400", "s-1577840401");
    for run in [first, second] {
        let overdue = json!({"status": {"lastScheduleTime": "2020-01-01T00:00:00Z"}});
        lab.patch("scheduledscans/s/status", overdue).await?;
        lab.until(&lab.path(&format!("scans/{run}")), |scan| {
            scan["metadata"]["annotations"].is_null()
        })
        .await?;
    }
    let parent = lab.get(&format!("scans/{first}")).await?;
    let child = cascade(&lab, &parent, "child").await?;
    cascade(&lab, &child, "grandchild").await?;
    for scan in ["child", first] {
        finish(&lab, scan).await?;
    }
    lab.done(first).await?;
    finish(&lab, second).await?;
    lab.gone(&lab.path(&format!("scans/{second}"))).await?;
    assert_kept(&lab, first).await?;

    finish(&lab, "grandchild").await?;
    lab.gone(&lab.path(&format!("scans/{first}"))).await
}
