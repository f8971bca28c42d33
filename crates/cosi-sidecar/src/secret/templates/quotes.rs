//! Checks that the quotes which a value gets would be read as quotes, and not as part of it.
//!
//! It reads only the template's own text, so its verdict tells nothing about a value.

use super::format::{Format, is_yaml};

/// Stands for a value in double quotes.
const QUOTED: char = '\u{1}';

/// The text of a template so far, with a placeholder for each value.
pub struct Outline {
    text: String,
    /// The length of `text` at each `if` that is still open.
    conditions: Vec<usize>,
    file: Format,
    is_yaml: bool,
}

impl Outline {
    pub fn new(key: &str) -> Self {
        Self {
            text: String::new(),
            conditions: Vec::new(),
            file: Format::of_key(key),
            is_yaml: is_yaml(key),
        }
    }

    /// Follows a `{% keyword %}`. Each branch continues the text that came before its `if`.
    pub fn enter(&mut self, keyword: &str) {
        match (keyword, self.conditions.last()) {
            ("if", _) => self.conditions.push(self.text.len()),
            ("elif" | "else", Some(&length)) => self.text.truncate(length),
            ("endif", _) => _ = self.conditions.pop(),
            _ => {}
        }
    }

    /// False if the text would become part of the quoted value before it.
    pub fn add_text(&mut self, text: &str) -> bool {
        let (before, after) = match self.file {
            Format::Json => (
                self.text.trim_end_matches(BLANK),
                text.trim_start_matches(BLANK),
            ),
            _ => (self.text.as_str(), text),
        };
        let ends_key = |rest: &str| !self.is_yaml || rest.starts_with(char::is_whitespace);
        let fits = !before.ends_with(QUOTED)
            || after.is_empty()
            || after.starts_with(|it: char| it.is_whitespace() || ",;)]}#".contains(it))
            || after.strip_prefix([':', '=']).is_some_and(ends_key);
        self.text.push_str(text);
        fits
    }

    /// False if a value in this format cannot stand here.
    pub fn add_value(&mut self, format: Format) -> bool {
        if format != Format::Json {
            return (format != Format::Shell || self.place(format) != Place::Quotes)
                && self.add_text("x");
        }
        let (earlier, line) = self.text.rsplit_once('\n').unwrap_or(("", &self.text));
        let fits = match self.place(format) {
            _ if self.is_yaml && continues_scalar(earlier, line) => false,
            Place::Quotes => false,
            Place::Comment => true,
            Place::Open if self.is_yaml => {
                let value = split_yaml(line).1;
                value.is_empty() || (starts_collection(value) && ends_in_separator(value))
            }
            Place::Open if self.file == Format::Json => ends_in_separator(line),
            Place::Open => {
                line.ends_with(BLANK)
                    || line.ends_with(['[', '{', '(', ',', '='])
                    || line.is_empty()
                    || line.ends_with("\":")
            }
        };
        self.text.push(QUOTED);
        fits
    }

    /// What the text ends in. In a file of another format, only the last line can be judged.
    fn place(&self, format: Format) -> Place {
        let text = match format == self.file {
            true => &self.text,
            false => self.text.rsplit('\n').next().unwrap_or_default(),
        };
        let is_shell = format == Format::Shell;
        let (mut closer, mut last, mut characters) = (None, '\n', text.chars());
        while let Some(character) = characters.next() {
            // Outside a shell, an apostrophe within a word opens nothing.
            let may_open = is_shell || !last.is_alphanumeric();
            match (closer, character) {
                (Some(end), _) if end == character => closer = None,
                (Some('"'), '\\') => _ = characters.next(),
                (None, '\\') if is_shell => _ = characters.next(),
                (None, '"' | '\'') if may_open => closer = Some(character),
                (None, '#') if last.is_whitespace() => closer = Some('\n'),
                _ => {}
            }
            last = character;
        }
        match closer {
            None => Place::Open,
            Some('\n') => Place::Comment,
            Some(_) => Place::Quotes,
        }
    }
}

const BLANK: [char; 2] = [' ', '\t'];

#[derive(PartialEq)]
enum Place {
    Open,
    Quotes,
    Comment,
}

fn ends_in_separator(line: &str) -> bool {
    let last = line.trim_end().chars().next_back();
    last.is_none_or(|last| "[{,:=".contains(last))
}

fn starts_collection(value: &str) -> bool {
    value.starts_with(['[', '{', ']', '}', '"', '\'', QUOTED])
}

fn indentation(line: &str) -> usize {
    line.len() - line.trim_start().len()
}

/// The column of a YAML line's key or last dash, and what follows that and any anchor or tag.
fn split_yaml(line: &str) -> (usize, &str) {
    let (mut column, mut rest) = (indentation(line), line.trim_start());
    while let Some(item) = rest.strip_prefix("- ") {
        (column, rest) = (line.len() - rest.len(), item.trim_start());
    }
    if let Some((_, value)) = rest
        .split_once(": ")
        .filter(|_| !rest.starts_with(['[', '{', '#']))
    {
        (column, rest) = (line.len() - rest.len(), value.trim_start());
    }
    match rest.split_once(' ') {
        Some((_, value)) if rest.starts_with(['&', '!']) => (column, value.trim_start()),
        _ => (column, rest),
    }
}

/// Whether a YAML line lies under one that began a text, such as a block after `|` or `>`.
fn continues_scalar(earlier: &str, line: &str) -> bool {
    let mut depth = indentation(line);
    earlier.lines().rev().any(|parent| {
        let content = parent.trim();
        if content.is_empty() || content.starts_with('#') || indentation(parent) >= depth {
            return false;
        }
        // A key or a dash at the end of its line needs the space too.
        let padded = format!("{parent} ");
        let (column, value) = split_yaml(&padded);
        let is_text = !value.is_empty() && !value.starts_with('#') && !starts_collection(value);
        let is_under = column < depth;
        depth = indentation(parent);
        is_under && is_text && content != "---"
    })
}
