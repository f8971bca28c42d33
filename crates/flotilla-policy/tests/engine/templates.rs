use flotilla_policy::{
    Gvk,
    gatekeeper::{EnforcementPoint::Audit, Options},
};
use serde_json::{Value, json};

use crate::*;

fn says(message: &str) -> String {
    format!("package x\nviolation[{{\"msg\": \"{message}\"}}] {{ true }}")
}

#[test]
fn the_engine_is_chosen_as_gatekeeper_chooses() {
    let cel = json!({"engine": "K8sNativeValidation", "source": {"validations": [{"expression": "false", "message": "cel"}]}});
    let v0 = json!({"engine": "Rego", "source": {"rego": says("v0")}});
    let v1 = json!({"engine": "Rego", "source": {
        "version": "v1",
        "rego": "package x\nimport data.lib.words\nviolation contains {\"msg\": words.it} if true",
        "libs": ["package lib.words\nit := \"v1\" if true"],
    }});
    let broken = json!({"engine": "Rego", "source": {"rego": "nonsense"}});
    let cases = [
        (json!({"code": [v0, cel]}), true, "cel"),
        (json!({"code": [cel, v0]}), false, "v0"),
        (json!({"code": [broken, cel]}), true, "cel"),
        (
            json!({"code": [{"engine": "Other", "source": 1}, v1]}),
            true,
            "v1",
        ),
        (
            json!({"code": [v1], "rego": says("legacy")}),
            true,
            "legacy",
        ),
    ];
    for (target, cel_enabled, expected) in cases {
        let options = Options {
            cel: cel_enabled,
            ..Options::default()
        };
        let template = Template::load(&template_document(target, Value::Null), &options).unwrap();
        assert_eq!(
            messages(
                constraint(template, json!({}), Audit).unwrap(),
                &pod(),
                None
            ),
            [expected]
        );
    }
}

#[test]
fn a_bad_template_is_refused_by_field() {
    let schema = "/spec/crd/spec/validation/openAPIV3Schema";
    let cases = [
        (
            "/apiVersion",
            json!("templates.gatekeeper.sh/v2"),
            "apiVersion: ",
        ),
        ("/metadata/name", json!("other"), "metadata.name: "),
        (
            "/spec/crd/spec/names/kind",
            Value::Null,
            "spec.crd.spec.names.kind: ",
        ),
        ("/spec/targets", json!([]), "spec.targets: "),
        (
            "/spec/targets/0/target",
            json!("other"),
            "spec.targets[0].target: ",
        ),
        (
            "/spec/targets/0/rego",
            json!(""),
            "spec.targets[0]: it has neither",
        ),
        (
            "/spec/targets/0/rego",
            json!(["a"]),
            "spec.targets[0].rego: ",
        ),
        (
            "/spec/targets/0/rego",
            json!("package x\n\nviolation[{\"msg\": \"m\"}] { nope(1) }"),
            "spec.targets[0]: rego line 3",
        ),
        (
            schema,
            json!({"properties": {}}),
            "spec.crd.spec.validation.openAPIV3Schema.type: ",
        ),
        (
            schema,
            json!({"type": "array", "items": "string"}),
            "spec.crd.spec.validation.openAPIV3Schema.items: ",
        ),
        (
            schema,
            json!({"type": "array"}),
            "spec.crd.spec.validation.openAPIV3Schema.items: ",
        ),
        (
            schema,
            json!({"type": "string", "default": 1}),
            "spec.crd.spec.validation.openAPIV3Schema.default: ",
        ),
    ];
    for (pointer, value, expected) in cases {
        let mut document = template_document(
            json!({"rego": says("m")}),
            json!({"openAPIV3Schema": {"type": "object"}}),
        );
        *document.pointer_mut(pointer).unwrap() = value;
        let error = Template::load(&document, &Options::default())
            .err()
            .unwrap()
            .to_string();
        assert!(error.starts_with(expected), "{pointer}: {error}");
    }
}

#[test]
fn a_legacy_schema_accepts_what_it_does_not_name() {
    let loose = json!({"properties": {"list": {"type": "array"}}});
    let list =
        |schema: Value| json!({"openAPIV3Schema": {"type": "", "properties": {"list": schema}}});
    let cases = [
        ("v1beta1", Value::Null, true),
        (
            "v1beta1",
            list(json!({"type": "array", "items": "string"})),
            true,
        ),
        ("v1beta1", list(json!({"items": true})), true),
        (
            "v1beta1",
            list(json!({"type": "array", "items": {"type": "string"}})),
            false,
        ),
        ("v1alpha1", json!({"openAPIV3Schema": loose}), true),
        (
            "v1",
            json!({"openAPIV3Schema": loose, "legacySchema": true}),
            true,
        ),
        ("v1", Value::Null, false),
        (
            "v1beta1",
            json!({"openAPIV3Schema": {"type": "object"}, "legacySchema": false}),
            false,
        ),
    ];
    for (version, validation, accepted) in cases {
        let mut document = template_document(json!({"rego": says("m")}), validation.clone());
        document["apiVersion"] = json!(format!("templates.gatekeeper.sh/{version}"));
        let template = Template::load(&document, &Options::default()).unwrap();
        let loaded = constraint(
            template,
            json!({"parameters": {"list": [{"a": 1}], "other": {"b": 2}}}),
            Audit,
        );
        assert_eq!(loaded.is_ok(), accepted, "{version} {validation}");
    }
}

#[test]
fn the_sync_annotation_names_what_is_missing() {
    let mut document = template_document(json!({"rego": says("m")}), Value::Null);
    let requirement = r#""[[{"groups": ["", "apps"], "versions": ["v1"], "kinds": ["Service"]}]]"
"#;
    document["metadata"]["annotations"] =
        json!({"metadata.gatekeeper.sh/requires-sync-data": requirement});
    let template = Template::load(&document, &Options::default()).unwrap();
    assert_eq!(
        template.unsynced_kinds([Gvk::new("v1", "Pod")].iter()),
        ["Service"]
    );
    assert!(
        template
            .unsynced_kinds([Gvk::new("v1", "Service")].iter())
            .is_empty()
    );
}
