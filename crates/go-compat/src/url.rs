//! URLs as Go's `net/url` reads them. The `url` crate reads them as browsers do: it refuses relative
//! references, and changes the host's case, default ports and dot segments.

use std::{borrow::Cow, net::Ipv6Addr};

use percent_encoding::{percent_decode_str, percent_encode_byte};

use crate::format::quote;

/// Errors have Go's wording, as CEL puts them into messages.
type Result<T> = std::result::Result<T, String>;

// The punctuation that each part may have unescaped.
const USER_MARKS: &str = "-_.~!$&'()*+,;=:%@";
const HOST_MARKS: &str = "-_.~!$&'()*+,;=:[]<>\"%";
const PATH_MARKS: &str = "-_.~$&+,/:;=@";

/// The parts of a URL as they are written. A part that it lacks is empty.
#[derive(Debug, Default)]
pub struct Url<'a> {
    /// In its original case.
    pub scheme: &'a str,
    /// The host name, with any brackets, and the port.
    pub host: &'a str,
    /// An opaque URL, such as `mailto:a@example.com`, has no path.
    pub path: &'a str,
    /// The only part whose escapes are not checked.
    pub query: &'a str,
    /// What follows `#`.
    pub fragment: &'a str,
}

impl<'a> Url<'a> {
    /// Go's `url.Parse`.
    pub fn parse(text: &'a str) -> Result<Self> {
        let (before, fragment) = text.split_once('#').unwrap_or((text, ""));
        let url = check_escapes(fragment).and_then(|()| Self::split(before, false));
        url.map(|url| Self { fragment, ..url })
            .map_err(|cause| in_context(text, &cause))
    }

    /// Go's `url.ParseRequestURI`: the URL must be absolute or start with `/`, and `//a` is a path.
    pub fn parse_request(text: &'a str) -> Result<Self> {
        Self::split(text, true).map_err(|cause| in_context(text, &cause))
    }

    fn split(text: &'a str, in_request: bool) -> Result<Self> {
        if text.contains(|c: char| c.is_ascii_control()) {
            return Err("net/url: invalid control character in URL".into());
        }
        let mut url = Self::default();
        let mut rest;
        (rest, url.query) = text.split_once('?').unwrap_or((text, ""));
        match rest.split_once(':') {
            Some(("", _)) => return Err("missing protocol scheme".into()),
            Some(parts) if is_scheme(parts.0) => (url.scheme, rest) = parts,
            _ if rest.starts_with('/') || text == "*" => {}
            _ if in_request && text.is_empty() => return Err("empty url".into()),
            _ if in_request => return Err("invalid URI for request".into()),
            Some((before, _)) if !before.contains('/') => {
                return Err("first path segment in URL cannot contain colon".into());
            }
            _ => {}
        }
        match rest.strip_prefix("//") {
            Some(rest) if !url.scheme.is_empty() || !(in_request || rest.starts_with('/')) => {
                let authority;
                (authority, url.path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
                url.host = host_of(authority)?;
            }
            _ if url.scheme.is_empty() || rest.starts_with('/') => url.path = rest,
            _ => {}
        }
        check_escapes(url.path).map(|()| url)
    }

    /// The host name without brackets, still escaped, and the port.
    pub fn hostname_and_port(&self) -> (&'a str, &'a str) {
        let split = self.host.rsplit_once(':').filter(|it| is_port(it.1));
        let (name, port) = split.unwrap_or((self.host, ""));
        let address = name.strip_prefix('[').and_then(|it| it.strip_suffix(']'));
        (address.unwrap_or(name), port)
    }

    /// The path as Go would escape it.
    pub fn canonical_path(&self) -> String {
        escape(percent_decode_str(self.path), PATH_MARKS)
    }

    /// The path as it is written if that is a valid encoding, or else the canonical one.
    pub fn escaped_path(&self) -> String {
        let is_valid = |byte| is_among(byte, PATH_MARKS) || b"!'()*[]%".contains(&byte);
        match self.path.bytes().all(is_valid) {
            true => self.path.into(),
            false => self.canonical_path(),
        }
    }
}

fn in_context(text: &str, cause: &str) -> String {
    format!("parse {}: {cause}", quote(text))
}

fn is_scheme(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphabetic())
        && text.bytes().all(|byte| is_among(byte, "+-."))
}

fn is_port(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit())
}

/// Whether the byte is a letter, a digit or one of `marks`.
fn is_among(byte: u8, marks: &str) -> bool {
    byte.is_ascii_alphanumeric() || marks.as_bytes().contains(&byte)
}

fn host_of(authority: &str) -> Result<&str> {
    let (user, host) = authority.rsplit_once('@').unwrap_or(("", authority));
    let (name, zone, port) = match host.strip_prefix('[') {
        Some(rest) => {
            let (inside, port) = rest.rsplit_once(']').ok_or("missing ']' in host")?;
            let zoned = inside.split_once("%25").filter(|parts| !parts.1.is_empty());
            let (address, zone) = zoned.unwrap_or((inside, ""));
            (address.parse::<Ipv6Addr>()).map_err(|cause| format!("invalid host: {cause}"))?;
            (address, zone, port)
        }
        None => (host, "", host.rfind(':').map_or("", |colon| &host[colon..])),
    };
    if name.contains('[') || zone.contains('[') {
        return Err("invalid IP-literal".into());
    }
    if !port.is_empty() && !port.strip_prefix(':').is_some_and(is_port) {
        return Err(format!("invalid port {} after host", quote(port)));
    }
    if let Some(c) = (host.matches(|c: char| c.is_ascii() && !is_among(c as u8, HOST_MARKS))).next()
    {
        return Err(format!("invalid character {} in host name", quote(c)));
    }
    check_escapes(host)?;
    check_escaped_bytes(name, |byte| byte == b'%' || !byte.is_ascii())?;
    check_escaped_bytes(zone, |byte| byte == b' ' || is_among(byte, HOST_MARKS))?;
    if !user.bytes().all(|byte| is_among(byte, USER_MARKS)) {
        return Err("net/url: invalid userinfo".into());
    }
    check_escapes(user).map(|()| host)
}

fn check_escapes(text: &str) -> Result<()> {
    check_escaped_bytes(text, |_| true)
}

/// Checks that two hex digits follow each `%`, and that they stand for an allowed byte.
fn check_escaped_bytes(text: &str, is_allowed: fn(u8) -> bool) -> Result<()> {
    for after in text.split('%').skip(1) {
        let digits = after.get(..2).filter(|digits| !digits.starts_with('+'));
        if !digits.is_some_and(|digits| u8::from_str_radix(digits, 16).is_ok_and(is_allowed)) {
            let escape = quote(&format!("%{after:.2}"));
            return Err(format!("invalid URL escape {escape}"));
        }
    }
    Ok(())
}

/// The text of a part of a [`Url`]. Go's strings hold any bytes; ours replace what is not UTF-8.
pub fn unescape(part: &str) -> Cow<'_, str> {
    percent_decode_str(part).decode_utf8_lossy()
}

/// The bytes of a part of a [`Url`].
pub fn unescape_bytes(part: &str) -> Cow<'_, [u8]> {
    percent_decode_str(part).into()
}

fn escape(bytes: impl Iterator<Item = u8>, marks: &str) -> String {
    let mut output = String::new();
    for byte in bytes {
        match is_among(byte, marks) {
            true => output.push(byte.into()),
            false => output += percent_encode_byte(byte),
        }
    }
    output
}

/// Go's `url.QueryEscape`.
pub fn query_escape(text: &str) -> String {
    escape(text.bytes(), "-_.~ ").replace(' ', "+")
}

/// Go's `url.QueryUnescape`.
pub fn query_unescape(text: &str) -> Option<String> {
    check_escapes(text).ok()?;
    Some(unescape(&text.replace('+', " ")).into())
}

/// The keys and values of a query, with `None` for a malformed pair.
pub fn query_pairs(query: &str) -> impl Iterator<Item = Option<(String, String)>> {
    let pairs = query.split('&').filter(|pair| !pair.is_empty());
    pairs.map(|pair| {
        let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
        (query_unescape(key).zip(query_unescape(value))).filter(|_| !pair.contains(';'))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_request_is_stricter_than_a_reference_but_checks_the_same_hosts() {
        let cases = [
            ("", true, false),
            ("a/b:c", true, false),
            ("1:c", false, false),
            ("//a b", false, true),
            ("x://[::1%25e%20%41]:80", true, true),
            ("x://[::1%25]", false, false),
            ("x://[::1%25%c3%a9]", false, false),
            ("x://[::1%25[]", false, false),
            ("x://%c3%a9", true, true),
            ("x://%41", false, false),
        ];
        for (text, is_reference, is_request) in cases {
            assert_eq!(Url::parse(text).is_ok(), is_reference, "{text}");
            assert_eq!(Url::parse_request(text).is_ok(), is_request, "{text}");
        }
    }
}
