//! ValidatingAdmissionPolicies: in files, in a cluster, and in the running controller.

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use testbed::eventually;

use crate::support::*;

const API_VERSION: &str = "admissionregistration.k8s.io/v1";
const SMALL: &str = "size(object.data) <= int(params.data.most)";

pub fn rule(group: &str, version: &str, resource: &str) -> Value {
    json!({"apiGroups": [group], "apiVersions": [version], "operations": ["CREATE"], "resources": [resource]})
}

/// A policy with one validation, on a resource of the core group.
pub fn policy(name: &str, resource: &str, expression: &str) -> Value {
    json!({
        "apiVersion": API_VERSION, "kind": "ValidatingAdmissionPolicy", "metadata": {"name": name},
        "spec": {
            "matchConstraints": {"resourceRules": [rule("", "v1", resource)]},
            "validations": [{"expression": expression}],
        },
    })
}

pub fn binding(name: &str, policy: &str, action: &str) -> Value {
    json!({
        "apiVersion": API_VERSION, "kind": "ValidatingAdmissionPolicyBinding", "metadata": {"name": name},
        "spec": {"policyName": policy, "validationActions": [action]},
    })
}

pub fn config_map(namespace: &str, name: &str, data: Value) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name, "namespace": namespace}, "data": data})
}

/// `policy: reason` for each that is not audited.
pub fn not_audited(checked: &Checked) -> Vec<String> {
    let describe = |it: &Value| {
        format!(
            "{}: {}",
            text(&it["constraint"]["name"]),
            text(&it["reason"])
        )
    };
    list(&checked.report["coverage"]["notAudited"])
        .iter()
        .map(describe)
        .collect()
}

/// `subject: message` for each gap.
pub fn problems(checked: &Checked) -> Vec<String> {
    let describe = |it: &Value| format!("{}: {}", text(&it["subject"]), text(&it["message"]));
    list(&checked.report["coverage"]["gaps"])
        .iter()
        .map(describe)
        .collect()
}

pub fn bound(policy: Value, action: &str) -> [Value; 2] {
    let name = text(&policy["metadata"]["name"]);
    let binding = binding(name, name, action);
    [policy, binding]
}

pub fn for_kind(policy: Value, group: &str, version: &str, resource: &str) -> Value {
    with(
        policy,
        "spec.matchConstraints.resourceRules",
        json!([rule(group, version, resource)]),
    )
}

/// A Secret may have as many keys as the ConfigMap `limits` of its namespace says.
pub fn small_secrets(action: &str) -> [Value; 2] {
    let [policy, binding] = bound(policy("small", "secrets", SMALL), action);
    [
        with(
            policy,
            "spec.paramKind",
            json!({"apiVersion": "v1", "kind": "ConfigMap"}),
        ),
        with(
            binding,
            "spec.paramRef",
            json!({"name": "limits", "parameterNotFoundAction": "Allow"}),
        ),
    ]
}

pub fn secret(namespace: &str) -> Value {
    with(
        bad("Secret", namespace, "keys"),
        "data",
        json!({"a": "eA==", "b": "eA=="}),
    )
}

#[tokio::test]
async fn a_bad_policy_or_parameter_is_a_gap_and_the_rest_goes_on() -> Result<()> {
    let good = bound(policy("good", "secrets", "false"), "Warn");
    let (policy, binding) = (0, 1);
    let cases = [
        (
            policy,
            "spec.validations",
            json!([{"expression": "1 +"}]),
            "ValidatingAdmissionPolicy/small: spec.validations[0].expression, line 1: ",
        ),
        (
            policy,
            "spec.validations",
            json!([{"expression": "true", "messageExpression": "1"}]),
            "small: spec.validations[0].messageExpression, line 1: must evaluate to string",
        ),
        (
            policy,
            "spec.validations",
            json!([{"expresion": "true"}]),
            "small: spec.validations[0].expresion: unknown field",
        ),
        (
            policy,
            "spec.validations",
            json!([]),
            "small: spec.validations: ",
        ),
        (
            policy,
            "spec.paramKind",
            Value::Null,
            "undeclared reference to 'params'",
        ),
        (
            policy,
            "spec.failurePolicy",
            json!("Maybe"),
            "small: spec.failurePolicy: ",
        ),
        (
            policy,
            "spec.matchConstraints",
            json!({}),
            "small: spec.matchConstraints.resourceRules: ",
        ),
        (
            policy,
            "spec.matchConstraints.objectSelector",
            json!({"app": "a"}),
            "small: spec.matchConstraints.objectSelector.app: ",
        ),
        (policy, "spec", json!(7), "small: spec: "),
        (
            binding,
            "spec.validationActions",
            json!(["Block"]),
            "ValidatingAdmissionPolicyBinding/small: spec.validationActions: ",
        ),
        (
            binding,
            "spec.policyName",
            json!("other"),
            "Binding/small: spec.policyName: ",
        ),
        (
            binding,
            "spec.paramRef.selector",
            json!({}),
            "Binding/small: spec.paramRef: ",
        ),
        (
            binding,
            "spec.paramRef",
            json!({"name": "a"}),
            "missing field `parameterNotFoundAction`",
        ),
        (
            binding,
            "spec.paramRef",
            Value::Null,
            "its binding has no spec.paramRef",
        ),
        (
            2,
            "data.most",
            json!("many"),
            "its parameter ConfigMap shop/limits: data.most: ",
        ),
        (
            2,
            "data",
            json!({}),
            "its parameter ConfigMap shop/limits: data.most: no such key: most",
        ),
    ];
    for (place, path, value, expected) in cases {
        let mut documents = small_secrets("Warn").to_vec();
        documents.extend([
            config_map("shop", "limits", json!({"most": "2"})),
            secret("shop"),
        ]);
        documents[place] = with(documents[place].take(), path, value);
        let checked = check(&[&documents, &good], &[]).await?;
        let problems = problems(&checked);
        assert!(
            matches!(&problems[..], [only] if only.contains(expected)),
            "{expected}: {problems:?}"
        );
        assert_eq!(checked.code, Some(2), "{expected}");
        assert!(
            checked.violations().contains(&"good: /Secret keys".into()),
            "{expected}"
        );
    }
    Ok(())
}

#[tokio::test]
async fn what_needs_a_request_is_not_audited_and_what_is_generated_counts_once() -> Result<()> {
    let updates = with(rule("", "v1", "secrets"), "operations", json!(["UPDATE"]));
    let owned = |owner: &str, name: &str| {
        let owners = json!([{"apiVersion": "constraints.gatekeeper.sh/v1beta1", "kind": "Flag", "name": owner}]);
        let [policy, binding] = bound(policy(name, "secrets", "false"), "Warn");
        [policy, with(binding, "metadata.ownerReferences", owners)]
    };
    let flag = with(
        constraint("Flag", "flag", &["/Secret"]),
        "spec.enforcementAction",
        json!("warn"),
    );
    let documents: [&[Value]; 7] = [
        &bound(
            policy(
                "asks",
                "secrets",
                "authorizer.path('/').check('get').allowed()",
            ),
            "Deny",
        ),
        &bound(
            policy("user", "secrets", "request.userInfo.username == 'a'"),
            "Deny",
        ),
        &bound(
            with(
                policy("update", "", "false"),
                "spec.matchConstraints.resourceRules",
                json!([updates]),
            ),
            "Deny",
        ),
        &[policy("unbound", "secrets", "false"), secret("shop")],
        &[template("Flag", FLAG_BAD), flag],
        &owned("flag", "generated"),
        &owned("gone", "orphan"),
    ];
    let checked = check(&documents, &[]).await?;
    assert_eq!(
        checked.violations(),
        ["flag: /Secret keys", "orphan: /Secret keys"]
    );
    assert_eq!(
        not_audited(&checked),
        [
            "asks: spec.validations[0].expression, line 1: it asks the authorizer about the user, and an audit has none",
            "update: spec.matchConstraints.resourceRules: no rule matches the creation of an object, which is what an audit judges",
            "user: spec.validations[0].expression: it reads request.userInfo, and an audit has no user",
        ]
    );
    assert_eq!(checked.code, Some(0));
    assert_eq!(
        checked.report["coverage"]["warnings"][0]["constraint"]["name"],
        "unbound"
    );

    let narrowed = check(&documents, &["--policy-kinds=ValidatingAdmissionPolicy"]).await?;
    assert_eq!(
        narrowed.violations(),
        ["generated: /Secret keys", "orphan: /Secret keys"]
    );
    Ok(())
}

#[tokio::test]
async fn files_are_matched_as_far_as_they_tell_plurals_and_versions() -> Result<()> {
    let crd = json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": "indices.example.com"},
        "spec": {"group": "example.com", "scope": "Namespaced", "names": {"kind": "Index", "plural": "indices"}},
    });
    let cases = [
        ("Proxy", "v1", "proxies", "Exact", false, (1, None)),
        ("Gateway", "v1", "gateways", "Exact", false, (1, None)),
        ("Gateway", "v1", "gatewayclasses", "Exact", false, (0, None)),
        ("Index", "v1", "indices", "Exact", true, (1, None)),
        ("Index", "v1", "indexes", "Exact", true, (0, None)),
        (
            "Index",
            "v1",
            "indices",
            "Exact",
            false,
            (0, Some("add its CRD")),
        ),
        ("Proxy", "v2", "proxies", "Exact", false, (0, None)),
        (
            "Proxy",
            "v2",
            "proxies",
            "Equivalent",
            false,
            (0, Some("only an API server can convert")),
        ),
    ];
    for (kind, version, plural, match_policy, has_crd, (violations, gap)) in cases {
        let policy = for_kind(policy("no", "", "false"), "example.com", version, plural);
        let mut documents = bound(
            with(
                policy,
                "spec.matchConstraints.matchPolicy",
                json!(match_policy),
            ),
            "Deny",
        )
        .to_vec();
        documents.push(with(
            bad(kind, "shop", "one"),
            "apiVersion",
            json!("example.com/v1"),
        ));
        documents.extend(has_crd.then(|| crd.clone()));
        let checked = check(&[&documents], &[]).await?;
        let (case, problems) = (
            format!("{kind} {version} {plural} {match_policy}"),
            problems(&checked),
        );
        assert_eq!(
            (checked.violations().len(), problems.len()),
            (violations, gap.iter().len()),
            "{case}: {problems:?}"
        );
        assert!(
            gap.is_none_or(|gap| problems[0].contains(gap)),
            "{case}: {problems:?}"
        );
    }
    Ok(())
}

#[tokio::test]
async fn a_changed_parameter_is_applied_to_the_objects_that_use_it() -> Result<()> {
    let cluster = Cluster::start().await?;
    let api = &cluster.api;
    let limits = |namespace, most: &str| config_map(namespace, "limits", json!({"most": most}));
    for name in ["east", "west"] {
        api.apply_all(&[namespace(name), limits(name, "5"), secret(name)])
            .await?;
    }
    api.apply_all(&small_secrets("Audit")).await?;
    // What Gatekeeper does not sync is still a parameter.
    api.apply(&config(
        json!({"match": [{"excludedNamespaces": ["east"], "processes": ["sync"]}]}),
    ))
    .await?;
    // The API server prefers v2, which has this field in another form.
    let scaler = json!({
        "apiVersion": "autoscaling/v1", "kind": "HorizontalPodAutoscaler", "metadata": {"name": "hot", "namespace": "default"},
        "spec": {"scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "a"}, "maxReplicas": 2, "targetCPUUtilizationPercentage": 99},
    });
    let cool = policy(
        "cool",
        "",
        "object.spec.?targetCPUUtilizationPercentage.orValue(0) < 90",
    );
    api.apply(&scaler).await?;
    api.apply_all(&bound(
        for_kind(cool, "autoscaling", "v1", "horizontalpodautoscalers"),
        "Audit",
    ))
    .await?;

    let controller = cluster.controller("a", &[]).await?;
    let flags = async |expected: &[&str]| {
        eventually("the audit is as expected", async || {
            let lines = controller.last_audit().unwrap_or_default();
            let mut found = Vec::from_iter(lines.iter().map(|it| text(&it["resource_namespace"])));
            found.sort_unstable();
            ensure!(found == expected, "it has {found:?}");
            Ok(())
        })
        .await
    };
    let changes = async || {
        let (_, page) = testbed::http_get(controller.port, "/metrics").await?;
        let is_own = |line: &&str| {
            line.starts_with("flotilla_audit_constraint_evaluations_total")
                && line.contains("small")
        };
        let counts = page
            .lines()
            .filter(is_own)
            .filter_map(|line| line.rsplit(' ').next()?.parse::<u64>().ok());
        anyhow::Ok((counts.sum::<u64>(), controller.lists().len()))
    };
    flags(&["default"]).await?;
    controller.next_audit().await?;
    let (evaluations, lists) = changes().await?;

    api.apply(&config_map("west", "other", json!({"most": "0"})))
        .await?;
    api.apply(&with(limits("west", "5"), "data.unread", json!("x")))
        .await?;
    api.apply(&limits("east", "1")).await?;
    flags(&["default", "east"]).await?;
    controller.next_audit().await?;
    assert_eq!(changes().await?, (evaluations + 1, lists));

    api.delete("/api/v1/namespaces/east/configmaps/limits")
        .await?;
    flags(&["default"]).await?;
    api.apply_all(&[limits("east", "0"), limits("west", "1")])
        .await?;
    flags(&["default", "east", "west"]).await?;

    // A parameter in a file is tried out in place of the cluster's.
    let tried = Checked::of(
        check_cluster(api.kubeconfig(), &[limits("west", "2")])?
            .output()
            .await?,
    )?;
    assert_eq!(
        tried.violations(),
        [
            "cool: autoscaling/HorizontalPodAutoscaler hot",
            "small: /Secret keys"
        ]
    );

    let [policy, binding] = small_secrets("Audit");
    let unserved = with(
        policy,
        "spec.paramKind",
        json!({"apiVersion": "example.com/v1", "kind": "Limits"}),
    );
    let broken = Checked::of(
        check_cluster(api.kubeconfig(), &[unserved, binding])?
            .output()
            .await?,
    )?;
    assert_eq!(broken.violations().len(), 1);
    assert_eq!(
        problems(&broken),
        [
            "ValidatingAdmissionPolicy/small@small: the cluster does not serve example.com/v1 Limits, its spec.paramKind"
        ]
    );
    Ok(())
}
