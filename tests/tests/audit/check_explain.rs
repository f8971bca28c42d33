//! `explain`.

use anyhow::Result;
use serde_json::{Value, json};
use testbed::{ControlPlane, Output, Proxy};

use crate::support::*;

const ON_UPDATE: &str = r#"package update
violation[{"msg": "changed"}] { input.review.operation == "UPDATE" }"#;

async fn explain(documents: &[Value], words: &str) -> Result<Output> {
    let launch = audit_manager()?
        .args(["explain", "-f", "-"])
        .args(words.split(' '));
    launch.stdin(json_lines(documents)).output().await
}

/// `name result` for each constraint, and the field that excluded it.
fn outcomes(account: &Value) -> Vec<String> {
    let describe = |outcome: &Value| {
        let words = [
            &outcome["constraint"]["name"],
            &outcome["result"],
            &outcome["field"],
        ];
        words.map(text).join(" ").trim_end().to_owned()
    };
    list(&account["constraints"]).iter().map(describe).collect()
}

fn matching(name: &str, criteria: Value) -> Value {
    with(constraint("Flag", name, &[]), "spec.match", criteria)
}

#[tokio::test]
async fn every_constraint_is_accounted_for() -> Result<()> {
    let webhook_only = json!({
        "enforcementAction": "scoped",
        "scopedEnforcementActions": [{"action": "deny", "enforcementPoints": [{"name": "validation.gatekeeper.sh"}]}],
    });
    let mut documents = vec![
        template("Flag", FLAG_BAD),
        template("Update", ON_UPDATE),
        constraint("Flag", "all", &[]),
        constraint("Flag", "kinds", &["/Secret"]),
        matching(
            "labels",
            json!({"labelSelector": {"matchLabels": {"tier": "db"}}}),
        ),
        matching("namespaces", json!({"excludedNamespaces": ["sh*"]})),
        with(constraint("Flag", "scoped", &[]), "spec", webhook_only),
        constraint("Update", "update", &[]),
        bad("Pod", "shop", "web"),
        bad("Pod", "lab", "web"),
    ];
    let Checked { code, report } =
        Checked::of(explain(&documents, "pods/web -n shop -o json").await?)?;
    assert_eq!(code, Some(0));
    assert_eq!(
        outcomes(&report),
        [
            "all violated",
            "kinds excluded spec.match.kinds",
            "labels excluded spec.match.labelSelector",
            "namespaces excluded spec.match.excludedNamespaces",
            "scoped excluded spec.scopedEnforcementActions",
            "update passed",
        ]
    );
    assert_eq!(report["constraints"][0]["messages"], json!(["bad: yes"]));
    let prose = explain(&documents, "Pod/shop/web").await?.stdout;
    assert!(
        prose.contains(
            "Update/update (deny)\n    note: it may read operation, which only admission has"
        ),
        "{prose}"
    );

    for (words, expected) in [
        (
            "pod/web",
            "it could be Pod shop/web (<stdin>:9), Pod lab/web (<stdin>:10)",
        ),
        ("pod/web -n other", "it is not in that namespace"),
        ("pod/absent", "the files have no pod named absent"),
        ("shop/web", "KIND/NAMESPACE/NAME"),
        ("web -n shop", "is not KIND/NAME"),
    ] {
        let output = explain(&documents, words).await?;
        assert!(
            output.status.code() == Some(2) && output.stderr.contains(expected),
            "{output:?}"
        );
    }

    documents.push(config(
        json!({"match": [{"excludedNamespaces": ["lab"], "processes": ["audit"]}]}),
    ));
    documents.push(constraint("Missing", "orphan", &[]));
    let folder = testbed::Scratch::new()?;
    let policies = folder.write("policies.json", json_lines(&documents))?;
    let words = format!("-n lab -o json --policies {} pod/web", policies.display());
    let Checked { code, report } = Checked::of(explain(&documents, &words).await?)?;
    let outcomes = outcomes(&report);
    assert_eq!(
        (code, &*outcomes[0], &*outcomes[6]),
        (
            Some(2),
            "all excluded Config spec.match.excludedNamespaces",
            "orphan unknown"
        )
    );
    Ok(())
}

#[tokio::test]
async fn it_shows_each_evaluator_and_what_a_policy_prints_but_no_secret() -> Result<()> {
    let printing = "package x\nviolation[{\"msg\": \"m\"}] { print(\"saw\", input.review.object.data.key); false }";
    let mocking =
        "package x\nyes { input.a }\nviolation[{\"msg\": \"m\"}] { yes with input.a as true }";
    let documents = [
        template("Mocking", mocking),
        template("Printing", printing),
        constraint("Mocking", "all", &["/Secret"]),
        constraint("Printing", "all", &["/Secret"]),
        with(
            bad("Secret", "shop", "key"),
            "data.key",
            json!("aHVudGVyMg=="),
        ),
    ];
    let report = Checked::of(explain(&documents, "secret/key -o json").await?)?.report;
    let shown = list(&report["constraints"]).iter();
    assert_eq!(
        Vec::from_iter(shown.map(|it| json!([
            it["evaluator"],
            it["evaluatorReason"],
            it["prints"]
        ]))),
        [
            json!(["interpreter", "rego line 3 uses `with`", null]),
            json!(["direct", null, ["saw <hidden>"]]),
        ]
    );
    let prose = explain(&documents, "secret/key --show-secrets")
        .await?
        .stdout;
    assert!(
        prose.contains("    print: saw aHVudGVyMg==\n    evaluator: direct\n"),
        "{prose}"
    );
    Ok(())
}

#[tokio::test]
async fn a_generated_pod_has_an_account_of_its_own() -> Result<()> {
    let documents = [
        template("Flag", FLAG_BAD),
        constraint("Flag", "pods", &["/Pod"]),
        json!({
            "apiVersion": "expansion.gatekeeper.sh/v1beta1", "kind": "ExpansionTemplate", "metadata": {"name": "pods"},
            "spec": {
                "applyTo": [{"groups": ["apps"], "versions": ["v1"], "kinds": ["Deployment"]}],
                "templateSource": "spec.template",
                "generatedGVK": {"group": "", "version": "v1", "kind": "Pod"},
                "enforcementAction": "warn",
            },
        }),
        json!({
            "apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web", "namespace": "default"},
            "spec": {"template": {"metadata": {"labels": {"bad": "yes"}}}},
        }),
    ];
    let report = Checked::of(explain(&documents, "deploy/web -o json").await?)?.report;
    assert_eq!(outcomes(&report), ["pods excluded spec.match.kinds"]);
    let child = &report["generated"][0];
    assert_eq!(child["review"]["object"]["kind"], "Pod");
    assert_eq!(
        (
            &child["constraints"][0]["action"],
            &child["constraints"][0]["messages"]
        ),
        (&json!("warn"), &json!(["[Implied by pods] bad: yes"]))
    );
    Ok(())
}

#[tokio::test]
async fn in_a_cluster_it_shows_what_the_policy_saw_and_hides_a_secret() -> Result<()> {
    let cluster = ControlPlane::start().await?;
    let secret = with(
        bad("Secret", "shop", "key"),
        "stringData.password",
        json!("hunter2"),
    );
    let applied = json!({"kubectl.kubernetes.io/last-applied-configuration": secret.to_string()});
    cluster
        .apply_all(&[
            namespace("shop"),
            with(secret, "metadata.annotations", applied),
        ])
        .await?;
    let echo = "package echo\nviolation[{\"msg\": json.marshal(input.review)}] { true }";
    let quote = "package quote\nviolation[{\"msg\": base64.decode(input.review.object.data.password)}] { true }";
    let policies = [
        template("Echo", echo),
        template("Quote", quote),
        with(
            constraint("Echo", "echo", &["/Secret"]),
            "spec.match.namespaceSelector",
            json!({}),
        ),
        constraint("Quote", "quote", &["/Secret"]),
    ];
    let proxy = Proxy::start(cluster.kubeconfig()).await?;
    let explain = async |words: &str| {
        let launch = audit_manager()?
            .args(["explain", "--cluster", "-f=-"])
            .args(words.split(' '));
        launch
            .env("KUBECONFIG", proxy.kubeconfig())
            .stdin(json_lines(&policies))
            .output()
            .await
    };

    let report = Checked::of(explain("secret/key -n shop -o json --show-secrets").await?)?.report;
    let seen: Value = serde_json::from_str(text(&report["constraints"][0]["messages"][0]))?;
    assert_eq!(report["review"], seen);
    assert_eq!(seen["namespaceObject"]["metadata"]["name"], "shop");
    assert_eq!(report["constraints"][1]["messages"], json!(["hunter2"]));

    for format in ["text", "json"] {
        let output = explain(&format!("secret/key -n shop -o {format}")).await?;
        let printed = output.stdout + &output.stderr;
        assert!(printed.contains("\"password\": \"<hidden>\""), "{printed}");
        assert!(
            !printed.contains("hunter2") && !printed.contains("aHVudGVyMg"),
            "{printed}"
        );
    }
    let missing = explain("secret/key").await?.stderr;
    assert!(
        missing.contains("the cluster has no Secret default/key; name its namespace with -n"),
        "{missing}"
    );
    assert!(proxy.requests().iter().all(|request| !request.is_write()));
    Ok(())
}
