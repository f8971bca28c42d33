//! Base64, hex, JSON and YAML.

use base64::{
    Engine, alphabet,
    engine::{GeneralPurpose, GeneralPurposeConfig},
};
use go_compat::yaml;
use regorus::Value;
use serde_json::{Value as Json, value::RawValue};

use super::calls::{Arguments, OrUndefined, Outcome, bytes, check_utf8, lossy, string};
use crate::{
    meter::{self, NODE, Stop},
    value::{
        binary, entries,
        json::{self, from_json, to_json},
    },
};

const LENIENT: GeneralPurposeConfig =
    GeneralPurposeConfig::new().with_decode_allow_trailing_bits(true);
const STANDARD: GeneralPurpose = GeneralPurpose::new(&alphabet::STANDARD, LENIENT);
const URL_SAFE: GeneralPurpose = GeneralPurpose::new(&alphabet::URL_SAFE, LENIENT);

/// Whether the input was good. Exceeding a limit stays an error.
pub fn is_valid<T>(attempt: Outcome<T>) -> Outcome {
    match attempt {
        Ok(_) => Ok(true.into()),
        Err(Stop::Undefined) => Ok(false.into()),
        Err(stop) => Err(stop),
    }
}

fn decode(engine: &GeneralPurpose, text: &str) -> Outcome<Vec<u8>> {
    engine.decode(text.replace(['\r', '\n'], "")).or_undefined()
}

pub fn base64_decode(arguments: Arguments<'_>) -> Outcome {
    Ok(binary::from_bytes(&decode(
        &STANDARD,
        &lossy(arguments[0])?,
    )?))
}

/// OPA adds padding to a text that has none, and counts its line breaks when it does.
pub fn base64url_bytes(text: &str) -> Outcome<Vec<u8>> {
    match text.len() % 4 {
        _ if text.ends_with('=') => decode(&URL_SAFE, text),
        1 => Err(Stop::Undefined),
        rest => decode(&URL_SAFE, &[text, &"=="[..(4 - rest) % 4]].concat()),
    }
}

pub fn base64_encode(engine: &impl Engine, value: &Value) -> Outcome {
    Ok(engine.encode(bytes(value)?).into())
}

pub fn hex(bytes: &[u8]) -> Value {
    String::from_iter(bytes.iter().map(|byte| format!("{byte:02x}"))).into()
}

pub fn hex_decode(arguments: Arguments<'_>) -> Outcome {
    let digit = |digit: &u8| char::from(*digit).to_digit(16);
    let byte = |pair: &[u8]| Some((digit(&pair[0])? * 16 + digit(pair.get(1)?)?) as u8);
    let bytes: Option<Vec<_>> = bytes(arguments[0])?.chunks(2).map(byte).collect();
    Ok(binary::from_bytes(&bytes.or_undefined()?))
}

/// Text that is short enough to parse: two bytes can make a value.
pub fn parseable(text: &str) -> Outcome<&str> {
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
    check_utf8(value)?;
    Ok(to_json(value))
}

pub fn json_is_valid(arguments: Arguments<'_>) -> Outcome {
    Ok(serde_json::from_str::<&RawValue>(&lossy(arguments[0])?)
        .is_ok()
        .into())
}

pub fn json_unmarshal(arguments: Arguments<'_>) -> Outcome {
    let text = lossy(arguments[0])?;
    // OPA takes a `null` after the value for the end of the text.
    let ends_at_null = |error: &serde_json::Error| {
        let line = text.split('\n').nth(error.line().saturating_sub(1));
        let rest = line.and_then(|line| line.get(error.column().saturating_sub(1)..));
        error.to_string().starts_with("trailing characters")
            && rest.is_some_and(|it| it.starts_with("null"))
    };
    match serde_json::from_str(parseable(&text)?) {
        Ok(json) => built(&json),
        Err(error) if ends_at_null(&error) => Err(Stop::Unsupported("a null follows the JSON")),
        Err(_) if json_is_valid(arguments)? == false.into() => Err(Stop::Undefined),
        Err(error) if error.to_string().starts_with("recursion limit") => Err(Stop::Depth),
        Err(_) => Err(Stop::Unsupported(
            "JSON has a huge number or half a surrogate pair",
        )),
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
    Ok(json::write(&json(value)?, layout)?.into())
}

pub fn yaml_unmarshal(arguments: Arguments<'_>) -> Outcome {
    match yaml::unmarshal(parseable(string(arguments[0])?)?) {
        Ok(json) => built(&json),
        Err(error) if error.is_invalid => Err(Stop::Undefined),
        Err(_) => Err(Stop::Unsupported("a string has unsupported YAML")),
    }
}

pub fn yaml_marshal(arguments: Arguments<'_>) -> Outcome {
    // Indentation can make the text much larger than the value.
    meter::room_for(16, meter::weigh(arguments[0])?)?;
    let text = yaml::marshal(&json(arguments[0])?);
    Ok(text
        .ok_or(Stop::Unsupported(
            "a string or a key cannot be written as YAML",
        ))?
        .into())
}
