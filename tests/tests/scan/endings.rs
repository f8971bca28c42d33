//! Every way for a Scan to fail ends it, with a reason.

use anyhow::Result;
use serde_json::json;
use testbed::scan::{self, job_path};

use crate::support::*;

#[tokio::test]
async fn a_job_that_vanishes_is_no_success_and_is_not_run_again() -> Result<()> {
    let lab = Lab::new("vanished").await?;
    let _operator = lab.start()?;
    lab.scan("web", json!({})).await?;
    lab.state("web", "Scanning").await?;
    let job = lab.job("scan-web").await?;
    // With its finalizer the Job would first show as deleted.
    lab.until(&job_path(&job), |job| {
        job["metadata"]["finalizers"].is_null()
    })
    .await?;
    scan::upload(&job).await?;
    lab.cluster
        .delete(&format!("{}?propagationPolicy=Background", job_path(&job)))
        .await?;
    lab.errored("web", "the Job of the scanner vanished")
        .await?;
    assert!(lab.jobs().await?.is_empty());
    Ok(())
}

#[tokio::test]
async fn a_jobs_ttl_is_held_back_until_its_outcome_is_stored() -> Result<()> {
    let lab = Lab::new("job-ttl").await?;
    lab.scan_type("brief", json!({"ttlSecondsAfterFinished": 0}))
        .await?;
    let _operator = lab.start()?;
    lab.scan("web", json!({"scanType": "brief"})).await?;
    let job = lab.job("scan-web").await?;
    assert!(job["spec"]["ttlSecondsAfterFinished"].is_null());
    lab.pass(&["scan-web"]).await?;
    lab.until(&job_path(&job), |job| {
        job["spec"]["ttlSecondsAfterFinished"] == 0
    })
    .await?;
    assert_ne!(lab.get("scans/web").await?["status"]["state"], "Scanning");
    lab.cluster
        .delete(&format!("{}?propagationPolicy=Background", job_path(&job)))
        .await?;
    lab.pass(&["parse-web"]).await?;
    lab.done("web").await.map(drop)
}

#[tokio::test]
async fn a_job_fails_for_any_reason_and_succeeds_only_with_its_result() -> Result<()> {
    let lab = Lab::new("conditions").await?;
    let _operator = lab.start()?;
    for name in ["late", "no-result", "no-findings", "bad-parser"] {
        lab.scan(name, json!({})).await?;
    }
    let late = lab.job("scan-late").await?;
    lab.end(&late, Some("DeadlineExceeded")).await?;
    lab.errored(
        "late",
        &format!(
            "Job {} of the scanner failed: DeadlineExceeded",
            name(&late)
        ),
    )
    .await?;
    lab.end(&lab.job("scan-no-result").await?, None).await?;
    lab.errored("no-result", "result is not in the store")
        .await?;
    lab.pass(&["scan-no-findings", "scan-bad-parser"]).await?;
    lab.end(&lab.job("parse-no-findings").await?, None).await?;
    lab.errored("no-findings", "uploaded no findings").await?;
    lab.end(
        &lab.job("parse-bad-parser").await?,
        Some("PodFailurePolicy"),
    )
    .await?;
    lab.errored("bad-parser", "of the parser failed: PodFailurePolicy")
        .await
        .map(drop)
}

#[tokio::test]
async fn a_missing_type_is_awaited_briefly() -> Result<()> {
    let lab = Lab::new("missing").await?;
    let patient = lab.operator()?.arg("--definition-timeout=1h").spawn()?;
    lab.scan("early", json!({"scanType": "late"})).await?;
    lab.event("early", "ScanType late in namespace missing does not exist")
        .await?;
    lab.scan_type("late", json!({})).await?;
    lab.state("early", "Scanning").await?;
    drop(patient);
    let _operator = lab.operator()?.arg("--definition-timeout=1s").spawn()?;
    for (name, kind) in [("typo", "nmpa"), ("path", "../scans?x")] {
        lab.scan(name, json!({"scanType": kind})).await?;
        lab.errored(
            name,
            &format!("ScanType {kind} in namespace missing does not exist"),
        )
        .await?;
    }
    Ok(())
}

#[tokio::test]
async fn an_invalid_job_ends_the_scan_and_a_quota_delays_it() -> Result<()> {
    let lab = Lab::new("rejected").await?;
    let _operator = lab.start()?;
    lab.scan_type("hollow", json!({"template": {"spec": {"containers": []}}}))
        .await?;
    lab.scan("hollow", json!({"scanType": "hollow"})).await?;
    lab.errored("hollow", "has no container").await?;
    lab.scan(
        "clash",
        json!({"volumes": [{"name": "scan-results", "emptyDir": {}}]}),
    )
    .await?;
    lab.errored("clash", "Duplicate value").await?;

    let (quota, none) = (
        "/api/v1/namespaces/rejected/resourcequotas",
        json!({"count/jobs.batch": "0"}),
    );
    lab.cluster
        .post(
            quota,
            &json!({"metadata": {"name": "jobs"}, "spec": {"hard": none}}),
        )
        .await?;
    lab.cluster
        .patch(
            &format!("{quota}/jobs/status"),
            &json!({"status": {"hard": none, "used": none}}),
        )
        .await?;
    let pod =
        json!({"restartPolicy": "Never", "containers": [{"name": "a", "image": "localhost/a"}]});
    let trial = json!({"metadata": {"name": "trial"}, "spec": {"template": {"spec": pod}}});
    testbed::eventually("the quota is in force", async || {
        anyhow::ensure!(
            lab.cluster
                .post("/apis/batch/v1/namespaces/rejected/jobs?dryRun=All", &trial)
                .await
                .is_err()
        );
        Ok(())
    })
    .await?;
    lab.scan("patient", json!({})).await?;
    lab.event("patient", "QuotaExceeded").await?;
    lab.cluster.delete(&format!("{quota}/jobs")).await?;
    lab.state("patient", "Scanning").await.map(drop)
}

#[tokio::test]
async fn the_reason_names_the_container_and_its_exit_code_or_pull_error() -> Result<()> {
    let lab = Lab::new("reasons").await?;
    let (_operator, _runner) = (
        lab.operator()?.arg("--start-timeout=1s").spawn()?,
        lab.runner()?,
    );
    let crash = lab
        .shell_scan("crash", "Never", &["echo partial >$0; exit 7"])
        .await?;
    lab.scan("no-image", json!({"scanType": "nmap"})).await?;
    lab.errored("crash", "container shell-0 exited with code 7")
        .await?;
    assert_eq!(lab.stored(&crash, "ports.xml").await?, None);
    lab.errored("no-image", "container nmap cannot start: ErrImageNeverPull")
        .await?;
    let jobs = "/apis/batch/v1/namespaces/reasons/jobs";
    lab.until(jobs, |jobs| !jobs.to_string().contains("scan-no-image"))
        .await
        .map(drop)
}

#[tokio::test]
async fn a_job_that_never_gets_a_pod_ends_the_scan_unless_it_is_suspended() -> Result<()> {
    let lab = Lab::new("pending").await?;
    lab.scan_type("queued", json!({"suspend": true})).await?;
    let _operator = lab.operator()?.arg("--pending-timeout=1s").spawn()?;
    lab.scan("queued", json!({"scanType": "queued"})).await?;
    lab.state("queued", "Scanning").await?;
    lab.scan("web", json!({})).await?;
    lab.errored("web", "ran no pod for 1s").await?;
    assert_eq!(
        lab.get("scans/queued").await?["status"]["state"],
        "Scanning"
    );
    Ok(())
}
