//! The operator takes over what its first release stored, which `released.yaml` holds.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use serde_json::{Value, json};
use testbed::{eventually, read_manifests, scan, workspace_root};

use crate::support::*;

/// The time of signing in the fixture's URLs.
const SIGNED: &str = "X-Amz-Date=20200101T000000Z";

/// Loads the fixture, with the UIDs that the server gives its objects. Returns the store's objects.
async fn restore(lab: &Lab) -> Result<BTreeMap<String, String>> {
    let mut uids: Vec<(String, String)> = Vec::new();
    let renamed = |value: &Value, uids: &[(String, String)]| -> Result<Value> {
        let replace = |text: String, (old, new): &(String, String)| text.replace(old, new);
        Ok(serde_json::from_str(
            &uids.iter().fold(value.to_string(), replace),
        )?)
    };
    let mut documents = read_manifests(workspace_root().join("tests/tests/scan/released.yaml"))?;
    let bucket = documents.pop().context("the fixture is empty")?;
    for stored in documents {
        let mut object = renamed(&stored, &uids)?;
        let old_uid = object["metadata"]["uid"].take();
        if object["kind"] == "Job" && !name(&object).starts_with("scan-") {
            // A parser or hook with old URLs would rightly be replaced.
            let now = Timestamp::now().strftime("X-Amz-Date=%Y%m%dT%H%M%SZ");
            object = renamed(&object, &[(SIGNED.into(), now.to_string())])?;
        }
        let collection = lab.cluster.collection_path(&object).await?;
        let created = lab.cluster.post(&collection, &object).await?;
        uids.push((
            text(&old_uid).into(),
            text(&created["metadata"]["uid"]).into(),
        ));
        if stored["status"].is_object() {
            let status = json!({"status": renamed(&stored["status"], &uids)?});
            let path = format!("{collection}/{}/status", name(&stored));
            lab.cluster.patch(&path, &status).await?;
        }
    }
    let objects: BTreeMap<String, String> = serde_json::from_value(renamed(&bucket, &uids)?)?;
    for (key, body) in &objects {
        put(lab, &scan::object_path(key), body).await?;
    }
    Ok(objects)
}

async fn put(lab: &Lab, path: &str, body: &str) -> Result<()> {
    let (status, answer) = lab.key.request("PUT", path, body).await?;
    ensure!(status == 200, "PUT {path} answers {status}: {answer}");
    Ok(())
}

/// Does what a Job's pod would, at the key of its own URL: the fixture's signatures are void.
async fn work(lab: &Lab, job: &Value) -> Result<()> {
    let scan = text(&job["metadata"]["ownerReferences"][0]["name"]);
    let url: http::Uri = scan::arguments(job).pop().context("no URL")?.parse()?;
    match text(&job["metadata"]["labels"]["securecodebox.io/job-type"]) {
        "scanner" => put(lab, url.path(), &format!("result of {scan}")).await?,
        "parser" => {
            let findings = json!([{"name": format!("finding of {scan}")}]);
            put(lab, url.path(), &findings.to_string()).await?;
        }
        _ => {}
    }
    lab.end(job, None).await.map(drop)
}

/// Does the work of every Job until there are `count` Scans, and all have ended.
async fn work_off(lab: &Lab, count: usize) -> Result<Vec<Value>> {
    eventually("every Scan ends", async || {
        for job in lab.jobs().await? {
            if job["status"]["conditions"].is_null() {
                work(lab, &job).await?;
            }
        }
        let scans = items(lab.get("scans").await?);
        ensure!(scans.len() == count, "there are {}", scans.len());
        for scan in &scans {
            let status = &scan["status"];
            ensure!(status["finishedAt"].is_string(), "{} runs", name(scan));
            ensure!(!status.to_string().contains(SIGNED), "a link is old");
        }
        Ok(scans)
    })
    .await
}

#[tokio::test]
async fn scans_in_every_state_a_schedule_and_their_objects_are_taken_over() -> Result<()> {
    let lab = Lab::new("takeover").await?;
    lab.cluster.delete(&lab.path("scantypes/probe")).await?;
    let objects = restore(&lab).await?;
    let (old_jobs, schedule) = (lab.jobs().await?, lab.get("scheduledscans/nightly").await?);
    let failure = lab.get("scans/errored").await?["status"]["errorDescription"].take();
    lab.apply(
        "ParseDefinition",
        "later",
        json!({"image": "localhost/later"}),
    )
    .await?;
    lab.patch("scans/new", json!({"spec": {"suspend": false}}))
        .await?;
    let _operator = lab.start()?;

    let scans = work_off(&lab, 10).await?;
    for scan in &scans {
        let (name, status) = (name(scan), &scan["status"]);
        let result = linked(scan, "rawResultDownloadLink").await?;
        assert_eq!(result, format!("result of {name}"));
        if name == "errored" {
            assert_eq!(status["errorDescription"], failure);
        } else {
            assert_eq!(hook_states(scan), "report=Completed", "{name}");
            assert_eq!(status["state"], "Done", "{name}");
            let printed = lab.findings(name).await?.stdout;
            assert!(printed.contains(&format!("finding of {name}")), "{printed}");
        }
    }
    // Each step ran once, in the Job that the release had made if there was one.
    let jobs = lab.jobs().await?;
    assert_eq!(jobs.len(), 9 * 3 + 2);
    for old in &old_jobs {
        let uid = &old["metadata"]["uid"];
        assert!(jobs.iter().any(|job| job["metadata"]["uid"] == *uid));
    }
    let held = old_jobs
        .iter()
        .find(|job| job["metadata"]["annotations"]["flotilla/ttl-seconds"] == "600");
    let held = scan::job_path(held.context("no Job waits for its TTL")?);
    lab.until(&held, |job| job["spec"]["ttlSecondsAfterFinished"] == 600)
        .await?;

    // The schedule has not run again, and its next run is compared with the release's.
    assert_eq!(
        lab.get("scheduledscans/nightly").await?["status"],
        schedule["status"]
    );
    let is_run = |scan: &&Value| name(scan).starts_with("nightly-");
    let first = name(scans.iter().find(is_run).context("no run")?);
    let due = json!({"status": {"lastScheduleTime": null}});
    lab.patch("scheduledscans/nightly/status", due).await?;
    let all = work_off(&lab, 11).await?;
    let second = all.iter().filter(is_run).map(name).find(|it| *it != first);
    let line = format!("{} --diff", second.context("no second run")?);
    let diff = lab.findings(&line).await?.stdout;
    assert!(
        diff.ends_with(&format!("1 new and 1 fixed since {first}\n")),
        "{diff}"
    );

    for scan in &scans {
        let path = lab.path(&format!("scans/{}", name(scan)));
        lab.cluster.delete(&path).await?;
        lab.gone(&path).await?;
        assert_eq!(lab.stored(scan, "raw-findings.json").await?, None);
    }
    for key in objects.keys() {
        let (status, _) = lab.key.request("GET", &scan::object_path(key), "").await?;
        assert_eq!(status, 404, "{key}");
    }
    Ok(())
}
