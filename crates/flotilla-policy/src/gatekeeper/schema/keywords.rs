//! What the checks and the defaults share.

use serde_json::Value;

pub const PRESERVE_UNKNOWN: &str = "x-kubernetes-preserve-unknown-fields";
pub const INT_OR_STRING: &str = "x-kubernetes-int-or-string";

/// The schema of one key of an object.
pub fn schema_of<'a>(schema: &'a Value, key: &str) -> Option<&'a Value> {
    let additional = || {
        schema
            .get("additionalProperties")
            .filter(|it| it.is_object())
    };
    schema["properties"].get(key).or_else(additional)
}

pub fn child(path: &str, key: &str) -> String {
    if path.is_empty() {
        key.to_owned()
    } else {
        format!("{path}.{key}")
    }
}
