//! audit-manager's expansion, providers, export and reports.

mod expansion;
mod export;
mod external_data;
mod gator;
mod open_reports;
mod policy_reports;
mod server;
#[allow(dead_code, reason = "the tests of the audit itself use the rest")]
#[path = "../audit/support.rs"]
mod support;

use std::path::PathBuf;

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use support::{Cluster, TEMPLATES};
use testbed::eventually;

fn example(path: &str) -> PathBuf {
    testbed::workspace_root().join("examples").join(path)
}

/// Each part runs controllers of its own, under the shipped RBAC.
#[tokio::test(flavor = "multi_thread")]
async fn on_a_real_api_server() -> Result<()> {
    let cluster = Cluster::start().await?;
    expansion::workloads_answer_for_their_pods(&cluster).await?;
    external_data::a_provider_goes_down_and_comes_back(&cluster).await?;
    export::every_violation_is_exported(&cluster).await?;
    policy_reports::reports_follow_the_violations(&cluster).await?;
    open_reports::both_apis_get_dated_results_within_limits(&cluster).await
}

/// Deletes the constraint `kind/name` and its template, so that the next part does not run it.
async fn retire(cluster: &Cluster, constraint: &str) -> Result<()> {
    let (kind, _) = constraint.split_once('/').unwrap_or_default();
    cluster
        .api
        .delete(&format!("{}/{constraint}", support::CONSTRAINTS))
        .await?;
    cluster
        .api
        .delete(&format!("{TEMPLATES}/{kind}"))
        .await
        .map(drop)
}

/// Edits the spec of the document at `path`, then deletes it. Its PodStatus must show both.
async fn pod_status_follows(
    cluster: &Cluster,
    path: &str,
    pod_status: &str,
    edit: Value,
) -> Result<()> {
    let (api, pod_status) = (
        &cluster.api,
        format!("/apis/status.gatekeeper.sh/{pod_status}"),
    );
    cluster.status(&pod_status, Value::is_object).await?;
    let generation =
        api.patch(path, &json!({"spec": edit})).await?["metadata"]["generation"].take();
    let own = cluster
        .status(&pod_status, |status| {
            status["observedGeneration"] == generation
        })
        .await?;
    cluster
        .status(path, |status| status["byPod"] == json!([own]))
        .await?;
    api.delete(path).await?;
    eventually("the PodStatus is gone", async || {
        let (collection, name) = pod_status.rsplit_once('/').unwrap_or_default();
        let listed = api.get(collection).await?;
        ensure!(
            support::list(&listed["items"])
                .iter()
                .all(|item| item["metadata"]["name"] != name),
            "it is there"
        );
        Ok(())
    })
    .await
}
