//! Each schedule's metrics, and the Event for a failed run.

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use crate::support::*;

const SCHEDULE: &str = "scheduledscans/nightly";

/// Triggers the schedule, lets the parser upload this file, and returns the name of the run.
async fn run(lab: &Lab, index: usize, file: &str) -> Result<String> {
    let name = trigger(lab, "nightly", index).await?;
    parse(lab, &name, file).await.map(|()| name)
}

async fn trigger(lab: &Lab, schedule: &str, index: usize) -> Result<String> {
    // A name must not come twice, though its Scan may be gone.
    let last = format!("202{index}-01-01T00:00:00Z");
    let name = format!(
        "{schedule}-{}",
        last.parse::<Timestamp>()?.as_second() + 3600
    );
    lab.patch(
        &format!("scheduledscans/{schedule}/status"),
        json!({"status": {"lastScheduleTime": last}}),
    )
    .await?;
    Ok(name)
}

async fn parse(lab: &Lab, name: &str, file: &str) -> Result<()> {
    lab.pass(&[&format!("scan-{name}")]).await?;
    let parser = lab.job(&format!("parse-{name}")).await?;
    put_findings(&parser, file).await?;
    lab.end(&parser, None).await.map(drop)
}

/// Findings from a list such as `a=HIGH b=LOW`.
fn file(findings: &str) -> String {
    let pairs = findings.split(' ').filter_map(|it| it.split_once('='));
    Value::from_iter(pairs.map(|(name, severity)| json!({"name": name, "severity": severity})))
        .to_string()
}

fn series(lab: &Lab, name: &str, more: &str) -> String {
    format!(
        r#"flotilla_schedule_{name}{{schedule="nightly",schedule_namespace="{}"{more}}}"#,
        lab.name
    )
}

/// Waits for these numbers of open, new and accepted findings of severity high.
async fn highs(lab: &Lab, expected: [u32; 3]) -> Result<()> {
    for (name, count) in ["findings", "new_findings", "accepted_findings"]
        .iter()
        .zip(expected)
    {
        lab.metric(&format!(
            "{} {count}",
            series(lab, name, r#",severity="high""#)
        ))
        .await?;
    }
    Ok(())
}

/// Creates a yearly schedule.
async fn schedule(lab: &Lab, changes: Value) -> Result<Value> {
    let spec = json!({"schedule": "0 1 1 1 *", "scanSpec": probe()});
    lab.apply("ScheduledScan", "nightly", merged(spec, changes))
        .await
}

fn second_new_year_after(time: &Value) -> Result<i64> {
    let year: u32 = text(time)[..4].parse()?;
    let is_early = text(time)[4..] < *"-01-01T01";
    let slot = format!("{}-01-01T01:00:00Z", year + 2 - u32::from(is_early));
    Ok(slot.parse::<Timestamp>()?.as_second())
}

#[tokio::test]
async fn the_metrics_follow_runs_acceptances_and_restarts_and_go_with_the_schedule() -> Result<()> {
    let lab = Lab::new("health").await?;
    let operator = lab.start()?;
    let created = schedule(&lab, json!({})).await?["metadata"]["creationTimestamp"].take();
    let overdue = series(&lab, "overdue_timestamp_seconds", "");
    lab.metric(&format!("{overdue} {}", second_new_year_after(&created)?))
        .await?;
    lab.no_metric("flotilla_schedule_last_success").await?;

    let first = run(&lab, 0, &file("kept=HIGH mended=HIGH worse=LOW")).await?;
    let finished: Timestamp = text(&lab.done(&first).await?["status"]["finishedAt"]).parse()?;
    let success = series(&lab, "last_success_timestamp_seconds", "");
    let success = format!("{success} {}", finished.as_second());
    highs(&lab, [2, 2, 0]).await?;
    lab.metric(&success).await?;

    // A run whose hook fails is no success, but its findings count.
    lab.hook("chat", "ReadOnly", 0).await?;
    let second = run(&lab, 1, &file("kept=HIGH worse=HIGH fresh=HIGH")).await?;
    lab.end(
        &lab.job(&format!("chat-{second}")).await?,
        Some("BackoffLimitExceeded"),
    )
    .await?;
    lab.event(
        "nightly",
        &format!("RunFailed: Scan {second} failed: Job chat-"),
    )
    .await?;
    highs(&lab, [3, 2, 0]).await?;
    assert!(
        !lab.errored(&second, "")
            .await?
            .to_string()
            .contains("flotilla/health")
    );

    let accept = async |expires: Timestamp| {
        let spec = json!({"match": {"name": "fresh"}, "reason": "a test", "expires": expires});
        let metadata = json!({"namespace": lab.name, "name": "fresh"});
        let object = json!({"apiVersion": "scan.flotilla.dev/v1alpha1", "kind": "AcceptedFinding", "metadata": metadata, "spec": spec});
        lab.cluster.apply(&object).await
    };
    accept(Timestamp::now() + SignedDuration::from_hours(1)).await?;
    highs(&lab, [2, 1, 1]).await?;

    // The next operator needs no store for its metrics.
    drop(operator);
    lab.relay.set_up(false);
    let _operator = lab.start()?;
    highs(&lab, [2, 1, 1]).await?;
    lab.metric(&success).await?;
    lab.relay.set_up(true);
    accept(Timestamp::now() + SignedDuration::from_secs(2)).await?;
    highs(&lab, [3, 2, 0]).await?;
    lab.annotate(SCHEDULE, "flotilla/health", "{}").await?;
    lab.metric(&success).await?;

    let third = run(&lab, 2, r#"[{"name": "cut"#).await?;
    lab.pass(&[&format!("chat-{third}")]).await?;
    lab.metric(&format!("{} 1", series(&lab, "findings_unreadable", "")))
        .await?;
    lab.no_metric("flotilla_schedule_findings{").await?;
    lab.event("nightly", "FindingsUnreadable").await?;
    let events = lab
        .cluster
        .get("/apis/events.k8s.io/v1/namespaces/health/events")
        .await?;
    assert_eq!(
        items(events)
            .iter()
            .filter(|it| it["reason"] == "RunFailed")
            .count(),
        1
    );

    lab.patch(SCHEDULE, json!({"spec": {"suspend": true}}))
        .await?;
    lab.no_metric(&overdue).await?;
    lab.cluster.delete(&lab.path(SCHEDULE)).await?;
    lab.no_metric("flotilla_schedule_").await
}

#[tokio::test]
async fn a_run_is_recorded_before_a_history_limit_or_a_ttl_deletes_it() -> Result<()> {
    let lab = Lab::new("no-history").await?;
    let _operator = lab.start()?;
    let gone = async |name: String| lab.gone(&lab.path(&format!("scans/{name}"))).await;
    schedule(&lab, json!({"successfulJobsHistoryLimit": 1})).await?;
    let first = run(&lab, 0, &file("a=HIGH")).await?;
    lab.done(&first).await?;
    let second = run(&lab, 1, &file("a=HIGH b=HIGH")).await?;
    gone(first).await?;
    highs(&lab, [2, 1, 0]).await?;

    let brief =
        json!({"successfulJobsHistoryLimit": 0, "scanSpec": {"ttlSecondsAfterFinished": 0}});
    lab.patch(SCHEDULE, json!({"spec": brief})).await?;
    gone(second).await?;
    gone(run(&lab, 2, &file("a=HIGH b=HIGH c=HIGH")).await?).await?;
    highs(&lab, [3, 1, 0]).await
}

#[tokio::test]
async fn a_run_counts_with_its_cascade_and_a_new_build_with_the_one_before() -> Result<()> {
    let lab = Lab::new("health-cascade").await?;
    let _operator = lab.start()?;
    let build = async |name: &str| {
        let spec = json!({"schedule": "0 1 1 1 *", "scanSpec": probe()});
        lab.apply("ScheduledScan", name, spec).await?;
        let marks = json!({
            "labels": {"flotilla/discovered-by": "images"},
            "annotations": {"flotilla/target": format!("shop@sha256:{name}")},
        });
        lab.patch(
            &format!("scheduledscans/{name}"),
            json!({"metadata": marks}),
        )
        .await
    };
    let run_with_child = async |schedule: &str, index: usize| {
        let top = trigger(&lab, schedule, index).await?;
        lab.job(&format!("scan-{top}")).await?;
        let (parent, child) = (
            lab.get(&format!("scans/{top}")).await?,
            format!("child{index}"),
        );
        crate::cascades::cascade(&lab, &parent, &child).await?;
        parse(&lab, &top, &file("port=LOW")).await?;
        anyhow::Ok(child)
    };
    build("old").await?;
    parse(&lab, &run_with_child("old", 0).await?, &file("a=HIGH")).await?;
    let counted = series(&lab, "new_findings", r#",severity="high""#).replace("nightly", "old");
    lab.metric(&format!("{counted} 1")).await?;

    build("nightly").await?;
    parse(
        &lab,
        &run_with_child("nightly", 1).await?,
        &file("a=HIGH b=HIGH"),
    )
    .await?;
    highs(&lab, [2, 1, 0]).await?;

    let child = run_with_child("nightly", 2).await?;
    lab.end(
        &lab.job(&format!("scan-{child}")).await?,
        Some("BackoffLimitExceeded"),
    )
    .await?;
    lab.event("nightly", &format!("RunFailed: Scan {child} failed"))
        .await?;
    highs(&lab, [0, 0, 0]).await?;
    parse(
        &lab,
        &run_with_child("nightly", 3).await?,
        &file("a=HIGH b=HIGH c=HIGH"),
    )
    .await?;
    highs(&lab, [3, 1, 0]).await
}
