//! More than 10,000 violations in one namespace, as PolicyReports.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use testbed::{Verdict, eventually};

use crate::support::*;

const REPORTS: &str = "/apis/wgpolicyk8s.io/v1alpha2/namespaces/crowd/policyreports";
const CLUSTER_REPORTS: &str = "/apis/wgpolicyk8s.io/v1alpha2/clusterpolicyreports";
const CONSTRAINT: &str = "faults/all";
const OBJECTS: usize = 210;
const FAULTS: usize = 50;

/// As many violations as the label `faults` says. The label `crash` makes it fail instead.
const COUNT_FAULTS: &str = r#"package faults
labels := input.review.object.metadata.labels
violation[{"msg": sprintf("fault %d", [number])}] {
  not labels.crash
  number := numbers.range(1, to_number(labels.faults))[_]
}
violation[{"msg": 1}] { labels.crash }"#;

fn config_map(index: usize, labels: Value) -> Value {
    with(
        bad("ConfigMap", "crowd", &format!("map-{index}")),
        "metadata.labels",
        labels,
    )
}

fn faulty(index: usize) -> Value {
    config_map(index, json!({"faults": FAULTS.to_string()}))
}

/// Waits until our reports hold just the faults of these ConfigMaps, and gives their resourceVersions.
async fn reported(
    cluster: &Cluster,
    objects: impl Iterator<Item = usize>,
) -> Result<BTreeMap<String, Value>> {
    let faults = |index| (1..=FAULTS).map(move |fault| format!("map-{index}: fault {fault}"));
    let mut expected: Vec<_> = objects.flat_map(faults).collect();
    expected.sort();
    let ours =
        format!("{REPORTS}?labelSelector=app.kubernetes.io/managed-by%3Dflotilla-audit-manager");
    eventually("the reports have followed", async || {
        let listed = cluster.api.get(&ours).await?;
        let (mut found, mut versions) = (Vec::new(), BTreeMap::new());
        for report in list(&listed["items"]) {
            let results = list(&report["results"]);
            assert!(!results.is_empty() && report["summary"]["fail"] == results.len());
            let describe = |result: &Value| {
                format!(
                    "{}: {}",
                    text(&result["resources"][0]["name"]),
                    text(&result["message"])
                )
            };
            found.extend(results.iter().map(describe));
            versions.insert(
                text(&report["metadata"]["name"]).to_owned(),
                report["metadata"]["resourceVersion"].clone(),
            );
        }
        found.sort();
        ensure!(
            found == expected,
            "they have {} results, not the {} expected",
            found.len(),
            expected.len()
        );
        Ok(versions)
    })
    .await
}

fn report_writes(controller: &Controller) -> usize {
    controller
        .writes()
        .iter()
        .filter(|path| path.contains("policyreports"))
        .count()
}

/// Waits until the reports have been compared with two more audits.
async fn settle(cluster: &Cluster, controller: &Controller) -> Result<()> {
    controller
        .metrics(&[r#"flotilla_audit_outlet_healthy{outlet="policy_reports"} 1"#])
        .await?;
    let checked = std::cell::RefCell::new(BTreeSet::new());
    let is_third = |status: &Value| {
        checked
            .borrow_mut()
            .insert(status["coverage"]["checkedAt"].to_string());
        checked.borrow().len() >= 3
    };
    cluster.audited(CONSTRAINT, is_third).await.map(drop)
}

pub async fn reports_follow_the_violations(cluster: &Cluster) -> Result<()> {
    let api = &cluster.api;
    let start = async |mode| {
        let flags = [
            "--policy-reports",
            "--log-level=ERROR",
            "--audit-interval=2",
            "--audit-mode",
            mode,
        ];
        cluster.controller("reporter", &flags).await
    };
    let shipped = testbed::workspace_root().join("deploy/audit-manager/policy-reports");
    api.apply_path(shipped.join("rbac.yaml")).await?;
    let controller = start("watch").await?;
    controller.process.wait_for_log("install its CRD").await?;
    api.apply_path(shipped.join("crds.yaml")).await?;

    let crowd = api
        .apply(&with(
            namespace("crowd"),
            "metadata.labels.faults",
            json!("1"),
        ))
        .await?;
    let foreign = json!({"apiVersion": "wgpolicyk8s.io/v1alpha2", "kind": "PolicyReport", "metadata": {"name": "other", "namespace": "crowd"}, "results": [{"policy": "p"}]});
    let foreign = api.apply(&foreign).await?;
    api.apply_all(&Vec::from_iter((0..OBJECTS).map(faulty)))
        .await?;
    api.apply(&template("Faults", COUNT_FAULTS)).await?;
    api.apply(&constraint("Faults", "all", &["/ConfigMap", "/Namespace"]))
        .await?;
    let before = reported(cluster, 0..OBJECTS).await?;
    assert!(OBJECTS * FAULTS > 10_000 && before.len() >= 8, "{before:?}");
    settle(cluster, &controller).await?;
    let results = api.get(CLUSTER_REPORTS).await?["items"][0]["results"].take();
    assert!(results[0]["timestamp"]["seconds"].as_i64() > Some(0));
    assert_eq!(
        results,
        json!([{
            "timestamp": results[0]["timestamp"],
            "source": "flotilla-audit-manager", "policy": "Faults", "rule": "all", "result": "fail", "scored": true, "message": "fault 1",
            "resources": [{"apiVersion": "v1", "kind": "Namespace", "name": "crowd", "uid": crowd["metadata"]["uid"]}],
            "properties": {"enforcementAction": "deny"},
        }])
    );

    // One object's fix rewrites its part, or joins that with another.
    api.apply(&config_map(0, json!({}))).await?;
    let after = reported(cluster, 1..OBJECTS).await?;
    assert_eq!(
        after
            .iter()
            .filter(|(name, version)| before.get(*name) != Some(version))
            .count(),
        1
    );

    drop(controller);
    let controller = start("periodic").await?;
    settle(cluster, &controller).await?;
    assert_eq!(
        report_writes(&controller),
        0,
        "neither a restart nor the mode changes anything"
    );

    // The results of an object that fails stay, while those of the fixed ones go.
    api.apply(&with(
        namespace("crowd"),
        "metadata.labels",
        json!({"crash": "yes"}),
    ))
    .await?;
    api.apply(&with(
        namespace("more"),
        "metadata.labels.faults",
        json!("1"),
    ))
    .await?;
    api.apply(&config_map(1, json!({"crash": "yes"}))).await?;
    cluster
        .audited(CONSTRAINT, |status| {
            gaps(&status["coverage"]) == ["EvaluationFailed Faults/all"]
        })
        .await?;
    api.apply_all(&Vec::from_iter(
        (40..OBJECTS).map(|index| config_map(index, json!({}))),
    ))
    .await?;
    assert!(reported(cluster, 1..40).await?.len() < before.len());
    settle(cluster, &controller).await?;
    assert_eq!(
        api.get(CLUSTER_REPORTS).await?["items"][0]["summary"]["fail"],
        2
    );

    // An audit that cannot list the kind leaves its reports alone.
    drop(controller);
    let controller = start("watch").await?;
    controller.proxy.set_rule(|request| match request.path() {
        "/api/v1/configmaps" => Verdict::Status(403),
        _ => Verdict::Forward,
    });
    controller.proxy.cut_connections();
    cluster
        .audited(CONSTRAINT, |status| {
            gaps(&status["coverage"])
                .iter()
                .any(|gap| gap.ends_with("v1 ConfigMap"))
        })
        .await?;
    api.apply_all(&Vec::from_iter(
        (1..30).map(|index| config_map(index, json!({}))),
    ))
    .await?;
    settle(cluster, &controller).await?;
    assert_eq!(report_writes(&controller), 0);
    controller.proxy.clear_rule();
    reported(cluster, 30..40).await?;

    api.delete(&format!("{CONSTRAINTS}/{CONSTRAINT}")).await?;
    reported(cluster, 0..0).await?;
    controller
        .metrics(&["flotilla_audit_policy_reports 0"])
        .await?;
    assert_eq!(api.get(CLUSTER_REPORTS).await?["items"], json!([]));
    assert_eq!(api.get(&format!("{REPORTS}/other")).await?, foreign);
    Ok(())
}
