//! A watch that breaks is resumed or replaced, and until then no status reads as complete.

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use testbed::{Verdict, eventually};

use crate::support::*;

const MAPS: &str = "/api/v1/configmaps";

/// Ends every watch, and answers new ones of `path` with `code`.
fn break_watch(controller: &Controller, path: &'static str, code: u16) {
    controller.proxy.set_rule(move |request| {
        if request.is_watch() && request.path().ends_with(path) {
            return Verdict::Status(code);
        }
        Verdict::Forward
    });
    controller.proxy.cut_connections();
}

#[tokio::test]
async fn a_broken_watch_is_a_gap_until_it_has_caught_up() -> Result<()> {
    let cluster = Cluster::start().await?;
    let (api, controller) = (&cluster.api, cluster.controller("audit-0", &[]).await?);
    api.apply_all(&[
        template("Flag", FLAG_BAD),
        constraint("Flag", "maps", &["/ConfigMap"]),
        constraint("Flag", "secrets", &["/Secret"]),
    ])
    .await?;
    cluster.total("flag/maps", 0).await?;
    let lists = || {
        controller
            .lists()
            .iter()
            .filter(|path| *path == MAPS)
            .count()
    };

    // It resumes, and so misses not even what came and went.
    break_watch(&controller, MAPS, 503);
    let broken = cluster
        .audited("flag/maps", |status| {
            gaps(&status["coverage"]) == ["WatchBroken v1 ConfigMap"]
        })
        .await?;
    let listed = lists();
    api.apply_all(&["a", "b", "brief"].map(|name| bad("ConfigMap", "default", name)))
        .await?;
    api.delete("/api/v1/namespaces/default/configmaps/brief")
        .await?;
    controller.next_audit().await?;
    let still = cluster
        .audited("flag/maps", |status| {
            status["coverage"]["checkedAt"] != broken["coverage"]["checkedAt"]
        })
        .await?;
    assert_eq!(
        (&still["auditTimestamp"], &still["coverage"]["complete"]),
        (&broken["auditTimestamp"], &json!(false))
    );
    cluster.total("flag/secrets", 0).await?;
    controller.proxy.clear_rule();
    cluster.total("flag/maps", 2).await?;
    controller
        .process
        .wait_for_log(r#""resource_name":"brief""#)
        .await?;
    assert_eq!(lists(), listed);

    // It has expired: a list shows what is gone.
    break_watch(&controller, MAPS, 410);
    api.delete("/api/v1/namespaces/default/configmaps/a")
        .await?;
    cluster
        .audited("flag/maps", |status| {
            status["coverage"]["violationsFound"] == 1
        })
        .await?;
    controller.proxy.clear_rule();
    cluster.total("flag/maps", 1).await?;

    // The policies may be out of date.
    break_watch(&controller, "/constrainttemplates", 503);
    let gap = "PoliciesUnreadable templates.gatekeeper.sh/v1 ConstraintTemplate";
    cluster
        .audited("flag/maps", |status| gaps(&status["coverage"]) == [gap])
        .await?;

    // A kind that RBAC does not let it watch is listed each interval.
    break_watch(&controller, MAPS, 403);
    controller
        .process
        .wait_for_log("v1 ConfigMap is listed each interval, as it cannot be watched: 403")
        .await?;
    api.apply(&bad("ConfigMap", "default", "c")).await?;
    cluster.total("flag/maps", 2).await?;
    controller.proxy.clear_rule();

    // The API server restarts.
    api.stop_api_server()?;
    controller.process.wait_for_log("audit_failed").await?;
    controller.metrics(&["flotilla_audit_complete 0"]).await?;
    api.start_api_server().await?;
    api.apply(&bad("ConfigMap", "default", "d")).await?;
    cluster.total("flag/maps", 3).await?;
    controller.metrics(&["flotilla_audit_complete 1"]).await
}

#[tokio::test]
async fn a_watch_that_has_run_its_time_is_followed_by_no_list() -> Result<()> {
    let cluster = Cluster::start().await?;
    let controller = cluster.controller("audit-0", &[]).await?;
    // The kind has no object, so no change could be replayed.
    eventually("one watch follows another", async || {
        let mut requests = controller.proxy.requests();
        requests.retain(|request| request.path().ends_with("/modifyset"));
        let watches = Vec::from_iter(requests.iter().map(|request| request.is_watch()));
        ensure!(watches.ends_with(&[true; 2]), "{watches:?}");
        Ok(())
    })
    .await?;
    controller.next_audit().await?;
    let mut lists = controller.lists();
    lists.retain(|path| path.ends_with("/modifyset"));
    assert_eq!(lists.len(), 1);
    Ok(())
}

#[tokio::test]
async fn reports_catch_up_when_a_gap_ends_without_waiting_for_an_audit() -> Result<()> {
    let cluster = Cluster::start().await?;
    let reports = testbed::workspace_root().join("deploy/audit-manager/policy-reports");
    cluster.api.apply_path(reports).await?;
    let flags = ["--audit-interval=3600", "--policy-reports"];
    let (api, controller) = (&cluster.api, cluster.controller("audit-0", &flags).await?);
    api.apply_all(&[
        template("Flag", FLAG_BAD),
        constraint("Flag", "both", &["/ConfigMap", "/Secret"]),
        constraint("Flag", "secrets", &["/Secret"]),
    ])
    .await?;
    cluster.total("flag/both", 0).await?;
    let has_report = async |name: &str| {
        let all = "/apis/wgpolicyk8s.io/v1alpha2/policyreports";
        let path = format!("{all}?labelSelector=flotilla/constraint-name%3D{name}");
        eventually(&format!("{name} has a report"), async || {
            ensure!(api.get(&path).await?["items"][0]["summary"]["fail"] == 1);
            Ok(())
        })
        .await
    };

    break_watch(&controller, MAPS, 503);
    let is_broken = |status: &Value| gaps(&status["coverage"]) == ["WatchBroken v1 ConfigMap"];
    cluster.audited("flag/both", is_broken).await?;
    api.apply(&bad("Secret", "default", "a")).await?;
    has_report("secrets").await?;
    controller.proxy.clear_rule();
    has_report("both").await
}
