//! An audit that could not look says so: in the status, the metrics, the log and the exit code.

use anyhow::Result;
use serde_json::{Value, json};
use testbed::{Verdict, eventually};

use crate::support::*;

const ROLE: &str = "/apis/rbac.authorization.k8s.io/v1/clusterroles/flotilla-audit-manager";

/// Checks every place that must show `gap` for the constraint `Kind/name`, and gives its status.
async fn expect_gap(
    cluster: &Cluster,
    controller: &Controller,
    constraint: &str,
    gap: &str,
) -> Result<Value> {
    let ((kind, name), (reason, subject)) = (
        constraint.split_once('/').unwrap(),
        gap.split_once(' ').unwrap(),
    );
    let status = cluster
        .audited(&constraint.to_lowercase(), |status| {
            gaps(&status["coverage"]) == [gap]
        })
        .await?;
    assert_eq!(status["coverage"]["complete"], false);
    let metrics = [
        "flotilla_audit_complete 0",
        &format!(r#"flotilla_audit_gaps{{reason="{reason}",subject="{subject}"}} 1"#),
        &format!(
            r#"flotilla_audit_constraint_complete{{constraint_kind="{kind}",constraint_name="{name}"}} 0"#
        ),
    ];
    controller.metrics(&metrics).await?;
    assert!(
        controller
            .logged("audit_incomplete")
            .iter()
            .any(|line| line["reason"] == reason && text(&line["msg"]).contains(subject))
    );
    let checked = Checked::of(
        check_cluster(controller.proxy.kubeconfig(), &[])?
            .arg("--evaluation-timeout=200ms")
            .output()
            .await?,
    )?;
    assert!(
        checked.code == Some(2) && checked.gaps().iter().any(|found| found == gap),
        "{}",
        checked.report
    );
    Ok(status)
}

/// The old result stands, under its old timestamp, while an unaffected constraint moves on.
async fn expect_frozen(
    cluster: &Cluster,
    controller: &Controller,
    constraint: &str,
    before: &Value,
) -> Result<()> {
    cluster
        .audited("flag/maps", |status| {
            status["coverage"]["complete"] == true
                && text(&status["auditTimestamp"]) > text(&before["coverage"]["checkedAt"])
        })
        .await?;
    let after = cluster
        .audited(constraint, |status| {
            status["coverage"]["checkedAt"] != before["coverage"]["checkedAt"]
        })
        .await?;
    assert_eq!(
        (
            &after["auditTimestamp"],
            &after["totalViolations"],
            text(&after["violations"][0]["name"])
        ),
        (&before["auditTimestamp"], &json!(1), "key")
    );
    controller
        .metrics(&[r#"gatekeeper_violations{enforcement_action="deny"} 2"#])
        .await
}

#[tokio::test]
async fn a_kind_that_cannot_be_listed_never_reads_as_clean() -> Result<()> {
    refuse_lists("--audit-mode=watch").await
}

#[tokio::test]
async fn nor_does_it_in_a_periodic_audit() -> Result<()> {
    refuse_lists("--audit-mode=periodic").await
}

/// A watch that is open outlasts a refusal, so each comes with a cut.
async fn refuse_lists(mode: &str) -> Result<()> {
    let cluster = Cluster::start().await?;
    let controller = cluster.controller("audit-0", &[mode]).await?;
    let objects = [
        bad("ConfigMap", "default", "map"),
        bad("Secret", "default", "key"),
        template("Flag", FLAG_BAD),
        constraint("Flag", "maps", &["/ConfigMap"]),
        constraint("Flag", "secrets", &["/Secret", "metrics.k8s.io/PodMetrics"]),
    ];
    cluster.api.apply_all(&objects).await?;
    cluster.total("flag/secrets", 1).await?;

    // A real 403: the role no longer lists Secrets.
    let rules = cluster.api.get(ROLE).await?["rules"].take();
    let mut narrowed = rules.clone();
    narrowed[0]["resources"] = json!([
        "configmaps",
        "flag",
        "constrainttemplates",
        "configs",
        "syncsets",
        "expansiontemplate",
        "assign",
        "assignmetadata",
        "assignimage",
        "modifyset",
        "providers",
        "validatingadmissionpolicies",
        "validatingadmissionpolicybindings",
        "namespaces",
        "constraintpodstatuses",
        "constrainttemplatepodstatuses"
    ]);
    cluster.api.patch(ROLE, &json!({"rules": narrowed})).await?;
    eventually("the role is in force", async || {
        let checked = Checked::of(check_cluster(&cluster.account, &[])?.output().await?)?;
        anyhow::ensure!(checked.code == Some(2));
        Ok(())
    })
    .await?;
    controller.proxy.cut_connections();
    let status = expect_gap(
        &cluster,
        &controller,
        "Flag/secrets",
        "ListFailed v1 Secret",
    )
    .await?;
    assert!(
        text(&status["coverage"]["gaps"][0]["message"]).contains("403 secrets is forbidden"),
        "{status}"
    );
    expect_frozen(&cluster, &controller, "flag/secrets", &status).await?;
    cluster.api.patch(ROLE, &json!({"rules": rules})).await?;
    assert_eq!(
        cluster.total("flag/secrets", 1).await?["coverage"].get("gaps"),
        None
    );

    // An aggregated API whose Service does not exist.
    let service = json!({"group": "metrics.k8s.io", "version": "v1beta1", "groupPriorityMinimum": 100, "versionPriority": 100, "service": {"namespace": "default", "name": "absent"}});
    let api_service = json!({"apiVersion": "apiregistration.k8s.io/v1", "kind": "APIService", "metadata": {"name": "v1beta1.metrics.k8s.io"}, "spec": service});
    cluster.api.apply(&api_service).await?;
    let status = expect_gap(
        &cluster,
        &controller,
        "Flag/secrets",
        "DiscoveryFailed metrics.k8s.io/v1beta1",
    )
    .await?;
    expect_frozen(&cluster, &controller, "flag/secrets", &status).await?;
    cluster
        .api
        .delete("/apis/apiregistration.k8s.io/v1/apiservices/v1beta1.metrics.k8s.io")
        .await?;
    cluster.total("flag/secrets", 1).await?;

    // A list that keeps expiring.
    controller.proxy.set_rule(|request| {
        if request.path() == "/api/v1/secrets" {
            Verdict::Status(410)
        } else {
            Verdict::Forward
        }
    });
    controller.proxy.cut_connections();
    let status = expect_gap(
        &cluster,
        &controller,
        "Flag/secrets",
        "ListFailed v1 Secret",
    )
    .await?;
    expect_frozen(&cluster, &controller, "flag/secrets", &status).await?;

    // Constraints that cannot be listed keep their figures.
    controller.proxy.set_rule(|request| {
        if request.path().ends_with("/flag") {
            Verdict::Status(403)
        } else {
            Verdict::Forward
        }
    });
    controller.proxy.cut_connections();
    controller.metrics(&[r#"flotilla_audit_constraint_complete{constraint_kind="Flag",constraint_name="maps"} 0"#, r#"gatekeeper_violations{enforcement_action="deny"} 2"#]).await?;

    // No API server at all, and then its return.
    controller.proxy.clear_rule();
    controller.metrics(&["flotilla_audit_complete 1"]).await?;
    controller.proxy.set_rule(|_| Verdict::Cut);
    controller.proxy.cut_connections();
    controller.metrics(&["flotilla_audit_complete 0"]).await?;
    let output = check_cluster(controller.proxy.kubeconfig(), &[])?
        .output()
        .await?;
    assert!(
        output.status.code() == Some(2) && output.stderr.contains("no answer from the API server"),
        "{output:?}"
    );
    controller.proxy.clear_rule();
    controller.metrics(&["flotilla_audit_complete 1"]).await
}

#[tokio::test]
async fn a_policy_that_fails_never_reads_as_clean() -> Result<()> {
    let cluster = Cluster::start().await?;
    let controller = cluster
        .controller("audit-0", &["--evaluation-timeout=200ms"])
        .await?;
    let not_text = "package x\nviolation[{\"msg\": 7}] { input.review.name == \"map-0\" }";
    let mut objects: Vec<_> = (0..5)
        .map(|index| bad("ConfigMap", "default", &format!("map-{index}")))
        .collect();
    objects.extend([
        template("Flag", FLAG_BAD),
        template("Spin", SPIN),
        template("Odd", not_text),
    ]);
    objects.extend(["Flag", "Spin", "Odd"].map(|kind| constraint(kind, "maps", &["/ConfigMap"])));
    objects.push(with(
        constraint("Flag", "typo", &[]),
        "spec.enforcementAction",
        json!("denny"),
    ));
    cluster.api.apply_all(&objects).await?;

    for (constraint, gap) in [
        ("Spin/maps", "PolicyStopped Spin/maps"),
        ("Odd/maps", "EvaluationFailed Odd/maps"),
        ("Flag/typo", "ConstraintInvalid Flag/typo"),
    ] {
        let status = expect_gap(&cluster, &controller, constraint, gap).await?;
        assert_eq!(status.get("totalViolations"), None, "{status}");
    }
    let typo = cluster
        .audited("flag/typo", |status| {
            status["byPod"][0]["enforced"] == false
        })
        .await?;
    assert!(
        text(&typo["byPod"][0]["errors"][0]["message"]).starts_with("spec.enforcementAction: "),
        "{typo}"
    );
    cluster.total("flag/maps", 5).await?;
    eventually("an Event says so", async || {
        let events = cluster
            .api
            .get("/api/v1/events?fieldSelector=reason=AuditIncomplete,involvedObject.kind=Spin")
            .await?;
        let mut items = events["items"].as_array().into_iter().flatten();
        anyhow::ensure!(
            items.any(|event| text(&event["message"]).contains("line 4")),
            "{events}"
        );
        Ok(())
    })
    .await
}

#[tokio::test]
async fn a_namespace_that_no_list_gave_is_asked_for_by_name() -> Result<()> {
    let cluster = Cluster::start().await?;
    let controller = cluster
        .controller("audit-0", &["--audit-mode=periodic"])
        .await?;
    controller.proxy.set_rule(|request| match request.path() {
        "/api/v1/namespaces" => Verdict::Status(403),
        _ => Verdict::Forward,
    });
    let gold = with(namespace("gold"), "metadata.labels.tier", json!("gold"));
    let selecting = with(
        constraint("Flag", "all", &["/ConfigMap"]),
        "spec.match.namespaceSelector",
        json!({"matchLabels": {"tier": "gold"}}),
    );
    let objects = [
        gold,
        bad("ConfigMap", "gold", "a"),
        bad("ConfigMap", "default", "b"),
        template("Flag", FLAG_BAD),
        selecting,
    ];
    cluster.api.apply_all(&objects).await?;
    cluster.total("flag/all", 1).await.map(drop)
}
