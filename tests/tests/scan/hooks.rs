//! The order of hooks, and what follows a failure.

use anyhow::Result;
use serde_json::json;
use testbed::scan;

use crate::support::*;

#[tokio::test]
async fn a_failed_hook_lets_its_siblings_finish_and_cancels_the_rest() -> Result<()> {
    let lab = Lab::new("hook-order").await?;
    for (name, kind, priority) in [
        ("z", "ReadAndWrite", 0),
        ("y", "ReadAndWrite", 0),
        ("b", "ReadOnly", 0),
        ("a", "ReadOnly", 0),
        ("last", "ReadOnly", -1),
        ("odd", "Sometimes", 0),
    ] {
        lab.hook(name, kind, priority).await?;
    }
    let _operator = lab.start()?;
    lab.scan("web", json!({})).await?;
    lab.pass(&["scan-web", "parse-web"]).await?;
    assert_eq!(scan::arguments(&lab.job("y-web").await?).len(), 4);
    assert_eq!(lab.jobs().await?.len(), 3);
    lab.pass(&["y-web", "z-web"]).await?;
    let (a, _) = (lab.job("a-web").await?, lab.job("b-web").await?);
    assert_eq!(scan::arguments(&a).len(), 2);
    lab.end(&a, Some("BackoffLimitExceeded")).await?;
    let waiting = lab
        .until(&lab.path("scans/web"), |scan| {
            hook_states(scan).contains("a=Failed+b=InProgress")
        })
        .await?;
    assert_eq!(waiting["status"]["state"], "HookProcessing");
    lab.pass(&["b-web"]).await?;
    let scan = lab
        .errored("web", "of hook a failed: BackoffLimitExceeded")
        .await?;
    assert_eq!(
        hook_states(&scan),
        "y=Completed z=Completed a=Failed+b=Completed last=Cancelled"
    );
    lab.event("web", "hook odd is skipped").await.map(drop)
}

#[tokio::test]
async fn a_hook_with_a_long_name_that_undoes_our_status_runs_once() -> Result<()> {
    let lab = Lab::new("hook-undo").await?;
    let long = "h".repeat(70);
    lab.hook(&long, "ReadAndWrite", 0).await?;
    let _operator = lab.start()?;
    lab.scan("web", json!({})).await?;
    lab.pass(&["scan-web", "parse-web"]).await?;
    let running = async || {
        lab.until(&lab.path("scans/web"), |scan| {
            hook_states(scan).ends_with("InProgress")
        })
        .await
    };
    running().await?;
    let older =
        json!([[{"hookName": long, "state": "Pending", "priority": 0, "type": "ReadAndWrite"}]]);
    lab.patch(
        "scans/web/status",
        json!({"status": {"orderedHookStatuses": older, "findings": {"count": 9}}}),
    )
    .await?;
    running().await?;
    lab.pass(&[&long[..57]]).await?;
    assert_eq!(
        lab.done("web").await?["status"]["findings"],
        json!({"count": 9})
    );
    assert_eq!(lab.jobs().await?.len(), 3);
    Ok(())
}

#[tokio::test]
async fn a_failure_hook_gets_placeholders_and_holds_back_the_ttl() -> Result<()> {
    let lab = Lab::new("on-failure").await?;
    lab.hook("pager", "ReadOnly", 0).await?;
    lab.patch(
        "scancompletionhooks/pager",
        json!({"metadata": {"labels": {"flotilla/run-on": "failure"}}}),
    )
    .await?;
    let _operator = lab.operator()?.arg("--definition-timeout=0s").spawn()?;
    lab.scan("good", json!({})).await?;
    lab.pass(&["scan-good", "parse-good"]).await?;
    assert_eq!(hook_states(&lab.done("good").await?), "");

    let bad = lab
        .scan(
            "bad",
            json!({"scanType": "absent", "ttlSecondsAfterFinished": 0}),
        )
        .await?;
    let job = lab.job("pager-bad").await?;
    let urls = scan::arguments(&job);
    assert_eq!(
        scan::fetch("GET", &urls[0], "").await?,
        (200, String::new())
    );
    assert_eq!(
        scan::fetch("GET", &urls[1], "").await?,
        (200, "[]".to_owned())
    );
    assert_eq!(
        lab.stored(&bad, "findings.json").await?,
        None,
        "a failed Scan never looks clean"
    );
    assert!(lab.errored("bad", "absent").await?["metadata"]["deletionTimestamp"].is_null());
    lab.end(&job, None).await?;
    lab.gone(&lab.path("scans/bad")).await?;
    assert_eq!(scan::fetch("GET", &urls[1], "").await?.0, 404);
    Ok(())
}

#[tokio::test]
async fn a_scan_that_an_old_release_left_among_its_hooks_goes_on() -> Result<()> {
    let lab = Lab::new("old-states").await?;
    lab.hook("writer", "ReadAndWrite", 0).await?;
    lab.hook("reader", "ReadOnly", 7).await?;
    lab.scan("web", json!({})).await?;
    let writer = json!({"hookName": "writer", "state": "Pending", "priority": 0, "type": ""});
    let status = json!({"state": "ReadAndWriteHookProcessing", "rawResultFile": "ports.xml", "readAndWriteHookStatus": [writer]});
    lab.patch("scans/web/status", json!({"status": status}))
        .await?;
    let _operator = lab.start()?;
    lab.pass(&["writer-web", "reader-web"]).await?;
    assert_eq!(
        hook_states(&lab.done("web").await?),
        "writer=Completed reader=Completed"
    );
    Ok(())
}
