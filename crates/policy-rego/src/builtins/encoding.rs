//! Base64, hex, JSON and YAML.

use base64::{
    Engine, alphabet,
    engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig},
};
use regorus::Value;
use serde_json::Value as Json;

use super::calls::{Arguments, OrUndefined, Outcome, string};
use crate::{
    meter::{self, NODE, Stop},
    value::{
        entries,
        json::{self, from_json, to_json},
    },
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

pub fn hex_decode(arguments: Arguments<'_>) -> Outcome {
    let digit = |digit: &u8| char::from(*digit).to_digit(16);
    let byte = |pair: &[u8]| Some((digit(&pair[0])? * 16 + digit(pair.get(1)?)?) as u8);
    let pairs = string(arguments[0])?.as_bytes().chunks(2);
    let bytes: Option<Vec<_>> = pairs.map(byte).collect();
    Ok(lossy(&bytes.or_undefined()?))
}

/// Text that is short enough to parse: two bytes can make a value.
pub fn parseable(value: &Value) -> Outcome<&str> {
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
    Ok(json::write(&json(value)?, layout)?.into())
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
