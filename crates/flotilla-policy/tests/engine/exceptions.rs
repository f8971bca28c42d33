//! Loading an AuditException.

use flotilla_policy::{EXCEPTION_API_VERSION, Exception, LoadError, PolicyId};
use serde_json::{Value, json};

fn load(change: Value) -> Result<Exception, LoadError> {
    let mut spec = json!({"policies": [{"kind": "Flag", "name": "*"}], "reason": "known"});
    (spec.as_object_mut().unwrap()).extend(change.as_object().unwrap().clone());
    let document =
        json!({"apiVersion": EXCEPTION_API_VERSION, "metadata": {"name": "one"}, "spec": spec});
    Exception::load(&document, "2027-03-01T00:00:00Z".parse().unwrap())
}

#[test]
fn an_error_names_the_field() {
    let selector = json!({"matchExpressions": [{"key": "a", "operator": "In"}]});
    let cases = [
        (json!({"reason": null}), "spec.reason"),
        (json!({"reason": " \n"}), "spec.reason"),
        (json!({"policies": []}), "spec.policies"),
        (
            json!({"policies": [{"kind": "Flag"}]}),
            "spec.policies[0].name",
        ),
        (
            json!({"policies": [{"kind": "Flag", "name": "a@b"}]}),
            "spec.policies[0].name",
        ),
        (json!({"expires": "2027-03-01"}), "spec.expires"),
        (json!({"expires": 7}), "spec.expires"),
        (json!({"expiry": "2027-03-01T00:00:00Z"}), "spec.expiry"),
        (json!({"controls": []}), "spec.controls"),
        (json!({"controls": null}), "spec.controls"),
        (json!({"messages": null}), "spec.messages"),
        (json!({"match": null}), "spec.match"),
        (
            json!({"match": {"namespaces": null}}),
            "spec.match.namespaces",
        ),
        (
            json!({"match": {"kinds": [{"apiGroups": ["apps"], "kinds": []}]}}),
            "spec.match.kinds[0].kinds",
        ),
        (json!({"messages": [""]}), "spec.messages[0]"),
        (json!({"match": {"namespace": "a"}}), "spec.match.namespace"),
        (
            json!({"match": {"namespaces": []}}),
            "spec.match.namespaces",
        ),
        (json!({"match": {"name": "a*b"}}), "spec.match.name"),
        (json!({"match": {"scope": "cluster"}}), "spec.match.scope"),
        (
            json!({"match": {"labelSelector": selector}}),
            "spec.match.labelSelector.matchExpressions[0]",
        ),
    ];
    for (change, field) in cases {
        let error = load(change.clone()).err();
        assert_eq!(error.map(|it| it.field).as_deref(), Some(field), "{change}");
    }
}

#[test]
fn it_names_a_policy_under_any_binding_unless_it_names_one() {
    let policy = PolicyId {
        binding: "prod".to_owned(),
        ..PolicyId::new("Flag", "pods")
    };
    for (pattern, names) in [
        (json!({"kind": "Flag", "name": "pods"}), true),
        (
            json!({"kind": "Flag", "name": "po*", "binding": "prod"}),
            true,
        ),
        (
            json!({"kind": "Flag", "name": "pods", "binding": "test"}),
            false,
        ),
        (
            json!({"kind": "Flag", "name": "pods", "namespace": "shop"}),
            false,
        ),
        (json!({"kind": "Flag", "name": "pod"}), false),
        (json!({"kind": "Other", "name": "*"}), false),
    ] {
        let exception = load(json!({"policies": [pattern]})).unwrap();
        assert_eq!(exception.names(&policy), names, "{pattern}");
    }
}

#[test]
fn it_has_expired_from_the_moment_that_it_names() {
    for (expires, is_expired) in [
        (json!("2027-03-01T00:00:01Z"), false),
        (json!("2027-03-01T00:00:00Z"), true),
        (json!("2027-03-01T00:30:00+01:00"), true),
        (Value::Null, false),
    ] {
        let exception = load(json!({"expires": expires})).unwrap();
        assert_eq!(exception.reference().is_expired, is_expired, "{expires}");
    }
}
