//! JSON as the interpreter holds it.

use std::sync::Arc;

use regorus::{Value, value::Object};
use serde_json::Value as Json;

use crate::{builtins::numbers, builtins::text, meter, sharing::SharedParts};

/// A JSON value, converted once and shared by every evaluation that reads it.
#[derive(Clone, Debug)]
pub struct Document(pub(crate) Value);

impl Document {
    /// Converts a value. Integers stay exact.
    pub fn from_json(json: &Json) -> Self {
        Self(from_json(json))
    }
}

/// The objects that policies see as `data.inventory`.
#[derive(Clone, Debug)]
pub struct Inventory {
    pub(crate) root: Value,
    /// The memory limits grow with this, so that a large cluster does not trip them.
    pub(crate) weight: u64,
    parts: Arc<SharedParts>,
}

impl Default for Inventory {
    fn default() -> Self {
        Self {
            root: Value::new_object(),
            weight: 0,
            parts: Arc::default(),
        }
    }
}

impl Inventory {
    /// Adds or replaces an object. Earlier clones and evaluators do not see it.
    pub fn insert(
        &mut self,
        api_version: &str,
        kind: &str,
        namespace: Option<&str>,
        name: &str,
        object: &Json,
    ) {
        let scope: &[&str] = match namespace {
            Some(namespace) if !namespace.is_empty() => &["namespace", namespace],
            _ => &["cluster"],
        };
        let mut slot = &mut self.root;
        for key in scope.iter().chain(&[api_version, kind, name]) {
            slot = child(slot, Value::from(*key));
        }
        *slot = Arc::make_mut(&mut self.parts).convert(object);
        self.weight += weight(object);
    }
}

/// The field `key` of `parent`, which becomes an object if it is not one. A new field is undefined.
pub(crate) fn child(parent: &mut Value, key: Value) -> &mut Value {
    if !matches!(parent, Value::Object(_)) {
        *parent = Value::new_object();
    }
    let fields = parent.as_object_mut().expect("just made an object");
    fields.get_or_insert_with(key, || Value::Undefined)
}

fn weight(json: &Json) -> u64 {
    meter::NODE
        + match json {
            Json::String(text) => text.len() as u64,
            Json::Array(items) => items.iter().map(weight).sum(),
            Json::Object(fields) => fields
                .iter()
                .map(|(key, value)| meter::NODE + key.len() as u64 + weight(value))
                .sum(),
            _ => 0,
        }
}

pub(crate) fn object(fields: impl IntoIterator<Item = (Value, Value)>) -> Value {
    fields.into_iter().collect::<Object>().into_value()
}

pub(crate) fn from_json(json: &Json) -> Value {
    match json {
        Json::Null => Value::Null,
        Json::Bool(flag) => Value::Bool(*flag),
        Json::Number(number) => match (number.as_i64(), number.as_u64(), number.as_f64()) {
            (Some(signed), ..) => Value::from(signed),
            (_, Some(unsigned), _) => Value::from(unsigned),
            (.., float) => float.and_then(numbers::from_float).unwrap_or(Value::Null),
        },
        Json::String(text) => Value::from(text.as_str()),
        Json::Array(items) => Value::from(items.iter().map(from_json).collect::<Vec<_>>()),
        Json::Object(fields) => object(
            fields
                .iter()
                .map(|(key, value)| (Value::from(key.as_str()), from_json(value))),
        ),
    }
}

/// Sets become arrays, and keys become strings. The caller has weighed `value`.
pub(crate) fn to_json(value: &Value) -> Json {
    match value {
        Value::Null | Value::Undefined => Json::Null,
        Value::Bool(flag) => Json::Bool(*flag),
        Value::Number(number) => match (number.as_i64(), number.as_u64()) {
            (Some(signed), _) => signed.into(),
            (_, Some(unsigned)) => unsigned.into(),
            _ => numbers::to_float(value).into(),
        },
        Value::String(text) => Json::String(text.to_string()),
        Value::Array(items) => items.iter().map(to_json).collect(),
        Value::Set(items) => text::sorted(items.iter())
            .into_iter()
            .map(to_json)
            .collect(),
        Value::Object(fields) => {
            let name = |key: &Value| match key {
                Value::String(key) => key.to_string(),
                // Rego's text, which unlike JSON does not double in size with each nested key.
                other => text::display(other),
            };
            fields
                .iter()
                .map(|(key, value)| (name(key), to_json(value)))
                .collect()
        }
    }
}
