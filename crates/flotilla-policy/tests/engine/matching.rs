use flotilla_policy::{ObjectRef, Review, Settings, gatekeeper::EnforcementPoint::Audit};
use serde_json::{Value, json};

use crate::*;

fn namespace() -> Value {
    json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "shop", "labels": {"tier": "gold"}}})
}

fn role() -> Value {
    json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "metadata": {"name": "view"}})
}

fn matching(criteria: &Value) -> Constraint {
    constraint(
        rego_template(ECHO_PARAMETERS, Value::Null),
        json!({"match": criteria}),
        Audit,
    )
    .unwrap()
}

#[test]
fn each_field_of_match_on_a_pod_a_namespace_and_a_cluster_role() {
    let expression = |operator: &str, values: Value| json!({"labelSelector": {"matchExpressions": [{"key": "app", "operator": operator, "values": values}]}});
    let cases = [
        (json!({}), [true, true, true]),
        (
            json!({"kinds": [], "namespaces": [], "name": ""}),
            [true, true, true],
        ),
        (
            json!({"kinds": [{"apiGroups": [""], "kinds": ["Pod"]}]}),
            [true, false, false],
        ),
        (json!({"kinds": [{"apiGroups": [""]}]}), [true, true, false]),
        (
            json!({"kinds": [{"apiGroups": ["*"], "kinds": ["pod", "ClusterRole"]}]}),
            [false, false, true],
        ),
        (
            json!({"kinds": [{"apiGroups": ["apps"], "kinds": ["Pod"]}, {"apiGroups": [""], "kinds": ["ClusterRole"]}]}),
            [false; 3],
        ),
        (json!({"scope": "Cluster"}), [false, true, true]),
        (json!({"scope": "Namespaced"}), [true, false, false]),
        (json!({"scope": "*"}), [true, true, true]),
        (json!({"namespaces": ["sh*"]}), [true, true, true]),
        (json!({"namespaces": ["sho", "*sh"]}), [false, false, true]),
        (
            json!({"excludedNamespaces": ["*ho*"]}),
            [false, false, true],
        ),
        (json!({"excludedNamespaces": ["*"]}), [false, false, true]),
        (
            json!({"labelSelector": {"matchLabels": {"app": "web"}}}),
            [true, false, false],
        ),
        (expression("In", json!(["db", "web"])), [true, false, false]),
        (expression("NotIn", json!(["web"])), [false, true, true]),
        (expression("Exists", json!([])), [true, false, false]),
        (expression("DoesNotExist", json!([])), [false, true, true]),
        (
            json!({"namespaceSelector": {"matchLabels": {"tier": "gold"}}}),
            [true, true, true],
        ),
        (
            json!({"namespaceSelector": {"matchLabels": {"app": "web"}}}),
            [false, false, true],
        ),
        (json!({"name": "*-1"}), [true, false, false]),
        (json!({"name": "gen*"}), [true, false, false]),
        (json!({"name": "gen-"}), [false; 3]),
        (json!({"source": "Original"}), [true; 3]),
        (json!({"source": "Generated"}), [false; 3]),
    ];
    let reviews = [
        (pod(), Some(namespace())),
        (namespace(), None),
        (role(), None),
    ];
    for (criteria, expected) in cases {
        assert_eq!(
            reviews.each_ref().map(|(object, namespace)| !messages(
                matching(&criteria),
                object,
                namespace.clone()
            )
            .is_empty()),
            expected,
            "{criteria}"
        );
        // Narrowing the lists must never lose a match.
        for (review, _) in reviews.iter().zip(expected).filter(|(_, matches)| *matches) {
            let object = ObjectRef::of(&review.0);
            assert!(
                matching(&criteria).may_match(&object.gvk, Some(!object.namespace.is_empty())),
                "{criteria}"
            );
        }
    }
}

#[test]
fn an_unknown_namespace_is_an_error_only_if_the_fields_before_it_match() {
    assert_eq!(
        messages(
            matching(&json!({"namespaceSelector": {"matchLabels": {"a": "b"}}, "name": "other"})),
            &pod(),
            None
        ),
        [
            "unable to match constraints: error matching the requested object: web-1 :failed to run Match criteria: \
          namespace selector for namespace-scoped object but missing Namespace"
        ]
    );
    assert!(
        messages(
            matching(&json!({"namespaceSelector": {}, "namespaces": ["other"]})),
            &pod(),
            None
        )
        .is_empty()
    );
}

#[test]
fn a_config_excludes_by_process() {
    let cases = [
        (json!(["sh*"]), json!(["audit"]), [true, true, false], false),
        (json!(["shop"]), json!(["sync"]), [false; 3], true),
        (json!(["*"]), json!(["*"]), [true; 3], true),
        (json!(["shop"]), json!(["webhook"]), [false; 3], false),
        (json!(["shop"]), json!([]), [false; 3], false),
    ];
    let objects = [pod(), namespace(), role()].map(|object| ObjectRef::of(&object));
    for (globs, processes, from_audit, pod_from_sync) in cases {
        let mut settings = Settings::default();
        settings.add_config(&json!({"spec": {"match": [{"excludedNamespaces": globs, "processes": processes}]}})).unwrap();
        assert_eq!(
            objects
                .each_ref()
                .map(|object| settings.excludes_from_audit(
                    &object.gvk,
                    &object.namespace,
                    &object.name
                )),
            from_audit,
            "{globs} {processes}"
        );
        assert_eq!(
            settings.excludes_from_sync(&objects[0].gvk, "shop", "web-1"),
            pod_from_sync,
            "{globs} {processes}"
        );
    }
}

#[test]
fn rego_sees_the_review_that_gatekeeper_makes() {
    let seen = |object: &Value| -> Value {
        let options = Options {
            in_suite: true,
            ..Options::default()
        };
        let rules = "violation[{\"msg\": json.marshal(input.review)}] { true }";
        serde_json::from_str(&messages(constraint_of(rules, json!({}), &options), object, None)[0])
            .unwrap()
    };
    let expected = json!({
        "uid": "", "kind": {"group": "", "version": "v1", "kind": "Namespace"}, "resource": {"group": "", "version": "", "resource": ""},
        "name": "shop", "operation": "", "userInfo": {}, "object": namespace(), "oldObject": null, "options": null,
    });
    assert_eq!(seen(&namespace()), expected);

    assert_eq!(Review::of_object(namespace()).as_json(), &expected);

    let request = json!({"operation": "DELETE", "oldObject": pod()});
    let deletion = seen(
        &json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request}),
    );
    assert_eq!(
        (
            &deletion["object"],
            &deletion["oldObject"],
            &deletion["userInfo"]
        ),
        (&pod(), &pod(), &json!({}))
    );
    let error = Review::of_admission(&json!({"request": {"operation": "DELETE", "object": pod()}}))
        .unwrap_err();
    assert_eq!(error.field, "request.oldObject");
}
