//! What the controller writes: statuses, log lines, Events and metrics.

use anyhow::{Context, Result};
use serde_json::{Value, json};
use testbed::{Verdict, eventually};

use crate::support::*;

async fn event(cluster: &Cluster, namespace: &str, reason: &str, name: &str) -> Result<Value> {
    let path = format!(
        "/api/v1/namespaces/{namespace}/events?fieldSelector=reason={reason},involvedObject.name={name}"
    );
    eventually(&path, async || {
        cluster.api.get(&path).await?["items"]
            .get(0)
            .cloned()
            .context("there is none")
    })
    .await
}

#[tokio::test]
async fn statuses_logs_events_and_metrics_are_gatekeepers() -> Result<()> {
    let cluster = Cluster::start().await?;
    let wordy = format!(
        "package x\nviolation[{{\"msg\": \"{}\"}}] {{ input.review.name == \"a\" }}",
        "é".repeat(200)
    );
    // A template that comes while the controller plans may be compiled twice, and is counted so.
    let templates = [template("Flag", FLAG_BAD), template("Wordy", &wordy)];
    cluster.api.apply_all(&templates).await?;
    let controller = cluster
        .controller(
            "audit-0",
            &["--constraint-violations-limit=2", "--emit-audit-events"],
        )
        .await?;
    let scoped = |name: &str, point: &str| {
        let actions = json!([{"action": "warn", "enforcementPoints": [{"name": point}]}, {"action": "deny", "enforcementPoints": [{"name": point}]}]);
        with(
            with(
                constraint("Flag", name, &["/Namespace"]),
                "spec.enforcementAction",
                json!("scoped"),
            ),
            "spec.scopedEnforcementActions",
            actions,
        )
    };
    let objects = [
        with(namespace("shop"), "metadata.labels.bad", json!("yes")),
        bad("ConfigMap", "shop", "a"),
        bad("ConfigMap", "default", "c"),
        bad("ConfigMap", "default", "b"),
        with(
            constraint("Flag", "maps", &["/ConfigMap"]),
            "metadata.annotations.team",
            json!("blue"),
        ),
        with(
            constraint("Wordy", "wordy", &["/ConfigMap"]),
            "spec.enforcementAction",
            json!("dryrun"),
        ),
        scoped("here", "audit.gatekeeper.sh"),
        scoped("elsewhere", "vap.k8s.io"),
    ];
    cluster.api.apply_all(&objects).await?;

    let listed = |name: &str| json!({"group": "", "version": "v1", "kind": "ConfigMap", "namespace": "default", "name": name, "message": "bad: yes", "enforcementAction": "deny"});
    let status = cluster.total("flag/maps", 3).await?;
    assert_eq!(status["violations"], json!([listed("c"), listed("b")]));
    let expected = json!([{"group": "", "version": "v1", "kind": "Namespace", "name": "shop", "message": "bad: yes", "enforcementAction": "scoped", "enforcementActions": ["deny", "warn"]}]);
    assert_eq!(cluster.total("flag/here", 1).await?["violations"], expected);
    assert_eq!(
        cluster.total("flag/elsewhere", 0).await?.get("violations"),
        None
    );
    assert_eq!(
        cluster.total("wordy/wordy", 1).await?["violations"][0]["message"],
        "é".repeat(126) + "..."
    );

    // A status that a change wrote bears the id of an audit from before that change.
    controller.next_audit().await?;
    let status = cluster.total("flag/maps", 3).await?;
    controller.next_audit().await?;
    let of_audit = |event_type: &str, test: &dyn Fn(&Value) -> bool| {
        let line = controller
            .logged(event_type)
            .into_iter()
            .find(|line| line["audit_id"] == status["auditTimestamp"] && test(line));
        line.with_context(|| format!("no {event_type}"))
    };
    let mut line = of_audit("violation_audited", &|line| line["resource_name"] == "b")?;
    assert!(line["ts"].take().is_f64());
    let expected = json!({
        "level": "info", "ts": null, "logger": "controller", "msg": "bad: yes", "process": "audit", "audit_id": status["auditTimestamp"],
        "event_type": "violation_audited", "semantic": true, "details": {"label": "yes"},
        "constraint_group": "constraints.gatekeeper.sh", "constraint_api_version": "v1beta1", "constraint_kind": "Flag",
        "constraint_name": "maps", "constraint_namespace": "", "constraint_action": "deny",
        "constraint_enforcement_actions": [], "constraint_annotations": {"team": "blue"},
        "resource_group": "", "resource_api_version": "v1", "resource_kind": "ConfigMap", "resource_namespace": "default",
        "resource_name": "b", "resource_labels": {"bad": "yes"},
    });
    assert_eq!(line, expected);
    assert_eq!(
        of_audit("constraint_audited", &|line| line["constraint_name"]
            == "maps")?["constraint_violations"],
        "3"
    );
    assert_eq!(
        of_audit("audit_started", &|_| true)?["msg"],
        "auditing constraints and violations"
    );
    for event_type in ["audit_started", "constraint_audited", "audit_finished"] {
        assert_eq!(of_audit(event_type, &|_| true)?["semantic"], true);
    }
    assert!(text(&of_audit("audit_finished", &|_| true)?["duration"]).ends_with('s'));
    assert!(
        controller
            .logged("violation_audited")
            .iter()
            .any(|line| line["full_message"] == "é".repeat(200))
    );

    let event = event(&cluster, "gatekeeper-system", "AuditViolation", "b").await?;
    assert_eq!(
        event["message"],
        "Resource Namespace: default, Constraint: maps, Message: bad: yes"
    );
    assert_eq!(
        event["involvedObject"]["uid"],
        "ConfigMap/default/b/Flag//maps"
    );
    assert_eq!(
        (
            text(&event["source"]["component"]),
            text(&event["metadata"]["annotations"]["constraint_name"])
        ),
        ("gatekeeper-audit", "maps")
    );

    let metrics = [
        r#"gatekeeper_violations{enforcement_action="deny"} 3"#,
        r#"gatekeeper_violations{enforcement_action="dryrun"} 1"#,
        r#"gatekeeper_violations{enforcement_action="scoped"} 1"#,
        r#"gatekeeper_violations{enforcement_action="unrecognized"} 0"#,
        r#"gatekeeper_constraints{enforcement_action="scoped",status="active"} 2"#,
        r#"gatekeeper_constraint_templates{status="active"} 2"#,
        r#"gatekeeper_constraint_template_ingestion_count_total{status="active"} 2"#,
        r#"flotilla_audit_constraint_violations{constraint_kind="Flag",constraint_name="maps"} 3"#,
        "flotilla_audit_complete 1",
        "flotilla_audit_foreign_status_writes 0",
    ];
    controller.metrics(&metrics).await?;
    assert!(controller.logged("another_auditor").is_empty());

    cluster
        .api
        .delete("/api/v1/namespaces/shop/configmaps/a")
        .await?;
    assert_eq!(
        cluster.total("wordy/wordy", 0).await?.get("violations"),
        None
    );
    Ok(())
}

#[tokio::test]
async fn a_failed_status_write_is_retried_whole_but_never_onto_an_edited_constraint() -> Result<()>
{
    let cluster = Cluster::start().await?;
    let setup = cluster
        .controller("setup", &["--operation=generate"])
        .await?;
    let constraints = ["touched", "edited"].map(|name| constraint("Flag", name, &["/ConfigMap"]));
    cluster
        .api
        .apply_all(
            &[
                &[template("Flag", FLAG_BAD), bad("ConfigMap", "default", "a")],
                &constraints[..],
            ]
            .concat(),
        )
        .await?;
    drop(setup);

    // Without auditing, `status` still reports on the constraints.
    let reporter = cluster
        .controller("reporter", &["--operation=status"])
        .await?;
    for name in ["touched", "edited"] {
        cluster
            .audited(&format!("flag/{name}"), |status| {
                status["byPod"][0]["id"] == "reporter"
            })
            .await?;
    }
    drop(reporter);

    // One audit only, so what ends up in the status is that audit's, by a retry.
    let flags = [
        "--audit-mode=periodic",
        "--audit-interval=3600",
        "--emit-audit-events",
        "--audit-events-involved-namespace",
    ];
    let controller = cluster.controller("audit-0", &flags).await?;
    controller.proxy.set_rule(|request| {
        if request.is_write() && request.path().starts_with(CONSTRAINTS) {
            Verdict::Status(403)
        } else {
            Verdict::Forward
        }
    });
    controller
        .metrics(&["flotilla_audit_pending_status_writes 2"])
        .await?;
    let (code, reason) = testbed::http_get(controller.port, "/readyz").await?;
    assert!(
        code == 503 && reason.contains("cannot write the constraints' status: 403"),
        "{reason}"
    );
    cluster
        .api
        .patch(
            &format!("{CONSTRAINTS}/flag/touched/status"),
            &json!({"status": {"other": "kept"}}),
        )
        .await?;
    cluster
        .api
        .patch(
            &format!("{CONSTRAINTS}/flag/edited"),
            &json!({"spec": {"enforcementAction": "warn"}}),
        )
        .await?;
    controller.proxy.clear_rule();

    let status = cluster.total("flag/touched", 1).await?;
    assert_eq!(
        (
            text(&status["violations"][0]["name"]),
            text(&status["other"])
        ),
        ("a", "kept")
    );
    controller
        .metrics(&["flotilla_audit_pending_status_writes 0"])
        .await?;
    assert_eq!(
        cluster
            .api
            .get(&format!("{CONSTRAINTS}/flag/edited"))
            .await?["status"]
            .get("coverage"),
        None
    );
    assert_eq!(controller.logged("audit_started").len(), 1);

    let event = event(&cluster, "default", "AuditViolation", "a").await?;
    assert_eq!(
        event["involvedObject"]["uid"],
        cluster
            .api
            .get("/api/v1/namespaces/default/configmaps/a")
            .await?["metadata"]["uid"]
    );
    Ok(())
}

#[tokio::test]
async fn beside_gatekeeper_it_writes_only_its_own_fields_and_notices_another_auditor() -> Result<()>
{
    let cluster = Cluster::start().await?;
    // It stands in for the Gatekeeper that made the CRD.
    let setup = cluster
        .controller("setup", &["--operation=generate"])
        .await?;
    cluster
        .api
        .apply_all(&[
            template("Flag", FLAG_BAD),
            bad("ConfigMap", "default", "a"),
            constraint("Flag", "maps", &["/ConfigMap", "/Secret"]),
        ])
        .await?;
    drop(setup);
    let gatekeeper = json!({"id": "gatekeeper-audit-0", "operations": ["generate", "mutation-status", "status"]});
    let metadata = json!({"name": "gatekeeper--audit--0-flag", "namespace": "gatekeeper-system"});
    cluster.api.apply(&json!({"apiVersion": "status.gatekeeper.sh/v1beta1", "kind": "ConstraintPodStatus", "metadata": metadata, "status": gatekeeper})).await?;
    let status_path = format!("{CONSTRAINTS}/flag/maps/status");
    cluster
        .api
        .patch(&status_path, &json!({"status": {"byPod": [gatekeeper]}}))
        .await?;
    cluster
        .api
        .apply_all(&[
            template("Second", FLAG_BAD),
            config(json!({"sync": {"syncOnly": [{"version": "v1", "kind": "ConfigMap"}]}})),
        ])
        .await?;
    for name in ["flag", "second"] {
        cluster.gatekeeper_reports_on(name).await?;
    }

    let controller = cluster
        .controller("audit-0", &["--audit-from-cache"])
        .await?;
    let status = cluster.total("flag/maps", 1).await?;
    assert_eq!(status["byPod"], json!([gatekeeper]));
    assert_eq!(
        status["coverage"]["warnings"],
        json!(["--audit-from-cache skips the kinds that are not synced: Secret"])
    );
    let own = "/apis/status.gatekeeper.sh/v1beta1/namespaces/gatekeeper-system";
    cluster
        .status(
            &format!("{own}/constraintpodstatuses/audit--0-flag-maps"),
            |status| status["enforced"] == true,
        )
        .await?;
    cluster
        .status(
            &format!("{own}/constrainttemplatepodstatuses/audit--0-second"),
            |status| status["operations"] == json!(["audit"]),
        )
        .await?;
    let mut strays = controller.writes();
    strays.retain(|path| !path.starts_with(own) && *path != status_path);
    assert_eq!(strays, [""; 0]);

    let warning = eventually("the other auditor is noticed", async || {
        cluster
            .api
            .patch(
                &format!("{status_path}?fieldManager=gatekeeper"),
                &json!({"status": {"auditTimestamp": "2020-01-01T00:00:00Z"}}),
            )
            .await?;
        controller
            .logged("another_auditor")
            .pop()
            .context("not yet")
    });
    assert!(text(&warning.await?["msg"]).starts_with(
        "another auditor (gatekeeper) wrote the status of 1 constraint, such as Flag/maps"
    ));
    assert_eq!(
        event(&cluster, "default", "AnotherAuditor", "maps").await?["type"],
        "Warning"
    );
    Ok(())
}
