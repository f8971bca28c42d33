//! Builtins that only the core can call.

use regorus::Value;

use super::{
    Builtin,
    builtin::Implementation::{Builds, Selects},
    calls::{Arguments, OrUndefined, Outcome, check_utf8},
};
use crate::{
    meter::{self, KEY_CONFLICT, Stop},
    outside,
    value::{binary, child, elements, text},
};

/// Its argument, if that is within the limits.
pub static WEIGH: Builtin = Builtin::new(
    "weigh",
    "* *",
    Selects(|a| meter::weigh(a[0]).map(|_| a[0].clone())),
);
/// A call of a function that is a table of constants.
pub static TABLE: Builtin = Builtin::new("table", "o * *", Selects(|a| Ok(a[0][a[1]].clone())));
/// The part of the inventory that a join has to search for a set of keys.
pub static CANDIDATES: Builtin =
    Builtin::new("candidates", "n t o", Selects(crate::outside::candidates));
pub static IS_COLLECTION: Builtin = Builtin::new(
    "every",
    "* b",
    Builds(|a| Ok(matches!(a[0], Value::Array(_) | Value::Object(_) | Value::Set(_)).into())),
);
pub static IS_ARRAY_OF: Builtin = Builtin::new("array pattern", "a n b", Builds(has_length));
pub static IS_OBJECT_OF: Builtin = Builtin::new("object pattern", "o n b", Builds(has_length));
/// The object made of a set of `[key, ..., value, is_member]`.
pub static NEST: Builtin = Builtin::new("nest", "t o", Builds(nest));
/// The object made of an array in which a path alternates with `[]` or `[value]`.
pub static PACKAGE: Builtin = Builtin::new("package", "a o", Builds(package));
/// A template string, from an array that has `[value]`, or `[]` for undefined, for each part.
pub static TEMPLATE: Builtin = Builtin::new(
    "template string",
    "a s",
    Builds(|a| joined(a[0], "").and_then(|text| check_utf8(a[0]).map(|()| text.into()))),
);
/// A call of `print`, with its arguments in the same form.
pub static PRINT: Builtin = Builtin::new(
    "print",
    "a b",
    Builds(|a| outside::print(|| joined(a[0], " ")).map(|()| true.into())),
);

fn joined(parts: &Value, separator: &str) -> Outcome<String> {
    meter::weigh(parts)?;
    let mut output = String::new();
    for (position, part) in elements(parts).enumerate() {
        if position > 0 {
            output += separator;
        }
        match part.as_array().or_undefined()?.as_slice() {
            [] => output += "<undefined>",
            [Value::String(text)] => output += &binary::lossy(text),
            [other] => output += &text::display(other),
            _ => return Err(Stop::Conflict("a printed expression has several values")),
        }
    }
    Ok(output)
}

fn has_length(arguments: Arguments<'_>) -> Outcome {
    Ok((super::collections::count(arguments)? == *arguments[1]).into())
}

fn nest(arguments: Arguments<'_>) -> Outcome {
    meter::weigh(arguments[0])?;
    let mut root = Value::new_object();
    for entry in elements(arguments[0]) {
        let [keys @ .., value, is_member] = entry.as_array().or_undefined()?.as_slice() else {
            return Err(Stop::Undefined);
        };
        let mut slot = &mut root;
        for key in keys {
            if !matches!(slot, Value::Object(_) | Value::Undefined) {
                return Err(Stop::Conflict(KEY_CONFLICT));
            }
            slot = child(slot, key.clone());
        }
        if *is_member == Value::Bool(true) {
            if *slot == Value::Undefined {
                *slot = Value::new_set();
            }
            slot.as_set_mut()
                .map_err(|_| Stop::Conflict(KEY_CONFLICT))?
                .insert(value.clone());
        } else if *slot == Value::Undefined {
            *slot = value.clone();
        } else if slot != value {
            return Err(Stop::Conflict(KEY_CONFLICT));
        }
    }
    Ok(root)
}

fn package(arguments: Arguments<'_>) -> Outcome {
    let mut root = Value::new_object();
    for part in arguments[0].as_array().or_undefined()?.as_slice().chunks(2) {
        let (name, parents) = part[0]
            .as_array()
            .or_undefined()?
            .as_slice()
            .split_last()
            .or_undefined()?;
        let parent = parents
            .iter()
            .fold(&mut root, |slot, key| child(slot, key.clone()));
        if *parent == Value::Undefined {
            *parent = Value::new_object();
        }
        if let Some(value) = elements(&part[1]).next() {
            *child(parent, name.clone()) = value.clone();
        }
    }
    Ok(root)
}
