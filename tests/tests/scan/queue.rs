//! Limits on scan Jobs.

use anyhow::Result;
use serde_json::json;
use testbed::Verdict;

use crate::support::*;

#[tokio::test]
async fn the_limit_and_the_order_hold_across_a_restart() -> Result<()> {
    let (lab, other) = (Lab::new("queue-a").await?, Lab::new("queue-b").await?);
    lab.configure("limits: {cluster: 2}").await?;
    let start = || {
        lab.operator()?
            .flag("--watch-namespace", other.name)
            .spawn()
    };
    let operator = start()?;
    for (place, name, state) in [
        (&lab, "one", "Scanning"),
        (&lab, "two", "Scanning"),
        (&lab, "low", "Init"),
        (&lab, "urgent", "Init"),
        (&other, "fair", "Init"),
    ] {
        place.scan(name, json!({})).await?;
        place.state(name, state).await?;
    }
    lab.event("low", "Queued").await?;
    drop(operator);
    lab.patch(
        "scans/urgent",
        json!({"metadata": {"labels": {"flotilla/priority": "5"}}}),
    )
    .await?;

    let _operator = start()?;
    lab.metric("flotilla_scans_queued 3").await?;
    for (ends, place, next, waiting) in [
        ("scan-one", &other, "fair", 2),
        ("scan-two", &lab, "urgent", 1),
        ("scan-urgent", &lab, "low", 0),
    ] {
        assert_eq!(
            place.get(&format!("scans/{next}")).await?["status"]["state"],
            "Init"
        );
        lab.pass(&[ends]).await?;
        place.state(next, "Scanning").await?;
        lab.metric(&format!("flotilla_scans_queued {waiting}"))
            .await?;
        lab.metric("flotilla_scan_slots_held 2").await?;
    }
    Ok(())
}

#[tokio::test]
async fn a_full_scan_type_blocks_no_other_and_a_broken_config_lifts_no_limit() -> Result<()> {
    let lab = Lab::new("queue-types").await?;
    lab.configure("limits: {scantypes: {probe: 1}}").await?;
    let operator = lab.start()?;
    operator
        .wait_for_log("no scan starts until it is mended")
        .await?;
    lab.scan("first", json!({})).await?;
    lab.event("first", "Queued").await?;
    lab.configure("limits: {scanTypes: {probe: 1}}").await?;
    lab.state("first", "Scanning").await?;
    lab.configure("limits: [").await?;
    operator
        .wait_for_log("the last good settings stay in force")
        .await?;
    lab.scan("second", json!({})).await?;
    lab.event("second", "Queued").await?;
    lab.scan("other", json!({"scanType": "nmap"})).await?;
    lab.state("other", "Scanning").await?;
    assert_eq!(lab.jobs().await?.len(), 2);
    lab.configure("limits: {}").await?;
    lab.state("second", "Scanning").await.map(drop)
}

#[tokio::test]
async fn a_scan_keeps_its_slot_through_an_outage() -> Result<()> {
    let lab = Lab::new("queue-outage").await?;
    lab.configure("limits: {cluster: 1}").await?;
    lab.relay.set_up(false);
    let _operator = lab.start()?;
    lab.scan("first", json!({})).await?;
    lab.event("first", "could not use the S3 store").await?;
    lab.scan("second", json!({})).await?;
    lab.event("second", "Queued").await?;
    lab.relay.set_up(true);
    lab.patch(
        "scans/first",
        json!({"metadata": {"annotations": {"skip": "the backoff"}}}),
    )
    .await?;
    lab.state("first", "Scanning").await?;
    assert_eq!(lab.jobs().await?.len(), 1);
    Ok(())
}

#[tokio::test]
async fn a_scan_whose_job_is_forbidden_gives_up_its_slot_and_ends_in_time() -> Result<()> {
    let lab = Lab::new("queue-forbidden").await?;
    lab.configure("limits: {cluster: 1}").await?;
    lab.proxy.set_rule(|request| {
        let is_barred = String::from_utf8_lossy(&request.body).contains("scan-barred");
        match is_barred && request.path().ends_with("/jobs") {
            true => Verdict::Status(403),
            false => Verdict::Forward,
        }
    });
    let patient = lab.operator()?.arg("--start-timeout=1h").spawn()?;
    lab.scan("barred", json!({})).await?;
    lab.event("barred", "Refused: could not create the Job")
        .await?;
    lab.scan("next", json!({})).await?;
    lab.pass(&["scan-next"]).await?;
    drop(patient);
    let _operator = lab.operator()?.arg("--start-timeout=0s").spawn()?;
    lab.errored("barred", "could not create the Job: 403")
        .await
        .map(drop)
}
