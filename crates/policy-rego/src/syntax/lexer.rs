//! Text into tokens.

use regorus::Value;

use crate::{Error, Location, error::Result, value::number};

const SYMBOLS: [&str; 25] = [
    ":=", "==", "!=", "<=", ">=", "=", "<", ">", "+", "-", "*", "/", "%", "&", "|", "(", ")", "[",
    "]", "{", "}", ",", ";", ":", ".",
];

#[derive(Clone)]
pub struct Token<'a> {
    /// As written, with any quotes. Empty at the end of the source.
    pub text: &'a str,
    /// The value of a string or number, or of one piece of a template string's text.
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

    /// Whether it is the text that follows an expression in a template string, as `} b"` does in `$"a {x} b"`.
    pub fn continues_template(&self) -> bool {
        self.literal.is_some() && self.text.starts_with('}')
    }
}

pub fn tokens(source: &str, lib: Option<usize>) -> Result<Vec<Token<'_>>> {
    let mut rest = source.strip_prefix('\u{feff}').unwrap_or(source);
    let mut at = Location { lib, line: 1 };
    let mut tokens = Vec::new();
    // For each open brace, the quote of the template string that it interrupts.
    let mut braces: Vec<Option<char>> = Vec::new();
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
        let template = match rest.as_bytes() {
            [b'$', quote @ (b'"' | b'`'), ..] => Some((2, char::from(*quote))),
            [b'}', ..] => braces.pop().flatten().map(|quote| (1, quote)),
            _ => None,
        };
        let scanned = match template {
            Some((start, quote)) => template_text(rest, start, quote),
            None => scan(rest),
        };
        let (length, literal) = scanned.map_err(|problem| Error::compile(at, problem))?;
        let text = &rest[..length];
        if text.ends_with('{') {
            braces.push(template.map(|(_, quote)| quote));
        }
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

/// The length and value of a token.
type Scanned = std::result::Result<(usize, Option<Value>), String>;

/// A template string's text, from `start` up to and including the next `{` or the closing quote.
fn template_text(rest: &str, start: usize, quote: char) -> Scanned {
    let (mut text, is_raw) = (String::new(), quote == '`');
    let mut characters = rest.char_indices().skip(start).peekable();
    while let Some((position, next)) = characters.next() {
        match next {
            _ if next == quote || next == '{' => {
                if !is_raw {
                    text = unescape(&format!("\"{text}\""))?;
                }
                return Ok((position + 1, Some(text.into())));
            }
            '\\' if characters.next_if(|(_, next)| *next == '{').is_some() => text.push('{'),
            _ if is_raw => text.push(next),
            '\\' => text.extend(characters.next().iter().flat_map(|(_, c)| [next, *c])),
            '\n' => break,
            ..' ' => text += &format!("\\u{:04x}", u32::from(next)),
            _ => text.push(next),
        }
    }
    Err("the template string is not closed".into())
}

fn unescape(quoted: &str) -> std::result::Result<String, &'static str> {
    serde_json::from_str(quoted)
        .map_err(|_| "the string has an invalid escape or a control character")
}

/// The token that `rest` starts with.
fn scan(rest: &str) -> Scanned {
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
            Ok((end + 1, Some(Value::from(unescape(&rest[..=end])?))))
        }
        [b'0'..=b'9', ..] | [b'.', b'0'..=b'9', ..] => {
            let mut end = run(0, |byte| byte.is_ascii_digit() || *byte == b'.');
            if let [b'e' | b'E', b'+' | b'-', ..] = bytes[end..] {
                end += 2;
            }
            let text = &rest[..run(end, word)];
            let value = number::parse(text).ok_or_else(|| match text.parse::<f64>() {
                Ok(_) => format!("the number {text:.40} is not supported: it is too large"),
                Err(_) => format!("invalid number {text:.40}"),
            })?;
            Ok((text.len(), Some(value)))
        }
        [first, ..] if word(first) => Ok((run(0, word), None)),
        _ => match SYMBOLS.iter().find(|symbol| rest.starts_with(**symbol)) {
            Some(symbol) => Ok((symbol.len(), None)),
            None => Err(format!("unexpected character `{rest:.1}`")),
        },
    }
}
