//! What a controller says when it cannot start.

use anyhow::{Context, Result};
use ctrl_common::Need;
use serde_json::json;
use testbed::{Scratch, eventually};

use crate::{ENDLESS, Namespace, greeter};

#[tokio::test]
async fn a_missing_permission_is_named_until_it_is_granted() -> Result<()> {
    let namespace = Namespace::without_permissions("forbidden").await?;
    let replica = namespace.start("pod", ENDLESS).await?;
    let steps = [
        (
            r#"cannot get resource "leases""#,
            "coordination.k8s.io",
            "leases",
        ),
        (
            "missing permission to list, watch, patch configmaps in namespace forbidden",
            "",
            "configmaps",
        ),
    ];
    for (complaint, group, resource) in steps {
        replica.probe_says("/readyz", 503, complaint).await?;
        replica.probe_says("/healthz", 200, "ok").await?;
        let logs = replica.json_logs();
        let told = logs.iter().filter(|line| {
            line["msg"]
                .as_str()
                .is_some_and(|text| text.contains(complaint))
        });
        assert_eq!(told.count(), 1, "{complaint}");
        namespace.grant(group, resource).await?;
    }
    replica.probe_says("/readyz", 200, "ok").await?;
    namespace.put("map", json!({"name": "a"})).await?;
    namespace.greeted("map").await
}

#[tokio::test]
async fn a_missing_crd_is_named() -> Result<()> {
    let cluster = Namespace::without_permissions("crd").await?.cluster;
    let client =
        ctrl_common::ClusterArgs::from(Some(cluster.kubeconfig().to_owned())).client("test")?;
    let needs = [
        Need::new("example.com", "v1", "widgets", &["list"]),
        Need::new("", "v1", "serviceaccounts/token", &["create"]),
    ];
    assert_eq!(
        Need::unmet(&client, &needs).await?,
        ["the server does not serve widgets.example.com in version v1: is its CRD installed?"]
    );
    let version = json!({"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": {"type": "object"}}});
    let spec = json!({"group": "example.com", "scope": "Cluster", "names": {"kind": "Widget", "plural": "widgets"}, "versions": [version]});
    let metadata = json!({"name": "widgets.example.com"});
    cluster.apply(&json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": metadata, "spec": spec})).await?;
    assert_eq!(Need::unmet(&client, &needs).await?, [""; 0]);
    Ok(())
}

#[tokio::test]
async fn bad_settings_end_the_process_with_their_cause() -> Result<()> {
    let cluster = Namespace::without_permissions("settings").await?.cluster;
    let taken = std::net::TcpListener::bind("127.0.0.1:0")?;
    let (address, folder) = (taken.local_addr()?, Scratch::new()?);
    let absent = folder.path().join("absent/file").display().to_string();
    let cases = [
        (
            format!("--metrics-bind-address={address}"),
            1,
            format!("cannot listen on --metrics-bind-address {address}"),
        ),
        (
            format!("--kubeconfig={absent}"),
            1,
            format!("cannot use the kubeconfig {absent}"),
        ),
        (
            format!("--log-file={absent}"),
            1,
            format!("cannot open --log-file {absent}"),
        ),
        (
            "--leader-elect-lease-duration=5s".into(),
            1,
            "must be more than --leader-elect-renew-deadline".into(),
        ),
        (
            "--leader-elect-retry-period=2".into(),
            2,
            "expected a duration".into(),
        ),
    ];
    for (flag, code, cause) in cases {
        let output = greeter(cluster.kubeconfig())?.arg(&flag).output().await?;
        assert_eq!(output.status.code(), Some(code), "{flag}");
        assert!(output.stderr.contains(&cause), "{flag}: {}", output.stderr);
    }
    Ok(())
}

#[tokio::test]
async fn logs_go_to_the_file_that_is_named() -> Result<()> {
    let (namespace, folder) = (Namespace::new("log-file").await?, Scratch::new()?);
    let file = folder.write("log", "earlier\n")?;
    let replica = namespace
        .start(
            "pod",
            &[
                &format!("--log-file={}", file.display()),
                "--log-format=text",
            ],
        )
        .await?;
    let log = eventually("it leads", async || {
        Some(std::fs::read_to_string(&file)?)
            .filter(|log| log.contains("info  became the leader"))
            .context("not yet")
    })
    .await?;
    assert!(log.starts_with("earlier\n"));
    assert_eq!(replica.logs(), "");
    Ok(())
}
