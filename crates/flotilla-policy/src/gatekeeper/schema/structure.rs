//! The rules for a schema itself.

use serde_json::{Value, json};

use super::{
    keywords::{INT_OR_STRING, PRESERVE_UNKNOWN},
    validate::validate,
};
use crate::LoadError;

const TYPES: [&str; 6] = ["object", "array", "string", "integer", "number", "boolean"];
const FORBIDDEN: [&str; 6] = [
    "$ref",
    "additionalItems",
    "definitions",
    "dependencies",
    "id",
    "patternProperties",
];

/// Kubernetes reads a scalar under `items`, such as `items: string`, as no schema at all.
fn is_scalar(items: &Value) -> bool {
    !items.is_object() && !items.is_array()
}

/// `legacySchema`: every object keeps the fields that its schema does not name.
pub(crate) fn allow_unknown_fields(schema: &mut Value) {
    let Some(node) = schema.as_object_mut() else {
        return;
    };
    node.retain(|keyword, value| keyword != "type" || value != "");
    match node.get("type").and_then(Value::as_str) {
        None | Some("object") => drop(node.insert(PRESERVE_UNKNOWN.to_owned(), true.into())),
        Some("array") if node.get("items").is_none_or(is_scalar) => {
            drop(node.insert("items".to_owned(), json!({})))
        }
        Some(_) => {}
    }
    for (keyword, value) in node {
        match (keyword.as_str(), value) {
            ("properties", Value::Object(properties)) => {
                properties.values_mut().for_each(|property| {
                    if property.is_null() {
                        *property = json!({});
                    }
                    allow_unknown_fields(property);
                })
            }
            ("items" | "additionalProperties", inner) => allow_unknown_fields(inner),
            _ => {}
        }
    }
}

/// Refuses a schema that the API server would refuse in a CustomResourceDefinition.
pub(crate) fn check_structural(schema: &Value, path: &str) -> Result<(), LoadError> {
    let refuse = |keyword: &str, problem: &str| {
        Err(LoadError::invalid(format!("{path}.{keyword}"), problem))
    };
    if !schema.is_object() {
        return Err(LoadError::invalid(path, "a schema must be an object"));
    }
    match &schema["type"] {
        Value::Null if schema[PRESERVE_UNKNOWN] == true || schema[INT_OR_STRING] == true => {}
        Value::Null => {
            return refuse(
                "type",
                "required in a structural schema, unless legacySchema is true",
            );
        }
        declared if TYPES.iter().any(|known| declared == known) => {}
        declared => {
            return refuse(
                "type",
                &format!("{declared} is not one of {}", TYPES.join(", ")),
            );
        }
    }
    if let Some(keyword) = FORBIDDEN.iter().find(|keyword| !schema[keyword].is_null()) {
        return refuse(keyword, "Kubernetes does not support it");
    }
    if schema["uniqueItems"] == true {
        return refuse("uniqueItems", "Kubernetes does not support it");
    }
    if let Some(Err(error)) = schema["pattern"].as_str().map(go_compat::regex::compile) {
        return refuse("pattern", &error);
    }
    match &schema["items"] {
        items if !is_scalar(items) => check_structural(items, &format!("{path}.items"))?,
        _ if schema["type"] == "array" => {
            return refuse("items", "required for an array, as in {type: string}");
        }
        _ => {}
    }
    let properties = match &schema["properties"] {
        Value::Null => None,
        Value::Object(properties) => Some(properties).filter(|properties| !properties.is_empty()),
        _ => return refuse("properties", "it must be an object"),
    };
    for (name, property) in properties.into_iter().flatten() {
        check_structural(property, &format!("{path}.properties.{name}"))?;
    }
    match &schema["additionalProperties"] {
        Value::Null | Value::Bool(true) => {}
        _ if properties.is_some() => {
            return refuse(
                "additionalProperties",
                "it cannot stand beside `properties`",
            );
        }
        Value::Bool(false) => {}
        values => check_structural(values, &format!("{path}.additionalProperties"))?,
    }
    match &schema["default"] {
        Value::Null => Ok(()),
        default => validate(schema, default, &format!("{path}.default"))
            .map_err(|error| LoadError::invalid(error.field, error.problem)),
    }
}
