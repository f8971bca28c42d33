//! Where no Gatekeeper looks after them: constraint CRDs, template status and PodStatus objects.

use anyhow::{Result, ensure};
use serde_json::{Value, json};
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

/// Waits until the CRD of a template has these short names, and gives it.
async fn crd_with(cluster: &Cluster, template: &str, short_names: Value) -> Result<Value> {
    let path = format!("{CRDS}/{template}.constraints.gatekeeper.sh");
    eventually("the CRD is as expected", async || {
        let crd = cluster.api.get(&path).await?;
        ensure!(crd["spec"]["names"]["shortNames"] == short_names, "{crd}");
        Ok(crd)
    })
    .await
}

fn shortened(template: Value, name: &str) -> Value {
    with(template, "spec.crd.spec.names.shortNames", json!([name]))
}

#[tokio::test]
async fn a_template_that_cannot_be_evaluated_gets_its_crd_and_its_constraints_a_gap() -> Result<()>
{
    let cluster = Cluster::start().await?;
    let _controller = cluster.controller("audit-0", &[]).await?;
    let sends = template(
        "Sends",
        "package x\nviolation[{\"msg\": \"m\"}] { http.send({}) }",
    );
    let schema = json!({"properties": {"keys": {"type": "array", "items": "string"}}});
    let validation = json!({"legacySchema": true, "openAPIV3Schema": schema});
    let sends = with(sends, "spec.crd.spec.validation", validation);
    let maps = with(
        constraint("Sends", "maps", &["/ConfigMap"]),
        "spec.parameters.keys",
        json!(["a"]),
    );
    cluster.api.apply_all(&[sends.clone(), maps]).await?;
    let status = cluster
        .audited("sends/maps", |status| {
            gaps(&status["coverage"]) == ["TemplateInvalid ConstraintTemplate/sends"]
        })
        .await?;
    assert_eq!(status.get("totalViolations"), None);
    cluster
        .status(&format!("{TEMPLATES}/sends"), |status| {
            status["byPod"][0]["errors"][0]["code"] == "ingest_error"
        })
        .await?;

    cluster.api.apply(&shortened(sends, "edited")).await?;
    crd_with(&cluster, "sends", json!(["edited"]))
        .await
        .map(drop)
}

#[tokio::test]
async fn a_template_that_gatekeeper_does_not_report_on_is_looked_after() -> Result<()> {
    let cluster = Cluster::start().await?;
    for kind in ["Edited", "Done"] {
        cluster.api.apply(&template(kind, FLAG_BAD)).await?;
        cluster.gatekeeper_reports_on(&kind.to_lowercase()).await?;
    }
    let controller = cluster.controller("audit-0", &[]).await?;
    cluster
        .api
        .apply(&shortened(template("Edited", FLAG_BAD), "again"))
        .await?;
    cluster.api.apply(&template("Fresh", FLAG_BAD)).await?;

    crd_with(&cluster, "edited", json!(["again"])).await?;
    crd_with(&cluster, "fresh", Value::Null).await?;
    cluster
        .status(&format!("{TEMPLATES}/fresh"), |status| {
            status["created"] == true
        })
        .await?;
    controller
        .process
        .wait_for_log("has not reported on the template fresh")
        .await?;
    assert!(
        cluster
            .api
            .get(&format!("{CRDS}/done.constraints.gatekeeper.sh"))
            .await
            .is_err()
    );

    cluster.gatekeeper_reports_on("fresh").await?;
    let own = format!("{POD_STATUSES}/constrainttemplatepodstatuses/audit--0-fresh");
    cluster
        .status(&own, |status| status["operations"] == json!(["audit"]))
        .await
        .map(drop)
}

/// The testbed, like OpenShift, lets only those who may delete a CRD change its owners.
#[tokio::test]
async fn a_crd_follows_its_template_whoever_owns_it() -> Result<()> {
    let cluster = Cluster::start().await?;
    let controller = cluster.controller("audit-0", &[]).await?;
    let flag = template("Flag", FLAG_BAD);
    let uid = cluster.api.apply(&flag).await?["metadata"]["uid"].take();
    crd_with(&cluster, "flag", Value::Null).await?;
    let gatekeepers = json!([{
        "apiVersion": "templates.gatekeeper.sh/v1beta1", "kind": "ConstraintTemplate", "name": "flag", "uid": uid,
        "controller": true, "blockOwnerDeletion": true,
    }]);
    let warning = "will not be deleted with its template";
    for (name, owners) in [("owned", gatekeepers), ("orphan", Value::Null)] {
        assert!(!controller.process.logs().contains(warning));
        let patch = json!({"metadata": {"ownerReferences": owners}});
        cluster
            .api
            .patch(&format!("{CRDS}/flag.constraints.gatekeeper.sh"), &patch)
            .await?;
        cluster.api.apply(&shortened(flag.clone(), name)).await?;
        let crd = crd_with(&cluster, "flag", json!([name])).await?;
        assert_eq!(crd["metadata"]["ownerReferences"], owners);
    }
    controller.process.wait_for_log(warning).await.map(drop)
}
