//! `check -f`.

use anyhow::Result;
use serde_json::{Value, json};
use testbed::Scratch;

use crate::support::*;

fn flag_all() -> [Value; 2] {
    [template("Flag", FLAG_BAD), constraint("Flag", "all", &[])]
}

#[tokio::test]
async fn the_json_has_every_violation_uncut() -> Result<()> {
    let long = "x".repeat(400);
    let checked = check(
        &[
            &flag_all(),
            &[with(
                bad("Pod", "shop", "web"),
                "metadata.labels.bad",
                json!(long),
            )],
        ],
        &[],
    )
    .await?;
    let expected = json!([{
        "constraint": {"kind": "Flag", "name": "all"},
        "object": {"group": "", "version": "v1", "kind": "Pod", "namespace": "shop", "name": "web"},
        "enforcementAction": "deny",
        "message": format!("bad: {long}"),
        "field": "metadata.labels.bad",
    }]);
    assert_eq!(
        (
            checked.code,
            &checked.report["complete"],
            &checked.report["violations"]
        ),
        (Some(1), &json!(true), &expected)
    );
    assert_eq!(
        checked.report["coverage"]["constraints"],
        json!([{"kind": "Flag", "name": "all", "evaluated": 3, "loaded": true, "complete": true}])
    );
    Ok(())
}

#[tokio::test]
async fn the_exit_code_follows_the_action_and_the_coverage() -> Result<()> {
    let ([flag, all], folder) = (flag_all(), Scratch::new()?);
    let scoped = |point: &str| {
        let actions = json!([{"action": "deny", "enforcementPoints": [{"name": point}]}]);
        with(
            all.clone(),
            "spec",
            json!({"enforcementAction": "scoped", "scopedEnforcementActions": actions}),
        )
    };
    let expansion = json!({
        "apiVersion": "expansion.gatekeeper.sh/v1beta1", "kind": "ExpansionTemplate", "metadata": {"name": "e"},
        "spec": {"generatedGVK": {"group": "", "version": "v1", "kind": "Pod"}},
    });
    let mutator = |owner: &str| {
        json!({
            "apiVersion": "mutations.gatekeeper.sh/v1", "kind": "AssignMetadata", "metadata": {"name": "owner"},
            "spec": {"location": "metadata.labels.owner", "parameters": {"assign": {"value": owner}}},
        })
    };
    let cases = [
        (
            vec![with(all.clone(), "spec.enforcementAction", json!("warn"))],
            0,
            1,
            None,
        ),
        (vec![scoped("gator.gatekeeper.sh")], 1, 1, None),
        (vec![scoped("audit.gatekeeper.sh")], 0, 0, None),
        (
            vec![
                all.clone(),
                config(json!({"match": [{"excludedNamespaces": ["sh*"], "processes": ["audit"]}]})),
            ],
            0,
            0,
            None,
        ),
        (
            vec![all.clone(), constraint("Flag", "all", &["/Secret"])],
            2,
            0,
            Some("DuplicatePolicy Flag/all"),
        ),
        (vec![all.clone(), mutator("a"), mutator("b")], 1, 1, None),
        (
            vec![
                all.clone(),
                with(
                    constraint("Flag", "typo", &[]),
                    "apiVersion",
                    json!("constraint.gatekeeper.sh/v1beta1"),
                ),
            ],
            2,
            1,
            Some("ConstraintInvalid Flag/typo"),
        ),
        (vec![], 2, 0, Some("NoConstraints the files")),
        (
            vec![all.clone(), constraint("Other", "o", &[])],
            2,
            1,
            Some("ConstraintInvalid Other/o"),
        ),
        (
            vec![all.clone(), json!({"replicas": 3})],
            2,
            1,
            Some("InputUnreadable policies.json:2"),
        ),
        (
            vec![all.clone(), config(json!({"match": 1}))],
            2,
            0,
            Some("PoliciesUnreadable Config/config"),
        ),
        (
            vec![all.clone(), expansion],
            2,
            1,
            Some("ExpansionInvalid ExpansionTemplate/e"),
        ),
    ];
    for (documents, code, violations, gap) in cases {
        let policies = json_lines(&[documents, vec![flag.clone()]].concat());
        let trusted = format!(
            "--policies={}",
            folder.write("policies.json", policies)?.display()
        );
        let checked = check(&[&[bad("Pod", "shop", "web")]], &[&trusted]).await?;
        assert_eq!(
            (checked.code, checked.violations().len()),
            (Some(code), violations),
            "{}",
            checked.report
        );
        let place = format!("{}/", folder.path().display());
        let gaps = Vec::from_iter(checked.gaps().iter().map(|gap| gap.replace(&place, "")));
        assert_eq!(gaps, Vec::from_iter(gap));
    }
    Ok(())
}

#[tokio::test]
async fn a_failing_policy_is_named_with_its_line_and_the_others_run() -> Result<()> {
    let rule = |body: &str| format!("package x\nviolation[{{\"msg\": \"m\"}}] {{\n  {body}\n}}");
    let doubling: String = (1..40)
        .map(|step| format!("s{step} := concat(\"\", [s{0}, s{0}]); ", step - 1))
        .collect();
    let conflict = "package x\nf = 1 { input.review }\nf = 2 { input.review }\nviolation[{\"msg\": \"m\"}] { f }";
    let cel = json!([{"target": "admission.k8s.gatekeeper.sh", "code": [{"engine": "K8sNativeValidation", "source": {
        "failurePolicy": "Ignore", "validations": [{"expression": "1 +"}],
    }}]}]);
    let cases = [
        (template("Broken", SPIN), "PolicyStopped", "line 4"),
        (
            template(
                "Broken",
                &rule(&format!(
                    "s0 := input.review.name; {doubling}count(s39) < 0"
                )),
            ),
            "EvaluationFailed or PolicyStopped",
            "line 3",
        ),
        (
            template("Broken", &rule("x := := 1")),
            "TemplateInvalid",
            "line 3",
        ),
        (
            template(
                "Broken",
                &rule(r#"http.send({"method": "GET", "url": "http://127.0.0.1:1"})"#),
            ),
            "TemplateInvalid",
            "http.send",
        ),
        (template("Broken", conflict), "EvaluationFailed", "line "),
        (
            with(template("Broken", ""), "spec.targets", cel),
            "ExpressionInvalid",
            "validations[0]",
        ),
    ];
    let pods: Vec<_> = (0..20)
        .map(|index| bad("Pod", "shop", &format!("web-{index}")))
        .collect();
    for (broken, reasons, place) in cases {
        let checked = check(
            &[
                &flag_all(),
                &[broken, constraint("Broken", "broken", &["/Pod"])],
                &pods,
            ],
            &["--evaluation-timeout=500ms"],
        )
        .await?;
        let [gap, ..] = list(&checked.report["coverage"]["gaps"]) else {
            panic!("{}", checked.report["coverage"])
        };
        assert!(
            checked.code == Some(2) && reasons.contains(text(&gap["reason"])),
            "{gap}"
        );
        assert!(
            text(&gap["message"]).contains(place) && text(&gap["subject"]).contains("broken"),
            "{gap}"
        );
        assert_eq!(
            checked
                .violations()
                .iter()
                .filter(|violation| violation.starts_with("all:"))
                .count(),
            20
        );
    }
    Ok(())
}

#[tokio::test]
async fn an_object_counts_once_unless_its_copies_differ() -> Result<()> {
    let ingress = |api_version: &str| {
        with(
            with(
                bad("Ingress", "shop", "web"),
                "apiVersion",
                json!(api_version),
            ),
            "metadata.uid",
            json!("u1"),
        )
    };
    let edited = with(
        bad("Pod", "shop", "web"),
        "metadata.labels.bad",
        json!("again"),
    );
    let objects = [
        ingress("extensions/v1beta1"),
        ingress("networking.k8s.io/v1"),
        bad("Pod", "shop", "web"),
        bad("Pod", "shop", "web"),
        edited,
    ];
    let checked = check(
        &[
            &flag_all(),
            &[constraint("Flag", "old", &["extensions/Ingress"])],
            &objects,
        ],
        &[],
    )
    .await?;
    assert_eq!(
        checked.violations(),
        [
            "all: /Pod web",
            "all: /Pod web",
            "all: networking.k8s.io/Ingress web",
            "old: extensions/Ingress web"
        ]
    );
    Ok(())
}

#[tokio::test]
async fn the_table_shows_where_each_object_is_and_keeps_text_as_text() -> Result<()> {
    let folder = Scratch::new()?;
    folder.write("in/policies/flag.JSON", json_lines(&flag_all()))?;
    folder.write("in/pods.yml", "---\n---\napiVersion: v1\nkind: Pod\nmetadata:\n  name: web\n  labels: {bad: \"a\\e[2J\\nb\"}\n")?;
    folder.write("in/.git/config.yaml", "not: [an, object")?;
    folder.write("in/README.md", "# Notes")?;
    let output = audit_manager()?
        .args(["check", "-f", "in", "-f", "absent.yaml"])
        .current_dir(folder.path())
        .output()
        .await?;
    assert_eq!(
        without_time(&output.stdout),
        "ACTION  CONSTRAINT  OBJECT           FILE           MESSAGE\n\
         deny    Flag/all    Pod default/web  in/pods.yml:7  bad: a\\u{1b}[2J\\nb\n\n\
         Audited in, absent.yaml at TIME.\n\
         INCOMPLETE, with 1 gap: at least 1 violation (1 deny) in 1 object, against 1 constraint.\n"
    );
    assert_eq!(
        (output.status.code(), output.stderr.as_str()),
        (
            Some(2),
            "not covered: absent.yaml: No such file or directory (os error 2)\n"
        )
    );
    Ok(())
}

#[tokio::test]
async fn objects_that_a_constraint_just_misses_are_pointed_out() -> Result<()> {
    let checked = check(
        &[&[
            template("Flag", FLAG_BAD),
            constraint("Flag", "pods", &["/Pod"]),
            bad("pod", "shop", "db"),
            constraint("Flag", "v", &["v1/Secret"]),
            constraint("Flag", "w", &["/Secrets"]),
            bad("Secret", "shop", "key"),
            constraint("Flag", "x", &["one.example/Gateway"]),
            with(
                bad("Gateway", "shop", "in"),
                "apiVersion",
                json!("other.example/v1"),
            ),
        ]],
        &[],
    )
    .await?;
    let warnings: Vec<_> = list(&checked.report["coverage"]["warnings"])
        .iter()
        .map(|warning| text(&warning["message"]))
        .collect();
    assert_eq!(
        warnings,
        [
            r#"it cannot fire on Secret: there is no such kind in the API groups ["v1"]"#,
            r#"it cannot fire on Secrets: there is no such kind in the API groups [""]"#,
            r#"it matches Gateway in the API groups ["one.example"], so it skips each other.example/v1 Gateway"#,
            r#"it matches Pod in the API groups [""], so it skips each v1 pod"#,
            "nothing was evaluated, as no policy matches any of the objects",
        ]
    );
    Ok(())
}

#[tokio::test]
async fn a_failed_export_does_not_pass_as_clean() -> Result<()> {
    let folder = Scratch::new()?;
    let policies = folder.write("policies.jsonl", json_lines(&flag_all()))?;
    let checked = Checked::of(
        audit_manager()?
            .args(["check", "-o", "json", "-f", "-", "-f"])
            .arg(policies)
            .output()
            .await?,
    )?;
    assert_eq!(
        (checked.code, checked.gaps()),
        (Some(2), vec!["InputUnreadable <stdin>".to_owned()])
    );
    Ok(())
}

#[tokio::test]
async fn a_few_objects_over_cels_budget_do_not_switch_the_constraint_off() -> Result<()> {
    let validations = json!([{"expression": "object.spec.all(a, object.spec.all(b, a == b))"}]);
    let code = json!([{"engine": "K8sNativeValidation", "source": {"validations": validations}}]);
    let pairs = with(
        template("Pairs", ""),
        "spec.targets",
        json!([{"target": "admission.k8s.gatekeeper.sh", "code": code}]),
    );
    let pod = |index: usize| {
        with(
            bad("Pod", "shop", &format!("{index}")),
            "spec",
            if index < 6 {
                json!(vec![0; 1000])
            } else {
                json!([0, 1])
            },
        )
    };
    let pods: Vec<_> = (0..40).map(pod).collect();
    let checked = check(
        &[&[pairs, constraint("Pairs", "pairs", &["/Pod"])], &pods],
        &["--evaluation-timeout=10m"],
    )
    .await?;
    assert_eq!(
        (checked.gaps(), checked.violations().len()),
        (vec!["EvaluationFailed Pairs/pairs".to_owned()], 40)
    );
    Ok(())
}

#[tokio::test]
async fn documents_of_one_name_are_a_gap_where_a_policy_reads_what_they_differ_in() -> Result<()> {
    let [flag, all] = flag_all();
    let selector = json!({"matchLabels": {"env": "prod"}});
    let selecting = [flag, with(all, "spec.match.namespaceSelector", selector)];
    let rego = r#"package peer
        violation[{"msg": "clash"}] { data.inventory.namespace[_].v1.Service[_].spec.port == 80 }"#;
    let referential = [template("Peer", rego), constraint("Peer", "all", &["/Pod"])];
    let (shop, service) = (namespace("shop"), bad("Service", "shop", "web"));
    let (label, note) = ("metadata.labels.env", "metadata.annotations.note");
    let cases = [
        (&selecting, &shop, label, Some("Namespace shop")),
        (&selecting, &shop, note, None),
        (&selecting, &service, label, None),
        (
            &referential,
            &service,
            "spec.port",
            Some("Service shop/web"),
        ),
        (&referential, &service, label, None),
        (&referential, &shop, label, None),
    ];
    for (policies, object, path, subject) in cases {
        let [one, other] = ["prod", "dev"].map(|text| with(object.clone(), path, json!(text)));
        let checked = check(
            &[
                policies,
                &[shop.clone(), bad("Pod", "shop", "web"), one, other],
            ],
            &[],
        )
        .await?;
        let expected = subject.map(|subject| format!("DuplicateObject {subject}"));
        assert_eq!(
            checked.gaps(),
            Vec::from_iter(expected),
            "{path} of {object}"
        );
    }
    Ok(())
}
