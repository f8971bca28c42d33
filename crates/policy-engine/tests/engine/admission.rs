//! Rules that need what only admission has, and kinds that are not synced.

use policy_engine::{
    Gvk,
    gatekeeper::{Options, Share},
};
use serde_json::{Value, json};

use crate::constraint_of;

fn needing_admission(code: impl Into<Value>) -> Share {
    let parameters = json!({"users": ["admin"]});
    constraint_of(code, parameters, &Options::default()).rules_needing_admission()
}

#[test]
fn rego_that_needs_a_request_is_told_from_rego_that_only_reads_one() {
    let cases = [
        (r#"r.operation == "CREATE""#, Share::All),
        (r#"r.operation = "CREATE""#, Share::All),
        (r#"r.operation in {"CREATE", "UPDATE"}"#, Share::All),
        (r#"{"CREATE", "UPDATE"}[r.operation]"#, Share::All),
        (r#"r.operation == ["CREATE", "UPDATE"][_]"#, Share::All),
        (
            r#"any([r.operation == "CREATE", r.operation == "UPDATE"])"#,
            Share::All,
        ),
        (
            r#"regex.match("^(CREATE|UPDATE)$", r.operation)"#,
            Share::All,
        ),
        (r#"lower(r.operation) == "create""#, Share::All),
        (r#"r.operation != """#, Share::All),
        ("is_update", Share::All),
        (
            "r.userInfo.username == input.parameters.users[_]",
            Share::All,
        ),
        (
            r#"name := r.userInfo.username; not startswith(name, "system:")"#,
            Share::All,
        ),
        ("r.oldObject.spec != r.object.spec", Share::All),
        ("not is_update", Share::None),
        (r#"r.operation != "DELETE""#, Share::None),
        (r#"not r.userInfo.username == "admin""#, Share::None),
        (
            r#"object.get(r.userInfo, "username", "") != "admin""#,
            Share::None,
        ),
        (
            r#"is_update } violation[{"msg": "n"}] { r.object.spec"#,
            Share::Some,
        ),
        // It cannot fire at admission either.
        ("is_update; input.parameters.absent", Share::None),
    ];
    for (body, expected) in cases {
        let rules = format!(
            "r := input.review\nis_update {{ r.operation == \"UPDATE\" }}\nviolation[{{\"msg\": \"m\"}}] {{ {body} }}"
        );
        assert_eq!(needing_admission(rules), expected, "{body}");
    }
}

#[test]
fn so_is_cel() {
    let cases = [
        (
            "request.operation == 'CREATE'",
            "has(object.spec)",
            Share::All,
        ),
        (
            "request.operation in ['CREATE', 'UPDATE']",
            "has(object.spec)",
            Share::All,
        ),
        (
            "has(request.userInfo.username)",
            "has(object.spec)",
            Share::All,
        ),
        (
            "true",
            "request.operation != 'CREATE' || has(object.spec)",
            Share::All,
        ),
        (
            "true",
            "request.operation == 'UPDATE' ? has(object.spec) : true",
            Share::All,
        ),
        (
            "true",
            "oldObject == null || oldObject.spec == object.spec",
            Share::All,
        ),
        (
            "true",
            "request.operation == 'UPDATE' || has(object.spec)",
            Share::None,
        ),
        (
            "request.operation != 'DELETE'",
            "has(object.spec)",
            Share::None,
        ),
    ];
    for (condition, expression, expected) in cases {
        let code = json!({
            "matchCondition": [{"name": "c", "expression": condition}],
            "validations": [{"expression": expression}],
        });
        assert_eq!(
            needing_admission(code),
            expected,
            "{condition}, {expression}"
        );
    }
}

#[test]
fn a_kind_that_is_read_and_not_synced_is_named() {
    let synced = [
        Gvk::new("v1", "Service"),
        Gvk::new("policy/v1", "PodDisruptionBudget"),
    ]
    .into();
    let cases = [
        ("namespace[_][_].Service[_]", ""),
        ("namespace[_][_].Ingress[_]", "Ingress"),
        (
            r#"namespace[_]["policy/v1beta1"].PodDisruptionBudget[_]"#,
            "PodDisruptionBudget",
        ),
        (
            r#"cluster["storage.k8s.io/v1"].StorageClass[_]"#,
            "StorageClass",
        ),
        ("namespace[_][_][input.review.object.spec.kind][_]", ""),
    ];
    for (path, expected) in cases {
        let rules = format!("violation[{{\"msg\": \"m\"}}] {{ data.inventory.{path} }}");
        let constraint = constraint_of(rules, json!({}), &Options::default());
        assert_eq!(
            String::from_iter(constraint.unsynced_kinds(&synced)),
            expected,
            "{path}"
        );
    }
}
