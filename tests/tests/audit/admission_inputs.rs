//! What admission policies and Kyverno's may read, and who may supply it.

use anyhow::Result;
use serde_json::{Value, json};
use testbed::Scratch;

use crate::kyverno::{exception as policy_exception, validating};
use crate::support::*;
use crate::vap::{
    bound, config_map, for_kind, not_audited, policy, problems, secret, small_secrets,
};

async fn check_against(policies: &[Value], objects: &[Value]) -> Result<Checked> {
    let scratch = Scratch::new()?;
    let file = scratch.write("policies.json", json_lines(policies))?;
    check(&[objects], &[&format!("--policies={}", file.display())]).await
}

fn messages(items: &Value) -> Vec<&str> {
    Vec::from_iter(list(items).iter().map(|it| text(&it["message"])))
}

fn has_warning(checked: &Checked, part: &str) -> bool {
    let warnings = messages(&checked.report["coverage"]["warnings"]);
    warnings.iter().any(|it| it.contains(part))
}

fn with_message(policy: Value, expression: &str) -> Value {
    with(
        policy,
        "spec.validations",
        json!([{"expression": "false", "messageExpression": expression}]),
    )
}

fn namespaced(policy: Value) -> Value {
    let policy = with(policy, "kind", json!("NamespacedValidatingPolicy"));
    with(policy, "metadata.namespace", json!("shop"))
}

fn excusing(name: &str, expression: &str) -> Value {
    policy_exception(
        name,
        json!({"matchConditions": [{"name": "a", "expression": expression}]}),
    )
}

#[tokio::test]
async fn an_exception_that_needs_a_user_is_left_out_alone() -> Result<()> {
    let policies = [
        validating("pinned", "secrets", "false"),
        excusing("admins", "request.userInfo.username == 'a'"),
    ];
    let checked = check_against(&policies, &[secret("shop")]).await?;
    assert_eq!(checked.violations(), ["pinned: /Secret keys"]);
    assert!(
        has_warning(&checked, "kyverno/admins is left out"),
        "{}",
        checked.report
    );
    Ok(())
}

#[tokio::test]
async fn a_namespaced_policy_reads_no_secret_and_nothing_cluster_scoped() -> Result<()> {
    let policies = [
        validating(
            "gets",
            "configmaps",
            "has(resource.Get('v1', 'secrets', 'keys').data)",
        ),
        validating("labels", "secrets", "!has(object.metadata.labels.bad)"),
        validating(
            "nodes",
            "configmaps",
            "resource.List('v1', 'nodes').items != []",
        ),
        with_message(validating("quotes", "secrets", ""), "object.data.a"),
    ];
    let objects = [
        secret("shop"),
        bad("ConfigMap", "shop", "a"),
        bad("Node", "", "a"),
    ];
    let checked = check_against(&policies.map(namespaced), &objects).await?;
    let unaudited = not_audited(&checked);
    assert!(
        matches!(&unaudited[..], [gets, quotes] if gets.starts_with("gets: spec: it looks up Secrets") && quotes.starts_with("quotes: spec: it matches Secrets")),
        "{unaudited:?}"
    );
    assert_eq!(
        checked.violations(),
        ["labels: /Secret keys", "nodes: /ConfigMap a"]
    );
    assert!(
        messages(&checked.report["violations"])[1].ends_with("cannot read a cluster-scoped kind")
    );
    Ok(())
}

#[tokio::test]
async fn a_lookup_lets_no_audited_file_supply_a_parameter() -> Result<()> {
    let [policy, binding] = small_secrets("Deny");
    let binding = with(
        binding,
        "spec.paramRef.parameterNotFoundAction",
        json!("Deny"),
    );
    let looks = validating(
        "looks",
        "secrets",
        "resource.List('v1', 'configmaps', '').items != []",
    );
    let objects = [
        secret("shop"),
        config_map("shop", "limits", json!({"most": "9"})),
    ];
    let mut policies = vec![policy, binding, looks];
    let checked = check_against(&policies, &objects).await?;
    assert_eq!(checked.violations(), ["small: /Secret keys"]);

    // The denial is what the binding's author meant, so it is no error and can be excepted.
    policies.push(exception(
        "new",
        json!({"policies": [{"kind": "ValidatingAdmissionPolicy", "name": "small"}]}),
    ));
    assert_eq!(
        check_against(&policies, &objects).await?.excepted(),
        ["new: keys"]
    );
    Ok(())
}

#[tokio::test]
async fn a_policy_has_only_the_defaults_filled_that_it_reads() -> Result<()> {
    let prints = r#"package x
        violation[{"msg": concat(" ", {key | input.review.object.spec.containers[0][key]})}] { true }"#;
    let gatekeeper = [
        template("Keys", prints),
        constraint("Keys", "keys", &["/Pod"]),
    ];
    let pod = [with(
        bad("Pod", "shop", "web"),
        "spec.containers",
        json!([{"name": "a", "image": "a"}]),
    )];
    for (expression, expected) in [
        (
            "object.spec.restartPolicy == 'Always' && object.spec.containers.all(c, c.image == 'a')",
            "image name",
        ),
        (
            "object.spec.containers.all(c, c.imagePullPolicy == 'Always')",
            "image imagePullPolicy name",
        ),
    ] {
        let checked = check(
            &[
                &gatekeeper,
                &bound(policy("p", "pods", expression), "Deny"),
                &pod,
            ],
            &[],
        )
        .await?;
        assert_eq!(messages(&checked.report["violations"]), [expected]);
    }
    Ok(())
}

#[tokio::test]
async fn a_template_has_the_metadata_that_the_api_server_stores() -> Result<()> {
    let template = json!({"template": {"spec": {"containers": [{"name": "a", "image": "a"}]}}});
    let cron = json!({"jobTemplate": {"spec": template}});
    for (kind, spec, path) in [
        ("Job", &template, "template"),
        ("CronJob", &cron, "jobTemplate"),
        ("CronJob", &cron, "jobTemplate.spec.template"),
    ] {
        let test = format!("!has(object.spec.{path}.metadata.annotations)");
        let rule = json!({"apiGroups": ["batch"], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["jobs", "cronjobs"]});
        let policy = with(
            policy("p", "jobs", &test),
            "spec.matchConstraints.resourceRules",
            json!([rule]),
        );
        let object = json!({"apiVersion": "batch/v1", "kind": kind, "metadata": {"name": "a", "namespace": "shop"}, "spec": spec});
        let checked = check_against(&bound(policy, "Deny"), &[object]).await?;
        assert_eq!(checked.report["violations"], json!([]), "{path}");
        assert!(!has_warning(&checked, "nothing was evaluated"));
    }
    Ok(())
}

#[tokio::test]
async fn other_objects_have_their_defaults_and_plurals_and_show_no_secret() -> Result<()> {
    let [policy, binding] = small_secrets("Deny");
    let policy = with(policy, "spec.paramKind.kind", json!("Secret"));
    let crd = json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": "indices.example.com"},
        "spec": {"group": "example.com", "scope": "Namespaced", "names": {"kind": "Index", "plural": "indices"}},
    });
    let says = |name, expression| with_message(validating(name, "secrets", ""), expression);
    let policies = [
        with_message(policy, "params.type + ' ' + params.data.most"),
        binding,
        with(
            bad("Secret", "shop", "limits"),
            "stringData.most",
            json!("hunter2"),
        ),
        crd,
        with(
            bad("Index", "shop", "books"),
            "apiVersion",
            json!("example.com/v1"),
        ),
        says(
            "a",
            "resource.List('example.com/v1', 'indices', '').items[0].metadata.name",
        ),
        says(
            "b",
            "'is ' + string(base64.decode(resource.Get('v1', 'secrets', 'shop', 'limits').data.most))",
        ),
    ];
    let checked = check_against(&policies, &[secret("shop")]).await?;
    assert_eq!(
        messages(&checked.report["violations"]),
        ["Opaque <hidden>", "books", "is <hidden>"]
    );
    Ok(())
}

#[tokio::test]
async fn a_blank_clause_in_a_file_makes_an_exception_invalid() -> Result<()> {
    let blank = exception("blank", json!({"match": {"namespaces": null}}));
    let policies = [
        template("Flag", FLAG_BAD),
        constraint("Flag", "flag", &["/Secret"]),
        blank,
    ];
    let checked = check_against(&policies, &[secret("shop")]).await?;
    assert_eq!(checked.violations(), ["flag: /Secret keys"]);
    assert_eq!(checked.gaps(), ["ExceptionInvalid AuditException/blank"]);
    Ok(())
}

#[tokio::test]
async fn a_cluster_is_judged_as_admission_would_judge_it() -> Result<()> {
    let cluster = Cluster::start().await?;
    cluster
        .api
        .apply_all(&[namespace("shop"), secret("shop")])
        .await?;
    versions_and_verbs(&cluster).await?;
    only_trusted_exceptions_count(&cluster).await
}

async fn checked(cluster: &Cluster, files: &[Value], flags: &[&str]) -> Result<Checked> {
    let launch = check_cluster(cluster.api.kubeconfig(), files)?;
    Checked::of(launch.args(flags).output().await?)
}

async fn versions_and_verbs(cluster: &Cluster) -> Result<()> {
    let scaler = json!({
        "apiVersion": "autoscaling/v1", "kind": "HorizontalPodAutoscaler", "metadata": {"name": "hot", "namespace": "shop"},
        "spec": {"scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "a"}, "maxReplicas": 2},
    });
    cluster.api.apply(&scaler).await?;
    let of_version = |version| {
        bound(
            for_kind(policy(version, "", "false"), "autoscaling", version, "*"),
            "Deny",
        )
    };
    let on_all = bound(
        policy("all", "*", "object.kind != 'ComponentStatus'"),
        "Deny",
    );
    assert_eq!(checked(cluster, &on_all, &[]).await?.violations(), [""; 0]);

    let policies = ["v1", "v2"].map(of_version).concat();
    let both = checked(cluster, &policies, &[]).await?;
    assert_eq!(both.violations().len(), 2);
    let one = checked(cluster, &of_version("v2"), &[]).await?;
    let [both, one] = [&both, &one].map(|it| &it.report["coverage"]["objects"]);
    assert!(both == one && !one.is_null(), "{both} {one}");

    let explain =
        audit_manager()?.args(["explain", "--cluster", "-o=json", "-f=-", "hpa/shop/hot"]);
    let explain = explain
        .env("KUBECONFIG", cluster.api.kubeconfig())
        .stdin(json_lines(&policies));
    let explained = Checked::of(explain.output().await?)?.report;
    let results = Vec::from_iter(
        list(&explained["constraints"])
            .iter()
            .map(|it| text(&it["result"])),
    );
    assert_eq!(results, ["violated", "violated"]);
    Ok(())
}

async fn only_trusted_exceptions_count(cluster: &Cluster) -> Result<()> {
    let (api, group) = (&cluster.api, "policies.kyverno.io");
    let unserved = excusing(
        "unserved",
        "resource.List('example.com/v1', 'things', '').items == []",
    );
    api.apply_all(&[
        open_crd(group, "ValidatingPolicy", "validatingpolicies", "Cluster"),
        open_crd(group, "PolicyException", "policyexceptions", "Namespaced"),
        namespace("kyverno"),
        validating("pinned", "secrets", "false"),
        with(
            excusing("tenant", "true"),
            "metadata.namespace",
            json!("shop"),
        ),
        unserved,
    ])
    .await?;
    let (flagged, trusted) = (
        ["pinned: /Secret keys"],
        "--kyverno-exception-namespace=kyverno",
    );
    let by_default = checked(cluster, &[], &[]).await?;
    assert_eq!(by_default.violations(), flagged);
    assert!(has_warning(&by_default, "ignores 2 PolicyExceptions"));
    let from_all = checked(cluster, &[], &["--kyverno-exception-namespace=*"]).await?;
    assert_eq!(from_all.violations(), [""; 0]);

    let spec = json!({"policies": [{"kind": "ValidatingPolicy", "name": "*"}]});
    let in_files = [excusing("own", "true"), exception("own", spec.clone())];
    let proposed = checked(cluster, &in_files, &[trusted]).await?;
    assert_eq!(
        (proposed.violations(), problems(&proposed)),
        (vec![flagged[0].to_owned()], vec![])
    );
    for part in [
        "kyverno/unserved is left out",
        "AuditException/own",
        "PolicyException/own",
    ] {
        assert!(has_warning(&proposed, part), "{part}: {}", proposed.report);
    }

    api.apply_path(
        testbed::workspace_root().join("deploy/chart/files/audit-manager/exceptions.yaml"),
    )
    .await?;
    api.apply(&exception(
        "blank",
        with(spec, "match.namespaces", Value::Null),
    ))
    .await?;
    assert_eq!(
        checked(cluster, &[], &[]).await?.gaps(),
        ["ExceptionInvalid AuditException/blank"]
    );
    Ok(())
}
