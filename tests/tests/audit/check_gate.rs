//! What is audited cannot switch the gate off, and what is no verdict does not read as one.

use anyhow::Result;
use serde_json::{Value, json};
use testbed::Scratch;

use crate::support::*;

#[tokio::test]
async fn audited_files_supply_no_config_and_beside_policies_nothing() -> Result<()> {
    let (flag, all, pod) = (
        template("Flag", FLAG_BAD),
        constraint("Flag", "all", &["/Pod"]),
        bad("Pod", "shop", "web"),
    );
    let excluding =
        config(json!({"match": [{"excludedNamespaces": ["shop"], "processes": ["*"]}]}));
    let checked = check(
        &[&[flag.clone(), all.clone(), pod.clone(), excluding.clone()]],
        &[],
    )
    .await?;
    assert_eq!(checked.code, Some(1));
    assert!(checked.warnings()[0].contains("does not come from --policies"));

    let folder = Scratch::new()?;
    let trusted = |name, documents: &[Value]| {
        anyhow::Ok(format!(
            "--policies={}",
            folder.write(name, json_lines(documents))?.display()
        ))
    };
    // An object among the policies is a sample, and no part of what is audited.
    let policies = trusted(
        "policies.json",
        &[flag.clone(), all.clone(), bad("Pod", "shop", "sample")],
    )?;
    let attempts = [
        (excluding.clone(), 1),
        (
            template(
                "Flag",
                "package flag\nviolation[{\"msg\": \"never\"}] { false }",
            ),
            1,
        ),
        (
            with(all.clone(), "spec.enforcementAction", json!("dryrun")),
            1,
        ),
        (all, 0),
    ];
    for (attempt, warned) in attempts {
        let checked = check(&[&[pod.clone(), attempt.clone()]], &[&policies]).await?;
        let found = (checked.code, checked.violations(), checked.warnings().len());
        assert_eq!(
            found,
            (Some(1), vec!["all: /Pod web".to_owned()], warned),
            "{attempt}"
        );
    }
    let (objects, settings) = ([pod], trusted("config.json", &[excluding])?);
    assert_eq!(
        check(&[&objects], &[&policies, &settings]).await?.code,
        Some(0)
    );
    assert_eq!(
        check(&[&objects], &[&trusted("empty.json", &[])?])
            .await?
            .code,
        Some(2)
    );
    Ok(())
}

#[tokio::test]
async fn a_violation_is_new_once_it_denies() -> Result<()> {
    let folder = Scratch::new()?;
    let documents = |action: &str| {
        let all = with(
            constraint("Flag", "all", &[]),
            "spec.enforcementAction",
            json!(action),
        );
        [template("Flag", FLAG_BAD), all, bad("Pod", "shop", "web")]
    };
    let cases = [
        ("dryrun", "deny", 1),
        ("warn", "deny", 1),
        ("deny", "deny", 0),
        ("deny", "warn", 0),
        ("dryrun", "warn", 0),
    ];
    for (before, now, new) in cases {
        let saved = check(&[&documents(before)], &[]).await?.report.to_string();
        let flag = format!("--baseline={}", folder.write("main.json", saved)?.display());
        let checked = check(&[&documents(now)], &[&flag]).await?;
        let baseline = &checked.report["baseline"];
        let found = (checked.code, &baseline["new"], &baseline["fixed"]);
        assert_eq!(
            found,
            (Some(new), &json!(new), &json!([])),
            "{before} to {now}"
        );
    }
    Ok(())
}

#[tokio::test]
async fn a_policy_error_is_marked_in_every_format() -> Result<()> {
    let marks = [
        ("table", "deny (policy error)"),
        ("json", r#""policyError":true"#),
        ("sarif", r#""policyError":true"#),
        ("junit", "deny (policy error): "),
        ("csv", r#","yes""#),
        ("html", r#""policy error""#),
    ];
    for (format, mark) in marks {
        for (expression, is_error) in [("object.absent", true), ("false", false)] {
            let documents = [
                cel_template("Cel", expression, "Fail"),
                constraint("Cel", "all", &["/Pod"]),
                bad("Pod", "shop", "web"),
            ];
            let launch = audit_manager()?.args(["check", "-f-", "-o", format]);
            let output = launch.stdin(json_lines(&documents)).output().await?;
            assert_eq!(
                (output.status.code(), output.stdout.contains(mark)),
                (Some(1), is_error),
                "{format}"
            );
        }
    }
    Ok(())
}

#[tokio::test]
async fn an_ignored_error_is_a_gap_but_not_in_a_suite() -> Result<()> {
    let folder = Scratch::new()?;
    for (policy, code, violations) in [("Ignore", 2, "no"), ("Fail", 1, "yes")] {
        let documents = [
            cel_template("Cel", "object.absent", policy),
            constraint("Cel", "all", &["/Pod"]),
            bad("Pod", "shop", "web"),
        ];
        assert_eq!(check(&[&documents], &[]).await?.code, Some(code));
        for (name, document) in ["t.json", "c.json", "o.json"].into_iter().zip(documents) {
            folder.write(name, document.to_string())?;
        }
        let case =
            json!({"name": "c", "object": "o.json", "assertions": [{"violations": violations}]});
        let suite = json!({"apiVersion": "test.gatekeeper.sh/v1alpha1", "kind": "Suite", "tests": [{"name": "t", "template": "t.json", "constraint": "c.json", "cases": [case]}]});
        let suite = folder.write("suite.json", suite.to_string())?;
        let output = audit_manager()?.arg("verify").arg(suite).output().await?;
        assert!(output.status.success(), "{output:?}");
    }
    Ok(())
}

#[tokio::test]
async fn what_cannot_fire_is_named() -> Result<()> {
    let expansion = |version: &str, kind: &str, generated: &str| {
        json!({
            "apiVersion": "expansion.gatekeeper.sh/v1alpha1", "kind": "ExpansionTemplate", "metadata": {"name": "pods"},
            "spec": {"applyTo": [{"groups": ["apps"], "versions": [version], "kinds": [kind]}], "templateSource": "spec.template", "generatedGVK": {"version": "v1", "kind": generated}},
        })
    };
    let on = |kinds: &[&str]| vec![template("Flag", FLAG_BAD), constraint("Flag", "all", kinds)];
    let expanding = |version, kind, generated| {
        [on(&["/Pod"]), vec![expansion(version, kind, generated)]].concat()
    };
    let mut in_any_group = expansion("v1", "Deployment", "Pod");
    in_any_group["spec"]["applyTo"][0]["groups"] = json!(["*"]);
    let out_of_scope = with(
        constraint("Flag", "all", &["apps/Deployment"]),
        "spec.match.scope",
        json!("Cluster"),
    );
    let on_create =
        "package p\nviolation[{\"msg\": \"m\"}] { input.review.operation == \"CREATE\" }";
    let cases = [
        (
            on(&["/Pod", "apps/StatefulSet", "example.com/Gadget", "*/Scale"]),
            "",
        ),
        (
            on(&["/Pod", "apps/Depolyment"]),
            "cannot fire on Depolyment",
        ),
        (on(&["/StatefulSet"]), "cannot fire on StatefulSet"),
        (on(&["*/widgets"]), "cannot fire on widgets"),
        (
            on(&["example.org/Widget"]),
            "skips each example.com/v1 Widget",
        ),
        (
            vec![template("Flag", on_create), constraint("Flag", "all", &[])],
            "needs the request's operation",
        ),
        (expanding("v1", "DaemonSet", "Pod"), ""),
        (
            expanding("v1", "Depolyment", "Pod"),
            "never applies to Depolyment",
        ),
        (
            expanding("v1beta1", "Deployment", "Pod"),
            "never applies to Deployment",
        ),
        (expanding("v1", "DaemonSet", "pod"), "generates v1 pod"),
        (
            expanding("v1", "deployment", "Pod"),
            "never applies to deployment",
        ),
        (
            [on(&["/Pod"]), vec![in_any_group]].concat(),
            "never applies to Deployment",
        ),
        (
            vec![template("Flag", FLAG_BAD), out_of_scope],
            "its scope excludes that kind",
        ),
    ];
    let objects = [("apps/v1", "Deployment"), ("example.com/v1", "Widget")]
        .map(|(version, kind)| with(bad(kind, "shop", "web"), "apiVersion", json!(version)));
    for (policies, expected) in cases {
        let checked = check(&[&policies, &objects], &[]).await?;
        let mut found = checked.warnings();
        found.retain(|it| !it.starts_with("nothing was evaluated"));
        let found = found.concat();
        assert!(
            found.contains(expected) && found.is_empty() == expected.is_empty(),
            "{policies:?}: {found}"
        );
    }
    Ok(())
}
