//! JSON as the evaluators hold it.

mod projected;

use policy_reads::{Expanded, Selection};
use regorus::{Value, value::Object};
use serde_json::Value as Json;

use crate::builtins::{encoding::json_key, numbers, text};

/// A JSON value, converted once and shared by every evaluation that reads it.
#[derive(Clone, Debug)]
pub struct Document(pub(crate) Value);

impl Document {
    /// Converts a value. Integers stay exact.
    pub fn from_json(json: &Json) -> Self {
        Self(from_json(json))
    }

    /// Converts the parts of a projection that `selection` keeps.
    pub fn from_projection(projection: &Expanded, selection: &Selection) -> Self {
        Self(projected::convert(projection.root(selection)))
    }

    /// An object that shares its fields' values. Of two equal keys the later counts.
    pub fn object<'a>(fields: impl IntoIterator<Item = (&'a str, Self)>) -> Self {
        let fields = fields.into_iter().map(|(key, field)| (key.into(), field.0));
        Self(object(fields))
    }

    /// Puts `value` at a path of fields, making objects on the way where there are none. Clones of
    /// this document do not change.
    pub fn set(&mut self, path: &[&str], value: Self) {
        let field = |parent, key: &&str| child(parent, Value::from(*key));
        *path.iter().fold(&mut self.0, field) = value.0;
    }
}

/// The field of an object. Among few fields, comparing text is quicker than regorus's order.
pub(crate) fn field<'v>(object: &'v Object, name: &str) -> Option<&'v Value> {
    let is_named = |key: &Value| matches!(key, Value::String(key) if **key == *name);
    let mut fields = object.iter_sorted();
    fields
        .find(|(key, _)| is_named(key))
        .map(|(_, field)| field)
}

/// `a == b`, with a shortcut for the usual cases.
pub(crate) fn equal(a: &Value, b: &Value) -> bool {
    match (a, b) {
        (Value::String(a), Value::String(b)) => a == b,
        (Value::Bool(a), Value::Bool(b)) => a == b,
        _ => std::mem::discriminant(a) == std::mem::discriminant(b) && a == b,
    }
}

fn from_number(number: &serde_json::Number) -> Value {
    match (number.as_i64(), number.as_u64(), number.as_f64()) {
        (Some(signed), ..) => Value::from(signed),
        (_, Some(unsigned), _) => Value::from(unsigned),
        (.., float) => float.and_then(numbers::from_float).unwrap_or(Value::Null),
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

/// What a policy sees as `input`.
pub(crate) fn input(review: &Value, parameters: &Value) -> Value {
    let fields = [("review", review), ("parameters", parameters)];
    object(fields.map(|(key, value)| (key.into(), value.clone())))
}

pub(crate) fn object(fields: impl IntoIterator<Item = (Value, Value)>) -> Value {
    fields.into_iter().collect::<Object>().into_value()
}

pub(crate) fn from_json(json: &Json) -> Value {
    match json {
        Json::Null => Value::Null,
        Json::Bool(flag) => Value::Bool(*flag),
        Json::Number(number) => from_number(number),
        Json::String(text) => Value::from(text.as_str()),
        Json::Array(items) => Value::from(items.iter().map(from_json).collect::<Vec<_>>()),
        Json::Object(fields) => object(
            (fields.iter().rev()).map(|(key, value)| (Value::from(key.as_str()), from_json(value))),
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
        Value::Object(fields) => (fields.iter())
            .map(|(key, value)| (json_key(key), to_json(value)))
            .collect(),
    }
}
