//! The `uri` and `urlquery` builtins.

use std::collections::BTreeMap;

use go_compat::url::{Url, query_escape, query_pairs, unescape_bytes};
use regorus::Value;

use super::{
    calls::{Arguments, NOT_UTF8, OrUndefined, Outcome, string},
    encoding::parseable,
};
use crate::{
    meter,
    value::{array, binary, elements, entries, object},
};

/// A text whose escapes stand for UTF-8.
pub fn escaped(value: &Value) -> Outcome<&str> {
    let text = string(value)?;
    str::from_utf8(&unescape_bytes(text))
        .map(|_| text)
        .map_err(|_| NOT_UTF8)
}

/// The parts that are not empty.
pub fn parse(arguments: Arguments<'_>) -> Outcome {
    let url = Url::parse(string(arguments[0])?).or_undefined()?;
    let decoded = |part| binary::from_bytes(&unescape_bytes(part));
    let (hostname, port) = url.hostname_and_port();
    // Go keeps the path as written only if it would have encoded it in another way itself.
    let raw_path = match url.canonical_path() == url.path {
        true => decoded(url.path),
        false => url.path.into(),
    };
    let parts = [
        ("scheme", url.scheme.to_ascii_lowercase().into()),
        ("hostname", decoded(hostname)),
        ("port", port.into()),
        ("path", decoded(url.path)),
        ("raw_path", raw_path),
        ("raw_query", url.query.into()),
        ("fragment", decoded(url.fragment)),
    ];
    let given = parts.into_iter().filter(|(_, part)| *part != "".into());
    Ok(object(given.map(|(key, part)| (key.into(), part))))
}

pub fn encode_object(arguments: Arguments<'_>) -> Outcome {
    let mut query = String::new();
    for (key, values) in entries(arguments[0]) {
        for value in elements(values) {
            let (key, value) = (query_escape(string(&key)?), query_escape(string(value)?));
            query.extend((!query.is_empty()).then_some('&'));
            query += &format!("{key}={value}");
            meter::room_for(query.len(), 1)?;
        }
    }
    Ok(query.into())
}

pub fn decode_object(arguments: Arguments<'_>) -> Outcome {
    let mut fields: BTreeMap<Value, Vec<Value>> = BTreeMap::new();
    for pair in query_pairs(parseable(escaped(arguments[0])?)?) {
        let (key, value) = pair.or_undefined()?;
        fields.entry(key.into()).or_default().push(value.into());
    }
    Ok(object(
        fields.into_iter().map(|(key, values)| (key, array(values))),
    ))
}
