//! Values as OPA prints and sorts them. These functions recurse: weigh a value first.

use std::{cmp::Ordering, fmt::Write, sync::LazyLock};

use regex::Regex;
use regorus::Value;

use super::{Kinds, numbers};

/// regorus puts sets before objects; OPA puts them after.
pub fn compare(a: &Value, b: &Value) -> Ordering {
    Kinds::of(a).cmp(&Kinds::of(b)).then_with(|| a.cmp(b))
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
        Value::String(text) => quote(output, text, '"', false),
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
    if let Some(whole) = numbers::small_integer(value) {
        return whole.to_string();
    }
    let float = numbers::to_float(value);
    match numbers::digits(value, 10) {
        Some(digits) => digits,
        None if (1e-6..1e21).contains(&float.abs()) => float.to_string(),
        None if float.abs() < 1.0 => format!("{float:e}"),
        None => format!("{float:e}").replace('e', "e+"),
    }
}

/// Go's `strconv.Quote` and its relatives.
pub fn quote(output: &mut String, text: &str, mark: char, ascii_only: bool) {
    static PRINTABLE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"[\pL\pM\pN\pP\pS]").expect("the pattern is valid"));
    output.push(mark);
    for next in text.chars() {
        let code = u32::from(next);
        // Writing to a String cannot fail.
        _ = match next {
            _ if next == mark || next == '\\' => write!(output, "\\{next}"),
            ' '..='~' => output.write_char(next),
            '\x07'..='\r' => write!(output, "\\{}", char::from(b"abtnvfr"[code as usize - 7])),
            ..='\x7f' => write!(output, "\\x{code:02x}"),
            _ if !ascii_only && PRINTABLE.is_match(next.encode_utf8(&mut [0; 4])) => {
                output.write_char(next)
            }
            ..='\u{ffff}' => write!(output, "\\u{code:04x}"),
            _ => write!(output, "\\U{code:08x}"),
        };
    }
    output.push(mark);
}
