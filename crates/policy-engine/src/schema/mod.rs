//! Kubernetes' structural schemas: what makes one valid, and what it does to a value.

mod defaults;
mod structure;
mod validate;

pub(crate) use defaults::{apply_defaults, drop_nulls, find_unknown_field};
pub(crate) use structure::{allow_unknown_fields, check_structural};
pub(crate) use validate::validate;

const PRESERVE_UNKNOWN: &str = "x-kubernetes-preserve-unknown-fields";
const INT_OR_STRING: &str = "x-kubernetes-int-or-string";

/// The schema of one key of an object.
fn schema_of<'a>(schema: &'a serde_json::Value, key: &str) -> Option<&'a serde_json::Value> {
    schema["properties"].get(key).or_else(|| {
        schema
            .get("additionalProperties")
            .filter(|inner| inner.is_object())
    })
}

fn child(path: &str, key: &str) -> String {
    if path.is_empty() {
        key.to_owned()
    } else {
        format!("{path}.{key}")
    }
}
