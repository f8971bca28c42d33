//! A slow policy holds up no other, and its own status says that it is behind.

use anyhow::Result;
use serde_json::{Value, json};
use testbed::Signal;

use crate::support::*;

/// This takes seconds for each object, and finds nothing. The numbers start at the object's own, so
/// no memo helps.
const SLOW: &str = r#"package slow
violation[{"msg": "a sum is negative"}] {
  first := to_number(input.review.object.data.number)
  n := numbers.range(first, first + 120)
  n[_] + n[_] + n[_] < 0
}"#;

/// With this many for each core, the slow policy needs far longer than the test on any machine.
const OBJECTS_PER_CORE: usize = 100;
/// The slow policy stays within its limit even on a busy machine.
const FLAGS: &[&str] = &["--evaluation-timeout=10m"];

fn numbered(object: Value, number: usize) -> Value {
    with(object, "data.number", json!(number.to_string()))
}

/// Creates the `count`th violation of the trivial constraint, and sees it and further audits arrive.
async fn expect_progress(cluster: &Cluster, controller: &Controller, count: u64) -> Result<()> {
    let offender = bad("ConfigMap", "default", &format!("offender-{count}"));
    cluster
        .api
        .apply(&numbered(offender, 1_000_000 + count as usize))
        .await?;
    let before = cluster.total("flag/maps", count).await?;
    controller.next_audit().await?;
    let later = cluster
        .audited("flag/maps", |status| {
            text(&status["auditTimestamp"]) > text(&before["auditTimestamp"])
        })
        .await?;

    // Only a status from this controller counts, and the one before a restart says the same.
    let slow = cluster
        .audited("slow/maps", |status| {
            text(&status["coverage"]["checkedAt"]) >= text(&later["auditTimestamp"])
        })
        .await?;
    let reasons = Vec::from_iter(
        list(&slow["coverage"]["gaps"])
            .iter()
            .map(|gap| text(&gap["reason"])),
    );
    assert_eq!(reasons, ["PolicyBehind"], "{slow}");
    assert_eq!(slow["coverage"]["complete"], false, "{slow}");
    // It has never been through its objects, so any total would be a false one.
    assert_eq!(slow["totalViolations"], Value::Null, "{slow}");
    Ok(())
}

#[tokio::test]
async fn a_slow_policy_holds_up_no_other() -> Result<()> {
    let cluster = Cluster::start().await?;
    let api = &cluster.api;
    let objects = OBJECTS_PER_CORE * std::thread::available_parallelism()?.get();
    let config_map = |number| {
        let metadata = json!({"name": format!("number-{number}"), "namespace": "default"});
        numbered(
            json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}),
            number,
        )
    };
    api.apply_all(&Vec::from_iter((0..objects).map(config_map)))
        .await?;

    let controller = cluster.controller("first", FLAGS).await?;
    api.apply_all(&[
        template("Flag", FLAG_BAD),
        template("Slow", SLOW),
        constraint("Flag", "maps", &["/ConfigMap"]),
    ])
    .await?;
    cluster.total("flag/maps", 0).await?;
    api.apply(&constraint("Slow", "maps", &["/ConfigMap"]))
        .await?;
    cluster
        .audited("slow/maps", |status| {
            status["coverage"]["complete"] == false
        })
        .await?;
    expect_progress(&cluster, &controller, 1).await?;

    // After a restart both policies start on all objects at once.
    controller.process.signal(Signal::SIGKILL)?;
    controller.process.wait().await?;
    let controller = cluster.controller("second", FLAGS).await?;
    expect_progress(&cluster, &controller, 2).await
}
