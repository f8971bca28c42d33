//! Values as OPA prints and sorts them. These functions recurse: weigh a value first.

use std::cmp::Ordering;

use go_compat::format::write_quoted;
use regorus::Value;

use super::{Kinds, number};

/// regorus puts sets before objects; OPA puts them after.
pub fn compare(a: &Value, b: &Value) -> Ordering {
    let in_turn = |a: Vec<&Value>, b: Vec<&Value>| {
        let mut orders = a.iter().zip(&b).map(|(a, b)| compare(a, b));
        (orders.find(|order| order.is_ne())).unwrap_or(a.len().cmp(&b.len()))
    };
    match (a, b) {
        (Value::String(a), Value::String(b)) => {
            super::binary::bytes(a).cmp(&super::binary::bytes(b))
        }
        (Value::Array(a), Value::Array(b)) => in_turn(a.iter().collect(), b.iter().collect()),
        (Value::Set(a), Value::Set(b)) => in_turn(sorted(a.iter()), sorted(b.iter())),
        _ => Kinds::of(a).cmp(&Kinds::of(b)).then_with(|| a.cmp(b)),
    }
}

pub fn sorted<'a>(items: impl Iterator<Item = &'a Value>) -> Vec<&'a Value> {
    let mut items: Vec<_> = items.collect();
    items.sort_by(|a, b| compare(a, b));
    items
}

pub fn display(value: &Value) -> String {
    let mut output = String::new();
    write(&mut output, value);
    output
}

fn write(output: &mut String, value: &Value) {
    fn list<T>(
        output: &mut String,
        brackets: [char; 2],
        items: impl IntoIterator<Item = T>,
        item: fn(&mut String, T),
    ) {
        output.push(brackets[0]);
        for (position, next) in items.into_iter().enumerate() {
            if position > 0 {
                *output += ", ";
            }
            item(output, next);
        }
        output.push(brackets[1]);
    }
    match value {
        Value::Null | Value::Undefined => *output += "null",
        Value::Bool(flag) => *output += if *flag { "true" } else { "false" },
        Value::Number(_) => *output += &number(value),
        Value::String(text) => write_quoted(output, &super::binary::lossy(text), '"', false),
        Value::Array(items) => list(output, ['[', ']'], items.iter(), write),
        Value::Set(items) if items.is_empty() => *output += "set()",
        Value::Set(items) => list(output, ['{', '}'], sorted(items.iter()), write),
        Value::Object(fields) => list(output, ['{', '}'], fields.iter(), |output, (key, value)| {
            write(output, key);
            *output += ": ";
            write(output, value);
        }),
    }
}

/// A number as Go writes it in JSON.
pub fn number(value: &Value) -> String {
    if let Some(whole) = number::small_integer(value) {
        return whole.to_string();
    }
    let float = number::to_float(value);
    match number::digits(value, 10) {
        Some(digits) => digits,
        None if (1e-6..1e21).contains(&float.abs()) => float.to_string(),
        None if float.abs() < 1.0 => format!("{float:e}"),
        None => format!("{float:e}").replace('e', "e+"),
    }
}
