//! Collections and their parts.

use flotilla_text::is_same;
use regorus::{
    Value,
    value::{Object, Set},
};

/// The value that some keys lead to, which may be undefined.
pub fn follow<'v, 'k>(root: &'v Value, keys: impl IntoIterator<Item = &'k Value>) -> &'v Value {
    keys.into_iter().fold(root, |value, key| &value[key])
}

/// The field of an object. Among few fields, comparing text is quicker than regorus's order.
pub fn field<'v>(object: &'v Object, name: &str) -> Option<&'v Value> {
    let is_named =
        |key: &Value| matches!(key, Value::String(key) if is_same(key.as_bytes(), name.as_bytes()));
    let mut fields = object.iter_sorted();
    fields
        .find(|(key, _)| is_named(key))
        .map(|(_, field)| field)
}

/// `a == b`, with a shortcut for the usual cases.
pub fn equal(a: &Value, b: &Value) -> bool {
    match (a, b) {
        (Value::String(a), Value::String(b)) => a == b,
        (Value::Bool(a), Value::Bool(b)) => a == b,
        _ => std::mem::discriminant(a) == std::mem::discriminant(b) && a == b,
    }
}

/// The field `key` of `parent`, which becomes an object if it is not one. A new field is undefined.
pub fn child(parent: &mut Value, key: Value) -> &mut Value {
    if !matches!(parent, Value::Object(_)) {
        *parent = Value::new_object();
    }
    let fields = parent.as_object_mut().expect("just made an object");
    fields.get_or_insert_with(key, || Value::Undefined)
}

/// What a policy sees as `input`.
pub fn input(review: &Value, parameters: &Value) -> Value {
    let fields = [("review", review), ("parameters", parameters)];
    object(fields.map(|(key, value)| (key.into(), value.clone())))
}

pub fn object(fields: impl IntoIterator<Item = (Value, Value)>) -> Value {
    fields.into_iter().collect::<Object>().into_value()
}

/// The elements of an array or set. Any other value stands for itself.
pub fn elements(value: &Value) -> impl Iterator<Item = &Value> {
    let (slice, set) = match value {
        Value::Array(items) => (items.as_slice(), None),
        Value::Set(items) => (&[][..], Some(items.iter())),
        other => (std::slice::from_ref(other), None),
    };
    slice.iter().chain(set.into_iter().flatten())
}

/// The keys and values of a collection, as iteration gives them.
pub fn entries(value: &Value) -> Box<dyn Iterator<Item = (Value, &Value)> + '_> {
    match value {
        Value::Array(items) => Box::new(
            items
                .iter()
                .enumerate()
                .map(|(index, item)| (index.into(), item)),
        ),
        Value::Set(items) => Box::new(items.iter().map(|item| (item.clone(), item))),
        Value::Object(fields) => Box::new(fields.iter().map(|(key, value)| (key.clone(), value))),
        _ => Box::new(std::iter::empty()),
    }
}

pub fn array(items: impl IntoIterator<Item = Value>) -> Value {
    Value::from(Vec::from_iter(items))
}

pub fn set(items: impl IntoIterator<Item = Value>) -> Value {
    Set::from_iter(items).into()
}
