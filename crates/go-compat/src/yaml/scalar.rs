//! What a scalar means, as a value and as a key.

use base64::{
    Engine, alphabet,
    engine::{GeneralPurpose, GeneralPurposeConfig},
};
use serde_json::{Value, json};

use crate::format::{general, lossy};

pub const STANDARD_TAGS: &str = "tag:yaml.org,2002:";

/// Why a text gives no value.
#[derive(Clone, Copy)]
pub enum Problem {
    /// Go refuses the text too.
    Invalid(&'static str),
    /// Go may accept the text.
    Unsupported(&'static str),
}

/// The value of a scalar that has a tag.
pub fn tagged(tag: &str, text: String) -> Result<Value, Problem> {
    let value = match tag.strip_prefix(STANDARD_TAGS) {
        Some("binary") => {
            let config = GeneralPurposeConfig::new().with_decode_allow_trailing_bits(true);
            let base64 = GeneralPurpose::new(&alphabet::STANDARD, config);
            let bytes = base64.decode(text.replace(['\r', '\n'], "")).ok();
            bytes.map(|bytes| lossy(&bytes).into())
        }
        Some("null") => Some(plain(text)?).filter(Value::is_null),
        Some("bool") => Some(plain(text)?).filter(Value::is_boolean),
        Some("int") => integer(&text),
        Some("float") => {
            let number = Some(plain(text)?).filter(|it| it.is_i64() || it.is_f64());
            number.and_then(|number| Some(number.as_f64()?.into()))
        }
        Some("timestamp") => return Err(Problem::Unsupported("remove the tag !!timestamp")),
        _ => Some(text.into()),
    };
    value.ok_or(Problem::Invalid("a value does not fit its tag"))
}

/// The value of a scalar without quotes or a tag.
pub fn plain(text: String) -> Result<Value, Problem> {
    Ok(match text.as_str() {
        "" | "~" | "null" | "Null" | "NULL" => Value::Null,
        "y" | "Y" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" | "true" | "True" | "TRUE" => {
            true.into()
        }
        "n" | "N" | "no" | "No" | "NO" | "off" | "Off" | "OFF" | "false" | "False" | "FALSE" => {
            false.into()
        }
        ".nan" | ".NaN" | ".NAN" | ".inf" | ".Inf" | ".INF" | "+.inf" | "+.Inf" | "+.INF"
        | "-.inf" | "-.Inf" | "-.INF" => {
            let problem = "JSON has no number for .inf or .nan; put it in quotes";
            return Err(Problem::Unsupported(problem));
        }
        _ if text.starts_with(|first: char| first.is_ascii_digit() || "+-.".contains(first)) => {
            let number = integer(&text).or_else(|| float(&text));
            number.unwrap_or_else(|| text.into())
        }
        _ => text.into(),
    })
}

fn integer(text: &str) -> Option<Value> {
    let text = Some(text)
        .filter(|it| !it.starts_with('_'))?
        .replace('_', "");
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(&text);
    let (radix, digits) = match unsigned.as_bytes() {
        [b'0', b'x' | b'X', ..] => (16, &unsigned[2..]),
        [b'0', b'o' | b'O', ..] => (8, &unsigned[2..]),
        [b'0', b'b' | b'B', ..] => (2, &unsigned[2..]),
        [b'0', _, ..] => (8, unsigned),
        _ => (10, unsigned),
    };
    // A sign may follow `0b`, and no other prefix.
    if digits.starts_with(['+', '-']) && !text.starts_with("0b") {
        return None;
    }
    let number = i128::from_str_radix(digits, radix).ok()?;
    match text.starts_with(['+', '-']) {
        true if text.starts_with('-') => i64::try_from(-number).ok().map(Value::from),
        true => i64::try_from(number).ok().map(Value::from),
        false => serde_json::Number::from_i128(number).map(Value::from),
    }
}

fn float(text: &str) -> Option<Value> {
    // In a number that starts with a dot, an underscore must stand between digits.
    let is_digit = |next: char| next.is_ascii_digit();
    let is_misplaced =
        |(at, _)| !text[..at].ends_with(is_digit) || !text[at + 1..].starts_with(is_digit);
    if text.starts_with('.') && text.match_indices('_').any(is_misplaced) {
        return None;
    }
    serde_json::Number::from_f64(text.replace('_', "").parse().ok()?).map(Value::from)
}

/// The text that a key has in JSON.
pub fn key(value: Value) -> Result<String, Problem> {
    match value {
        Value::String(key) => Ok(key),
        // Go may end the document at such a key.
        _ if value == json!([]) || value == json!({}) => {
            Err(Problem::Unsupported("a key must be text"))
        }
        Value::Array(_) | Value::Object(_) => Err(Problem::Invalid(
            "a key must be text; if this is a Helm template, render it first",
        )),
        _ if value.is_boolean() || value.is_i64() => Ok(value.to_string()),
        // Go writes such a key with the digits of a 32-bit float.
        _ if let Some(float) = value.as_f64().map(|float| float as f32)
            && value.is_f64()
            && float.is_finite() =>
        {
            Ok(general(float.to_string().parse().unwrap_or_default(), None))
        }
        _ => Err(Problem::Unsupported(
            "a key is null or a huge number; put it in quotes",
        )),
    }
}

/// Turns `2.0` into `2` throughout, as Go does when it writes JSON.
pub fn normalize_numbers(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(normalize_numbers),
        Value::Object(fields) => fields.values_mut().for_each(normalize_numbers),
        Value::Number(number) if number.is_f64() => {
            let whole = number
                .as_f64()
                .and_then(|it| it.to_string().parse::<i64>().ok());
            *number = whole.map_or(number.clone(), Into::into);
        }
        _ => {}
    }
}
