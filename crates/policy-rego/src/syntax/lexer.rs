//! Text into tokens.

use regorus::Value;

use crate::{Error, Location, builtins::numbers, error::Result};

const SYMBOLS: [&str; 25] = [
    ":=", "==", "!=", "<=", ">=", "=", "<", ">", "+", "-", "*", "/", "%", "&", "|", "(", ")", "[",
    "]", "{", "}", ",", ";", ":", ".",
];

#[derive(Clone)]
pub struct Token<'a> {
    /// As written, with any quotes. Empty at the end of the source.
    pub text: &'a str,
    /// The value of a string or number.
    pub literal: Option<Value>,
    pub at: Location,
    pub after_space: bool,
    pub starts_line: bool,
}

impl Token<'_> {
    pub fn is_word(&self) -> bool {
        self.text
            .starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
    }
}

pub fn tokens(source: &str, lib: Option<usize>) -> Result<Vec<Token<'_>>> {
    let mut rest = source.strip_prefix('\u{feff}').unwrap_or(source);
    let mut at = Location { lib, line: 1 };
    let mut tokens = Vec::new();
    loop {
        let (before, line_before) = (rest.len(), at.line);
        while let Some(first @ (' ' | '\t' | '\r' | '\n' | '#')) = rest.chars().next() {
            at.line += u32::from(first == '\n');
            rest = &rest[if first == '#' {
                rest.find('\n').unwrap_or(rest.len())
            } else {
                1
            }..];
        }
        let (length, literal) = scan(rest).map_err(|problem| Error::compile(at, problem))?;
        let text = &rest[..length];
        let (after_space, starts_line) = (rest.len() < before, at.line > line_before);
        tokens.push(Token {
            text,
            literal,
            at,
            after_space,
            starts_line,
        });
        if text.is_empty() {
            return Ok(tokens);
        }
        at.line += text.matches('\n').count() as u32;
        rest = &rest[length..];
    }
}

/// The length and value of the token that `rest` starts with.
fn scan(rest: &str) -> std::result::Result<(usize, Option<Value>), String> {
    let bytes = rest.as_bytes();
    let run = |from: usize, accept: fn(&u8) -> bool| {
        from + bytes[from..].iter().take_while(|byte| accept(byte)).count()
    };
    let word = |byte: &u8| byte.is_ascii_alphanumeric() || *byte == b'_';
    match bytes {
        [] => Ok((0, None)),
        [b'`', ..] => {
            let length = rest[1..].find('`').ok_or("the raw string is not closed")?;
            Ok((length + 2, Some(Value::from(&rest[1..=length]))))
        }
        [b'"', ..] => {
            let mut end = 1;
            loop {
                match bytes.get(end) {
                    None | Some(b'\n') => return Err("the string is not closed".into()),
                    Some(b'"') => break,
                    Some(b'\\') => end += 2,
                    Some(_) => end += 1,
                }
            }
            let text: String = serde_json::from_str(&rest[..=end])
                .map_err(|_| "the string has an invalid escape or a control character")?;
            Ok((end + 1, Some(Value::from(text))))
        }
        [b'0'..=b'9', ..] | [b'.', b'0'..=b'9', ..] => {
            let mut end = run(0, |byte| byte.is_ascii_digit() || *byte == b'.');
            if let [b'e' | b'E', b'+' | b'-', ..] = bytes[end..] {
                end += 2;
            }
            let text = &rest[..run(end, word)];
            let value = numbers::parse(text).ok_or_else(|| format!("invalid number {text:.40}"))?;
            Ok((text.len(), Some(value)))
        }
        [first, ..] if word(first) => Ok((run(0, word), None)),
        _ => match SYMBOLS.iter().find(|symbol| rest.starts_with(**symbol)) {
            Some(symbol) => Ok((symbol.len(), None)),
            None => Err(format!("unexpected character `{rest:.1}`")),
        },
    }
}
