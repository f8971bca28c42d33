//! Kyverno's ValidatingPolicies, and its Tests.

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use testbed::{Scratch, eventually};

use crate::support::*;
use crate::vap::{binding, config_map, not_audited, policy, problems};

const API_VERSION: &str = "policies.kyverno.io/v1";
const PINNED: &str = "object.spec.containers.all(c, image(c.image).tag() != 'latest' || c.image in exceptions.allowedImages)";

pub fn validating(name: &str, resource: &str, expression: &str) -> Value {
    let policy = with(
        policy(name, resource, expression),
        "apiVersion",
        json!(API_VERSION),
    );
    with(policy, "kind", json!("ValidatingPolicy"))
}

pub fn exception(name: &str, mut spec: Value) -> Value {
    spec["policyRefs"] = json!([{"kind": "ValidatingPolicy", "name": "pinned"}]);
    json!({"apiVersion": API_VERSION, "kind": "PolicyException", "metadata": {"name": name, "namespace": "kyverno"}, "spec": spec})
}

fn workloads() -> [Value; 4] {
    let spec = json!({"containers": [{"name": "a", "image": "web"}]});
    let of = |api_version: &str, kind, path| {
        with(
            with(bad(kind, "shop", "web"), "apiVersion", json!(api_version)),
            path,
            spec.clone(),
        )
    };
    [
        of("v1", "Pod", "spec"),
        of("apps/v1", "Deployment", "spec.template.spec"),
        of("batch/v1", "CronJob", "spec.jobTemplate.spec.template.spec"),
        of("v1", "ReplicationController", "spec.template.spec"),
    ]
}

/// `check` on the workloads, with these documents in `--policies`. Only the rules that Kyverno
/// generates judge the templates.
async fn check_workloads(policies: &[Value], flags: &[&str]) -> Result<Checked> {
    let scratch = Scratch::new()?;
    let file = scratch.write("policies.json", json_lines(policies))?;
    let given = format!("--policies={}", file.display());
    check(
        &[&workloads()],
        &[&[&*given, "--pod-templates=false"], flags].concat(),
    )
    .await
}

fn kinds(checked: &Checked) -> String {
    let mut kinds = Vec::from_iter(
        list(&checked.report["violations"])
            .iter()
            .map(|it| text(&it["object"]["kind"])),
    );
    kinds.sort_unstable();
    kinds.join(" ")
}

#[tokio::test]
async fn a_policy_for_pods_covers_workloads_unless_an_exception_applies() -> Result<()> {
    let pinned = validating("pinned", "pods", PINNED);
    let changed = |path, value| vec![with(pinned.clone(), path, value)];
    let excepted = |spec| vec![pinned.clone(), exception("web", spec)];
    let namespaced = |namespace: &str| {
        let policy = with(pinned.clone(), "kind", json!("NamespacedValidatingPolicy"));
        vec![with(policy, "metadata.namespace", json!(namespace))]
    };
    let owner = json!([{"apiVersion": API_VERSION, "kind": "ValidatingPolicy", "name": "pinned"}]);
    let generated = with(
        binding("vpol-pinned", "vpol-pinned", "Deny"),
        "metadata.ownerReferences",
        owner,
    );
    let all = "CronJob Deployment Pod";
    let cases = [
        (vec![pinned.clone()], all),
        (
            vec![
                pinned.clone(),
                policy("vpol-pinned", "pods", "false"),
                generated,
            ],
            all,
        ),
        (
            changed(
                "spec.autogen.podControllers.controllers",
                json!(["cronjobs"]),
            ),
            "CronJob Pod",
        ),
        (
            changed("spec.autogen.podControllers.controllers", json!([])),
            "Pod",
        ),
        (
            changed(
                "spec.matchConstraints.objectSelector.matchLabels.bad",
                json!("yes"),
            ),
            "Pod",
        ),
        (
            changed(
                "spec.matchConditions",
                json!([{"name": "a", "expression": "object.metadata.namespace == 'shop'"}]),
            ),
            all,
        ),
        (namespaced("shop"), all),
        (namespaced("other"), ""),
        (
            excepted(
                json!({"matchConditions": [{"name": "a", "expression": "object.kind == 'Pod'"}]}),
            ),
            "CronJob Deployment",
        ),
        (excepted(json!({"images": ["web"]})), ""),
        (excepted(json!({"images": ["other"]})), all),
        (excepted(json!({"expiresAt": "2999-01-01T00:00:00Z"})), ""),
        (excepted(json!({"expiresAt": "2001-01-01T00:00:00Z"})), all),
    ];
    for (policies, expected) in cases {
        let checked = check_workloads(&policies, &[]).await?;
        assert_eq!(
            (&*kinds(&checked), problems(&checked)),
            (expected, vec![]),
            "{}",
            json_lines(&policies)
        );
    }

    let elsewhere = check_workloads(
        &excepted(json!({})),
        &["--kyverno-exception-namespace=security"],
    )
    .await?;
    assert_eq!(kinds(&elsewhere), all);
    // The files that are audited cannot excuse themselves.
    assert_eq!(
        kinds(
            &check(
                &[&workloads(), &excepted(json!({}))],
                &["--pod-templates=false"]
            )
            .await?
        ),
        all
    );

    let broken = check_workloads(&excepted(json!({"expiresAt": "soon"})), &[]).await?;
    assert_eq!(kinds(&broken), all);
    assert!(problems(&broken)[0].starts_with("PolicyException/web: spec.expiresAt: "));
    Ok(())
}

#[tokio::test]
async fn only_the_first_failure_counts_and_what_cannot_run_is_named() -> Result<()> {
    let validations = json!([
        {"expression": "true"},
        {"expression": "false", "message": "unused", "messageExpression": "object.nothing"},
        {"expression": "false"},
    ]);
    let documents = [
        with(
            validating("first", "secrets", ""),
            "spec.validations",
            validations,
        ),
        validating("plain", "secrets", "false"),
        validating("calls", "secrets", "http.Get('https://example.com').ok"),
        validating("lacks", "secrets", "x509.decode('a').IsCA"),
        with(
            validating("off", "secrets", "false"),
            "spec.evaluation.background.enabled",
            json!(false),
        ),
        validating("wrong", "secrets", "nope()"),
        bad("Secret", "shop", "keys"),
    ];
    let checked = check(&[&documents], &[]).await?;
    let messages = Vec::from_iter(
        list(&checked.report["violations"])
            .iter()
            .map(|it| text(&it["message"])),
    );
    assert_eq!(
        messages,
        [
            "failed to evaluate message expression: no such key: nothing",
            "CEL expression validation failed at index 0"
        ]
    );
    assert_eq!(
        not_audited(&checked),
        [
            "calls: spec.validations[0].expression, line 1: it calls http.Get, which leaves the process",
            "lacks: spec.validations[0].expression, line 1: it calls x509.decode, which Flotilla lacks",
            "off: spec.evaluation.background.enabled: it is false",
        ]
    );
    assert_eq!(checked.gaps(), ["PolicyInvalid ValidatingPolicy/wrong"]);
    Ok(())
}

#[tokio::test]
async fn kyvernos_functions_give_its_values() -> Result<()> {
    let digest = format!("sha256:{}", "a".repeat(64));
    let truths = [
        "image('nginx').registry() + '/' + image('nginx').repository() == 'index.docker.io/library/nginx'",
        "image('localhost:5000/a/b:1').registry() == 'localhost:5000' && image('a.io/b/c:1').identifier() == '1'",
        &format!("image('ab:1@{digest}').containsDigest() && image('ab:1@{digest}').tag() == ''"),
        "isImage('nginx:1') && !isImage('Nginx') && !isImage('nginx@sha256:1')",
        "parseServiceAccount('system:serviceaccount:a:b').Name == 'b' && parseServiceAccount('c').Namespace == ''",
        "md5('a') == '0cc175b9c0f1b6a831c399e269772661' && hash.sha1('a').startsWith('86f7e437') && sha256('a').startsWith('ca978112')",
        "string(base64.decode('aGk')) == 'hi' && base64.encode(b'hi') == 'aGk='",
        "json.unmarshal('{\"a\": [1, null]}').a[0] == 1.0 && json.marshal({'a': [2]}) == '{\"a\":[2]}'",
        "math.greatest(1, 2.5) == 2.5 && math.least([3, 2]) == 2 && math.round(1.25, 1) == 1.3 && math.abs(-2) == 2",
        "cel.bind(name, object.metadata.name, name + name) == 'keyskeys'",
        "[1].orValue([]) == [1] && time.now() > timestamp('2020-01-01T00:00:00Z')",
        "resource.List('v1', 'configmaps', '').items.map(it, it.metadata.name) == ['b', 'a']",
        "resource.List('v1', 'configmaps', 'shop', {'bad': 'no'}).items == []",
        "resource.Get('v1', 'configmaps', 'shop', 'a').metadata.labels.bad == 'yes'",
    ];
    // Each is negated, so that a policy which never ran cannot look right.
    let denied =
        |(index, truth)| validating(&format!("t{index:02}"), "secrets", &format!("!({truth})"));
    let policies = Vec::from_iter(truths.iter().enumerate().map(denied));
    let objects = [
        bad("Secret", "shop", "keys"),
        bad("ConfigMap", "shop", "a"),
        bad("ConfigMap", "other", "b"),
    ];
    let checked = check(&[&policies, &objects], &[]).await?;
    let held = list(&checked.report["violations"])
        .iter()
        .filter(|it| it["policyError"] != true);
    let held = Vec::from_iter(held.map(|it| &it["constraint"]["name"]));
    assert_eq!(
        held,
        Vec::from_iter(policies.iter().map(|it| &it["metadata"]["name"])),
        "{:#}",
        checked.report
    );
    Ok(())
}

#[tokio::test]
async fn a_result_follows_the_objects_that_were_looked_up() -> Result<()> {
    let cluster = Cluster::start().await?;
    let api = &cluster.api;
    let crd = open_crd(
        "policies.kyverno.io",
        "ValidatingPolicy",
        "validatingpolicies",
        "Cluster",
    );
    let documented = "resource.List('v1', 'configmaps', object.metadata.namespace).items.exists(it, it.data.about == object.metadata.name)";
    let policy = validating("documented", "secrets", documented);
    api.apply_all(&[
        crd,
        namespace("shop"),
        bad("Secret", "shop", "keys"),
        policy,
    ])
    .await?;
    // Rego must not come to see a kind that is only looked up.
    let peeks =
        "package x\nviolation[{\"msg\": \"seen\"}] { data.inventory.namespace[_].v1.ConfigMap[_] }";
    let gatekeeper = [
        template("Peek", peeks),
        constraint("Peek", "peek", &["/Secret"]),
    ];
    let controller = cluster.controller("a", &[]).await?;
    let finds = async |expected: usize| {
        eventually("the audit is as expected", async || {
            let found = controller.last_audit().map(|lines| lines.len());
            ensure!(found == Some(expected), "it has {found:?}");
            Ok(())
        })
        .await
    };
    finds(1).await?;
    api.apply(&config_map("shop", "note", json!({"about": "keys"})))
        .await?;
    finds(0).await?;
    let checked = Checked::of(
        check_cluster(api.kubeconfig(), &gatekeeper)?
            .output()
            .await?,
    )?;
    assert_eq!((checked.violations(), checked.code), (vec![], Some(0)));
    api.apply(&config_map("shop", "note", json!({"about": "others"})))
        .await?;
    finds(1).await
}

#[tokio::test]
async fn verify_runs_a_test_with_its_user_and_its_context() -> Result<()> {
    let allowed = "request.userInfo.username == resource.Get('v1', 'configmaps', 'shop', 'owners').data[object.metadata.name] \
                   && namespaceObject.metadata.labels.env == 'prod' && request.operation == 'UPDATE'";
    let mut policy = with(
        validating("pinned", "secrets", allowed),
        "spec.evaluation.background.enabled",
        json!(false),
    );
    policy["spec"]["matchConstraints"]["resourceRules"][0]["operations"] = json!(["UPDATE"]);
    let named = |name: &str| json!([{"name": "a", "expression": format!("object.metadata.name == '{name}'")}]);
    let scratch = Scratch::new()?;
    let files = [
        ("policy", vec![policy]),
        (
            "exceptions",
            vec![
                exception("a", json!({"matchConditions": named("skipped")})),
                exception(
                    "b",
                    json!({"matchConditions": named("excused"), "reportResult": "pass"}),
                ),
            ],
        ),
        (
            "resources",
            ["own", "foreign", "unknown", "skipped", "excused"]
                .map(|name| bad("Secret", "shop", name))
                .into(),
        ),
        ("user", vec![json!({"userInfo": {"username": "owner"}})]),
        (
            "context",
            vec![
                json!({"spec": {"resources": [config_map("shop", "owners", json!({"own": "owner", "foreign": "other"}))]}}),
            ],
        ),
        (
            "values",
            vec![json!({
                "globalValues": {"request.operation": "UPDATE"},
                "namespaceSelector": [{"name": "shop", "labels": {"env": "prod"}}],
            })],
        ),
    ];
    for (name, documents) in files {
        scratch.write(format!("{name}.json"), json_lines(&documents))?;
    }
    let results = [
        ("own", "pass"),
        ("shop/foreign", "fail"),
        ("unknown", "error"),
        ("skipped", "skip"),
        ("excused", "pass"),
        ("foreign", "pass"),
        ("missing", "pass"),
    ];
    let test = json!({
        "apiVersion": "cli.kyverno.io/v1alpha1", "kind": "Test", "policies": ["policy.json"], "resources": ["resources.json"],
        "exceptions": ["exceptions.json"], "userinfo": "user.json", "context": "context.json", "variables": "values.json",
        "results": results.map(|(name, result)| json!({"policy": "pinned", "resources": [name], "result": result})),
    });
    scratch.write("kyverno-test.yaml", test.to_string())?;
    let output = audit_manager()?
        .arg("verify")
        .arg(scratch.path())
        .output()
        .await?;
    for expected in [
        "--- FAIL: pinned/Secret shop/foreign\n    wanted pass, got fail: ",
        "--- FAIL: pinned/missing\n",
        "\n5 passed, 2 failed\n",
    ] {
        assert!(
            output.stdout.contains(expected),
            "{expected} is not in {output:?}"
        );
    }
    assert_eq!(output.status.code(), Some(1));
    Ok(())
}
