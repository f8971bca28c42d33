//! The CustomResourceDefinition that a template stands for.

use serde_json::{Value, json};

/// The API group of every constraint.
pub const CONSTRAINT_GROUP: &str = "constraints.gatekeeper.sh";

/// The schema of a whole constraint, around its template's parameter schema.
pub(crate) fn constraint_schema(parameters: Option<Value>) -> Value {
    let scoped_action = object(
        json!({"action": string(), "enforcementPoints": list(object(json!({"name": string()})))}),
    );
    let mut spec = json!({
        "match": match_schema(),
        "enforcementAction": {"type": "string", "default": "deny"},
        "scopedEnforcementActions": list(scoped_action),
    });
    if let Some(parameters) = parameters {
        spec["parameters"] = parameters;
    }
    object(json!({
        "metadata": object(json!({"name": {"type": "string", "maxLength": 63}})),
        "spec": object(spec),
        "status": {"x-kubernetes-preserve-unknown-fields": true},
    }))
}

pub(crate) fn spec(kind: &str, short_names: &[String], schema: &Value) -> Value {
    let version = |name: &str, storage: bool| {
        json!({
            "name": name,
            "served": true,
            "storage": storage,
            "schema": {"openAPIV3Schema": schema},
            "subresources": {"status": {}},
            "additionalPrinterColumns": [
                {"name": "enforcement-action", "type": "string", "jsonPath": ".spec.enforcementAction"},
                {"name": "total-violations", "type": "integer", "jsonPath": ".status.totalViolations"},
                {"name": "audit-complete", "type": "boolean", "jsonPath": ".status.coverage.complete"},
            ],
        })
    };
    let plural = kind.to_ascii_lowercase();
    json!({
        "group": CONSTRAINT_GROUP,
        "scope": "Cluster",
        "names": {
            "kind": kind,
            "listKind": format!("{kind}List"),
            "plural": plural,
            "singular": plural,
            "shortNames": short_names,
            "categories": ["constraint", "constraints"],
        },
        "versions": [version("v1beta1", true), version("v1alpha1", false)],
    })
}

pub(crate) fn match_schema() -> Value {
    let glob = json!({"type": "string", "pattern": r"^\*?[-:a-z0-9]*\*?$"});
    let mut requirement =
        object(json!({"key": string(), "operator": string(), "values": list(string())}));
    requirement["required"] = json!(["key", "operator"]);
    let selector = object(json!({
        "matchLabels": {"type": "object", "additionalProperties": string()},
        "matchExpressions": list(requirement),
    }));
    object(json!({
        "kinds": list(object(json!({"apiGroups": list(string()), "kinds": list(string())}))),
        "scope": string(),
        "namespaces": list(glob.clone()),
        "excludedNamespaces": list(glob.clone()),
        "labelSelector": selector,
        "namespaceSelector": selector,
        "name": glob,
        "source": {"type": "string", "enum": ["All", "Generated", "Original"]},
    }))
}

fn string() -> Value {
    json!({"type": "string"})
}

fn list(items: Value) -> Value {
    json!({"type": "array", "items": items})
}

fn object(properties: Value) -> Value {
    json!({"type": "object", "properties": properties})
}
