//! A status and the reports say what is known, whatever else went wrong.

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use testbed::{Verdict, eventually};

use crate::support::*;

const REPORTS: &str = "/apis/wgpolicyk8s.io/v1alpha2/namespaces/default/policyreports";

/// Waits until both the status and the reports name just these objects.
async fn expect_named(cluster: &Cluster, expected: &[&str], is_complete: bool) -> Result<()> {
    let sorted = |mut names: Vec<&str>| {
        names.sort();
        names == expected
    };
    let is_right = |status: &Value| {
        sorted(
            list(&status["violations"])
                .iter()
                .map(|it| text(&it["name"]))
                .collect(),
        ) && status["totalViolations"] == expected.len()
            && status["coverage"]["complete"] == is_complete
    };
    cluster.audited("flag/all", is_right).await?;
    eventually("the reports have followed", async || {
        let reports = cluster.api.get(REPORTS).await?;
        let results = list(&reports["items"])
            .iter()
            .flat_map(|it| list(&it["results"]));
        ensure!(
            sorted(
                results
                    .map(|it| text(&it["resources"][0]["name"]))
                    .collect()
            ),
            "{reports}"
        );
        Ok(())
    })
    .await
}

#[tokio::test]
async fn a_gap_hides_nothing_that_is_known() -> Result<()> {
    let cluster = Cluster::start().await?;
    let api = &cluster.api;
    api.apply_path(testbed::workspace_root().join("deploy/audit-manager/policy-reports"))
        .await?;
    let all = constraint("Flag", "all", &["*/ConfigMap", "/Secret"]);
    let service = json!({"group": "metrics.k8s.io", "version": "v1beta1", "groupPriorityMinimum": 100, "versionPriority": 100, "service": {"namespace": "default", "name": "absent"}});
    let down = json!({"apiVersion": "apiregistration.k8s.io/v1", "kind": "APIService", "metadata": {"name": "v1beta1.metrics.k8s.io"}, "spec": service});
    for mode in ["--audit-mode=watch", "--audit-mode=periodic"] {
        let controller = cluster
            .controller("audit-0", &[mode, "--policy-reports"])
            .await?;
        api.apply_all(&[
            bad("Secret", "default", "key"),
            bad("ConfigMap", "default", "old"),
            template("Flag", FLAG_BAD),
            all.clone(),
        ])
        .await?;
        expect_named(&cluster, &["key", "old"], true).await?;

        api.apply(&down).await?;
        expect_named(&cluster, &["key", "old"], false).await?;
        api.apply(&bad("ConfigMap", "default", "new")).await?;
        api.delete("/api/v1/namespaces/default/configmaps/old")
            .await?;
        expect_named(&cluster, &["key", "new"], false).await?;

        // What can no longer be looked at stays, while the rest moves on.
        controller.proxy.set_rule(|request| match request.path() {
            "/api/v1/secrets" => Verdict::Status(403),
            _ => Verdict::Forward,
        });
        controller.proxy.cut_connections();
        cluster
            .audited("flag/all", |it| gaps(&it["coverage"]).len() == 2)
            .await?;
        api.delete("/api/v1/namespaces/default/secrets/key").await?;
        api.apply(&bad("ConfigMap", "default", "third")).await?;
        api.delete("/api/v1/namespaces/default/configmaps/new")
            .await?;
        expect_named(&cluster, &["key", "third"], false).await?;

        controller.proxy.clear_rule();
        api.delete("/apis/apiregistration.k8s.io/v1/apiservices/v1beta1.metrics.k8s.io")
            .await?;
        expect_named(&cluster, &["third"], true).await?;
        api.delete("/api/v1/namespaces/default/configmaps/third")
            .await?;
    }
    Ok(())
}

#[tokio::test]
async fn a_status_fits_and_says_what_is_no_verdict() -> Result<()> {
    let cluster = Cluster::start().await?;
    let flags = [
        "--constraint-violations-limit=10000",
        "--audit-interval=60",
        "--audit-log-rate=1",
    ];
    let controller = cluster.controller("audit-0", &flags).await?;
    // The API server writes each `<` in six bytes, so a list that seems to fit is still refused.
    let many = r#"package many
        violation[{"msg": sprintf("%d %s", [n, replace(sprintf("%240s", [""]), " ", "<")])}] {
            n := numbers.range(1, to_number(input.review.object.metadata.labels.count))[_]
        }"#;
    let idle = r#"package idle
        violation[{"msg": "m"}] { data.inventory.namespace[_][_].Ingress[_] }
        violation[{"msg": "n"}] { input.review.userInfo.username == "admin" }"#;
    let documents = [
        template("Many", many),
        template("Idle", idle),
        cel_template("Cel", "object.absent", "Fail"),
        constraint("Many", "all", &["/ConfigMap"]),
        constraint("Idle", "all", &["/ConfigMap", "apps/Depolyment"]),
        with(
            constraint("Cel", "all", &["/Namespace"]),
            "spec.match.name",
            json!("default"),
        ),
        config(json!({"sync": {"syncOnly": [{"version": "v1", "kind": "Service"}]}})),
    ];
    cluster.api.apply_all(&documents).await?;
    cluster.total("many/all", 0).await?;
    let crowded = with(
        bad("ConfigMap", "default", "map"),
        "metadata.labels.count",
        json!("6000"),
    );
    cluster.api.apply(&crowded).await?;
    let listed = cluster.total("many/all", 6000).await?["violations"].take();
    assert!((100..6000).contains(&list(&listed).len()));
    assert!(text(&list(&listed).last().unwrap()["message"]).starts_with("1 <"));

    let expected = [
        "a part of it cannot fire",
        "cannot fire on Depolyment",
        "syncs Ingress",
    ];
    let is_warned = |status: &Value| {
        expected
            .iter()
            .all(|it| status["coverage"]["warnings"].to_string().contains(it))
    };
    cluster.audited("idle/all", is_warned).await?;

    assert_eq!(
        cluster.total("cel/all", 1).await?["violations"][0]["policyError"],
        true
    );
    controller
        .process
        .wait_for_log(r#""policy_error":true"#)
        .await
        .map(drop)
}
