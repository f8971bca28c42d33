//! Deleting a Scan deletes its objects, and only those.

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};
use serde_json::json;
use testbed::scan;

use crate::support::*;

#[tokio::test]
async fn a_suspended_scan_stops_its_job_before_its_objects_go() -> Result<()> {
    let lab = Lab::new("delete").await?;
    let _operator = lab.start()?;
    let created = lab.scan("web", json!({})).await?;
    let job = lab.job("scan-web").await?;
    lab.patch("scans/web", json!({"spec": {"suspend": true}}))
        .await?;
    lab.cluster.delete(&lab.path("scans/web")).await?;
    lab.until(&scan::job_path(&job), |job| {
        job["metadata"]["finalizers"] == json!(["foregroundDeletion"])
    })
    .await?;
    // The pod uploads with its last breath, and then the garbage collector lets the Job go.
    scan::upload(&job).await?;
    assert_eq!(
        lab.get("scans/web").await?["metadata"]["finalizers"],
        json!([FINALIZER])
    );
    lab.cluster
        .patch(
            &scan::job_path(&job),
            &json!({"metadata": {"finalizers": null}}),
        )
        .await?;
    lab.gone(&lab.path("scans/web")).await?;
    assert_eq!(lab.stored(&created, "ports.xml").await?, None);
    assert!(lab.jobs().await?.is_empty());
    Ok(())
}

#[tokio::test]
async fn the_old_finalizer_is_swapped_or_honoured_and_an_unstarted_scan_needs_no_store()
-> Result<()> {
    let lab = Lab::new("old-finalizer").await?;
    for name in ["unstarted", "started"] {
        lab.scan(name, json!({})).await?;
        lab.patch(
            &format!("scans/{name}"),
            json!({"metadata": {"finalizers": ["s3.storage.securecodebox.io"]}}),
        )
        .await?;
    }
    lab.cluster.delete(&lab.path("scans/unstarted")).await?;
    lab.relay.set_up(false);
    let _operator = lab.start()?;
    lab.gone(&lab.path("scans/unstarted")).await?;
    lab.relay.set_up(true);
    assert_eq!(
        lab.state("started", "Scanning").await?["metadata"]["finalizers"],
        json!([FINALIZER])
    );
    assert_eq!(lab.jobs().await?.len(), 1);
    Ok(())
}

#[tokio::test]
async fn keys_outlast_a_new_template_and_an_edited_link_reaches_no_other_scan() -> Result<()> {
    let lab = Lab::new("keys").await?;
    let before = lab.start()?;
    for name in ["old", "edited"] {
        lab.scan(name, json!({})).await?;
        lab.pass(&[&format!("scan-{name}"), &format!("parse-{name}")])
            .await?;
        lab.done(name).await?;
    }
    drop(before);
    let _operator = lab
        .operator()?
        .env(
            "S3_URL_TEMPLATE",
            "{{ .Scan.Namespace }}/{{ .Scan.UID }}/{{ .Filename }}",
        )
        .spawn()?;
    let old = lab.get("scans/old").await?;
    lab.patch(
        "scans/edited/status",
        json!({"status": {"findingDownloadLink": old["status"]["findingDownloadLink"]}}),
    )
    .await?;
    for (name, survives) in [("edited", true), ("old", false)] {
        lab.cluster
            .delete(&lab.path(&format!("scans/{name}")))
            .await?;
        lab.gone(&lab.path(&format!("scans/{name}"))).await?;
        for file in ["ports.xml", "findings.json"] {
            assert_eq!(
                lab.stored(&old, file).await?.is_some(),
                survives,
                "{file} after deleting {name}"
            );
        }
    }
    Ok(())
}

#[tokio::test]
async fn a_scans_ttl_wakes_it_at_the_remaining_time() -> Result<()> {
    let lab = Lab::new("scan-ttl").await?;
    let _operator = lab.start()?;
    for (name, age) in [("young", 0), ("old", 3597)] {
        lab.scan(
            name,
            json!({"suspend": true, "ttlSecondsAfterFinished": 3600}),
        )
        .await?;
        let finished = Timestamp::now() - SignedDuration::from_secs(age);
        lab.patch(
            &format!("scans/{name}/status"),
            json!({"status": {"state": "Done", "finishedAt": finished}}),
        )
        .await?;
    }
    lab.gone(&lab.path("scans/old")).await?;
    lab.get("scans/young").await.map(drop)
}
