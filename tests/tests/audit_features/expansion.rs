//! ExpansionTemplates and mutators, in `check` and in the controller.

use anyhow::Result;
use serde_json::{Value, json};
use testbed::read_manifests;

use crate::{example, retire, support::*};

const CONSTRAINT: &str = "houserules/pods";
const MUTATORS: &str = "/apis/mutations.gatekeeper.sh/v1";

async fn check(more: &[Value], flags: &[&str]) -> Result<Checked> {
    let mut documents = read_manifests(example("audit-mutation/policies"))?;
    documents.extend(read_manifests(example("audit-mutation/workloads"))?);
    documents.extend_from_slice(more);
    let check = audit_manager()?
        .args(["check", "-f=-", "-o=json"])
        .args(flags);
    Checked::of(check.stdin(json_lines(&documents)).output().await?)
}

fn broken_mutator(kind: &str) -> Value {
    json!({"apiVersion": "mutations.gatekeeper.sh/v1", "kind": "Assign", "metadata": {"name": "broken"}, "spec": {
        "applyTo": [{"groups": [""], "versions": ["v1"], "kinds": [kind]}],
        "location": "spec.[",
        "parameters": {"assign": {"value": 1}},
    }})
}

#[tokio::test]
async fn check_reports_children_against_their_parent_or_says_why_not() -> Result<()> {
    let checked = check(&[], &[]).await?;
    assert_eq!(checked.violations(), ["pods: apps/Deployment legacy"; 2]);
    // The template's `warn` overrides the constraint's `deny`.
    assert_eq!(
        (
            checked.code,
            text(&checked.report["violations"][0]["enforcementAction"])
        ),
        (Some(0), "warn")
    );
    assert!(
        check(&[], &["--enable-generator-resource-expansion=false"])
            .await?
            .violations()
            .is_empty()
    );

    let hollow =
        json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "hollow"}});
    let sourceless = read_manifests(example("audit-expansion/policies/expansion.yaml"))?.remove(0);
    let namesake = read_manifests(example("audit-mutation/policies/mutators.yaml"))?.remove(0);
    let cases = [
        (hollow, Some("ExpansionFailed HouseRules/pods")),
        (
            with(sourceless, "spec.templateSource", json!("")),
            Some("ExpansionInvalid ExpansionTemplate/workload-pods"),
        ),
        (broken_mutator("Pod"), Some("MutatorInvalid Assign/broken")),
        (
            broken_mutator("Deployment"),
            Some("MutatorInvalid Assign/broken"),
        ),
        (broken_mutator("Service"), None),
        (
            with(namesake, "spec.parameters.assign", json!({"value": "x"})),
            Some("DuplicatePolicy AssignMetadata/owner"),
        ),
    ];
    for (document, gap) in cases {
        let checked = check(&[document], &[]).await?;
        assert_eq!(checked.gaps(), gap.as_slice());
        assert_eq!(checked.violations().len(), 2);
    }
    Ok(())
}

#[tokio::test]
async fn what_would_let_everything_pass_is_pointed_out() -> Result<()> {
    let idle = constraint("HouseRules", "idle", &["/Service"]);
    let misspelt = read_manifests(example("audit-expansion/policies/expansion.yaml"))?.remove(1);
    let cases = [
        (
            with(idle, "spec.match.source", json!("Generated")),
            "no ExpansionTemplate generates",
        ),
        (
            with(misspelt, "spec.enforcementAction", json!("Deny")),
            r#""Deny" is not deny"#,
        ),
    ];
    for (document, expected) in cases {
        let report = check(&[document], &[]).await?.report;
        let warnings = list(&report["coverage"]["warnings"]);
        assert!(
            warnings
                .iter()
                .any(|warning| text(&warning["message"]).contains(expected)),
            "{warnings:?}"
        );
    }
    Ok(())
}

pub async fn workloads_answer_for_their_pods(cluster: &Cluster) -> Result<()> {
    let api = &cluster.api;
    let periodic = cluster
        .controller("expander", &["--audit-mode=periodic"])
        .await?;
    for file in ["template", "expansion", "constraint"] {
        api.apply_path(example(&format!("audit-mutation/policies/{file}.yaml")))
            .await?;
    }
    api.apply_path(example("audit-mutation/workloads")).await?;
    let status = cluster.total(CONSTRAINT, 7).await?;
    assert_eq!(
        status["violations"][0],
        json!({"group": "apps", "version": "v1", "kind": "Deployment", "namespace": "default", "name": "shop",
            "enforcementAction": "warn", "message": "[Implied by deployment-pods] the pod may run as root"})
    );

    drop(periodic);
    let controller = cluster.controller("expander", &[]).await?;
    controller.process.wait_for_log("audit_finished").await?;
    api.apply_path(example("audit-mutation/policies/mutators.yaml"))
        .await?;
    cluster.total(CONSTRAINT, 2).await?;
    let checked = Checked::of(check_cluster(&cluster.account, &[])?.output().await?)?;
    assert_eq!(checked.violations(), ["pods: apps/Deployment legacy"; 2]);
    let mend = json!({"spec": {"template": {"spec": {"securityContext": {"runAsNonRoot": true}}}}});
    api.patch("/apis/apps/v1/namespaces/default/deployments/legacy", &mend)
        .await?;
    cluster.total(CONSTRAINT, 1).await?;

    api.apply_all(&[broken_mutator("Pod"), config(json!({}))])
        .await?;
    cluster
        .audited(CONSTRAINT, |status| {
            gaps(&status["coverage"]) == ["MutatorInvalid Assign/broken"]
        })
        .await?;
    let broken = format!("{MUTATORS}/assign/broken");
    let status = cluster
        .status(&broken, |status| status["byPod"][0]["enforced"] == false)
        .await?;
    assert!(
        text(&status["byPod"][0]["errors"][0]["message"])
            .starts_with("spec.location: expected a name")
    );
    controller
        .metrics(&[
            r#"gatekeeper_expansion_templates{status="active"} 1"#,
            r#"gatekeeper_mutators{status="active"} 4"#,
            r#"gatekeeper_mutators{status="error"} 1"#,
            r#"gatekeeper_violations{enforcement_action="warn"} 1"#,
        ])
        .await?;
    // The shipped CRD must keep `operations`, or the mutator would apply on every one.
    let apply_to =
        json!([{"groups": [""], "versions": ["v1"], "kinds": ["Pod"], "operations": ["UPDATE"]}]);
    let mend = json!({"spec": {"location": "spec.priority", "applyTo": apply_to}});
    assert_eq!(
        api.patch(&broken, &mend).await?["spec"]["applyTo"],
        apply_to
    );
    cluster.total(CONSTRAINT, 1).await?;

    for path in [
        &format!("{MUTATORS}/assignmetadata/owner"),
        &format!("{MUTATORS}/modifyset/no-debug"),
        "/apis/mutations.gatekeeper.sh/v1alpha1/assignimage/mirror",
    ] {
        cluster
            .status(path, |status| status["byPod"][0]["enforced"] == true)
            .await?;
    }
    let expansion = "/apis/expansion.gatekeeper.sh/v1beta1/expansiontemplate/deployment-pods";
    let config = "/apis/config.gatekeeper.sh/v1alpha1/namespaces/gatekeeper-system/configs/config";
    let documents = [
        (
            broken.as_str(),
            "mutatorpodstatuses/expander-assign-broken",
            json!({"location": "spec.other"}),
        ),
        (
            expansion,
            "expansiontemplatepodstatuses/expander-deployment--pods",
            json!({"enforcementAction": "deny"}),
        ),
        (
            config,
            "configpodstatuses/expander-gatekeeper--system-config",
            json!({"match": []}),
        ),
    ];
    for (path, pod_status, edit) in documents {
        crate::pod_status_follows(
            cluster,
            path,
            &format!("v1beta1/namespaces/gatekeeper-system/{pod_status}"),
            edit,
        )
        .await?;
    }
    cluster.total(CONSTRAINT, 0).await?;
    retire(cluster, CONSTRAINT).await
}
