//! Values from and to JSON.

use regorus::Value;
use serde_json::Value as Json;

use super::{entries, number, object, text};
use crate::meter::{self, Stop};

pub fn from_number(number: &serde_json::Number) -> Value {
    match (number.as_i64(), number.as_u64(), number.as_f64()) {
        (Some(signed), ..) => Value::from(signed),
        (_, Some(unsigned), _) => Value::from(unsigned),
        (.., float) => float.and_then(number::from_float).unwrap_or(Value::Null),
    }
}

pub fn from_json(json: &Json) -> Value {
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
pub fn to_json(value: &Value) -> Json {
    match value {
        Value::Null | Value::Undefined => Json::Null,
        Value::Bool(flag) => Json::Bool(*flag),
        Value::Number(number) => match (number.as_i64(), number.as_u64()) {
            (Some(signed), _) => signed.into(),
            (_, Some(unsigned)) => unsigned.into(),
            _ => number::to_float(value).into(),
        },
        Value::String(text) => Json::String(super::binary::lossy(text).into()),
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

/// An object's key in JSON, where OPA writes one that is not a string as JSON text.
fn json_key(key: &Value) -> String {
    /// Each level of keys within keys doubles the backslashes.
    const MAX_LEVELS: usize = 3;
    fn levels(value: &Value) -> usize {
        let of_entry = |(key, part): (Value, &Value)| match (value, key) {
            (Value::Object(_), key) if key.as_string().is_err() => {
                levels(part).max(1 + levels(&key))
            }
            _ => levels(part),
        };
        entries(value).map(of_entry).max().unwrap_or(0)
    }
    if let Value::String(text) = key {
        return super::binary::lossy(text).into();
    }
    let written = (levels(key) < MAX_LEVELS).then(|| write(&to_json(key), None).ok());
    written.flatten().unwrap_or_else(|| text::display(key))
}

/// JSON as Go writes it. A `layout` is the prefix and the indent of each line.
pub fn write(json: &Json, layout: Option<(&str, &str)>) -> Result<String, Stop> {
    let output = layout.map_or("", |(prefix, _)| prefix).into();
    let mut writer = JsonWriter { output, layout };
    writer.value(json, 0).map(|()| writer.output)
}

struct JsonWriter<'a> {
    output: String,
    layout: Option<(&'a str, &'a str)>,
}

impl JsonWriter<'_> {
    fn value(&mut self, json: &Json, depth: usize) -> Result<(), Stop> {
        let (brackets, members): (_, Vec<_>) = match json {
            Json::Array(items) => (['[', ']'], items.iter().map(|item| (None, item)).collect()),
            Json::Object(fields) => (
                ['{', '}'],
                fields.iter().map(|(key, item)| (Some(key), item)).collect(),
            ),
            Json::String(text) => return self.string(text),
            other => {
                self.output += &text::display(&from_json(other));
                return Ok(());
            }
        };
        self.output.push(brackets[0]);
        for (position, (key, member)) in members.iter().enumerate() {
            self.output.extend((position > 0).then_some(','));
            self.new_line(depth + 1)?;
            if let Some(key) = key {
                self.string(key)?;
                self.output += if self.layout.is_some() { ": " } else { ":" };
            }
            self.value(member, depth + 1)?;
        }
        if !members.is_empty() {
            self.new_line(depth)?;
        }
        self.output.push(brackets[1]);
        Ok(())
    }

    fn new_line(&mut self, depth: usize) -> Result<(), Stop> {
        if let Some((prefix, indent)) = self.layout {
            meter::room_for(self.output.len() + prefix.len() + indent.len() * depth, 1)?;
            self.output.extend(["\n", prefix, &indent.repeat(depth)]);
        }
        Ok(())
    }

    fn string(&mut self, text: &str) -> Result<(), Stop> {
        for next in Json::from(text).to_string().chars() {
            match next {
                '<' | '>' | '&' | '\u{2028}' | '\u{2029}' => {
                    self.output += &format!("\\u{:04x}", u32::from(next))
                }
                _ => self.output.push(next),
            }
        }
        meter::room_for(self.output.len(), 1)
    }
}
