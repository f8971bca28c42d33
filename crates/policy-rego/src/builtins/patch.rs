//! `json.patch`, `json.filter` and `json.remove`. They work on Rego's values, not on JSON: a path
//! can lead into a set, where each member is its own key, or through a key that is not a string.

use regorus::Value;

use super::calls::{Arguments, OrUndefined, Outcome, integer, string};
use crate::{
    meter::{self, Stop},
    value::{array, elements, entries, object, set},
};

pub fn patch(arguments: Arguments<'_>) -> Outcome {
    meter::weigh(arguments[1])?;
    let mut document = arguments[0].clone();
    for operation in elements(arguments[1]) {
        // A copy can double the document, and a move can deepen it.
        meter::charge(meter::weigh(&document)? / 16)?;
        let (path, given) = (keys(&operation["path"])?, || defined(&operation["value"]));
        match string(&operation["op"])? {
            "add" => edit(&mut document, &path, Some(given()?))?,
            "remove" => edit(&mut document, &path, None)?,
            "replace" => {
                edit(&mut document, &path, None)?;
                edit(&mut document, &path, Some(given()?))?;
            }
            name @ ("copy" | "move") => {
                let from = keys(&operation["from"])?;
                let value = find(&document, &from)?;
                if name == "move" {
                    edit(&mut document, &from, None)?;
                }
                edit(&mut document, &path, Some(value))?;
            }
            "test" if find(&document, &path)? == given()? => {}
            _ => return Err(Stop::Undefined),
        }
    }
    defined(&document)
}

/// What the paths lead to, or with `keep` false, all else.
pub fn select(arguments: Arguments<'_>, keep: bool) -> Outcome {
    fn visit(value: &Value, paths: &[&[Value]], keep: bool) -> Outcome {
        let mut parts = Vec::new();
        for (key, part) in entries(value) {
            meter::charge(meter::NODE + paths.len() as u64)?;
            // Here only a string names an item of an array.
            let is_array = matches!(value, Value::Array(_));
            let name = if is_array {
                key.to_string().into()
            } else {
                key
            };
            let below = Vec::from_iter(
                paths
                    .iter()
                    .filter_map(|path| path.strip_prefix(std::slice::from_ref(&name))),
            );
            match (below.is_empty(), below.iter().any(|rest| rest.is_empty())) {
                (false, false) => parts.push((name, visit(part, &below, keep)?)),
                (_, is_named) if is_named == keep => parts.push((name, part.clone())),
                _ => {}
            }
        }
        Ok(match value {
            Value::Object(_) => object(parts),
            Value::Array(_) => array(parts.into_iter().map(|(_, part)| part)),
            Value::Set(_) => set(parts.into_iter().map(|(_, part)| part)),
            _ => value.clone(),
        })
    }
    meter::weigh(arguments[0]).and(meter::weigh(arguments[1]))?;
    let paths = elements(arguments[1])
        .map(keys)
        .collect::<Outcome<Vec<_>>>()?;
    visit(
        arguments[0],
        &Vec::from_iter(paths.iter().map(Vec::as_slice)),
        keep,
    )
}

fn defined(value: &Value) -> Outcome {
    (*value != Value::Undefined)
        .then(|| value.clone())
        .or_undefined()
}

/// OPA takes a path as an array of keys, or as a JSON pointer whose first slash is optional.
fn keys(path: &Value) -> Outcome<Vec<Value>> {
    let unescape = |key: &str| key.replace("~1", "/").replace("~0", "~").into();
    match path {
        Value::Array(keys) => Ok(keys.iter().cloned().collect()),
        Value::String(text) if text.is_empty() => Ok(Vec::new()),
        _ => {
            let text = string(path)?.trim_start_matches('/');
            meter::room_for(text.len(), meter::NODE)?;
            Ok(text.split('/').map(unescape).collect())
        }
    }
}

/// A place in an array, up to the one after its last item, which `-` stands for.
fn position(key: &Value, length: usize) -> Outcome<usize> {
    let position = match string(key) {
        Ok("-") => length,
        Ok(digits) if digits.starts_with('0') && digits != "0" => return Err(Stop::Undefined),
        Ok(digits) => digits.parse().or_undefined()?,
        Err(_) => integer(key)?.try_into().or_undefined()?,
    };
    (position <= length).then_some(position).or_undefined()
}

fn find(root: &Value, path: &[Value]) -> Outcome {
    path.iter()
        .try_fold(defined(root)?, |parent, key| match &parent {
            Value::Array(items) => defined(&parent[position(key, items.len())?]),
            _ => defined(&parent[key]),
        })
}

/// Adds `value` at the path, or without one, removes what is there.
fn edit(target: &mut Value, path: &[Value], value: Option<Value>) -> Outcome<()> {
    let [key, rest @ ..] = path else {
        *target = value.unwrap_or(Value::Undefined);
        return Ok(());
    };
    let new = match (rest, value) {
        ([], Some(value)) => Some(value),
        ([], None) => take(target, key).map(|_| None)?,
        (_, value) => {
            let mut part = take(target, key)?;
            edit(&mut part, rest, value)?;
            Some(part)
        }
    };
    match (&*target, new) {
        (_, None) => {}
        (Value::Array(items), Some(new)) => {
            let position = position(key, items.len())?;
            let (before, after) = items.as_slice().split_at(position);
            *target = [before, &[new], after].concat().into();
        }
        (Value::Set(_), Some(new)) if new == *key || !rest.is_empty() => {
            target.as_set_mut().or_undefined()?.insert(new);
        }
        (_, Some(new)) => {
            _ = target
                .as_object_mut()
                .or_undefined()?
                .insert(key.clone(), new)
        }
    }
    Ok(())
}

/// Takes the part under `key` out of a collection.
fn take(target: &mut Value, key: &Value) -> Outcome {
    let part = find(target, std::slice::from_ref(key))?;
    match &*target {
        Value::Array(items) => {
            let position = position(key, items.len())?;
            let (before, from) = items.as_slice().split_at(position);
            *target = [before, &from[1..]].concat().into();
        }
        Value::Set(_) => _ = target.as_set_mut().or_undefined()?.remove(key),
        _ => _ = target.as_object_mut().or_undefined()?.remove(key),
    }
    Ok(part)
}
