//! An error never reads as a verdict, and never quotes a Secret.

use flotilla_policy::{FailureKind, Inventory, Verdict, gatekeeper::Options};
use serde_json::{Value, json};

use crate::{constraint_of, evaluate, plain, pod};

const PASSWORD: &str = "correct horse";

fn verdict(code: impl Into<Value>, object: &Value, options: &Options) -> Verdict {
    let constraint = constraint_of(code, json!({}), options);
    evaluate(&constraint, object, None, &Inventory::default()).unwrap()
}

#[test]
fn a_cel_error_is_a_marked_violation_or_a_failure() {
    let failing = json!([{"name": "c", "expression": "object.spec.absent"}]);
    let validations = json!([{"expression": "object.spec.absent"}, {"expression": "false"}]);
    let cases = [
        (json!({"validations": validations}), vec![true, false], None),
        (
            json!({"validations": validations, "failurePolicy": "Ignore"}),
            vec![false],
            Some(FailureKind::Error),
        ),
        (
            json!({"validations": validations, "matchCondition": failing}),
            vec![true],
            None,
        ),
        (
            json!({"validations": validations, "matchCondition": failing, "failurePolicy": "Ignore"}),
            vec![],
            Some(FailureKind::Error),
        ),
    ];
    for (code, errors, failure) in cases {
        let found = verdict(code.clone(), &pod(), &Options::default());
        let marks = Vec::from_iter(found.messages.iter().map(|it| it.is_error));
        assert_eq!(
            (marks, found.failure.map(|it| it.kind)),
            (errors, failure),
            "{code}"
        );
    }
}

#[test]
fn a_rego_conflict_is_a_marked_violation() {
    let rules = "x := 1\nx := 2\nviolation[{\"msg\": \"m\"}] { x }";
    assert!(verdict(rules, &pod(), &Options::default()).messages[0].is_error);
}

#[test]
fn no_error_quotes_a_secret() {
    let object = |kind| json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": "s"}, "data": {"p": PASSWORD}});
    let text = |found: Verdict| format!("{:?} {:?}", found.messages, found.failure);
    let quoting = [
        "object.metadata[object.data.p] == 1",
        "url(object.data.p).getHost() == ''",
        "ip(object.data.p).family() == 4",
        "cidr(object.data.p).prefixLength() == 4",
        "timestamp(0).getHours(object.data.p) == 1",
        "[1, 2].transformMapEntry(i, v, {object.data.p: v}).size() == 1",
        "variables.picked == 1",
    ];
    for (expression, policy) in quoting.iter().flat_map(|it| [(it, "Fail"), (it, "Ignore")]) {
        let code = json!({
            "failurePolicy": policy, "validations": [{"expression": expression}],
            "variables": [{"name": "picked", "expression": "object.metadata[object.data.p]"}],
        });
        for options in [Options::default(), plain()] {
            let said = |kind| text(verdict(code.clone(), &object(kind), &options));
            assert!(
                said("ConfigMap").contains(PASSWORD),
                "{expression} shows nothing"
            );
            assert!(!said("Secret").contains(PASSWORD), "{}", said("Secret"));
        }
    }
    let missing = json!({"validations": [{"expression": "object.data.token != ''"}]});
    assert!(text(verdict(missing, &object("Secret"), &plain())).contains("no such key: token"));

    for head in ["{\"msg\": d}", "d.p", "[d]", "{\"msg\": [d.p]}"] {
        let rules = format!("violation[{head}] {{ d := input.review.object.data }}");
        let said = text(verdict(rules, &object("Secret"), &Options::default()));
        assert!(
            said.contains("of the type") && !said.contains(PASSWORD),
            "{said}"
        );
    }
}
