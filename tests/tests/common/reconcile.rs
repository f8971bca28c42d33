//! The reconcile loop, with its Events and metrics.

use anyhow::{Context, Result};
use serde_json::{Value, json};
use testbed::{Verdict, eventually};

use crate::Namespace;

/// Waits for an Event about the named object, and returns all of them.
async fn events_about(namespace: &Namespace, name: &str) -> Result<Vec<Value>> {
    let path = format!(
        "/apis/events.k8s.io/v1/namespaces/{}/events?fieldSelector=regarding.name={name}",
        namespace.name
    );
    eventually(&format!("{name} has an Event"), async || {
        let list = namespace.cluster.get(&path).await?;
        list["items"]
            .as_array()
            .filter(|items| !items.is_empty())
            .cloned()
            .context("there is none")
    })
    .await
}

#[tokio::test]
async fn a_stall_is_told_once_and_ends_with_a_change() -> Result<()> {
    let namespace = Namespace::new("stall").await?;
    let replica = namespace.start("pod", &["-leader-elect=false"]).await?;
    // An Event's name cannot simply extend one of the greatest length.
    let name = "n".repeat(253);
    for count in 1..=3 {
        namespace
            .put(&name, json!({"other": count.to_string()}))
            .await?;
        let line = format!(
            r#"controller_runtime_terminal_reconcile_errors_total{{controller="greeter"}} {count}"#
        );
        replica.shows_metric(&line).await?;
    }
    replica
        .shows_metric(r#"flotilla_failing_objects{controller="greeter",kind="stall"} 1"#)
        .await?;
    replica
        .shows_metric(r#"flotilla_events_total{outcome="duplicate"} 2"#)
        .await?;
    let events = events_about(&namespace, &name).await?;
    let fields = [
        "type",
        "reason",
        "note",
        "reportingController",
        "reportingInstance",
    ];
    let told: Vec<_> = events
        .iter()
        .map(|event| fields.map(|field| &event[field]))
        .collect();
    assert_eq!(
        json!(told),
        json!([[
            "Warning",
            "NoName",
            "data.name: is missing",
            "greeter",
            "pod"
        ]])
    );
    let warnings: Vec<_> = replica
        .json_logs()
        .into_iter()
        .filter(|line| line["level"] == "warn")
        .collect();
    assert_eq!(warnings.len(), 1);
    assert_eq!(warnings[0]["object"], format!("stall/{name}"));

    namespace.put(&name, json!({"name": "mended"})).await?;
    namespace.greeted(&name).await?;
    replica
        .shows_metric(r#"flotilla_failing_objects{controller="greeter",kind="stall"} 0"#)
        .await?;
    replica
        .shows_metric(
            r#"controller_runtime_reconcile_total{controller="greeter",result="success"} 2"#,
        )
        .await?;
    assert_eq!(
        (
            replica.writes_to("/configmaps"),
            replica.writes_to("/leases")
        ),
        (1, 0)
    );
    Ok(())
}

#[tokio::test]
async fn a_failing_write_is_retried_while_other_objects_carry_on() -> Result<()> {
    let namespace = Namespace::new("retry").await?;
    let replica = namespace.start("pod", &["-leader-elect=false"]).await?;
    replica.proxy.set_rule(|request| {
        if request.path().ends_with("/unlucky") {
            Verdict::Status(500)
        } else {
            Verdict::Forward
        }
    });
    namespace.put("unlucky", json!({"name": "a"})).await?;
    namespace.put("lucky", json!({"name": "b"})).await?;
    namespace.greeted("lucky").await?;
    let event = events_about(&namespace, "unlucky").await?.remove(0);
    assert_eq!(event["reason"], "Retrying");
    assert_eq!(
        event["note"],
        "could not write the ConfigMap: 500 Internal Server Error from the test proxy"
    );
    replica
        .shows_metric(r#"flotilla_failing_objects{controller="greeter",kind="retry"} 1"#)
        .await?;
    replica.proxy.clear_rule();
    namespace.greeted("unlucky").await
}

#[tokio::test]
async fn events_that_cannot_be_recorded_and_a_cut_watch_stop_nothing() -> Result<()> {
    let namespace = Namespace::without_permissions("no-events").await?;
    namespace.grant("", "configmaps").await?;
    let replica = namespace.start("pod", &["-leader-elect=false"]).await?;
    namespace.put("nameless", json!({})).await?;
    replica
        .shows_metric(r#"flotilla_events_total{outcome="failed"} 1"#)
        .await?;
    assert!(
        replica
            .wait_for_log("cannot record an Event")
            .await?
            .contains("cannot create resource")
    );
    replica.proxy.cut_connections();
    namespace.put("named", json!({"name": "a"})).await?;
    namespace.greeted("named").await
}
