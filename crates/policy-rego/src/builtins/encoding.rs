//! Base64, hex, URL queries, JSON and YAML.

use std::collections::BTreeMap;

use base64::{
    Engine, alphabet,
    engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig},
};
use regorus::Value;
use serde_json::Value as Json;

use super::{Arguments, OrUndefined, Outcome, array, elements, entries, string, text};
use crate::{
    document::{from_json, object, to_json},
    meter::{self, NODE, Stop},
};

const LENIENT: GeneralPurposeConfig =
    GeneralPurposeConfig::new().with_decode_allow_trailing_bits(true);
const STANDARD: GeneralPurpose = GeneralPurpose::new(&alphabet::STANDARD, LENIENT);
const URL_SAFE: GeneralPurpose = GeneralPurpose::new(
    &alphabet::URL_SAFE,
    LENIENT.with_decode_padding_mode(DecodePaddingMode::Indifferent),
);

/// Go's strings hold any bytes; ours replace what is not UTF-8.
pub fn lossy(bytes: &[u8]) -> Value {
    String::from_utf8_lossy(bytes).as_ref().into()
}

/// Whether the input was good. Exceeding a limit stays an error.
pub fn is_valid<T>(attempt: Outcome<T>) -> Outcome {
    match attempt {
        Ok(_) => Ok(true.into()),
        Err(Stop::Undefined) => Ok(false.into()),
        Err(stop) => Err(stop),
    }
}

pub fn base64_decode(arguments: Arguments<'_>) -> Outcome {
    Ok(lossy(
        &STANDARD
            .decode(string(arguments[0])?.replace(['\r', '\n'], ""))
            .or_undefined()?,
    ))
}

pub fn base64url_bytes(text: &str) -> Outcome<Vec<u8>> {
    URL_SAFE.decode(text).or_undefined()
}

fn hex_byte(digits: &[u8]) -> Outcome<u8> {
    let [high, low] = digits else {
        return Err(Stop::Undefined);
    };
    let digit = |digit: &u8| char::from(*digit).to_digit(16).or_undefined();
    Ok((digit(high)? * 16 + digit(low)?) as u8)
}

pub fn hex_decode(arguments: Arguments<'_>) -> Outcome {
    Ok(lossy(
        &string(arguments[0])?
            .as_bytes()
            .chunks(2)
            .map(hex_byte)
            .collect::<Outcome<Vec<_>>>()?,
    ))
}

pub fn url_encode(text: &str) -> String {
    let mut output = String::new();
    for byte in text.bytes() {
        match byte {
            b' ' => output.push('+'),
            _ if byte.is_ascii_alphanumeric() || b"-_.~".contains(&byte) => {
                output.push(byte.into())
            }
            _ => output += &format!("%{byte:02X}"),
        }
    }
    output
}

/// Undefined unless two hex digits follow each `%`.
pub fn percent_decode(text: &str) -> Outcome<Vec<u8>> {
    let mut parts = text.as_bytes().split(|byte| *byte == b'%');
    let mut bytes = parts.next().unwrap_or_default().to_vec();
    for part in parts {
        let (digits, rest) = part.split_at_checked(2).or_undefined()?;
        bytes.push(hex_byte(digits)?);
        bytes.extend(rest);
    }
    Ok(bytes)
}

fn unescape(text: &str) -> Outcome {
    Ok(lossy(&percent_decode(&text.replace('+', " "))?))
}

pub fn url_decode(arguments: Arguments<'_>) -> Outcome {
    unescape(string(arguments[0])?)
}

pub fn url_encode_object(arguments: Arguments<'_>) -> Outcome {
    let mut query = String::new();
    for (key, values) in entries(arguments[0]) {
        for value in elements(values) {
            query.extend((!query.is_empty()).then_some('&'));
            query += &format!(
                "{}={}",
                url_encode(string(&key)?),
                url_encode(string(value)?)
            );
            meter::room_for(query.len(), 1)?;
        }
    }
    Ok(query.into())
}

pub fn url_decode_object(arguments: Arguments<'_>) -> Outcome {
    let query = Some(parseable(arguments[0])?)
        .filter(|query| !query.contains(';'))
        .or_undefined()?;
    let mut fields: BTreeMap<Value, Vec<Value>> = BTreeMap::new();
    for pair in query.split('&').filter(|pair| !pair.is_empty()) {
        let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
        fields
            .entry(unescape(key)?)
            .or_default()
            .push(unescape(value)?);
    }
    Ok(object(
        fields.into_iter().map(|(key, values)| (key, array(values))),
    ))
}

/// Text that is short enough to parse: two bytes can make a value.
fn parseable(value: &Value) -> Outcome<&str> {
    let text = string(value)?;
    meter::room_for(text.len(), NODE / 2)?;
    Ok(text)
}

fn built(json: &Json) -> Outcome {
    let value = from_json(json);
    meter::charge(meter::weigh(&value)?)?;
    Ok(value)
}

fn json(value: &Value) -> Outcome<Json> {
    meter::weigh(value)?;
    Ok(to_json(value))
}

pub fn json_unmarshal(arguments: Arguments<'_>) -> Outcome {
    match serde_json::from_str(parseable(arguments[0])?) {
        Ok(json) => built(&json),
        Err(error) if error.to_string().starts_with("recursion limit") => Err(Stop::Depth),
        Err(_) => Err(Stop::Undefined),
    }
}

pub fn json_marshal(value: &Value, options: &Value) -> Outcome {
    let (mut prefix, mut indent, mut pretty) = (None, None, None);
    for (name, option) in entries(options) {
        match string(&name)? {
            "prefix" => prefix = Some(string(option)?),
            "indent" => indent = Some(string(option)?),
            "pretty" => pretty = Some(*option.as_bool().or_undefined()?),
            _ => return Err(Stop::Undefined),
        }
    }
    let pretty = pretty.unwrap_or(prefix.is_some() || indent.is_some());
    let layout = pretty.then(|| (prefix.unwrap_or(""), indent.unwrap_or("\t")));
    let mut writer = JsonWriter {
        output: layout.map_or("", |(prefix, _)| prefix).into(),
        layout,
    };
    writer.value(&json(value)?, 0)?;
    Ok(writer.output.into())
}

/// An object's key in JSON, where OPA writes one that is not a string as JSON text.
pub fn json_key(key: &Value) -> String {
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
        return text.to_string();
    }
    let mut writer = JsonWriter {
        output: String::new(),
        layout: None,
    };
    match levels(key) < MAX_LEVELS && writer.value(&to_json(key), 0).is_ok() {
        true => writer.output,
        false => text::display(key),
    }
}

/// JSON as Go writes it.
struct JsonWriter<'a> {
    output: String,
    /// The prefix and the indent of each line.
    layout: Option<(&'a str, &'a str)>,
}

impl JsonWriter<'_> {
    fn value(&mut self, json: &Json, depth: usize) -> Outcome<()> {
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

    fn new_line(&mut self, depth: usize) -> Outcome<()> {
        if let Some((prefix, indent)) = self.layout {
            meter::room_for(self.output.len() + prefix.len() + indent.len() * depth, 1)?;
            self.output.extend(["\n", prefix, &indent.repeat(depth)]);
        }
        Ok(())
    }

    fn string(&mut self, text: &str) -> Outcome<()> {
        for next in serde_json::to_string(text).or_undefined()?.chars() {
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

pub fn yaml_unmarshal(arguments: Arguments<'_>) -> Outcome {
    // The parser's own budget bounds nesting and aliases.
    let documents: Vec<Json> =
        serde_saphyr::from_multiple(parseable(arguments[0])?).or_undefined()?;
    built(documents.first().unwrap_or(&Json::Null))
}

pub fn yaml_marshal(arguments: Arguments<'_>) -> Outcome {
    // Indentation can make the text much larger than the value.
    meter::room_for(16, meter::weigh(arguments[0])?)?;
    Ok(serde_saphyr::to_string(&json(arguments[0])?)
        .or_undefined()?
        .into())
}
