//! AuditExceptions in files.

use anyhow::Result;
use serde_json::{Value, json};
use testbed::{Output, Scratch};

use crate::support::*;

const PAST: &str = "2020-01-01T00:00:00Z";
const FUTURE: &str = "2999-01-01T00:00:00Z";

/// Runs a command on `objects`, with a constraint on everything and `policies` under `--policies`.
async fn run(command: &[&str], policies: &[Value], objects: &[Value]) -> Result<Output> {
    let folder = Scratch::new()?;
    let flag = [template("Flag", FLAG_BAD), constraint("Flag", "all", &[])];
    let file = folder.write("policies.json", json_lines(&[&flag, policies].concat()))?;
    let launch = audit_manager()?.args(command).flag("--policies", file);
    launch.arg("-f=-").stdin(json_lines(objects)).output().await
}

async fn checked(policies: &[Value], objects: &[Value]) -> Result<Checked> {
    Checked::of(run(&["check", "-o=json"], policies, objects).await?)
}

fn owned(kind: &str, name: &str, owner: [&str; 3]) -> Value {
    let mut object = bad(kind, "shop", name);
    let [api_version, kind, name] = owner;
    object["metadata"]["labels"]["pod-template-hash"] = json!("5d4f8");
    let owners =
        json!([{"apiVersion": api_version, "kind": kind, "name": name, "controller": true}]);
    with(object, "metadata.ownerReferences", owners)
}

#[tokio::test]
async fn it_covers_what_it_matches_and_a_workload_covers_its_replicas() -> Result<()> {
    let in_apps = |object| with(object, "apiVersion", json!("apps/v1"));
    let objects = [
        with(namespace("shop"), "metadata.labels.tier", json!("gold")),
        namespace("lab"),
        with(
            bad("Pod", "lab", "web"),
            "metadata.labels.bad",
            json!("worse"),
        ),
        bad("Node", "", "worker"),
        in_apps(bad("Deployment", "shop", "web")),
        in_apps(owned(
            "ReplicaSet",
            "web-5d4f8",
            ["apps/v1", "Deployment", "web"],
        )),
        owned("Pod", "web-5d4f8-x", ["apps/v1", "ReplicaSet", "web-5d4f8"]),
        owned("Pod", "backup-x", ["batch/v1", "Job", "backup-29012345"]),
        owned("ConfigMap", "settings", ["apps/v1", "Deployment", "web"]),
    ];
    let kind = |group, kind| json!([{"apiGroups": [group], "kinds": [kind]}]);
    let cases = [
        (
            json!({"match": {"kinds": kind("apps", "Deployment"), "name": "web"}}),
            "web-5d4f8-x web web-5d4f8",
        ),
        (json!({"match": {"kinds": kind("other", "Deployment")}}), ""),
        (json!({"match": {"name": "backup"}}), "backup-x"),
        (
            json!({"match": {"kinds": kind("batch", "Job")}}),
            "backup-x",
        ),
        (json!({"match": {"namespaces": ["lab"]}}), "web"),
        (json!({"match": {"scope": "Cluster"}}), "worker"),
        (
            json!({"match": {"kinds": kind("", "Pod"), "namespaceSelector": {"matchLabels": {"tier": "gold"}}}}),
            "backup-x web-5d4f8-x",
        ),
        (json!({"match": {"source": "Generated"}}), ""),
        (json!({"messages": ["*worse"]}), "web"),
        (json!({"messages": ["worse"]}), ""),
        (json!({"controls": ["privileged"]}), ""),
        (json!({"policies": [{"kind": "Flag", "name": "other"}]}), ""),
    ];
    for (spec, names) in cases {
        let checked = checked(&[exception("one", spec.clone())], &objects).await?;
        let expected = Vec::from_iter(names.split_whitespace().map(|it| format!("one: {it}")));
        assert_eq!(checked.excepted(), expected, "{spec}");
        assert_eq!(checked.violations().len(), 7 - expected.len(), "{spec}");
        assert_eq!(checked.code, Some(1), "{spec}");
        let is_named = |it: &&str| it.starts_with("AuditException/one: it covers no violation");
        assert_eq!(
            checked.warnings().iter().any(is_named),
            expected.is_empty(),
            "{spec}"
        );
    }
    Ok(())
}

#[tokio::test]
async fn it_passes_the_gate_only_from_policies_and_until_it_expires() -> Result<()> {
    let pod = bad("Pod", "shop", "web");
    let until = |name, time| exception(name, json!({"expires": time}));
    let pods = std::slice::from_ref(&pod);
    let passed = checked(
        &[
            until("old", PAST),
            until("soon", FUTURE),
            exception("ever", json!({})),
        ],
        pods,
    )
    .await?;
    assert_eq!(
        (passed.code, passed.excepted()),
        (Some(0), vec!["ever: web".to_owned()])
    );
    assert_eq!(
        passed.report["coverage"]["exceptions"],
        json!([
            {"name": "ever", "reason": "it is known", "expired": false, "covered": 1},
            {"name": "old", "reason": "it is known", "expires": PAST, "expired": true, "covered": 0},
            {"name": "soon", "reason": "it is known", "expires": FUTURE, "expired": false, "covered": 1},
        ])
    );

    let expired = checked(&[until("old", PAST)], pods).await?;
    assert_eq!((expired.code, expired.excepted().len()), (Some(1), 0));
    let warning =
        format!("AuditException/old: it expired at {PAST}, which has brought back 1 violation");
    assert_eq!(expired.warnings(), [warning]);

    let audited = [pod, exception("own", json!({}))];
    let flag = [template("Flag", FLAG_BAD), constraint("Flag", "all", &[])];
    for own in [
        checked(&[], &audited).await?,
        check(&[&flag, &audited], &[]).await?,
    ] {
        assert_eq!(own.code, Some(1));
        assert!(own.warnings()[0].contains("does not come from --policies"));
    }
    Ok(())
}

#[tokio::test]
async fn it_hides_no_error_and_no_gap_and_a_bad_one_excuses_nothing() -> Result<()> {
    let pods = [bad("Pod", "shop", "web"), bad("Pod", "lab", "debug")];
    let all = exception(
        "all",
        json!({"policies": [{"kind": "Flag", "name": "*"}, {"kind": "Cel", "name": "*"}]}),
    );
    let broken = [
        cel_template("Cel", "object.absent", "Fail"),
        constraint("Cel", "cel", &[]),
        all.clone(),
    ];
    let error = checked(&broken, &pods[..1]).await?;
    assert_eq!(
        (error.code, error.violations()),
        (Some(1), vec!["cel: /Pod web".to_owned()])
    );
    let ignoring = [
        cel_template("Cel", "object.absent", "Ignore"),
        constraint("Cel", "cel", &[]),
        all,
    ];
    assert_eq!(
        checked(&ignoring, &pods).await?.gaps(),
        ["EvaluationFailed Cel/cel"]
    );

    let misspelt = exception("misspelt", json!({"match": {"namespace": "shop"}}));
    let good = exception("good", json!({"match": {"namespaces": ["lab"]}}));
    let invalid = checked(&[misspelt, good], &pods).await?;
    assert_eq!(
        (invalid.code, invalid.gaps()),
        (
            Some(2),
            vec!["ExceptionInvalid AuditException/misspelt".to_owned()]
        )
    );
    let gap = &invalid.report["coverage"]["gaps"][0];
    assert_eq!(
        gap["message"],
        "spec.match.namespace: an exception has no such field"
    );
    assert!(text(&gap["source"]).ends_with("policies.json:3"), "{gap}");
    assert_eq!(invalid.violations(), ["all: /Pod web"]);
    assert_eq!(invalid.excepted(), ["good: debug"]);

    // The files have no Namespace to select, and do not say where this Pod goes.
    let selecting = exception(
        "gold",
        json!({"match": {"namespaceSelector": {"matchLabels": {"tier": "gold"}}}}),
    );
    let unknown = checked(&[selecting], &pods).await?;
    assert_eq!(
        (unknown.gaps(), unknown.violations().len()),
        (vec!["NamespaceUnavailable Flag/all".to_owned()], 2)
    );
    assert_eq!(unknown.warnings(), [""; 0]);
    let outside = [exception(
        "outside",
        json!({"match": {"excludedNamespaces": ["shop"]}}),
    )];
    let unplaced = [bad("Pod", "", "web")];
    assert_eq!(
        checked(&outside, &unplaced).await?.gaps(),
        ["NamespaceUnavailable AuditException/outside"]
    );
    assert_eq!(
        run(&["check", "-n=lab"], &outside, &unplaced)
            .await?
            .status
            .code(),
        Some(0)
    );
    Ok(())
}

#[tokio::test]
async fn its_violation_is_new_against_every_baseline_from_before_its_expiry() -> Result<()> {
    let (folder, pods) = (Scratch::new()?, [bad("Pod", "shop", "web")]);
    let [active, expired] =
        [FUTURE, PAST].map(|time| vec![exception("web", json!({"expires": time}))]);
    let none = Vec::new();
    let cases = [
        ("added", &none, &active, 0, ""),
        ("expired", &active, &expired, 1, "new"),
        ("deleted", &active, &none, 1, "new"),
        ("added, and expired", &none, &expired, 1, "new"),
        ("saved after the expiry", &expired, &expired, 0, "unchanged"),
    ];
    for (name, before, after, code, state) in cases {
        let saved = folder.write("old.json", checked(before, &pods).await?.report.to_string())?;
        let flag = format!("--baseline={}", saved.display());
        let now = Checked::of(run(&["check", "-o=json", &flag], after, &pods).await?)?;
        let (report, expected) = (&now.report, (Some(code), state, &json!([])));
        let found = (
            now.code,
            text(&report["violations"][0]["state"]),
            &report["baseline"]["fixed"],
        );
        assert_eq!(found, expected, "{name}");
    }
    Ok(())
}

#[tokio::test]
async fn every_format_lists_it_apart_with_its_reason_as_text() -> Result<()> {
    let reason = "=1+1 </script><b>\"&\u{1b}[2J";
    let spec = json!({"match": {"name": "web"}, "reason": reason, "expires": FUTURE});
    let (policies, pods) = (
        [exception("known", spec)],
        ["web", "cart"].map(|it| bad("Pod", "shop", it)),
    );
    let output = async |command: &[&str]| anyhow::Ok(run(command, &policies, &pods).await?.stdout);
    let described = json!({"name": "known", "reason": reason, "expires": FUTURE});
    let shown = reason.replace('\u{1b}', r"\u{1b}");
    let sentence = format!("by known until {FUTURE}: {shown}");

    let json: Value = serde_json::from_str(&output(&["check", "-o=json"]).await?)?;
    assert_eq!(
        (
            &json["excepted"][0]["exception"],
            &json["excepted"][0]["message"]
        ),
        (&described, &json!("bad: yes"))
    );

    let table = output(&["check"]).await?;
    let (standing, excepted) = table
        .split_once(&format!("Excepted {sentence}\n"))
        .unwrap_or_default();
    assert!(
        standing.contains("shop/cart") && !standing.contains("shop/web"),
        "{table}"
    );
    assert!(
        excepted.contains("shop/web") && excepted.contains("1 violation (1 deny) in"),
        "{table}"
    );

    let sarif: Value = serde_json::from_str(&output(&["check", "-o=sarif"]).await?)?;
    let suppressions = list(&sarif["runs"][0]["results"])
        .iter()
        .map(|it| it["suppressions"].clone());
    assert_eq!(
        Value::from_iter(suppressions),
        json!([[], [{"kind": "external", "status": "accepted", "justification": reason, "properties": {"exception": described}}]])
    );

    let junit = output(&["check", "-o=junit"]).await?;
    let junit = roxmltree::Document::parse(&junit)?;
    let skipped = junit.descendants().filter(|it| it.has_tag_name("skipped"));
    assert_eq!(
        Vec::from_iter(skipped.filter_map(|it| it.attribute("message"))),
        [format!("excepted {sentence}")]
    );
    assert_eq!(junit.root_element().attribute("failures"), Some("1"));

    let csv = output(&["check", "-o=csv"]).await?;
    let (row, end) = (
        csv.lines().last().unwrap_or_default(),
        format!(r#","known","'{}","""#, shown.replace('"', "\"\"")),
    );
    assert!(
        row.starts_with(r#""excepted","deny""#) && row.contains(&end),
        "{csv}"
    );

    let html = output(&["check", "-o=html"]).await?;
    assert!(html.contains(r"=1+1 \u003c/script>") && !html.contains("<b>"));

    let explained: Value =
        serde_json::from_str(&output(&["explain", "pod/web", "-o=json"]).await?)?;
    let explained = &explained["constraints"][0];
    assert_eq!(explained["result"], "excepted");
    assert_eq!(
        explained["excepted"],
        json!([{"message": "bad: yes", "exception": described}])
    );
    let prose = output(&["explain", "pod/web"]).await?;
    let section =
        format!("Excepted:\n  Flag/all (deny)\n    excepted: bad: yes\n      {sentence}\n");
    assert!(prose.contains(&section), "{prose}");
    Ok(())
}

#[tokio::test]
async fn explain_hides_a_secret_in_an_excepted_message() -> Result<()> {
    let rego = r#"package leak
violation[{"msg": sprintf("it holds %v", [input.review.object.data.key])}] { true }"#;
    let spec = json!({"policies": [{"kind": "Leak", "name": "all"}]});
    let policies = [
        template("Leak", rego),
        constraint("Leak", "all", &[]),
        exception("known", spec),
    ];
    let secret = with(
        bad("Secret", "shop", "db"),
        "data.key",
        json!("c3dvcmRmaXNo"),
    );
    let prose = run(&["explain", "secret/db"], &policies, &[secret])
        .await?
        .stdout;
    assert!(
        prose.contains("excepted: it holds <hidden>") && !prose.contains("c3dvcmRmaXNo"),
        "{prose}"
    );
    Ok(())
}

#[tokio::test]
async fn it_narrows_pod_security_to_a_control_and_an_admission_policy_to_a_binding() -> Result<()> {
    let admission = |kind, name, spec| json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": kind, "metadata": {"name": name}, "spec": spec});
    let binding = |name| {
        admission(
            "ValidatingAdmissionPolicyBinding",
            name,
            json!({"policyName": "never", "validationActions": ["Deny"]}),
        )
    };
    let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]});
    let never = json!({"matchConstraints": {"resourceRules": [rule]}, "validations": [{"expression": "false"}]});
    let policies = [
        admission("ValidatingAdmissionPolicy", "never", never),
        binding("one"),
        binding("two"),
        exception(
            "host",
            json!({"policies": [{"kind": "PodSecurity", "name": "baseline"}], "match": {"name": "agent"}, "controls": ["hostNamespaces"]}),
        ),
        exception(
            "one",
            json!({"policies": [{"kind": "ValidatingAdmissionPolicy", "name": "never", "binding": "one"}]}),
        ),
    ];
    let container =
        json!({"name": "main", "image": "agent:1", "securityContext": {"privileged": true}});
    let pod = owned("Pod", "agent-x2x7k", ["apps/v1", "DaemonSet", "agent"]);
    let pod = with(
        pod,
        "spec",
        json!({"hostPID": true, "containers": [container]}),
    );
    let pod = with(pod, "metadata.labels", json!({}));
    let checked = Checked::of(
        run(
            &["check", "-o=json", "--pod-security=baseline"],
            &policies,
            &[pod],
        )
        .await?,
    )?;
    let described = |key: &str| {
        let describe = |it: &Value| match text(&it["constraint"]["binding"]) {
            "" => text(&it["message"]).split(':').take(1).collect(),
            binding => binding.to_owned(),
        };
        Vec::<String>::from_iter(list(&checked.report[key]).iter().map(describe))
    };
    assert_eq!(described("excepted"), ["hostNamespaces", "one"]);
    assert_eq!(described("violations"), ["privileged", "two"]);
    assert_eq!(checked.code, Some(1));
    Ok(())
}
