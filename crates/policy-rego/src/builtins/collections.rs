//! Builtins on arrays, sets and objects.

use std::collections::BTreeSet;

use regorus::{Value, value::Set};

use super::{
    calls::{Arguments, OrUndefined, Outcome, integer},
    numbers,
};
use crate::{
    meter::{self, NODE, Stop},
    value::{array, binary, child, elements, entries, follow, object, text},
};

fn as_set(value: &Value) -> Outcome<&Set> {
    if let Value::Set(items) = value {
        Ok(items)
    } else {
        Err(Stop::Undefined)
    }
}

pub fn count(arguments: Arguments<'_>) -> Outcome {
    Ok(Value::from(match arguments[0] {
        Value::String(text) => binary::lossy(text).chars().count(),
        Value::Array(items) => items.len(),
        Value::Set(items) => items.len(),
        Value::Object(fields) => fields.len(),
        _ => return Err(Stop::Undefined),
    }))
}

pub fn member(arguments: Arguments<'_>) -> Outcome {
    let wanted = arguments[0];
    Ok(Value::from(match arguments[1] {
        Value::Array(items) => items.contains(wanted),
        Value::Set(items) => items.contains(wanted),
        Value::Object(fields) => fields.values().any(|value| value == wanted),
        _ => false,
    }))
}

/// In a set, OPA passes over a null if there is anything else.
pub fn min(arguments: Arguments<'_>) -> Outcome {
    let skips_null = as_set(arguments[0]).is_ok_and(|set| set.len() > 1);
    let items = elements(arguments[0]).filter(|item| !skips_null || **item != Value::Null);
    items
        .min_by(|a, b| text::compare(a, b))
        .cloned()
        .or_undefined()
}

pub fn cast(value: &Value, collect: fn(Vec<Value>) -> Value) -> Outcome {
    match value {
        Value::Array(_) | Value::Set(_) => Ok(collect(elements(value).cloned().collect())),
        _ => Err(Stop::Undefined),
    }
}

pub fn slice(arguments: Arguments<'_>) -> Outcome {
    let (start, stop) = (integer(arguments[1])?.max(0), integer(arguments[2])?.max(0));
    Ok(array(
        elements(arguments[0])
            .take(stop as usize)
            .skip(start as usize)
            .cloned(),
    ))
}

/// Unpacks one level of arrays, and no sets.
pub fn flatten(arguments: Arguments<'_>) -> Outcome {
    meter::weigh(arguments[0])?;
    let items = elements(arguments[0]).flat_map(|item| match item {
        Value::Array(items) => items.as_slice(),
        other => std::slice::from_ref(other),
    });
    Ok(array(items.cloned()))
}

pub fn and(arguments: Arguments<'_>) -> Outcome {
    Ok(as_set(arguments[0])?
        .intersection(as_set(arguments[1])?)
        .into())
}

pub fn minus(arguments: Arguments<'_>) -> Outcome {
    match arguments[0] {
        Value::Set(left) => Ok(left.difference(as_set(arguments[1])?).into()),
        left => numbers::subtract(left, arguments[1]),
    }
}

pub fn union<'a>(sets: impl Iterator<Item = &'a Value>) -> Outcome {
    let mut union = Set::new();
    for set in sets {
        union.extend(as_set(set)?.iter().cloned());
    }
    Ok(union.into())
}

pub fn get(arguments: Arguments<'_>) -> Outcome {
    let found = match arguments[1] {
        Value::Array(path) => follow(arguments[0], path.iter()),
        key => &arguments[0][key],
    };
    Ok(if matches!(found, Value::Undefined) {
        arguments[2]
    } else {
        found
    }
    .clone())
}

/// The fields whose keys are among `keys`, or with `keep` false, those whose keys are not.
pub fn with_keys(fields: &Value, keys: &Value, keep: bool) -> Outcome {
    let keys: BTreeSet<&Value> = match keys {
        Value::Object(fields) => fields.keys().collect(),
        other => elements(other).collect(),
    };
    let kept = entries(fields).filter(|(key, _)| keys.contains(key) == keep);
    Ok(object(kept.map(|(key, value)| (key, value.clone()))))
}

pub fn merge<'a>(objects: impl Iterator<Item = &'a Value>) -> Outcome {
    fn merge_into(target: &mut Value, source: &Value) -> Outcome<()> {
        let (Value::Object(existing), Value::Object(fields)) = (&*target, source) else {
            *target = source.clone();
            return Ok(());
        };
        let copied = if std::sync::Arc::strong_count(existing) > 1 {
            existing.len()
        } else {
            0
        };
        meter::charge(2 * NODE * (copied + fields.len()) as u64)?;
        fields
            .iter()
            .try_for_each(|(key, value)| merge_into(child(target, key.clone()), value))
    }
    let mut merged = Value::new_object();
    for source in objects {
        source.as_object().or_undefined()?;
        meter::weigh(source)?;
        merge_into(&mut merged, source)?;
    }
    Ok(merged)
}

pub fn subset(whole: &Value, part: &Value) -> Outcome<bool> {
    meter::weigh(part)?;
    Ok(match (whole, part) {
        (Value::Object(whole), Value::Object(part)) => {
            for (key, part) in part.iter() {
                let Some(whole) = whole.get(key) else {
                    return Ok(false);
                };
                let alike = std::mem::discriminant(whole) == std::mem::discriminant(part);
                let nests =
                    alike && matches!(part, Value::Object(_) | Value::Set(_) | Value::Array(_));
                if whole != part && !(nests && subset(whole, part)?) {
                    return Ok(false);
                }
            }
            true
        }
        (Value::Set(whole), Value::Set(part)) => part.is_subset(whole),
        // OPA counts the items that are in the set, repeated ones too.
        (Value::Array(whole), Value::Set(part)) => {
            !whole.is_empty()
                && whole.iter().filter(|item| part.contains(item)).count() >= part.len()
        }
        (Value::Array(whole), Value::Array(part)) => {
            meter::spend(whole.len(), part.len())?;
            part.is_empty()
                || whole
                    .as_slice()
                    .windows(part.len())
                    .any(|run| run == part.as_slice())
        }
        _ => return Err(Stop::Undefined),
    })
}

pub fn reachable(arguments: Arguments<'_>) -> Outcome {
    let mut reached = Set::new();
    let mut queue: Vec<&Value> = elements(arguments[1]).collect();
    while let Some(node) = queue.pop() {
        let edges = &arguments[0][node];
        let is_new = !matches!(edges, Value::Undefined) && reached.insert(node.clone());
        if is_new && matches!(edges, Value::Array(_) | Value::Set(_)) {
            queue.extend(elements(edges));
        }
    }
    Ok(reached.into())
}

/// Every `[path, value]` inside the argument.
pub fn walk(arguments: Arguments<'_>) -> Outcome {
    fn visit(value: &Value, path: &mut Vec<Value>, pairs: &mut Vec<Value>) -> Outcome<()> {
        meter::charge(NODE * (path.len() as u64 + 4))?;
        pairs.push(array([Value::from(path.clone()), value.clone()]));
        for (key, inner) in entries(value) {
            path.push(key);
            visit(inner, path, pairs)?;
            path.pop();
        }
        Ok(())
    }
    meter::weigh(arguments[0])?;
    let mut pairs = Vec::new();
    visit(arguments[0], &mut Vec::new(), &mut pairs)?;
    Ok(pairs.into())
}
