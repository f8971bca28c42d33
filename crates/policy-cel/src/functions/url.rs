//! Kubernetes' URL library. It reads URLs as Go does, which keeps what browsers (and so the `url`
//! crate) normalise away: the host's case, a default port, dot segments and an empty path.

use std::collections::BTreeMap;
use std::net::Ipv6Addr;

use super::time::all_digits;
use super::{Overload, global, go_quote, method};
use crate::budget::{Budget, Fault, Result};
use crate::kind::Kind::{self, Bool, Map, Str};
use crate::value::Value;

const URL: Kind = Kind::Url;

#[rustfmt::skip]
pub(super) const OVERLOADS: &[Overload] = &[
    global("url", &[Str], URL, |_, a| {
        let text = a[0].str()?;
        check_request_uri(text).map_err(conversion_error)?;
        parts(Value::Url(text)).map(|_| Value::Url(text))
    }),
    global("isURL", &[Str], Bool, |_, a| Ok(check_request_uri(a[0].str()?).is_ok().into())),
    method("getScheme", &[URL], Str, |b, a| b.string(&parts(a[0])?.scheme.to_ascii_lowercase())),
    method("getHost", &[URL], Str, |b, a| b.string(&decoded(parts(a[0])?.host))),
    method("getHostname", &[URL], Str, |b, a| {
        let name = split_port(parts(a[0])?.host).0;
        b.string(&decoded(bracketed(name).unwrap_or(name)))
    }),
    method("getPort", &[URL], Str, |_, a| Ok(split_port(parts(a[0])?.host).1.into())),
    method("getEscapedPath", &[URL], Str, |b, a| b.string(&escaped_path(parts(a[0])?.path))),
    method("getQuery", &[URL], Map, query),
];

type Parsed<T> = std::result::Result<T, String>;

/// Slices of a URL, still percent-encoded.
#[derive(Default)]
struct Parts<'a> {
    scheme: &'a str,
    host: &'a str,
    path: &'a str,
    query: &'a str,
}

fn conversion_error(cause: String) -> Fault {
    Fault::new(format!(
        "URL parse error during conversion from string: {cause}"
    ))
}

fn in_context(text: &str, cause: &str) -> String {
    format!("parse {}: {cause}", go_quote(text))
}

/// A URL must be absolute or start with `/`.
pub(super) fn check_request_uri(text: &str) -> Parsed<()> {
    split(text, true)
        .map(drop)
        .map_err(|cause| in_context(text, &cause))
}

fn parts(url: Value<'_>) -> Result<Parts<'_>> {
    let text = url.url()?;
    let (before, fragment) = text.split_once('#').unwrap_or((text, ""));
    let parts = check_escapes(fragment).and_then(|()| split(before, false));
    parts.map_err(|cause| conversion_error(in_context(text, &cause)))
}

/// In a request, `//a` is a path. Elsewhere it is a host.
fn split(text: &str, in_request: bool) -> Parsed<Parts<'_>> {
    if text.contains(|c: char| c.is_ascii_control()) {
        return Err("net/url: invalid control character in URL".into());
    }
    let in_scheme = |c: char| c.is_ascii_alphanumeric() || "+-.".contains(c);
    let (scheme, rest) = match text.split_once(':') {
        _ if text.is_empty() => return Err("empty url".into()),
        Some(("", _)) => return Err("missing protocol scheme".into()),
        Some((scheme, rest))
            if scheme.starts_with(|c: char| c.is_ascii_alphabetic())
                && scheme.chars().all(in_scheme) =>
        {
            (scheme, rest)
        }
        _ if text.starts_with('/') || text == "*" => ("", text),
        _ => return Err("invalid URI for request".into()),
    };
    let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
    let mut parts = Parts {
        scheme,
        query,
        ..Parts::default()
    };
    match rest.strip_prefix("//") {
        Some(rest) if !scheme.is_empty() || !(in_request || rest.starts_with('/')) => {
            let authority;
            (authority, parts.path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
            parts.host = host_of(authority)?;
        }
        // An opaque URL, such as `mailto:a@example.com`, has no path.
        _ if !scheme.is_empty() && !rest.starts_with('/') => {}
        _ => parts.path = rest,
    }
    check_escapes(parts.path)?;
    Ok(parts)
}

fn host_of(authority: &str) -> Parsed<&str> {
    let (user, host) = authority.rsplit_once('@').unwrap_or(("", authority));
    let port = match host.strip_prefix('[') {
        Some(rest) => {
            let (address, port) = rest.rsplit_once(']').ok_or("missing ']' in host")?;
            let address = address.split_once("%25").map_or(address, |parts| parts.0);
            address
                .parse::<Ipv6Addr>()
                .map_err(|cause| format!("invalid host: {cause}"))?;
            port
        }
        None if host.contains('[') => return Err("invalid IP-literal".into()),
        None => host.rfind(':').map_or("", |colon| &host[colon..]),
    };
    if !port.is_empty() && !port.strip_prefix(':').is_some_and(all_digits) {
        return Err(format!("invalid port {} after host", go_quote(port)));
    }
    let unfit = |c: &char| {
        c.is_ascii() && !c.is_ascii_alphanumeric() && !"-_.~!$&'()*+,;=:[]<>\"%".contains(*c)
    };
    if let Some(c) = host.chars().find(unfit) {
        return Err(format!(
            "invalid character {} in host name",
            go_quote(&c.to_string())
        ));
    }
    check_escapes(host)?;
    let hides_ascii = |after: &&str| escape_value(after).is_some_and(|b| b < 0x80 && b != b'%');
    if let Some(after) = host.split('%').skip(1).find(hides_ascii) {
        return Err(invalid_escape(after));
    }
    if !user
        .chars()
        .all(|c| c.is_ascii_alphanumeric() || "-._:~!$&'()*+,;=%@".contains(c))
    {
        return Err("net/url: invalid userinfo".into());
    }
    check_escapes(user).map(|()| host)
}

fn split_port(host: &str) -> (&str, &str) {
    let split = host.rsplit_once(':').filter(|parts| all_digits(parts.1));
    split.unwrap_or((host, ""))
}

fn bracketed(name: &str) -> Option<&str> {
    name.strip_prefix('[')?.strip_suffix(']')
}

/// The byte that the text after a `%` starts with.
fn escape_value(after: &str) -> Option<u8> {
    let digits = after.get(..2).filter(|digits| !digits.starts_with('+'))?;
    u8::from_str_radix(digits, 16).ok()
}

fn invalid_escape(after: &str) -> String {
    format!("invalid URL escape {}", go_quote(&format!("%{after:.2}")))
}

fn check_escapes(text: &str) -> Parsed<()> {
    let invalid = text
        .split('%')
        .skip(1)
        .find(|after| escape_value(after).is_none());
    invalid.map_or(Ok(()), |after| Err(invalid_escape(after)))
}

/// The bytes of text whose escapes were checked.
fn unescaped(text: &str) -> Vec<u8> {
    let mut pieces = text.split('%');
    let mut bytes = Vec::from(pieces.next().unwrap_or(""));
    for after in pieces {
        bytes.extend(escape_value(after));
        bytes.extend(after.bytes().skip(2));
    }
    bytes
}

fn decoded(text: &str) -> String {
    String::from_utf8_lossy(&unescaped(text)).into_owned()
}

/// The path as written if that is a valid encoding, else encoded afresh.
fn escaped_path(path: &str) -> String {
    let plain = |b: u8| b.is_ascii_alphanumeric() || b"-_.~$&+,/:;=@".contains(&b);
    if path.bytes().all(|b| plain(b) || b"!'()*[]%".contains(&b)) {
        return path.to_owned();
    }
    let encode = |b: u8| {
        if plain(b) {
            char::from(b).into()
        } else {
            format!("%{b:02X}")
        }
    };
    unescaped(path).into_iter().map(encode).collect()
}

/// Malformed pairs are left out.
fn query<'a>(budget: &Budget<'a>, args: &[Value<'a>]) -> Result<Value<'a>> {
    let mut values = BTreeMap::<_, Vec<_>>::new();
    for pair in parts(args[0])?.query.split('&') {
        if pair.is_empty() || pair.contains(';') || check_escapes(pair).is_err() {
            continue;
        }
        budget.reserve(size_of::<(&str, Vec<Value>, Value)>())?;
        let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
        let [key, value] = [key, value].map(|t| budget.string(&decoded(&t.replace('+', " "))));
        values.entry(key?.str()?).or_default().push(value?);
    }
    let entry = |(key, list): (_, Vec<_>)| Ok((Value::Str(key), budget.list(list.into_iter())?));
    budget.map(values.into_iter().map(entry).collect::<Result<_>>()?)
}
