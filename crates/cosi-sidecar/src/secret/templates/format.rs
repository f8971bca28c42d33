//! Escapes a value for the format of the file that it goes into.

use std::fmt::Write;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Format {
    /// A string in double quotes, which JSON, YAML and TOML read alike.
    Json,
    Xml,
    Shell,
    /// INI and other formats of one value to a line. They have no escapes that all readers know.
    Line,
    Raw,
}

impl Format {
    /// The filters that choose a format for one value.
    pub const FILTERS: [(&str, Self); 4] = [
        ("json", Self::Json),
        ("xml", Self::Xml),
        ("shell", Self::Shell),
        ("raw", Self::Raw),
    ];

    pub fn of_key(key: &str) -> Self {
        match extension(key).as_str() {
            "json" | "yaml" | "yml" | "toml" => Self::Json,
            "xml" => Self::Xml,
            "sh" | "env" => Self::Shell,
            _ => Self::Line,
        }
    }

    /// `None` if the format cannot hold this text.
    pub fn escape(self, text: &str) -> Option<String> {
        match self {
            Self::Json => Some(quoted(text)),
            Self::Xml => xml(text),
            Self::Shell => shell(text),
            Self::Line => fits_a_line(text).then(|| text.into()),
            Self::Raw => Some(text.into()),
        }
    }
}

fn extension(key: &str) -> String {
    let extension = key.rsplit_once('.').unwrap_or_default().1;
    extension.to_ascii_lowercase()
}

pub fn is_yaml(key: &str) -> bool {
    matches!(extension(key).as_str(), "yaml" | "yml")
}

/// YAML and TOML refuse or fold some characters that JSON allows as they are.
fn is_unprintable(character: char) -> bool {
    character.is_control()
        || matches!(
            character,
            '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}'
        )
}

fn quoted(text: &str) -> String {
    let mut quoted = String::new();
    for character in serde_json::Value::from(text).to_string().chars() {
        if is_unprintable(character) {
            let _ = write!(quoted, "\\u{:04x}", u32::from(character));
        } else {
            quoted.push(character);
        }
    }
    quoted
}

/// In an attribute, a reader would turn a tab or a line break into a space.
fn xml(text: &str) -> Option<String> {
    let escaped = quick_xml::escape::escape(text);
    let escaped = escaped.replace('\t', "&#9;").replace('\n', "&#10;");
    (!escaped.contains(is_unprintable)).then_some(escaped)
}

/// Text that needs no quotes gets none, because some readers of `.env` files would keep them.
/// shlex alone would quote the `=` at the end of a key in base64.
fn shell(text: &str) -> Option<String> {
    let is_plain = |it: char| it.is_ascii_alphanumeric() || "%+,-./:=@_".contains(it);
    match !text.is_empty() && text.chars().all(is_plain) {
        true => Some(text.into()),
        false => shlex::try_quote(text).ok().map(Into::into),
    }
}

/// Readers of INI trim a value, unquote it, end it at a comment, or join the next line to it.
fn fits_a_line(text: &str) -> bool {
    !text.contains(is_unprintable)
        && text.trim() == text
        && !text.starts_with(['"', '\'', '`', '#', ';'])
        && !text.ends_with('\\')
        && !text.contains(" #")
        && !text.contains(" ;")
}
