//! Mistakes in files that must not pass in silence, and fixes that must not fail.

use anyhow::Result;
use serde_json::{Value, json};
use testbed::Scratch;

use crate::{
    pod_security::{restricted_pod, workload},
    support::*,
    vap::{binding, config_map, policy, problems, rule},
};

const BASELINE: [&str; 2] = ["--pod-security", "baseline"];

fn deployment() -> Value {
    workload("apps/v1 Deployment", restricted_pod("shop", "web"))
}

fn warnings(checked: &Checked) -> String {
    let all = list(&checked.report["coverage"]["warnings"]).iter();
    Vec::from_iter(all.map(|it| text(&it["message"]))).join("\n")
}

fn kyverno(kind: &str, name: &str, spec: Value) -> Value {
    json!({"apiVersion": "policies.kyverno.io/v1", "kind": kind, "metadata": {"name": name}, "spec": spec})
}

fn kyverno_policy(name: &str) -> Value {
    kyverno(
        "ValidatingPolicy",
        name,
        policy(name, "pods", "false")["spec"].take(),
    )
}

fn policy_exception(name: &str, policy: &str, condition: &str) -> Value {
    let spec = json!({
        "policyRefs": [{"kind": "ValidatingPolicy", "name": policy}],
        "matchConditions": [{"name": "a", "expression": condition}],
    });
    kyverno("PolicyException", name, spec)
}

async fn check_against(policies: &[Value], object: Value) -> Result<Checked> {
    let folder = Scratch::new()?;
    let path = folder.write("policies.json", json_lines(policies))?;
    check(&[&[object]], &["--policies", &path.to_string_lossy()]).await
}

#[tokio::test]
async fn a_rule_that_cannot_fire_is_a_warning() -> Result<()> {
    let right = rule("apps", "v1", "deployments");
    let cases = [
        (right.clone(), false),
        (rule("batch", "v1", "jobs"), false),
        (rule("example.com", "v1", "widgets"), false),
        (rule("*", "*", "*"), false),
        (rule("apps", "v1", "deployment"), true),
        (rule("apps", "v1", "Deployment"), true),
        (rule("", "v1", "deployments"), true),
        (rule("apps/v1", "v1", "deployments"), true),
        (rule("core", "v1", "pods"), true),
        (rule("apps", "v2", "deployments"), true),
        (with(right, "scope", json!("Cluster")), true),
    ];
    for (rule, is_idle) in cases {
        for policy in [policy("p", "pods", "true"), kyverno_policy("p")] {
            let mut all = vec![with(
                policy,
                "spec.matchConstraints.resourceRules",
                json!([rule]),
            )];
            all.extend((all[0]["kind"] != "ValidatingPolicy").then(|| binding("b", "p", "Deny")));
            let said = warnings(&check_against(&all, deployment()).await?);
            assert_eq!(
                said.contains("it cannot fire on"),
                is_idle,
                "{rule}: {said}"
            );
        }
    }
    Ok(())
}

#[tokio::test]
async fn a_wrong_policy_or_exception_is_a_gap_that_says_what_is_right() -> Result<()> {
    let typed = |it: Value, version: &str| with(it, "apiVersion", json!(version));
    let levels = json!([{"kind": "PodSecurity", "name": "baseline"}]);
    let cases = [
        (
            typed(kyverno_policy("a"), "kyverno.io/v1"),
            "must be policies.kyverno.io/v1 ",
        ),
        (
            typed(kyverno_policy("a"), "policies.kyverno.io/v2"),
            "must be policies.kyverno.io/v1 ",
        ),
        (
            typed(policy("a", "pods", "true"), "admissionregistration.k8s.io"),
            "must be admissionregistration.k8s.io/v1 ",
        ),
        (
            typed(exception("a", json!({})), "flotilla.dev/v1alpha1"),
            "must be audit.flotilla.dev/v1alpha1 ",
        ),
        (
            typed(template("Flag", FLAG_BAD), "gatekeeper.sh/v1"),
            "must be templates.gatekeeper.sh/v1 ",
        ),
        (
            exception("a", json!({"policies": levels, "controls": ["hostPID"]})),
            "hostNamespaces, ",
        ),
        (
            with(
                binding("c", "p", "Deny"),
                "spec.validationActions",
                json!(["Deny", "Warn"]),
            ),
            "both Deny and Warn",
        ),
    ];
    for (document, expected) in cases {
        let all = [
            policy("p", "pods", "true"),
            binding("b", "p", "Deny"),
            document,
        ];
        let said = problems(&check_against(&all, deployment()).await?);
        assert!(
            matches!(&said[..], [only] if only.contains(expected)),
            "{said:?}"
        );
    }
    Ok(())
}

#[tokio::test]
async fn a_name_that_finds_nothing_is_a_warning() -> Result<()> {
    for (name, expected) in [("right", 0), ("wrong", 2)] {
        let kind = json!({"apiVersion": "v1", "kind": "ConfigMap"});
        let reference = json!({"name": name, "namespace": "a", "parameterNotFoundAction": "Allow"});
        let all = [
            with(policy("p", "pods", "true"), "spec.paramKind", kind),
            with(binding("b", "p", "Deny"), "spec.paramRef", reference),
            config_map("a", "right", json!({})),
            kyverno_policy("right"),
            policy_exception("e", name, "true"),
        ];
        let said = warnings(&check_against(&all, deployment()).await?);
        assert_eq!(
            said.matches(&format!("{name:?}")).count(),
            expected,
            "{said}"
        );
    }
    Ok(())
}

#[tokio::test]
async fn explain_names_the_policy_exception_that_applies() -> Result<()> {
    let folder = Scratch::new()?;
    let all = [
        kyverno_policy("p"),
        policy_exception("idle", "p", "false"),
        policy_exception("vendor", "p", "true"),
    ];
    let explain = audit_manager()?
        .args(["explain", "deployment/web", "-f", "-", "--policies"])
        .arg(folder.write("policies.json", json_lines(&all))?)
        .args(["-o", "json"]);
    let explained = Checked::of(explain.stdin(json_lines(&[deployment()])).output().await?)?;
    assert_eq!(
        explained.report["constraints"][0]["reason"],
        "default/vendor applies"
    );
    Ok(())
}

#[tokio::test]
async fn a_duplicate_affects_only_itself_and_a_stub_is_none() -> Result<()> {
    let stub = kyverno("ValidatingPolicy", "a", Value::Null);
    let other = with(kyverno_policy("b"), "spec.failurePolicy", json!("Fail"));
    let all = [
        stub.clone(),
        kyverno_policy("a"),
        stub,
        kyverno_policy("b"),
        other,
    ];
    let checked = check_against(&all, deployment()).await?;
    assert_eq!(checked.gaps(), ["DuplicatePolicy ValidatingPolicy/b"]);
    assert_eq!(
        checked.report["coverage"]["gaps"][0]["constraints"],
        json!([{"kind": "ValidatingPolicy", "name": "b"}])
    );
    Ok(())
}

#[tokio::test]
async fn a_workload_that_pod_security_cannot_judge_is_named() -> Result<()> {
    let changed = |path: &str, value: Value| with(deployment(), path, value);
    let containers = json!([{"name": "c", "securitycontext": {"privileged": true}}]);
    let rollout = with(
        changed("apiVersion", json!("argoproj.io/v1alpha1")),
        "kind",
        json!("Rollout"),
    );
    let cases = [
        (
            changed("apiVersion", json!("extensions/v1beta1")),
            "must be apps/v1 Deployment",
        ),
        (
            changed("apiVersion", json!("apps/v1beta2")),
            "must be apps/v1 Deployment",
        ),
        (
            changed("apiVersion", json!("apps.k8s.io/v1")),
            "add its CRD",
        ),
        (
            changed("kind", json!("deployment")),
            "must be apps/v1 Deployment",
        ),
        (
            changed("spec.template.spec.hostPid", json!(true)),
            "must be spelt hostPID",
        ),
        (
            changed("spec.template.spec.containers", containers),
            "must be spelt securityContext",
        ),
        (rollout, ""),
    ];
    for (object, expected) in cases {
        let unjudged = json!([{"kind": object["kind"], "name": "web"}]);
        let checked = check(&[&[object]], &BASELINE).await?;
        let (said, row) = (problems(&checked).concat(), &checked.report["readiness"][0]);
        assert!(
            said.contains(expected) && said.is_empty() == expected.is_empty(),
            "{said}"
        );
        assert_eq!(
            (&row["notJudged"], &row["complete"]),
            (&unjudged, &json!(false))
        );
    }
    Ok(())
}

#[tokio::test]
async fn what_is_left_of_a_pod_security_violation_is_not_new() -> Result<()> {
    let pod = |containers: Value| {
        [with(
            restricted_pod("shop", "p"),
            "spec.containers",
            containers,
        )]
    };
    let adding = |name: &str, added: &[&str]| json!({"name": name, "securityContext": {"capabilities": {"add": added}}});
    let with_ports = |ports: Value| json!({"name": "c", "ports": ports});
    let (both, port) = (["NET_ADMIN", "SYS_TIME"], json!({"hostPort": 80}));
    let before = json!([
        adding("a", &both),
        adding("b", &both[..1]),
        with_ports(json!([port]))
    ]);
    let folder = Scratch::new()?;
    let saved = check(&[&pod(before)], &BASELINE).await?.report.to_string();
    let saved = folder.write("base.json", saved)?;
    let saved = saved.to_string_lossy();
    let cases = [
        (adding("a", &both), "unchanged", 1),
        (adding("a", &both[1..]), "unchanged", 1),
        (
            with_ports(json!([{"containerPort": 1}, port])),
            "unchanged",
            1,
        ),
        (adding("b", &both), "new", 2),
        (adding("c", &both[..1]), "new", 2),
        (with_ports(json!([{"hostPort": 81}])), "new", 2),
    ];
    for (container, state, fixed) in cases {
        let flags = [BASELINE, ["--baseline", &*saved]].concat();
        let report = check(&[&pod(json!([container]))], &flags).await?.report;
        assert_eq!(report["violations"][0]["state"], state, "{container}");
        assert_eq!(
            list(&report["baseline"]["fixed"]).len(),
            fixed,
            "{container}"
        );
    }
    Ok(())
}
