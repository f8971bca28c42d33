//! Reports are saved, read back and compared, through the crate's public interface.

use std::{fs, sync::Arc};

use audit_core::{Coverage, Gap, Object, Reason, Violation, Workload};
use flotilla_policy::{Enforcement, Gvk, ObjectRef, PolicyId};
use manifests::Origin;
use serde_json::{Value, json};

use crate::{Baseline, Format, Report};

fn policy(name: &str) -> PolicyId {
    PolicyId::new("Flag", name)
}

/// Reads `NAME [KEY=VALUE]...`, with the keys below.
fn violation(text: &str) -> Violation {
    let name = text.split(' ').next().unwrap();
    let get = |key: &str| {
        text.split(' ')
            .find_map(|word| word.strip_prefix(key)?.strip_prefix('='))
    };
    let reference = ObjectRef {
        gvk: Gvk::new(get("api").unwrap_or("v1"), "Pod"),
        namespace: get("namespace").unwrap_or("shop").to_owned(),
        name: name.to_owned(),
    };
    let line = get("line").map_or(1, |line| line.parse().unwrap());
    let origin = get("file").map(|file| Origin::new(file, line));
    let owner = get("owner").map(|name| Workload {
        kind: "DaemonSet".to_owned(),
        name: name.to_owned(),
    });
    Violation {
        policy: Arc::new(policy(get("policy").unwrap_or("pods"))),
        object: Arc::new(Object::named(reference, origin, owner)),
        message: format!("{name} is {}", get("message").unwrap_or("bad")),
        enforcement: Arc::new(Enforcement {
            action: get("action").unwrap_or("deny").to_owned(),
            scoped_actions: Vec::from_iter(get("scoped").map(str::to_owned)),
        }),
        details: "null".to_owned(),
        is_error: false,
        field: None,
    }
}

fn report(violations: &[impl AsRef<str>]) -> Report {
    let violations = violations
        .iter()
        .map(|text| violation(text.as_ref()))
        .collect();
    Report::new(
        "files".to_owned(),
        violations,
        Coverage::default(),
        Vec::new(),
    )
}

fn json(report: &Report) -> Value {
    let mut bytes = Vec::new();
    report.write(Format::Json, &mut bytes).unwrap();
    serde_json::from_slice(&bytes).unwrap()
}

fn read(saved: &Value) -> anyhow::Result<Baseline> {
    let file = tempfile::NamedTempFile::new()?;
    fs::write(&file, saved.to_string())?;
    Baseline::read(file.path())
}

fn compared(old: &Report, mut new: Report) -> Report {
    new.compare(read(&json(old)).unwrap(), &|_| true);
    new
}

/// The states of the violations, then of those that only the baseline has.
fn states(report: &Report) -> Vec<String> {
    let json = json(report);
    let lists = [
        &json["violations"],
        &json["baseline"]["fixed"],
        &json["baseline"]["unchecked"],
    ];
    let all = lists.into_iter().flat_map(|list| list.as_array().unwrap());
    all.map(|one| one["state"].as_str().unwrap().to_owned())
        .collect()
}

#[test]
fn a_violation_is_new_unless_the_baseline_has_the_same_one() {
    let (x, z) = ("web-xxxxx owner=web", "web-zzzzz owner=web");
    type Texts<'a> = &'a [&'a str];
    let cases: [(&str, Texts, Texts, &str, u8); 17] = [
        ("the same", &["a"], &["a"], "unchanged", 0),
        ("added", &[], &["a"], "new", 1),
        (
            "added, but only a warning",
            &[],
            &["a action=warn"],
            "new",
            0,
        ),
        (
            "added, and scoped",
            &[],
            &["a action=scoped scoped=deny"],
            "new",
            1,
        ),
        ("removed", &["a"], &[], "fixed", 0),
        (
            "moved",
            &["a file=f"],
            &["a file=g line=9 api=v2 action=warn"],
            "unchanged",
            0,
        ),
        ("reworded", &["a"], &["a message=worse"], "new fixed", 1),
        (
            "another policy",
            &["a"],
            &["a policy=other"],
            "new fixed",
            1,
        ),
        (
            "another namespace",
            &["a"],
            &["a namespace=lab"],
            "new fixed",
            1,
        ),
        ("another group", &["a"], &["a api=other/v1"], "new fixed", 1),
        (
            "a further copy",
            &["a file=g"],
            &["a file=f", "a file=g"],
            "new unchanged",
            1,
        ),
        (
            "a copy less",
            &["a file=f", "a file=g"],
            &["a file=g"],
            "unchanged fixed",
            0,
        ),
        ("scaled up", &[x], &[x, z], "unchanged unchanged", 0),
        (
            "scaled down",
            &[x, z],
            &["web-bbbbb owner=web"],
            "unchanged",
            0,
        ),
        (
            "once more in one replica",
            &[x, z],
            &[z, z],
            "unchanged new",
            1,
        ),
        (
            "another workload",
            &[x],
            &["www-xxxxx owner=www"],
            "new fixed",
            1,
        ),
        ("no longer owned", &[x], &["web-xxxxx"], "new fixed", 1),
    ];
    for (name, old, new, expected, code) in cases {
        let report = compared(&report(old), report(new));
        assert_eq!(
            (&*states(&report).join(" "), report.exit_code()),
            (expected, code),
            "{name}"
        );
    }
}

#[test]
fn what_the_audit_could_not_have_found_is_not_fixed() {
    let gap = || Gap::new(Reason::ListFailed, "v1 Pod", "forbidden");
    let cases = [
        (None, true, "fixed", 0),
        (None, false, "unchecked", 0),
        (Some(gap()), true, "unchecked", 2),
        (
            Some(gap().affecting([&policy("pods")])),
            true,
            "unchecked",
            2,
        ),
        (Some(gap().affecting([&policy("other")])), true, "fixed", 2),
    ];
    for (gap, could_find, expected, code) in cases {
        let mut new = report(&["b"]);
        new.coverage.gaps.extend(gap.clone());
        let baseline = read(&json(&report(&["a", "b"]))).unwrap();
        new.compare(baseline, &|gone| could_find && gone.object.name() == "a");
        assert_eq!(states(&new), ["unchanged", expected], "{gap:?}");
        assert_eq!(new.exit_code(), code, "{gap:?}");
    }
}

#[test]
fn an_incomplete_baseline_gets_a_warning() {
    let mut old = report(&["a"]);
    assert_eq!(compared(&old, report(&["a"])).coverage.warnings, []);
    old.coverage
        .gaps
        .push(Gap::new(Reason::InputUnreadable, "f", "broken"));
    let warnings = compared(&old, report(&["a"])).coverage.warnings;
    assert!(matches!(&warnings[..], [only] if only.message.contains("is of an incomplete audit")));
}

#[test]
fn a_saved_violation_comes_back_whole() {
    let old = report(&["web-xxxxx owner=web api=a/v2 file=f line=7 action=scoped scoped=warn"]);
    let mut expected = json!({
        "constraint": {"kind": "Flag", "name": "pods"},
        "object": {"group": "a", "version": "v2", "kind": "Pod", "namespace": "shop", "name": "web-xxxxx"},
        "owner": {"kind": "DaemonSet", "name": "web"},
        "enforcementAction": "scoped", "enforcementActions": ["warn"],
        "message": "web-xxxxx is bad", "file": "f", "line": 7,
    });
    assert_eq!(json(&old)["violations"], json!([expected]));
    expected["state"] = "fixed".into();
    assert_eq!(
        json(&compared(&old, report(&["b"])))["baseline"]["fixed"],
        json!([expected])
    );
}

#[test]
fn a_bad_baseline_gets_an_error_that_names_the_cause() {
    let mut wrong = json(&report(&["a"]));
    wrong["violations"][0]["object"]["name"] = 7.into();
    let cases = [
        (json!({"complete": true, "violations": []}), "save it again"),
        (json!({"kind": "Pod"}), "is in another format"),
        (wrong, "violations[0].object.name"),
    ];
    for (saved, expected) in cases {
        let error = format!("{:#}", read(&saved).err().unwrap());
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn the_table_shortens_long_names_and_spells_them_out_below() {
    const NAME: &str = "deny-resources-with-a-mutable-container-filesystem";
    let bound = |name: &str, binding: &str| Violation {
        policy: Arc::new(PolicyId {
            binding: binding.to_owned(),
            ..PolicyId::new("ValidatingAdmissionPolicy", name)
        }),
        ..violation("a")
    };
    let table = |violations| {
        let (coverage, mut bytes) = (Coverage::default(), Vec::new());
        let report = Report::new("files".to_owned(), violations, coverage, Vec::new());
        report.write(Format::Table, &mut bytes).unwrap();
        String::from_utf8(bytes).unwrap()
    };
    let expected = format!(
        "\
ACTION  CONSTRAINT                             OBJECT      MESSAGE
deny    [1] deny-resources-with-a-mutable-co…  Pod shop/a  a is bad
deny    [2] deny-resources-with-a-mutable-co…  Pod shop/a  a is bad
deny    ValidatingAdmissionPolicy/short@lab    Pod shop/a  a is bad

[1] ValidatingAdmissionPolicy/{NAME}@lab
[2] ValidatingAdmissionPolicy/{NAME}@prod

Audited "
    );
    let short = table(vec![
        bound(NAME, "lab"),
        bound(NAME, "prod"),
        bound("short", "lab"),
    ]);
    assert!(short.starts_with(&expected), "{short}");

    // A long table has the key below its summary too.
    let long = table(Vec::from_iter(
        (10..40).map(|it| bound(NAME, &it.to_string())),
    ));
    let key = format!("\n[30] ValidatingAdmissionPolicy/{NAME}@39\n");
    assert_eq!(
        (long.matches(&key).count(), long.matches(NAME).count()),
        (2, 60)
    );
}

#[test]
fn thousands_of_equal_violations_are_counted_exactly() {
    for text in ["a", "web-xxxxx owner=web"] {
        let report = compared(&report(&[text; 4000]), report(&[text; 4001]));
        assert_eq!(
            states(&report),
            [vec!["unchanged"; 4000], vec!["new"]].concat()
        );
    }
}

#[test]
fn violations_are_sorted_by_policy_object_message_and_origin() {
    let mut random = fastrand::Rng::with_seed(1);
    let mut word = || random.choice(["a", "a-b", "b"]).unwrap();
    let texts = Vec::from_iter((0..300).map(|_| {
        let [name, policy, namespace, message, file] = [(); 5].map(|()| word());
        format!("{name} policy={policy} namespace={namespace} message={message} file={file}")
    }));
    let key = |one: &Violation| {
        let object = &one.object;
        (
            one.policy.clone(),
            object.reference(),
            one.message.clone(),
            object.origin().cloned(),
        )
    };
    let mut expected = Vec::from_iter(texts.iter().map(|text| key(&violation(text))));
    expected.sort();
    assert_eq!(
        Vec::from_iter(report(&texts).found().map(|(one, _)| key(one))),
        expected
    );
}
