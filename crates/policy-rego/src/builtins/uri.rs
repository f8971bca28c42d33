//! `uri.parse`, which reads a URI as Go does. The `url` crate reads it as browsers do: it refuses
//! relative references, and changes the host's case, default ports and dot segments.

use std::net::Ipv6Addr;

use regorus::Value;

use super::{
    Arguments, OrUndefined, Outcome,
    encoding::{lossy, percent_decode},
    string,
};
use crate::{document::object, meter::Stop};

const HOST_MARKS: &str = "-_.~!$&'()*+,;=:]<>\"%";

/// The parts that are not empty.
pub fn parse(arguments: Arguments<'_>) -> Outcome {
    let text = string(arguments[0])?;
    let (text, fragment) = text.split_once('#').unwrap_or((text, ""));
    require(!text.contains(|c: char| c.is_ascii_control()))?;
    let (text, query) = text.split_once('?').unwrap_or((text, ""));
    let (scheme, rest) = match text.split_once(':') {
        Some((scheme, rest)) if !scheme.contains('/') => {
            require(scheme.starts_with(|c: char| c.is_ascii_alphabetic()))?;
            require(scheme.bytes().all(|byte| is_among(byte, "+-.")))?;
            (scheme, rest)
        }
        _ => ("", text),
    };
    let (authority, path) = match rest.strip_prefix("//") {
        Some(rest) if !scheme.is_empty() || !rest.starts_with('/') => {
            rest.split_at(rest.find('/').unwrap_or(rest.len()))
        }
        // A URI such as `mailto:a@example.com` has no path.
        _ if !scheme.is_empty() && !rest.starts_with('/') => ("", ""),
        _ => ("", rest),
    };
    let (hostname, port) = host_and_port(authority)?;
    let decoded_path = percent_decode(path)?;
    // Go keeps the path as written only if it would have encoded it in another way itself.
    let raw_path = match encode_path(&decoded_path) == path {
        true => lossy(&decoded_path),
        false => path.into(),
    };
    let parts = [
        ("scheme", scheme.to_ascii_lowercase().into()),
        ("hostname", lossy(&percent_decode(hostname)?)),
        ("port", port.into()),
        ("path", lossy(&decoded_path)),
        ("raw_path", raw_path),
        ("raw_query", query.into()),
        ("fragment", lossy(&percent_decode(fragment)?)),
    ];
    let given = parts
        .into_iter()
        .filter(|(_, part)| *part != Value::from(""));
    Ok(object(given.map(|(key, part)| (key.into(), part))))
}

/// The host is still percent-encoded, and an IPv6 address loses its brackets.
fn host_and_port(authority: &str) -> Outcome<(&str, &str)> {
    let (user, host) = authority.rsplit_once('@').unwrap_or(("", authority));
    require(
        user.bytes()
            .all(|byte| is_among(byte, "-._:~!$&'()*+,;=%@")),
    )?;
    percent_decode(user)?;
    let (host, port) = match host.rsplit_once(':') {
        Some(both) if !(host.starts_with('[') && host.ends_with(']')) => both,
        _ => (host, ""),
    };
    require(port.bytes().all(|byte| byte.is_ascii_digit()))?;
    let Some(bracketed) = host.strip_prefix('[') else {
        return check_host(host, |byte| byte == b'%' || !byte.is_ascii()).map(|()| (host, port));
    };
    let host = bracketed.strip_suffix(']').or_undefined()?;
    let (address, zone) = host.split_once("%25").unwrap_or((host, ""));
    require(address.parse::<Ipv6Addr>().is_ok() && (address == host || !zone.is_empty()))?;
    check_host(zone, |byte| {
        b" [".contains(&byte) || is_among(byte, HOST_MARKS)
    })?;
    Ok((host, port))
}

fn check_host(text: &str, may_be_encoded: fn(u8) -> bool) -> Outcome<()> {
    require(
        text.bytes()
            .all(|byte| !byte.is_ascii() || is_among(byte, HOST_MARKS)),
    )?;
    text.split('%').skip(1).try_for_each(|encoded| {
        let byte = u8::from_str_radix(encoded.get(..2).or_undefined()?, 16);
        require(byte.is_ok_and(may_be_encoded))
    })
}

fn encode_path(path: &[u8]) -> String {
    let encode = |byte: &u8| match is_among(*byte, "-_.~$&+,/:;=@") {
        true => char::from(*byte).into(),
        false => format!("%{byte:02X}"),
    };
    path.iter().map(encode).collect()
}

/// Whether the byte is a letter, a digit or one of `marks`.
fn is_among(byte: u8, marks: &str) -> bool {
    byte.is_ascii_alphanumeric() || marks.as_bytes().contains(&byte)
}

fn require(holds: bool) -> Outcome<()> {
    holds.then_some(()).ok_or(Stop::Undefined)
}
