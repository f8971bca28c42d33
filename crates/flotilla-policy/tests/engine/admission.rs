//! Rules that need what only admission has, and kinds that are not synced.

use flotilla_policy::{
    Gvk,
    gatekeeper::{Firing, Options},
};
use serde_json::{Value, json};

use crate::constraint_of;

fn firing(code: impl Into<Value>) -> Firing {
    let parameters = json!({"users": ["admin"]});
    constraint_of(code, parameters, &Options::default())
        .firing()
        .clone()
}

#[test]
fn rego_that_needs_a_request_is_told_from_rego_that_only_reads_one() {
    let cases = [
        (r#"r.operation == "CREATE""#, Firing::OnlyAtAdmission),
        (r#"r.operation = "CREATE""#, Firing::OnlyAtAdmission),
        (
            r#"r.operation in {"CREATE", "UPDATE"}"#,
            Firing::OnlyAtAdmission,
        ),
        (
            r#"{"CREATE", "UPDATE"}[r.operation]"#,
            Firing::OnlyAtAdmission,
        ),
        (
            r#"r.operation == ["CREATE", "UPDATE"][_]"#,
            Firing::OnlyAtAdmission,
        ),
        (
            r#"any([r.operation == "CREATE", r.operation == "UPDATE"])"#,
            Firing::OnlyAtAdmission,
        ),
        (
            r#"regex.match("^(CREATE|UPDATE)$", r.operation)"#,
            Firing::OnlyAtAdmission,
        ),
        (r#"lower(r.operation) == "create""#, Firing::OnlyAtAdmission),
        (r#"r.operation != """#, Firing::OnlyAtAdmission),
        ("is_update", Firing::OnlyAtAdmission),
        (
            "r.userInfo.username == input.parameters.users[_]",
            Firing::OnlyAtAdmission,
        ),
        (
            r#"name := r.userInfo.username; not startswith(name, "system:")"#,
            Firing::OnlyAtAdmission,
        ),
        ("r.oldObject.spec != r.object.spec", Firing::OnlyAtAdmission),
        ("not is_update", Firing::Possible),
        (r#"r.operation != "DELETE""#, Firing::Possible),
        (r#"not r.userInfo.username == "admin""#, Firing::Undecided),
        (
            r#"object.get(r.userInfo, "username", "") != "admin""#,
            Firing::Undecided,
        ),
        (
            r#"is_update } violation[{"msg": "n"}] { r.object.spec"#,
            Firing::PartlyAtAdmission,
        ),
        ("is_update; input.parameters.absent", Firing::Never),
        ("input.parameters.absent", Firing::Never),
        (r#"r.resource.resource == "pods""#, Firing::OnlyAtAdmission),
        (r#"r.requestKind.kind == "Pod""#, Firing::OnlyAtAdmission),
        ("r.dryRun == false", Firing::OnlyAtAdmission),
        (
            r#"count({r.operation} & {"CREATE"}) > 0"#,
            Firing::Undecided,
        ),
        ("r.objekt.spec", Firing::UnknownField("objekt".to_owned())),
        ("walk(r, [_, true])", Firing::Possible),
    ];
    for (body, expected) in cases {
        let rules = format!(
            "r := input.review\nis_update {{ r.operation == \"UPDATE\" }}\nviolation[{{\"msg\": \"m\"}}] {{ {body} }}"
        );
        assert_eq!(firing(rules), expected, "{body}");
    }
}

#[test]
fn so_is_cel() {
    let cases = [
        (
            "request.operation == 'CREATE'",
            "has(object.spec)",
            Firing::OnlyAtAdmission,
        ),
        (
            "request.operation in ['CREATE', 'UPDATE']",
            "has(object.spec)",
            Firing::OnlyAtAdmission,
        ),
        (
            "has(request.userInfo.username)",
            "has(object.spec)",
            Firing::OnlyAtAdmission,
        ),
        (
            "true",
            "request.operation != 'CREATE' || has(object.spec)",
            Firing::OnlyAtAdmission,
        ),
        (
            "true",
            "request.operation == 'UPDATE' ? has(object.spec) : true",
            Firing::OnlyAtAdmission,
        ),
        (
            "true",
            "oldObject == null || oldObject.spec == object.spec",
            Firing::OnlyAtAdmission,
        ),
        (
            "true",
            "request.operation == 'UPDATE' || has(object.spec)",
            Firing::Possible,
        ),
        (
            "request.operation != 'DELETE'",
            "has(object.spec)",
            Firing::Possible,
        ),
    ];
    for (condition, expression, expected) in cases {
        let code = json!({
            "matchCondition": [{"name": "c", "expression": condition}],
            "validations": [{"expression": expression}],
        });
        assert_eq!(firing(code), expected, "{condition}, {expression}");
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
