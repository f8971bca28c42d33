//! In files, a policy on Pods judges the pod templates of the built-in workloads.

use anyhow::Result;
use serde_json::{Value, json};
use testbed::Scratch;

use crate::{
    kyverno::validating,
    support::*,
    vap::{bound, policy},
};

const WORKLOADS: [(&str, &str, &str); 7] = [
    ("v1", "ReplicationController", "spec.template"),
    ("apps/v1", "DaemonSet", "spec.template"),
    ("apps/v1", "Deployment", "spec.template"),
    ("apps/v1", "ReplicaSet", "spec.template"),
    ("apps/v1", "StatefulSet", "spec.template"),
    ("batch/v1", "CronJob", "spec.jobTemplate.spec.template"),
    ("batch/v1", "Job", "spec.template"),
];
const HOST_PID: &str = r#"package p
violation[{"msg": "hostPID"}] { input.review.object.spec.hostPID }"#;

fn workload((api_version, kind, path): (&str, &str, &str)) -> Value {
    let container = json!({"name": "app", "image": "web:1", "resources": {"limits": {"cpu": 1}}});
    let template = json!({"metadata": {"labels": {"app": "web"}}, "spec": {"hostPID": true, "containers": [container]}});
    let object = json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": "web", "namespace": "shop"}});
    with(object, path, template)
}

fn deployment() -> Value {
    workload(WORKLOADS[2])
}

fn on_pods() -> [Value; 2] {
    [
        template("Flag", HOST_PID),
        constraint("Flag", "rego", &["/Pod"]),
    ]
}

fn messages(checked: &Checked) -> Vec<&str> {
    let violations = list(&checked.report["violations"]).iter();
    violations.map(|it| text(&it["message"])).collect()
}

#[tokio::test]
async fn every_kind_of_policy_judges_every_workload_once() -> Result<()> {
    let test = "!has(object.spec.hostPID)";
    let mut policies = on_pods().to_vec();
    policies.extend(bound(policy("vap", "pods", test), "Deny"));
    policies.push(validating("kyverno", "pods", test));
    let workloads = WORKLOADS.map(workload);
    let checked = check(&[&policies, &workloads], &["--pod-security=baseline"]).await?;
    let expected = ["rego", "baseline", "vap", "kyverno"].map(|name| {
        WORKLOADS.map(|(api_version, kind, _)| {
            let group = api_version.trim_end_matches("v1").trim_end_matches('/');
            format!("{name}: {group}/{kind} web")
        })
    });
    assert_eq!(
        (checked.code, checked.violations()),
        (Some(1), expected.concat())
    );

    // What the baseline has is then unchecked, and not fixed.
    let folder = Scratch::new()?;
    let saved = folder.write("main.json", checked.report.to_string())?;
    let flags = [
        "--pod-templates=false",
        &format!("--baseline={}", saved.display()),
    ];
    let checked = check(&[&on_pods(), &workloads], &flags).await?;
    assert_eq!((checked.code, checked.violations().len()), (Some(0), 0));
    assert_eq!(checked.report["baseline"]["fixed"], json!([]));
    Ok(())
}

#[tokio::test]
async fn what_is_judged_another_way_is_not_reported_twice() -> Result<()> {
    let expansion = json!({
        "apiVersion": "expansion.gatekeeper.sh/v1alpha1", "kind": "ExpansionTemplate", "metadata": {"name": "pods"},
        "spec": {
            "applyTo": [{"groups": ["apps"], "versions": ["v1"], "kinds": ["Deployment"]}],
            "templateSource": "spec.template", "generatedGVK": {"version": "v1", "kind": "Pod"},
        },
    });
    let on_both = |body: &str| {
        let code = format!("package p\nobject := input.review.object\n{body}");
        vec![
            template("Flag", &code),
            constraint("Flag", "both", &["/Pod", "apps/Deployment"]),
        ]
    };
    let [flag, pods] = on_pods();
    let cases = [
        (
            vec![flag.clone(), pods.clone(), expansion],
            &["[Implied by pods] hostPID"][..],
        ),
        (
            vec![flag, with(pods, "spec.match.source", json!("Original"))],
            &[],
        ),
        (
            on_both(
                r#"violation[{"msg": "of a Pod"}] { object.spec.hostPID }
                violation[{"msg": "of a workload"}] { object.spec.template.spec.hostPID }"#,
            ),
            &["of a workload"],
        ),
        // Two rules object to one field.
        (
            on_both(
                r#"violation[{"msg": "untrusted"}] { object.spec.containers[_].image == "web:1" }
                violation[{"msg": "no digest"}] { object.spec.template.spec.containers[_].image == "web:1" }"#,
            ),
            &["no digest", "untrusted"],
        ),
        (
            on_both(
                r#"violation[{"msg": "spec.hostPID"}] { object.spec.hostPID }
                violation[{"msg": "spec.template.spec.hostPID"}] { object.spec.template.spec.hostPID }"#,
            ),
            &["spec.template.spec.hostPID"],
        ),
        (
            on_both(
                r#"violation[{"msg": sprintf("%v %v", [object.kind, object.metadata.name])}] { not object.metadata.labels.owner }"#,
            ),
            &["Deployment web"],
        ),
        // It matches the workload, but its code is for Pods.
        (
            on_both(r#"violation[{"msg": "hostPID"}] { object.spec.hostPID }"#),
            &["hostPID"],
        ),
        (
            on_both(r#"violation[{"msg": "its template has hostPID"}] { object.spec.hostPID }"#),
            &["its template has hostPID"],
        ),
        // It asks one thing of a workload's template, and another of a Pod.
        (
            on_both(
                r#"violation[{"msg": "hostPID"}] { object.spec.hostPID }
                violation[{"msg": "no team"}] { labels := object.spec.template.metadata.labels; not labels.team }"#,
            ),
            &["hostPID", "no team"],
        ),
        (
            bound(
                with(
                    policy("both", "pods", "object.kind == 'Pod' ? !has(object.spec.hostPID) : has(object.spec.template.metadata.labels)"),
                    "spec.matchConstraints.resourceRules",
                    json!([{"apiGroups": ["", "apps"], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods", "deployments"]}]),
                ),
                "Deny",
            )
            .to_vec(),
            &["failed expression: object.kind == 'Pod' ? !has(object.spec.hostPID) : has(object.spec.template.metadata.labels)"],
        ),
    ];
    for (policies, expected) in cases {
        let checked = check(&[&policies, &[deployment()]], &[]).await?;
        assert_eq!(
            (messages(&checked), checked.gaps()),
            (expected.to_vec(), vec![])
        );
    }
    Ok(())
}

#[tokio::test]
async fn a_workload_of_a_wrong_type_is_a_gap() -> Result<()> {
    for (api_version, kind, code) in [
        ("v1", "Deployment", 2),
        ("extensions/v1beta1", "Deployment", 2),
        ("apps/v1", "DEPLOYMENT", 2),
        ("apps.kruise.io/v1", "StatefulSet", 0),
    ] {
        let documents = [workload((api_version, kind, "spec.template"))];
        let checked = check(&[&on_pods(), &documents], &[]).await?;
        assert_eq!(checked.code, Some(code), "{api_version} {kind}");
        assert_eq!(checked.gaps().len(), usize::from(code == 2));
        let without = check(&[&on_pods(), &documents], &["--pod-templates=false"]).await?;
        assert_eq!(without.code, Some(0));
    }
    Ok(())
}

#[tokio::test]
async fn the_pod_is_the_one_that_a_cluster_would_get() -> Result<()> {
    let defaulted = "object.spec.containers.all(c, c.resources.requests.cpu == '1' && c.imagePullPolicy == 'IfNotPresent')";
    let mutator = json!({
        "apiVersion": "mutations.gatekeeper.sh/v1", "kind": "Assign", "metadata": {"name": "own-pids"},
        "spec": {
            "applyTo": [{"groups": [""], "versions": ["v1"], "kinds": ["Pod"]}],
            "location": "spec.hostPID", "parameters": {"assign": {"value": false}},
        },
    });
    let vap = bound(policy("defaulted", "pods", defaulted), "Deny");
    let checked = check(&[&on_pods(), &vap, &[mutator, deployment()]], &[]).await?;
    assert_eq!((checked.code, messages(&checked)), (Some(0), vec![]));
    let constraints = list(&checked.report["coverage"]["constraints"]).iter();
    assert_eq!(
        Vec::from_iter(constraints.map(|it| &it["evaluated"])),
        [1, 1]
    );

    // An exception covers it as it would cover the real Pods, which get no owner from a template.
    let owners = json!([{"apiVersion": "apps/v1", "kind": "Deployment", "name": "other", "controller": true}]);
    let claiming = [with(
        deployment(),
        "spec.template.metadata.ownerReferences",
        owners,
    )];
    let folder = Scratch::new()?;
    let kinds = |group, kind| json!([{"apiGroups": [group], "kinds": [kind]}]);
    for (criteria, code) in [
        (
            json!({"kinds": kinds("", "Pod"), "labelSelector": {"matchLabels": {"app": "web"}}}),
            0,
        ),
        (
            json!({"kinds": kinds("apps", "Deployment"), "name": "web"}),
            0,
        ),
        (
            json!({"kinds": kinds("apps", "Deployment"), "name": "other"}),
            1,
        ),
    ] {
        let policies = [
            &on_pods()[..],
            &[exception("known", json!({"match": criteria}))],
        ]
        .concat();
        let file = folder.write("policies.json", json_lines(&policies))?;
        let checked = check(&[&claiming], &[&format!("--policies={}", file.display())]).await?;
        assert_eq!(
            (checked.code, checked.excepted().len()),
            (Some(code), 1 - code as usize),
            "{criteria}"
        );
    }

    let [flag, pods] = on_pods();
    let in_prod = [flag, with(pods, "spec.match.namespaces", json!(["prod"]))];
    let unplaced = [with(deployment(), "metadata.namespace", Value::Null)];
    let checked = check(&[&in_prod, &unplaced], &[]).await?;
    assert_eq!(checked.gaps(), ["NamespaceUnavailable Flag/rego"]);
    assert_eq!(
        check(&[&in_prod, &unplaced], &["-n=prod"]).await?.code,
        Some(1)
    );
    Ok(())
}

#[tokio::test]
async fn explain_shows_the_pod_and_the_verdict_on_it() -> Result<()> {
    let [flag, pods] = on_pods();
    let elsewhere = with(
        constraint("Flag", "prod", &["/Pod"]),
        "spec.match.namespaces",
        json!(["prod"]),
    );
    for (host_pid, result) in [(true, "violated"), (false, "passed")] {
        let object = with(deployment(), "spec.template.spec.hostPID", json!(host_pid));
        let documents = [flag.clone(), pods.clone(), elsewhere.clone(), object];
        let launch = audit_manager()?.args(["explain", "deploy/web", "-o=json", "-f=-"]);
        let report = Checked::of(launch.stdin(json_lines(&documents)).output().await?)?.report;
        assert_eq!(report["constraints"][0]["field"], "spec.match.namespaces");
        assert_eq!(report["constraints"][1]["result"], result);
        assert_eq!(report["generated"][0]["review"]["name"], "web-pod");
    }
    Ok(())
}
