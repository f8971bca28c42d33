//! AuditExceptions in a cluster: `check --cluster`, and the controller in both modes.

use anyhow::{Result, ensure};
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use testbed::{Verdict, eventually};

use crate::support::*;

const EXCEPTIONS: &str = "/apis/audit.flotilla.dev/v1alpha1/auditexceptions";
const CONSTRAINT: &str = "flag/maps";

/// Waits until the exception has this state and this count.
async fn shows(cluster: &Cluster, name: &str, state: &str, covered: u64) -> Result<Value> {
    let test = |status: &Value| status["state"] == state && status["coveredViolations"] == covered;
    cluster.status(&format!("{EXCEPTIONS}/{name}"), test).await
}

/// Waits until the PolicyReport has so many results of each kind. Gives the properties of a skipped one.
async fn reported(cluster: &Cluster, fail: u64, skip: u64) -> Result<Value> {
    eventually("the PolicyReport is as expected", async || {
        let reports = cluster
            .api
            .get("/apis/wgpolicyk8s.io/v1alpha2/namespaces/default/policyreports")
            .await?;
        let report = &reports["items"][0];
        ensure!(
            report["summary"]["fail"] == fail && report["summary"]["skip"] == skip,
            "it is {report}"
        );
        let skipped = list(&report["results"])
            .iter()
            .find(|it| it["result"] == "skip");
        Ok(skipped
            .map(|it| it["properties"].clone())
            .unwrap_or_default())
    })
    .await
}

fn status_writes(controller: &Controller) -> usize {
    let writes = controller.writes();
    writes
        .iter()
        .filter(|it| it.starts_with(EXCEPTIONS))
        .count()
}

#[tokio::test]
async fn exceptions_come_and_go_in_a_cluster() -> Result<()> {
    let cluster = Cluster::start().await?;
    let api = &cluster.api;
    let crd = format!("{CRDS}/auditexceptions.audit.flotilla.dev");
    api.delete(&crd).await?;
    eventually("the CRD is gone", async || {
        ensure!(api.get(&crd).await.is_err());
        Ok(())
    })
    .await?;

    let shipped = testbed::workspace_root().join("deploy");
    api.apply_path(shipped.join("audit-manager/policy-reports"))
        .await?;
    // No second audit comes, so only a watch or the expiry can explain a change.
    let flags = [
        "--audit-interval=3600",
        "--audit-status-interval=100ms",
        "--leader-elect",
        "--policy-reports",
    ];
    let leader = cluster.controller("leader", &flags).await?;
    api.apply_all(&[
        template("Flag", FLAG_BAD),
        constraint("Flag", "maps", &["/ConfigMap"]),
    ])
    .await?;
    api.apply_all(&["a", "b-1", "b-2"].map(|name| bad("ConfigMap", "default", name)))
        .await?;
    cluster.total(CONSTRAINT, 3).await?;
    let standby = cluster.controller("standby", &flags).await?;

    api.apply_path(shipped.join("chart/files/audit-manager/exceptions.yaml"))
        .await?;
    the_api_server_refuses_bad_ones(&cluster).await?;
    api.apply_all(&[
        exception("b", json!({"match": {"name": "b*"}})),
        exception("stale", json!({"match": {"name": "gone"}})),
        exception("misspelt", json!({"match": {"names": ["a"]}})),
    ])
    .await?;
    assert_eq!(
        shows(&cluster, "b", "Active", 2).await?,
        json!({"state": "Active", "coveredViolations": 2, "observedGeneration": 1})
    );
    assert_eq!(
        shows(&cluster, "stale", "Active", 0).await?["message"],
        "it covers no violation"
    );
    assert_eq!(
        shows(&cluster, "misspelt", "Invalid", 0).await?["message"],
        "spec.match.names: an exception has no such field"
    );
    assert_eq!(
        cluster.total(CONSTRAINT, 1).await?["violations"][0]["name"],
        "a"
    );
    leader
        .metrics(&[
            r#"gatekeeper_violations{enforcement_action="deny"} 1"#,
            r#"flotilla_audit_gaps{reason="ExceptionInvalid",subject="AuditException/misspelt"} 1"#,
        ])
        .await?;
    let skipped = reported(&cluster, 1, 2).await?;
    assert_eq!(
        skipped,
        json!({"enforcementAction": "deny", "details": r#"{"label":"yes"}"#, "exception": "b", "reason": "it is known"})
    );
    let checked = Checked::of(check_cluster(&cluster.account, &[])?.output().await?)?;
    assert_eq!(checked.violations(), ["maps: /ConfigMap a"]);
    assert_eq!(checked.excepted(), ["b: b-1", "b: b-2"]);
    assert_eq!(checked.gaps(), ["ExceptionInvalid AuditException/misspelt"]);
    api.delete(&format!("{EXCEPTIONS}/misspelt")).await?;

    refusals_show_and_are_mended(&cluster, &leader).await?;
    violations_come_back_at_the_expiry(&cluster, &leader).await?;
    reported(&cluster, 4, 0).await?;
    assert_eq!(status_writes(&standby), 0);
    drop((leader, standby));

    // Neither a restart nor the mode changes a status, but one that was edited is mended.
    for mode in ["--audit-mode=watch", "--audit-mode=periodic"] {
        let controller = cluster.controller("next", &[mode]).await?;
        controller.next_audit().await?;
        assert_eq!(status_writes(&controller), 0, "{mode}");
        let edit = json!({"status": {"coveredViolations": 9}});
        api.patch(&format!("{EXCEPTIONS}/stale/status"), &edit)
            .await?;
        shows(&cluster, "stale", "Active", 0).await?;
    }
    Ok(())
}

async fn the_api_server_refuses_bad_ones(cluster: &Cluster) -> Result<()> {
    for (spec, field) in [
        (json!({"reason": " "}), "spec.reason"),
        (json!({"policies": []}), "spec.policies"),
        (json!({"expires": "tomorrow"}), "spec.expires"),
        (
            json!({"match": {"namespaces": []}}),
            "spec.match.namespaces",
        ),
    ] {
        let refusal = cluster.api.apply(&exception("bad", spec)).await.err();
        let refusal = refusal.map(|it| format!("{it:#}")).unwrap_or_default();
        assert!(refusal.contains(field), "{field}: {refusal}");
    }
    Ok(())
}

async fn refusals_show_and_are_mended(cluster: &Cluster, leader: &Controller) -> Result<()> {
    leader
        .proxy
        .set_rule(|request| match request.path().starts_with(EXCEPTIONS) {
            true => Verdict::Status(403),
            false => Verdict::Forward,
        });
    cluster
        .api
        .apply(&bad("ConfigMap", "default", "b-3"))
        .await?;
    leader
        .process
        .wait_for_log("cannot write the status of AuditException/b")
        .await?;

    let checked = Checked::of(
        check_cluster(leader.proxy.kubeconfig(), &[])?
            .output()
            .await?,
    )?;
    assert_eq!(
        checked.gaps(),
        ["PoliciesUnreadable audit.flotilla.dev AuditException"]
    );
    assert_eq!(checked.violations().len(), 4);

    leader.proxy.cut_connections();
    let unreadable = "PoliciesUnreadable audit.flotilla.dev/v1alpha1 AuditException";
    cluster
        .audited(CONSTRAINT, |status| {
            gaps(&status["coverage"]) == [unreadable]
        })
        .await?;
    leader.proxy.clear_rule();
    cluster.total(CONSTRAINT, 1).await?;
    shows(cluster, "b", "Active", 3).await.map(drop)
}

async fn violations_come_back_at_the_expiry(cluster: &Cluster, leader: &Controller) -> Result<()> {
    let path = format!("{EXCEPTIONS}/b");
    let found = || leader.logged("violation_found").len();
    // Only a status that was still active under the new time shows that no edit ended the exception.
    for seconds in [2, 8, 32, 128] {
        let expires = Timestamp::now() + SignedDuration::from_secs(seconds);
        let before = found();
        let edited = cluster
            .api
            .patch(&path, &json!({"spec": {"expires": expires}}))
            .await?;
        let is_current =
            |status: &Value| status["observedGeneration"] == edited["metadata"]["generation"];
        if cluster.status(&path, is_current).await?["state"] != "Active" {
            continue;
        }
        let message = format!("it expired at {expires}, which has brought back 3 violations");
        assert_eq!(shows(cluster, "b", "Expired", 0).await?["message"], message);
        assert!(Timestamp::now() >= expires);
        cluster.total(CONSTRAINT, 4).await?;
        return eventually("they are logged as found", async || {
            ensure!(found() >= before + 3);
            Ok(())
        })
        .await;
    }
    anyhow::bail!("the controller never saw the exception before its expiry")
}
