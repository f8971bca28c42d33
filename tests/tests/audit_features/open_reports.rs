//! OpenReports beside PolicyReports: timestamps, ratings, passes and limits.

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use testbed::eventually;

use crate::support::*;

const APIS: [&str; 2] = [
    "/apis/openreports.io/v1alpha1/namespaces/dated/reports",
    "/apis/wgpolicyk8s.io/v1alpha2/namespaces/dated/policyreports",
];
const CLUSTER_REPORTS: &str = "/apis/openreports.io/v1alpha1/clusterreports";
/// What release 0.1.0 named the report of this constraint.
const NAME: &str = "pinnedimages-pinned-images-4e66fb51";

/// Waits until each API has the report with this summary, and gives their results.
async fn summaries(cluster: &Cluster, pass: u64, fail: u64) -> Result<[Value; 2]> {
    let results = async |collection: &str| {
        eventually("the report has followed", async || {
            let mut report = cluster.api.get(&format!("{collection}/{NAME}")).await?;
            let expected = json!({"pass": pass, "fail": fail, "warn": 0, "error": 0, "skip": 0});
            ensure!(report["summary"] == expected, "it is {report}");
            Ok(report["results"].take())
        })
        .await
    };
    Ok([results(APIS[0]).await?, results(APIS[1]).await?])
}

async fn cluster_reports(cluster: &Cluster, failures: Value) -> Result<()> {
    eventually("the ClusterReports have followed", async || {
        let listed = cluster.api.get(CLUSTER_REPORTS).await?;
        let found = Value::from_iter(
            list(&listed["items"])
                .iter()
                .map(|it| it["summary"]["fail"].clone()),
        );
        ensure!(found == failures, "they are {listed}");
        Ok(())
    })
    .await
}

fn good(name: &str) -> Value {
    with(
        bad("ServiceAccount", "dated", name),
        "metadata.labels",
        json!({}),
    )
}

pub async fn both_apis_get_dated_results_within_limits(cluster: &Cluster) -> Result<()> {
    let api = &cluster.api;
    let start = async |more: &[&str]| {
        let flags = [&["--policy-reports", "--open-reports"], more].concat();
        cluster.controller("reporter", &flags).await
    };
    let shipped = testbed::workspace_root().join("deploy/audit-manager/open-reports");
    api.apply_path(shipped).await?;
    let flagged = |name, word: &str| with(namespace(name), "metadata.labels.bad", word.into());
    let rated = with(
        constraint(
            "PinnedImages",
            "pinned-images",
            &["/ServiceAccount", "/Namespace"],
        ),
        "metadata.annotations",
        json!({"audit.flotilla.dev/severity": "high", "audit.flotilla.dev/category": "Images"}),
    );
    let released = json!({
        "apiVersion": "wgpolicyk8s.io/v1alpha2", "kind": "PolicyReport",
        "metadata": {
            "name": NAME, "namespace": "dated", "annotations": {"flotilla/digest": "00000000000000aa"},
            "labels": {"app.kubernetes.io/managed-by": "flotilla-audit-manager",
                "flotilla/constraint-kind": "PinnedImages", "flotilla/constraint-name": "pinned-images"},
        },
        "summary": {"pass": 0, "fail": 1, "warn": 0, "error": 0, "skip": 0},
        "results": [{"source": "flotilla-audit-manager", "policy": "PinnedImages", "rule": "pinned-images", "result": "fail", "message": "old"}],
    });
    let controller = cluster.controller("reporter", &[]).await?;
    api.apply_all(&[
        flagged("dated", "yes"),
        bad("ServiceAccount", "dated", "a"),
        good("b"),
        template("PinnedImages", FLAG_BAD),
        rated,
    ])
    .await?;
    drop(controller);
    let released = api.apply(&released).await?;

    let controller = start(&[]).await?;
    let first = summaries(cluster, 1, 1).await?;
    for results in &first {
        let result = &results[0];
        assert_eq!(
            [&result["severity"], &result["category"], &result["message"]],
            ["high", "Images", "bad: yes"]
        );
        assert!(
            result["timestamp"]["seconds"].as_i64() > Some(1_700_000_000),
            "{result}"
        );
    }
    let taken_over = api.get(&format!("{}/{NAME}", APIS[1])).await?;
    assert_eq!(taken_over["metadata"]["uid"], released["metadata"]["uid"]);
    cluster_reports(cluster, json!([1])).await?;

    // Audits are a second apart, so what is found after one has a later time.
    controller.next_audit().await?;
    api.apply_all(&[good("c"), good("d")]).await?;
    assert_eq!(summaries(cluster, 3, 1).await?, first);
    api.apply_all(&[
        bad("ServiceAccount", "dated", "c"),
        flagged("undated", "yes"),
    ])
    .await?;
    for (results, first) in summaries(cluster, 2, 2).await?.iter().zip(&first) {
        assert_eq!(results[0], first[0]);
        assert!(
            results[1]["timestamp"]["seconds"].as_i64() > first[0]["timestamp"]["seconds"].as_i64()
        );
    }
    cluster_reports(cluster, json!([2])).await?;

    drop(controller);
    let controller = start(&["--audit-mode=periodic"]).await?;
    controller.next_audit().await?;
    controller
        .metrics(&["flotilla_audit_open_reports 2"])
        .await?;
    assert!(
        !controller
            .writes()
            .iter()
            .any(|path| path.contains("reports"))
    );

    // Of two reports that are equally large, the one on cluster-scoped objects sorts first.
    drop(controller);
    let controller = start(&["--reports-limit=1"]).await?;
    controller
        .metrics(&[
            "flotilla_audit_open_reports 1",
            "flotilla_audit_open_reports_over_limit 1",
        ])
        .await?;
    controller
        .process
        .wait_for_log("--reports-limit leaves out 1")
        .await?;
    assert_eq!(api.get(APIS[0]).await?["items"], json!([]));

    drop(controller);
    let long = r#"package long
violation[{"msg": sprintf("%v %v", [number, numbers.range(1, 2000)])}] { input.review.name == "a"; number := numbers.range(1, 150)[_] }"#;
    api.apply(&template("PinnedImages", long)).await?;
    let controller = start(&["--reports-size-limit=1", "--log-level=ERROR"]).await?;
    controller
        .metrics(&[
            "flotilla_audit_open_reports_over_limit 1",
            r#"flotilla_audit_outlet_healthy{outlet="open_reports"} 1"#,
        ])
        .await?;
    let parts = api.get(APIS[0]).await?;
    let bytes: usize = list(&parts["items"])
        .iter()
        .map(|it| it["results"].to_string().len())
        .sum();
    assert!((900_000..=1 << 20).contains(&bytes), "{bytes}");
    assert!(
        list(&parts["items"])
            .iter()
            .all(|it| it["metadata"]["annotations"]["flotilla/truncated"] == "true")
    );
    cluster_reports(cluster, json!([])).await
}
