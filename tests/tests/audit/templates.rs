//! With no Gatekeeper: constraint CRDs, template status and PodStatus objects.

use anyhow::{Result, ensure};
use serde_json::json;
use testbed::eventually;

use crate::support::*;

const POD_STATUSES: &str = "/apis/status.gatekeeper.sh/v1beta1/namespaces/gatekeeper-system";

#[tokio::test]
async fn a_template_gets_its_crd_and_status_and_outlives_a_bad_update() -> Result<()> {
    let cluster = Cluster::start().await?;
    let pod = with(
        bad("Pod", "gatekeeper-system", "audit-0"),
        "spec.containers",
        json!([{"name": "a", "image": "a"}]),
    );
    let pod = cluster.api.apply(&pod).await?;
    let controller = cluster.controller("audit-0", &[]).await?;
    let flag = with(
        with(
            template("Flag", FLAG_BAD),
            "metadata.labels.team",
            json!("blue"),
        ),
        "apiVersion",
        json!("templates.gatekeeper.sh/v1beta1"),
    );
    let stored = cluster.api.apply(&flag).await?;
    let template_path = format!("{TEMPLATES}/flag");
    let status = cluster
        .status(&template_path, |status| status["created"] == true)
        .await?;
    let own = json!({"id": "audit-0", "templateUID": stored["metadata"]["uid"], "observedGeneration": 1, "operations": ["audit", "generate", "status"]});
    assert_eq!(status["byPod"], json!([own]));

    let crd = cluster.api.get("/apis/apiextensions.k8s.io/v1/customresourcedefinitions/flag.constraints.gatekeeper.sh").await?;
    assert_eq!(
        crd["metadata"]["labels"],
        json!({"gatekeeper.sh/constraint": "yes", "team": "blue"})
    );
    assert_eq!(
        crd["metadata"]["ownerReferences"][0]["uid"],
        stored["metadata"]["uid"]
    );
    // A v1beta1 template without a schema takes any parameters.
    let maps = cluster
        .api
        .apply(&with(
            constraint("Flag", "maps", &["/ConfigMap"]),
            "spec.parameters.any",
            json!([1]),
        ))
        .await?;
    assert_eq!(
        (
            &maps["spec"]["enforcementAction"],
            &maps["spec"]["parameters"]
        ),
        (&json!("deny"), &json!({"any": [1]}))
    );
    cluster.api.apply(&bad("ConfigMap", "default", "a")).await?;
    cluster.total("flag/maps", 1).await?;

    // A Gatekeeper webhook pod has its say in `byPod` too.
    let webhook = json!({"id": "a-webhook", "templateUID": stored["metadata"]["uid"], "operations": ["webhook"]});
    let metadata = json!({"name": "a--webhook-flag", "namespace": "gatekeeper-system", "labels": {"internal.gatekeeper.sh/constrainttemplate-name": "flag"}});
    cluster.api.apply(&json!({"apiVersion": "status.gatekeeper.sh/v1beta1", "kind": "ConstraintTemplatePodStatus", "metadata": metadata, "status": webhook})).await?;
    cluster
        .status(&template_path, |status| {
            status["byPod"] == json!([webhook, own])
        })
        .await?;

    controller.next_audit().await?;
    let settled = controller.writes().len();
    controller.next_audit().await?;
    let mut writes = controller.writes().split_off(settled);
    writes.retain(|path| !path.starts_with(CONSTRAINTS));
    assert_eq!(writes, [""; 0]);

    let broken = json!([{"target": "admission.k8s.gatekeeper.sh", "rego": "package x\nviolation[{\"msg\": nope(1)}] { true }"}]);
    cluster
        .api
        .apply(&with(flag.clone(), "spec.targets", broken))
        .await?;
    let status = cluster
        .status(&template_path, |status| {
            status["byPod"][1]["errors"][0]["code"] == "ingest_error"
        })
        .await?;
    assert!(
        text(&status["byPod"][1]["errors"][0]["message"]).contains("line 2"),
        "{status}"
    );
    cluster.api.apply(&bad("ConfigMap", "default", "b")).await?;
    cluster
        .audited("flag/maps", |status| {
            status["totalViolations"] == 2
                && gaps(&status["coverage"]) == ["TemplateOutdated ConstraintTemplate/flag"]
        })
        .await?;

    let pod_statuses = async |expected: &[&str]| {
        eventually("the PodStatus objects are as expected", async || {
            let listed = cluster
                .api
                .get(&format!("{POD_STATUSES}/constraintpodstatuses"))
                .await?["items"]
                .take();
            ensure!(
                list(&listed)
                    .iter()
                    .map(|status| text(&status["metadata"]["name"]))
                    .eq(expected.iter().copied()),
                "{listed}"
            );
            Ok(listed)
        })
        .await
    };
    assert_eq!(
        pod_statuses(&["audit--0-flag-maps"]).await?[0]["metadata"]["ownerReferences"][0]["uid"],
        pod["metadata"]["uid"]
    );

    // A successor has no previous code to run, so the count goes, and so does its predecessor's report.
    drop(controller);
    let _successor = cluster.controller("audit-1", &[]).await?;
    let status = cluster
        .audited("flag/maps", |status| {
            gaps(&status["coverage"]) == ["TemplateInvalid ConstraintTemplate/flag"]
        })
        .await?;
    assert_eq!(
        (status.get("totalViolations"), status.get("violations")),
        (None, None)
    );
    pod_statuses(&["audit--1-flag-maps"]).await?;

    // A default added later reaches the CRD and the old constraint.
    let schema =
        json!({"type": "object", "properties": {"word": {"type": "string", "default": "new"}}});
    let mended = template(
        "Flag",
        "package x\nviolation[{\"msg\": input.parameters.word}] { input.review.name == \"a\" }",
    );
    let validation = json!({"legacySchema": true, "openAPIV3Schema": schema});
    cluster
        .api
        .apply(&with(mended, "spec.crd.spec.validation", validation))
        .await?;
    assert_eq!(
        cluster.total("flag/maps", 1).await?["violations"][0]["message"],
        "new"
    );
    eventually("the CRD has the default", async || {
        ensure!(cluster.api.get(&format!("{CONSTRAINTS}/flag/maps")).await?["spec"]["parameters"]["word"] == "new");
        Ok(())
    })
    .await?;
    cluster
        .api
        .delete(&format!("{CONSTRAINTS}/flag/maps"))
        .await?;
    pod_statuses(&[]).await.map(drop)
}
