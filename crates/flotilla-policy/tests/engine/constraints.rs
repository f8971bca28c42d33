use flotilla_policy::{
    LoadErrorKind,
    gatekeeper::EnforcementPoint::{Audit, Offline},
};
use serde_json::{Value, json};

use crate::*;

fn with_parameters(schema: &Value, parameters: &Value) -> Result<Value, LoadError> {
    let template = rego_template(ECHO_PARAMETERS, json!({"openAPIV3Schema": schema}));
    let constraint = constraint(template, json!({"parameters": parameters}), Audit)?;
    Ok(serde_json::from_str(&messages(constraint, &pod(), None)[0]).unwrap())
}

fn object(properties: Value) -> Value {
    json!({"type": "object", "properties": properties})
}

#[test]
fn defaults_reach_only_into_values_that_exist() {
    let limit = object(json!({"limit": {"type": "integer", "default": 3}}));
    let mut defaulted_root = limit.clone();
    defaulted_root["default"] = json!({});
    let nested = object(
        json!({"list": {"type": "array", "items": limit}, "map": {"type": "object", "additionalProperties": limit}, "one": limit}),
    );
    let cases = [
        (&limit, Value::Null, json!({})),
        (&limit, json!({}), json!({"limit": 3})),
        (&limit, json!({"limit": 0}), json!({"limit": 0})),
        (&limit, json!({"limit": null}), json!({"limit": 3})),
        (&defaulted_root, Value::Null, json!({"limit": 3})),
        (
            &nested,
            json!({"list": [{}], "map": {"a": {}}}),
            json!({"list": [{"limit": 3}], "map": {"a": {"limit": 3}}}),
        ),
    ];
    for (schema, parameters, expected) in cases {
        assert_eq!(
            with_parameters(schema, &parameters).unwrap(),
            expected,
            "{schema} {parameters}"
        );
    }
}

#[test]
fn each_schema_keyword_accepts_and_refuses() {
    let cases = [
        (json!({"type": "integer"}), json!(1), json!(1.5)),
        (json!({"type": "number"}), json!(1), json!("1")),
        (
            json!({"x-kubernetes-int-or-string": true}),
            json!("5%"),
            json!(true),
        ),
        (
            json!({"type": "string", "enum": ["a"]}),
            json!("a"),
            json!("b"),
        ),
        (
            json!({"type": "string", "pattern": "^a{"}),
            json!("a{"),
            json!("a"),
        ),
        (
            json!({"type": "string", "maxLength": 1}),
            json!("é"),
            json!("ab"),
        ),
        (
            json!({"type": "integer", "minimum": 1, "exclusiveMinimum": true}),
            json!(2),
            json!(1),
        ),
        (json!({"type": "integer", "maximum": 1}), json!(1), json!(2)),
        (
            json!({"type": "number", "multipleOf": 0.1}),
            json!(0.3),
            json!(0.35),
        ),
        (
            json!({"type": "array", "items": {"type": "string"}, "minItems": 1}),
            json!(["a"]),
            json!([]),
        ),
        (
            json!({"type": "array", "items": {"type": "string"}}),
            json!([]),
            json!([null]),
        ),
        (
            json!({"type": "object", "properties": {"a": {"type": "string"}}, "required": ["a"]}),
            json!({"a": ""}),
            json!({}),
        ),
        (
            json!({"type": "integer", "oneOf": [{"minimum": 1}, {"minimum": 5}]}),
            json!(1),
            json!(5),
        ),
        (
            json!({"type": "integer", "anyOf": [{"minimum": 5}, {"maximum": 1}]}),
            json!(5),
            json!(3),
        ),
        (
            json!({"type": "integer", "allOf": [{"minimum": 1}], "not": {"minimum": 5}}),
            json!(4),
            json!(5),
        ),
    ];
    for (keyword, good, bad) in cases {
        let schema = object(json!({"p": keyword}));
        assert_eq!(
            with_parameters(&schema, &json!({"p": good})),
            Ok(json!({"p": good})),
            "{schema}"
        );
        let error = with_parameters(&schema, &json!({"p": bad})).unwrap_err();
        assert!(
            error.kind == LoadErrorKind::Schema && error.field.starts_with("spec.parameters.p"),
            "{schema}: {error}"
        );
    }
}

#[test]
fn a_bad_constraint_is_refused_by_field() {
    let selector =
        |expression: Value| json!({"match": {"labelSelector": {"matchExpressions": [expression]}}});
    let scoped = |action: &str, point: &str| json!({"enforcementAction": "scoped", "scopedEnforcementActions": [{"action": action, "enforcementPoints": [{"name": point}]}]});
    let cases = [
        (json!({"parameters": {"a": 1}}), "spec.parameters"),
        (
            json!({"match": {"namespace": ["a"]}}),
            "spec.match.namespace",
        ),
        (
            json!({"match": {"namespaces": ["a*b"]}}),
            "spec.match.namespaces[0]",
        ),
        (
            json!({"match": {"kinds": [{"kinds": "Pod"}]}}),
            "spec.match.kinds[0].kinds",
        ),
        (
            selector(json!({"key": "a", "operator": "Is"})),
            "spec.match.labelSelector.matchExpressions[0].operator",
        ),
        (
            selector(json!({"key": "a", "operator": "In"})),
            "spec.match.labelSelector.matchExpressions[0]",
        ),
        (
            selector(json!({"key": "a b", "operator": "Exists"})),
            "spec.match.labelSelector.matchExpressions[0]",
        ),
        (
            json!({"enforcementAction": "block"}),
            "spec.enforcementAction",
        ),
        (
            json!({"enforcementAction": "scoped"}),
            "spec.scopedEnforcementActions",
        ),
        (
            scoped("block", "*"),
            "spec.scopedEnforcementActions[0].action",
        ),
        (
            scoped("deny", "audit"),
            "spec.scopedEnforcementActions[0].enforcementPoints",
        ),
    ];
    for (spec, field) in cases {
        assert_eq!(
            constraint(
                rego_template(ECHO_PARAMETERS, Value::Null),
                spec.clone(),
                Audit
            )
            .err()
            .unwrap()
            .field,
            field,
            "{spec}"
        );
    }
}

#[test]
fn scoped_actions_depend_on_the_enforcement_point() {
    let entry = |action: &str, point: &str| json!({"action": action, "enforcementPoints": [{"name": point}]});
    let mixed = json!([
        entry("warn", "*"),
        entry("deny", "audit.gatekeeper.sh"),
        entry("warn", "audit.gatekeeper.sh")
    ]);
    let cases = [
        ("scoped", &mixed, Audit, vec!["deny", "warn"], true, 1),
        ("scoped", &mixed, Offline, vec!["warn"], false, 1),
        (
            "scoped",
            &json!([entry("deny", "vap.k8s.io")]),
            Audit,
            vec![],
            false,
            0,
        ),
        ("dryrun", &mixed, Audit, vec![], false, 1),
        ("block", &mixed, Offline, vec![], false, 1),
    ];
    for (action, entries, point, actions, denies, violations) in cases {
        let spec = json!({"enforcementAction": action, "scopedEnforcementActions": entries});
        let loaded = constraint(rego_template(ECHO_PARAMETERS, Value::Null), spec, point).unwrap();
        assert_eq!(loaded.enforcement().scoped_actions, actions);
        assert_eq!(
            (
                loaded.enforcement().has_action("deny"),
                messages(loaded, &pod(), None).len()
            ),
            (denies, violations),
            "{action} {point:?}"
        );
    }
}
