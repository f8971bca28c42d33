//! What the API server does to a value beside validating it: pruning and defaulting.

use serde_json::Value;

use super::keywords::{PRESERVE_UNKNOWN, child, schema_of};

/// Removes the fields that are null and not `nullable`, as the API server does before it validates.
pub(crate) fn drop_nulls(schema: &Value, value: &mut Value) {
    match value {
        Value::Object(fields) => fields.retain(|key, field| {
            let Some(inner) = schema_of(schema, key) else {
                return true;
            };
            drop_nulls(inner, field);
            !field.is_null() || inner["nullable"] == true
        }),
        Value::Array(items) => items
            .iter_mut()
            .for_each(|item| drop_nulls(&schema["items"], item)),
        _ => {}
    }
}

/// Fills in defaults. It descends only into values that exist, or that a default has just made.
pub(crate) fn apply_defaults(schema: &Value, value: &mut Value) {
    match value {
        Value::Object(fields) => {
            for (key, property) in schema["properties"].as_object().into_iter().flatten() {
                if !property["default"].is_null() && !fields.contains_key(key) {
                    fields.insert(key.clone(), property["default"].clone());
                }
            }
            for (key, field) in fields {
                if let Some(inner) = schema_of(schema, key) {
                    apply_defaults(inner, field);
                }
            }
        }
        Value::Array(items) => items
            .iter_mut()
            .for_each(|item| apply_defaults(&schema["items"], item)),
        _ => {}
    }
}

/// The path of the first field that the API server would prune.
pub(crate) fn find_unknown_field(schema: &Value, value: &Value, path: &str) -> Option<String> {
    find_unknown(schema, value, path, false)
}

fn find_unknown(schema: &Value, value: &Value, path: &str, list_preserves: bool) -> Option<String> {
    let preserves = list_preserves || schema[PRESERVE_UNKNOWN] == true;
    let is_resource = path.is_empty() || schema["x-kubernetes-embedded-resource"] == true;
    match value {
        Value::Object(fields) => fields.iter().find_map(|(key, field)| {
            let is_allowed = preserves || field.is_null() || schema["additionalProperties"] == true;
            match schema_of(schema, key) {
                _ if is_resource && ["apiVersion", "kind", "metadata"].contains(&&**key) => None,
                Some(inner) => find_unknown(inner, field, &child(path, key), false),
                None => (!is_allowed).then(|| child(path, key)),
            }
        }),
        Value::Array(items) => (items.iter().enumerate()).find_map(|(index, item)| {
            let path = format!("{path}[{index}]");
            find_unknown(&schema["items"], item, &path, preserves)
        }),
        _ => None,
    }
}
