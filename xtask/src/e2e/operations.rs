//! What an operator does with the release: watch it, scale it, lose a leader, remove it.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use testbed::eventually;

use super::chart::{DEPLOYMENTS, NAMESPACE, Release};
use super::site::{Site, pod_path};
use super::{audit, scan, token};
use crate::audit::text;
use crate::cosi;

const SCALED: &str = "token-requestor";

pub async fn healthy(release: &Release<'_>) -> Result<()> {
    for name in DEPLOYMENTS {
        let path = format!(
            "/api/v1/namespaces/{NAMESPACE}/services/flotilla-{name}:metrics/proxy/metrics"
        );
        let metrics = release.site.get_text(&path).await?;
        let leads =
            |line: &str| line.starts_with("leader_election_master_status{") && line.ends_with(" 1");
        ensure!(
            metrics.lines().any(leads),
            "{name}'s metrics show no leader"
        );
        let refused = |line: &&str| {
            line.starts_with("rest_client_requests_total{") && line.contains(r#"code="403""#)
        };
        if let Some(line) = metrics.lines().find(refused) {
            anyhow::bail!("{name} was refused: {line}");
        }
    }
    Ok(())
}

pub async fn scale_and_fail_over(release: &mut Release<'_>) -> Result<()> {
    let site = release.site;
    let others = release.state_of_others(SCALED).await?;
    let pods = site
        .check(
            "helm upgrade scales token-requestor to 3",
            scale(release, 3),
        )
        .await?;
    site.check("its leader is deleted, and another pod takes over", async {
        let old = leader(site, &pods).await?;
        site.cluster().delete(&pod_path(&old)).await?;
        eventually("another pod leads", async || {
            let selector = format!("app.kubernetes.io/name={SCALED}");
            let new = leader(site, &site.pods(NAMESPACE, &selector).await?).await?;
            ensure!(pod_path(&new) != pod_path(&old), "the old one still does");
            Ok(())
        })
        .await?;
        release.settled(SCALED, 3).await?;
        token::request(site, "after-failover").await
    })
    .await?;
    site.check(
        "it scales back to 1, and the others were untouched throughout",
        async {
            scale(release, 1).await?;
            token::request(site, "after-scaling").await?;
            release.ensure_others_untouched(SCALED, &others).await
        },
    )
    .await
}

async fn scale(release: &mut Release<'_>, replicas: usize) -> Result<Vec<Value>> {
    release.values["tokenRequestor"]["replicas"] = json!(replicas);
    release.upgrade().await?;
    release.settled(SCALED, replicas).await
}

/// The one of `pods` that holds the Lease.
async fn leader(site: &Site, pods: &[Value]) -> Result<Value> {
    let path = format!("/apis/coordination.k8s.io/v1/namespaces/{NAMESPACE}/leases/{SCALED}");
    let holder = site.cluster().get(&path).await?["spec"]["holderIdentity"].take();
    let holds = |pod: &&Value| text(&holder).starts_with(text(&pod["metadata"]["name"]));
    pods.iter()
        .find(holds)
        .cloned()
        .with_context(|| format!("the Lease's holder is {holder}"))
}

pub async fn uninstall(release: Release<'_>) -> Result<()> {
    let site = release.site;
    // This one is on its way out.
    let revoked = format!("{}/namespaces/default/bucketaccesses", cosi::API);
    eventually("no BucketAccess is being deleted", async || {
        living(site, &revoked).await
    })
    .await?;
    let before = users_objects(site).await?;
    release.uninstall().await?;
    // The garbage collector removes the pods, so by then it has had its turn at everything else.
    let selector = "labelSelector=app.kubernetes.io/part-of=flotilla";
    for collection in [
        "/api/v1/pods",
        "/apis/apps/v1/deployments",
        "/api/v1/serviceaccounts",
        "/apis/rbac.authorization.k8s.io/v1/clusterroles",
        "/apis/rbac.authorization.k8s.io/v1/clusterrolebindings",
    ] {
        eventually(
            &format!("the release's {collection} are gone"),
            async || {
                let left = site.list(&format!("{collection}?{selector}")).await?;
                ensure!(left.is_empty(), "{} is left", left[0]["metadata"]["name"]);
                Ok(())
            },
        )
        .await?;
    }
    let after = users_objects(site).await?;
    let lost = Vec::from_iter(before.difference(&after));
    ensure!(lost.is_empty(), "these are gone: {lost:#?}");
    Ok(())
}

/// What users wrote, what the controllers made for them, and the CRDs of both.
async fn users_objects(site: &Site) -> Result<BTreeSet<String>> {
    let mut collections = vec![
        "/apis/apiextensions.k8s.io/v1/customresourcedefinitions".to_owned(),
        "/api/v1/namespaces/default/secrets".to_owned(),
        "/api/v1/namespaces/default/serviceaccounts".to_owned(),
        "/apis/templates.gatekeeper.sh/v1/constrainttemplates".to_owned(),
        format!("{}/requiredlabels", audit::CONSTRAINTS),
    ];
    let cosi = ["bucketclasses", "bucketclaims", "buckets", "bucketaccesses"];
    collections.extend(cosi.map(|plural| format!("{}/{plural}", cosi::API)));
    let scans = ["scantypes", "scans", "scheduledscans"];
    collections.extend(scans.map(|plural| testbed::scan::path(scan::LAB, plural)));
    let mut objects = BTreeSet::new();
    for collection in collections {
        objects.extend(living(site, &collection).await?);
    }
    Ok(objects)
}

/// Identifies each object of a collection. Fails if it is empty, or if one is being deleted.
async fn living(site: &Site, collection: &str) -> Result<Vec<String>> {
    let objects = site.list(collection).await?;
    ensure!(!objects.is_empty(), "{collection} is empty");
    let identify = |object: &Value| {
        let metadata = &object["metadata"];
        let path = format!("{collection}/{}", text(&metadata["name"]));
        ensure!(
            metadata["deletionTimestamp"].is_null(),
            "{path} is being deleted"
        );
        Ok(format!("{path} {}", metadata["uid"]))
    };
    objects.iter().map(identify).collect()
}
