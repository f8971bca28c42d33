//! `check -f` gives files the namespaces that applying them would, or says that it cannot.

use anyhow::Result;
use serde_json::{Value, json};
use testbed::{ControlPlane, Scratch};

use crate::support::*;

fn bare(api_version: &str, kind: &str) -> Value {
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": "web", "labels": {"bad": "yes"}}})
}

fn matching(criteria: Value) -> [Value; 2] {
    let all = with(constraint("Flag", "all", &[]), "spec.match", criteria);
    [template("Flag", FLAG_BAD), all]
}

fn places(checked: &Checked) -> Vec<&str> {
    let violations = list(&checked.report["violations"]).iter();
    violations
        .map(|it| text(&it["object"]["namespace"]))
        .collect()
}

#[tokio::test]
async fn an_object_without_a_namespace_is_placed_or_leaves_a_gap() -> Result<()> {
    let (pod, widget) = (bare("v1", "Pod"), bare("example.com/v1", "Widget"));
    let role = with(
        bare("rbac.authorization.k8s.io/v1", "ClusterRole"),
        "metadata.namespace",
        json!("lab"),
    );
    let crd = |scope| json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": "w"}, "spec": {"group": "example.com", "names": {"kind": "Widget"}, "scope": scope}});
    let in_prod = json!({"namespaces": ["prod"], "labelSelector": {"matchLabels": {"bad": "yes"}}});
    let selecting = |key: &str| json!({"namespaceSelector": {"matchLabels": {key: "prod"}}});
    let by_name = selecting("kubernetes.io/metadata.name");
    let prod = with(namespace("prod"), "metadata.labels.tier", json!("prod"));
    let both = json!({"namespaceSelector": {"matchLabels": {"tier": "prod", "kubernetes.io/metadata.name": "prod"}}});
    // The match, the objects, `-n`, the namespaces of the violations, and a part of the gap.
    let cases = [
        (
            json!({"scope": "Namespaced"}),
            vec![pod.clone()],
            "",
            vec!["default"],
            "",
        ),
        (
            json!({"excludedNamespaces": ["kube-*"]}),
            vec![pod.clone()],
            "",
            vec!["default"],
            "",
        ),
        (
            json!({"excludedNamespaces": ["default"]}),
            vec![pod.clone()],
            "",
            vec![],
            "with -n",
        ),
        (in_prod.clone(), vec![pod.clone()], "", vec![], "with -n"),
        (in_prod.clone(), vec![pod.clone()], "prod", vec!["prod"], ""),
        (in_prod.clone(), vec![pod.clone()], "lab", vec![], ""),
        (
            in_prod.clone(),
            vec![with(pod.clone(), "metadata.labels", json!({}))],
            "",
            vec![],
            "",
        ),
        (
            in_prod.clone(),
            vec![bad("Pod", "prod", "web")],
            "lab",
            vec!["prod"],
            "",
        ),
        (in_prod.clone(), vec![role.clone()], "", vec![""], ""),
        (json!({"scope": "Cluster"}), vec![role], "", vec![""], ""),
        (by_name.clone(), vec![pod.clone()], "", vec![], "with -n"),
        (by_name, vec![pod.clone()], "prod", vec!["prod"], ""),
        (
            selecting("tier"),
            vec![pod.clone()],
            "prod",
            vec![],
            "the Namespace prod",
        ),
        (
            selecting("tier"),
            vec![bad("Pod", "default", "web")],
            "",
            vec![],
            "the Namespace default",
        ),
        (
            selecting("tier"),
            vec![bad("Pod", "a", "web"), bad("Pod", "b", "web")],
            "",
            vec![],
            "namespaces a, b",
        ),
        (both, vec![pod, prod], "prod", vec!["prod"], ""),
        (
            in_prod.clone(),
            vec![widget.clone()],
            "prod",
            vec!["prod"],
            "",
        ),
        (
            in_prod.clone(),
            vec![widget.clone()],
            "lab",
            vec![],
            "add its CRD",
        ),
        (
            in_prod.clone(),
            vec![widget.clone(), crd("Namespaced")],
            "lab",
            vec![],
            "",
        ),
        (in_prod, vec![widget, crd("Cluster")], "lab", vec![""], ""),
        (
            json!({"scope": "Namespaced"}),
            vec![bare("example.com/v1", "ClusterWidget")],
            "lab",
            vec![],
            "add its CRD",
        ),
    ];
    let in_lab = with(
        bare("example.com/v1", "ClusterWidget"),
        "metadata.namespace",
        json!("lab"),
    );
    let stray = (
        json!({"excludedNamespaces": ["lab"]}),
        vec![in_lab],
        "",
        vec![],
        "add its CRD",
    );
    for (criteria, objects, given, expected, gap) in cases.into_iter().chain([stray]) {
        let flags = ["-n", given].into_iter().filter(|_| !given.is_empty());
        let checked = check(
            &[&matching(criteria.clone()), &objects],
            &Vec::from_iter(flags),
        )
        .await?;
        let gaps = list(&checked.report["coverage"]["gaps"]).iter();
        let gaps = String::from_iter(gaps.map(|it| text(&it["message"])));
        assert!(
            places(&checked) == expected && gaps.contains(gap) && gaps.is_empty() == gap.is_empty(),
            "{criteria} on {objects:?} with -n {given:?}: {}",
            checked.report
        );
    }
    Ok(())
}

#[tokio::test]
async fn crds_and_namespaces_count_from_the_policies() -> Result<()> {
    let folder = Scratch::new()?;
    let crd = json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": "w"}, "spec": {"group": "example.com", "names": {"kind": "Widget"}, "scope": "Cluster"}});
    let widget = bare("example.com/v1", "Widget");
    let in_prod = with(widget.clone(), "metadata.namespace", json!("prod"));
    let prod = with(
        namespace("prod"),
        "metadata.labels",
        json!({"tier": "prod", "bad": "yes"}),
    );
    let namespaced = json!({"scope": "Namespaced"});
    let selecting = json!({"namespaceSelector": {"matchLabels": {"tier": "prod"}}});
    // The match, what the policies and the files hold, the violations' namespaces, and the exit code.
    let cases = [
        (
            &namespaced,
            vec![],
            vec![crd.clone(), in_prod.clone()],
            vec!["prod"],
            1,
        ),
        (
            &namespaced,
            vec![],
            vec![crd.clone(), widget.clone()],
            vec![],
            2,
        ),
        (&namespaced, vec![crd], vec![widget], vec![], 0),
        (
            &selecting,
            vec![prod.clone()],
            vec![in_prod.clone()],
            vec!["prod"],
            1,
        ),
        (
            &selecting,
            vec![prod],
            vec![in_prod, namespace("prod")],
            vec!["prod"],
            2,
        ),
    ];
    for (criteria, trusted, objects, expected, code) in cases {
        let policies = json_lines(&[&matching(criteria.clone())[..], &trusted].concat());
        let flag = format!(
            "--policies={}",
            folder.write("policies.json", policies)?.display()
        );
        let checked = check(&[&objects], &[&flag]).await?;
        assert_eq!(
            (places(&checked), checked.code),
            (expected, Some(code)),
            "{}",
            checked.report
        );
    }
    Ok(())
}

#[tokio::test]
async fn taking_the_whole_review_does_not_need_the_namespace() -> Result<()> {
    let rego = "package w\nviolation[{\"msg\": \"m\"}] { walk(input.review, [_, \"yes\"]) }";
    let documents = [
        template("Walk", rego),
        constraint("Walk", "all", &["/Pod"]),
        bad("Pod", "shop", "web"),
    ];
    for plain in ["0", "1"] {
        let launch = audit_manager()?
            .args(["check", "-f-", "-ojson"])
            .env("FLOTILLA_AUDIT_PLAIN", plain);
        let checked = Checked::of(launch.stdin(json_lines(&documents)).output().await?)?;
        assert_eq!(
            (checked.code, places(&checked)),
            (Some(1), vec!["shop"]),
            "{plain}"
        );
    }
    Ok(())
}

#[tokio::test]
async fn a_config_or_an_expansion_does_not_hide_a_missing_namespace() -> Result<()> {
    let folder = Scratch::new()?;
    let expansion = json!({
        "apiVersion": "expansion.gatekeeper.sh/v1alpha1", "kind": "ExpansionTemplate", "metadata": {"name": "pods"},
        "spec": {"applyTo": [{"groups": ["apps"], "versions": ["v1"], "kinds": ["Deployment"]}], "templateSource": "spec.template", "generatedGVK": {"version": "v1", "kind": "Pod"}},
    });
    let excluding =
        config(json!({"match": [{"excludedNamespaces": ["default"], "processes": ["audit"]}]}));
    let pods = json!({"namespaces": ["prod"], "kinds": [{"apiGroups": [""], "kinds": ["Pod"]}]});
    let deployment = with(
        bare("apps/v1", "Deployment"),
        "spec.template",
        bare("v1", "Pod"),
    );
    for (criteria, setting) in [(json!({}), excluding), (pods, expansion)] {
        let policies = json_lines(&[&matching(criteria)[..], &[setting]].concat());
        let flag = format!(
            "--policies={}",
            folder.write("policies.json", policies)?.display()
        );
        let objects = [deployment.clone()];
        assert_eq!(
            check(&[&objects], &[&flag]).await?.gaps(),
            ["NamespaceUnavailable Flag/all"]
        );
        assert_eq!(check(&[&objects], &[&flag, "-nprod"]).await?.code, Some(1));
    }
    Ok(())
}

#[tokio::test]
async fn a_baseline_that_has_objects_as_they_were_written_still_matches() -> Result<()> {
    let role = with(
        bare("rbac.authorization.k8s.io/v1", "ClusterRole"),
        "metadata.namespace",
        json!("lab"),
    );
    let saved = |group, kind, namespace| json!({"constraint": {"kind": "Flag", "name": "all"}, "object": {"group": group, "version": "v1", "kind": kind, "namespace": namespace, "name": "web"}, "enforcementAction": "deny", "message": "bad: yes"});
    let violations = [
        saved("", "Pod", ""),
        saved("rbac.authorization.k8s.io", "ClusterRole", "lab"),
    ];
    let baseline = json!({"version": 2, "complete": true, "violations": violations}).to_string();
    let folder = Scratch::new()?;
    let flag = format!(
        "--baseline={}",
        folder.write("main.json", baseline)?.display()
    );
    for flags in [&[&*flag][..], &[&flag, "-nprod"]] {
        let checked = check(
            &[&matching(json!({})), &[bare("v1", "Pod"), role.clone()]],
            flags,
        )
        .await?;
        let baseline = &checked.report["baseline"];
        assert_eq!(
            (checked.code, &baseline["unchanged"], &baseline["fixed"]),
            (Some(0), &json!(2), &json!([]))
        );
    }
    Ok(())
}

#[tokio::test]
async fn every_kind_of_a_real_api_server_is_known_with_its_scope() -> Result<()> {
    let api = ControlPlane::start().await?;
    let groups = api.get("/apis").await?;
    let versions = list(&groups["groups"])
        .iter()
        .map(|it| text(&it["preferredVersion"]["groupVersion"]));
    let (mut objects, mut named, mut expected) = (Vec::new(), Vec::new(), Vec::new());
    for version in versions.chain(["v1"]) {
        let root = if version == "v1" { "/api" } else { "/apis" };
        let served = api.get(&format!("{root}/{version}")).await?;
        for resource in list(&served["resources"])
            .iter()
            .filter(|it| !text(&it["name"]).contains('/'))
        {
            let (group, kind) = (
                version.rsplit_once('/').unwrap_or_default().0,
                text(&resource["kind"]),
            );
            objects.push(bare(version, kind));
            named.push(format!("{group}/{kind}"));
            expected.push((kind.to_owned(), resource["namespaced"] == true));
        }
    }
    // A kind whose scope had to be guessed would be a gap under this constraint.
    let elsewhere = with(
        constraint("Flag", "elsewhere", &[]),
        "spec.match",
        json!({"namespaces": ["other"], "scope": "Namespaced"}),
    );
    // The bare admission policy and its binding are no valid policies.
    let flags = ["-nprod", "--policy-kinds=Constraint"];
    let checked = check(&[&matching(json!({})), &[elsewhere], &objects], &flags).await?;
    let violations = list(&checked.report["violations"])
        .iter()
        .map(|it| &it["object"]);
    let mut found = Vec::from_iter(
        violations.map(|it| (text(&it["kind"]).to_owned(), it["namespace"] == "prod")),
    );
    found.sort();
    expected.sort();
    assert_eq!((found, checked.gaps()), (expected, vec![]));

    let named = constraint(
        "Flag",
        "all",
        &Vec::from_iter(named.iter().map(String::as_str)),
    );
    let checked = check(
        &[&[template("Flag", FLAG_BAD), named, namespace("prod")]],
        &[],
    )
    .await?;
    assert_eq!(checked.report["coverage"]["warnings"], json!([]));
    Ok(())
}
