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
        let extension = key.rsplit_once('.').unwrap_or_default().1;
        match extension.to_ascii_lowercase().as_str() {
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
            Self::Shell => (!text.contains('\0')).then(|| shell(text)),
            Self::Line => fits_a_line(text).then(|| text.into()),
            Self::Raw => Some(text.into()),
        }
    }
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

fn xml(text: &str) -> Option<String> {
    let mut escaped = String::new();
    for character in text.chars() {
        match character {
            '&' | '<' | '>' | '"' | '\'' | '\t' | '\n' | '\r' => {
                let _ = write!(escaped, "&#{};", u32::from(character));
            }
            _ if is_unprintable(character) => return None,
            _ => escaped.push(character),
        }
    }
    Some(escaped)
}

/// Text that needs no quotes gets none, because some readers of `.env` files would keep them.
fn shell(text: &str) -> String {
    let is_plain = |it: char| it.is_ascii_alphanumeric() || "%+,-./:=@_".contains(it);
    match !text.is_empty() && text.chars().all(is_plain) {
        true => text.into(),
        false => format!("'{}'", text.replace('\'', r"'\''")),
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
