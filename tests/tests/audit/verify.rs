//! `verify`.

use anyhow::Result;
use serde_json::{Value, json};
use testbed::Scratch;

use crate::support::*;

const ASK: &str = r#"package ask
violation[{"msg": "asked"}] { external_data({"provider": "signatures", "keys": ["a"]}) }"#;

const PRINT: &str = r#"package x
violation[{"msg": "m"}] { print("saw", input.review.name) }"#;

/// The exit code and the output, for one Suite in a subfolder.
async fn verify(tests: Value, flags: &[&str]) -> Result<(Option<i32>, String)> {
    let folder = Scratch::new()?;
    let suite =
        json!({"apiVersion": "test.gatekeeper.sh/v1alpha1", "kind": "Suite", "tests": tests});
    let admission = json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": {"operation": "DELETE", "oldObject": bad("Pod", "a", "b")}});
    let files = [
        ("suite", suite),
        ("template", template("Flag", FLAG_BAD)),
        ("asking", template("Flag", ASK)),
        ("printing", template("Flag", PRINT)),
        ("constraint", constraint("Flag", "all", &[])),
        (
            "gold",
            with(
                constraint("Flag", "gold", &[]),
                "spec.match.namespaceSelector.matchLabels.tier",
                json!("gold"),
            ),
        ),
        (
            "invalid",
            with(constraint("Flag", "all", &[]), "spec.match.name", json!(1)),
        ),
        ("pod", bad("Pod", "shop", "web")),
        ("shop", namespace("shop")),
        ("admission", admission),
    ];
    for (name, content) in files {
        folder.write(format!("deep/er/{name}.yaml"), content.to_string())?;
    }
    folder.write("deep/chart.yaml", "{{ not a manifest")?;
    let output = audit_manager()?
        .arg("verify")
        .args(flags)
        .current_dir(folder.path())
        .output()
        .await?;
    Ok((output.status.code(), output.stdout))
}

fn test(constraint: &str, cases: Value) -> Value {
    json!({"name": constraint, "template": "template.yaml", "constraint": format!("{constraint}.yaml"), "cases": cases})
}

fn case(object: &str, violations: Value) -> Value {
    json!({"name": object, "object": format!("{object}.yaml"), "assertions": [{"violations": violations}]})
}

#[tokio::test]
async fn cases_are_counted_and_a_failure_is_explained() -> Result<()> {
    let tests = json!([
        test(
            "constraint",
            json!([
                case("pod", json!(1)),
                case("admission", json!("yes")),
                case("shop", json!(2)),
                case("absent", json!("no"))
            ])
        ),
        test(
            "gold",
            json!([
                with(case("pod", json!("no")), "inventory", json!(["shop.yaml"])),
                with(case("shop", json!(9)), "skip", json!(true))
            ])
        ),
        with(test("invalid", json!([])), "invalid", json!(true)),
    ]);
    let (code, output) = verify(tests.clone(), &["."]).await?;
    assert!(
        output.ends_with("1 skipped\n4 passed, 2 failed\n") && code == Some(1),
        "{output}"
    );
    assert!(
        output.contains(
            "--- FAIL: constraint/shop\n    assertions[0]: wanted exactly 2, got 0 violations"
        ),
        "{output}"
    );
    assert!(
        output.contains("deep/er/absent.yaml: No such file"),
        "{output}"
    );

    let (code, output) = verify(tests.clone(), &[".", "--run", "nothing"]).await?;
    assert!(
        output.contains("no case ran") && code == Some(1),
        "{output}"
    );

    let (code, output) = verify(
        tests,
        &["deep/...", "--run", "constraint//^(pod|adm)", "-v"],
    )
    .await?;
    assert!(
        output.contains("--- PASS: constraint/admission\n")
            && output.ends_with("2 passed, 0 failed\n")
            && code == Some(0),
        "{output}"
    );
    Ok(())
}

#[tokio::test]
async fn a_policys_prints_show_with_a_failure_or_when_asked_for() -> Result<()> {
    for (violations, flags, is_shown) in [
        (1, &["."][..], false),
        (0, &["."], true),
        (1, &[".", "-v"], true),
    ] {
        let test = test("constraint", json!([case("pod", json!(violations))]));
        let (_, output) = verify(
            json!([with(test, "template", json!("printing.yaml"))]),
            flags,
        )
        .await?;
        assert_eq!(
            output.contains("\n    print: saw web\n"),
            is_shown,
            "{output}"
        );
    }
    Ok(())
}

#[tokio::test]
async fn what_cannot_run_never_passes() -> Result<()> {
    let passing = test("constraint", json!([case("pod", json!(1))]));
    let cases = [
        (
            json!([with(passing.clone(), "invalid", json!(true))]),
            ".",
            "the constraint fits its schema",
        ),
        (
            json!([with(passing.clone(), "expansion", json!("pod.yaml"))]),
            ".",
            "is not an ExpansionTemplate",
        ),
        (
            json!([with(passing.clone(), "mutators", json!(["pod.yaml"]))]),
            ".",
            "is not a mutator",
        ),
        (
            json!([with(passing.clone(), "providers", json!(["pod.yaml"]))]),
            ".",
            "it is not a ProviderResponse",
        ),
        (
            json!([with(passing.clone(), "template", json!("asking.yaml"))]),
            ".",
            "have no response of signatures",
        ),
        (
            json!([test("invalid", json!([case("pod", json!(0))]))]),
            ".",
            "spec.match.name: expected string",
        ),
        (
            json!([test("constraint", json!([{"object": "pod.yaml"}]))]),
            ".",
            "a case needs at least one",
        ),
        (
            json!([test(
                "constraint",
                json!([{"assertions": [{"violation": "no"}]}])
            )]),
            ".",
            "unknown field `violation`",
        ),
        (json!([passing]), "deep/er/pod.yaml", "there is no Suite"),
        (
            json!([with(test("constraint", json!([])), "case", json!([]))]),
            ".",
            "unknown field `case`",
        ),
        (json!([passing]), "nowhere", "No such file"),
    ];
    for (tests, path, expected) in cases {
        let (code, output) = verify(tests, &[path]).await?;
        assert!(
            output.contains(expected)
                && output.ends_with("0 passed, 1 failed\n")
                && code == Some(1),
            "{output}"
        );
    }
    Ok(())
}
