//! Go's regular expressions, respelt for the `regex` crates.
//!
//! Every literal comes out as a code point, so nothing that is special only to Rust survives.

const DIGIT: &str = "0-9";
const WORD: &str = "0-9A-Za-z_";
const SPACE: &str = r"\t\n\f\r\x20";
const MAX_REPEAT: u32 = 1000;

enum Escape {
    Literal(char),
    Class(String),
}

/// `None` if Go would refuse the pattern. Some invalid patterns are left for the compiler to find.
pub fn translate(pattern: &str) -> Option<String> {
    let mut reader = Reader { rest: pattern };
    let mut output = String::new();
    let mut after_repeat = false;
    while let Some(next) = reader.next() {
        let repeat = match next {
            '*' | '+' | '?' => Some(next.to_string()),
            '{' => reader.counted_repeat()?,
            _ => None,
        };
        if let Some(repeat) = repeat {
            if std::mem::replace(&mut after_repeat, true) {
                return None;
            }
            output += &repeat;
            output.extend(reader.eat("?").then_some('?'));
            continue;
        }
        after_repeat = false;
        match next {
            '.' | '^' | '$' | '|' | ')' => output.push(next),
            '(' => output += &reader.group()?,
            '[' => output += &reader.class()?,
            '\\' if reader.eat("A") => output += r"\A",
            '\\' if reader.eat("z") => output += r"\z",
            '\\' if reader.eat("b") => output += r"(?-u:\b)",
            '\\' if reader.eat("B") => output += r"(?-u:\B)",
            '\\' if reader.eat("Q") => {
                let quoted;
                (quoted, reader.rest) = reader.rest.split_once(r"\E").unwrap_or((reader.rest, ""));
                output.extend(quoted.chars().map(literal));
            }
            '\\' => match reader.escape()? {
                Escape::Literal(escaped) => output += &literal(escaped),
                Escape::Class(class) => output += &class,
            },
            _ => output += &literal(next),
        }
    }
    Some(output)
}

/// The character, in a spelling that both dialects read as a literal in any place.
pub fn literal(character: char) -> String {
    if character.is_ascii_alphanumeric() {
        character.into()
    } else {
        format!("\\x{{{:x}}}", u32::from(character))
    }
}

struct Reader<'a> {
    rest: &'a str,
}

impl<'a> Reader<'a> {
    fn next(&mut self) -> Option<char> {
        let next = self.rest.chars().next()?;
        self.rest = &self.rest[next.len_utf8()..];
        Some(next)
    }

    fn eat(&mut self, prefix: &str) -> bool {
        self.rest
            .strip_prefix(prefix)
            .map(|rest| self.rest = rest)
            .is_some()
    }

    fn until(&mut self, end: &str) -> Option<&'a str> {
        let inside;
        (inside, self.rest) = self.rest.split_once(end)?;
        Some(inside)
    }

    /// After `{`: the repeat, or `Some(None)` if the brace is only a brace.
    fn counted_repeat(&mut self) -> Option<Option<String>> {
        let after = self
            .rest
            .trim_start_matches(|next: char| next.is_ascii_digit() || next == ',');
        let inside = &self.rest[..self.rest.len() - after.len()];
        let is_count = |text: &str| {
            text == "0"
                || (text.starts_with(|first| matches!(first, '1'..='9')) && !text.contains(','))
        };
        let (least, most) = match inside.split_once(',') {
            Some((least, "")) => (least, least),
            other => other.unwrap_or((inside, inside)),
        };
        if !after.starts_with('}') || !is_count(least) || !is_count(most) {
            return Some(None);
        }
        self.rest = &after[1..];
        let (least, most) = (least.parse::<u32>().ok()?, most.parse::<u32>().ok()?);
        (least <= most && most <= MAX_REPEAT).then(|| Some(format!("{{{inside}}}")))
    }

    /// After `(`.
    fn group(&mut self) -> Option<String> {
        if self.eat("?P<") || self.eat("?<") {
            let name = self.until(">")?;
            let is_valid = !name.is_empty()
                && name
                    .chars()
                    .all(|next| next.is_ascii_alphanumeric() || next == '_');
            // The prefix lets a name start with a digit.
            return is_valid.then(|| format!("(?P<_{name}>"));
        }
        if !self.eat("?") {
            return Some("(".into());
        }
        let after = self.rest.trim_start_matches(['i', 'm', 's', 'U', '-']);
        let flags = &self.rest[..self.rest.len() - after.len()];
        self.rest = after;
        match self.next()? {
            ')' if flags.is_empty() => Some(String::new()),
            end @ (')' | ':') => Some(format!("(?{flags}{end}")),
            _ => None,
        }
    }

    /// After `[`.
    fn class(&mut self) -> Option<String> {
        let mut output = String::from(if self.eat("^") { "[^" } else { "[" });
        let mut first = true;
        while std::mem::take(&mut first) || !self.eat("]") {
            if self.rest.starts_with("[:") && self.rest[2..].contains(":]") {
                let name = &self.until(":]")?[2..];
                let known = "alnum alpha ascii blank cntrl digit graph lower print punct space upper word xdigit";
                known
                    .split(' ')
                    .find(|known| *known == name.strip_prefix('^').unwrap_or(name))?;
                output += &format!("[:{name}:]");
                continue;
            }
            match self.class_member()? {
                Escape::Class(class) => output += &class,
                Escape::Literal(low) => {
                    output += &literal(low);
                    if !self.rest.starts_with("-]") && self.eat("-") {
                        let Escape::Literal(high) = self.class_member()? else {
                            return None;
                        };
                        output += &format!("-{}", literal(high));
                    }
                }
            }
        }
        Some(output + "]")
    }

    fn class_member(&mut self) -> Option<Escape> {
        match self.next()? {
            '\\' => self.escape(),
            other => Some(Escape::Literal(other)),
        }
    }

    /// After a backslash.
    fn escape(&mut self) -> Option<Escape> {
        let class = |negated: bool, members: &str| {
            Some(Escape::Class(format!(
                "[{}{members}]",
                if negated { "^" } else { "" }
            )))
        };
        let is_octal = |rest: &str| rest.starts_with(|next: char| next.is_digit(8));
        let next = self.next()?;
        let code = match next {
            'd' | 'D' => return class(next == 'D', DIGIT),
            'w' | 'W' => return class(next == 'W', WORD),
            's' | 'S' => return class(next == 'S', SPACE),
            'p' | 'P' => {
                let name = if self.eat("{") {
                    self.until("}")?.to_owned()
                } else {
                    self.next()?.into()
                };
                let negated = (next == 'P') != name.starts_with('^');
                return class(negated, &format!("\\p{{{}}}", name.trim_start_matches('^')));
            }
            'a' => 7,
            't' => 9,
            'n' => 10,
            'v' => 11,
            'f' => 12,
            'r' => 13,
            'x' if self.eat("{") => u32::from_str_radix(self.until("}")?, 16).ok()?,
            'x' => self.next()?.to_digit(16)? * 16 + self.next()?.to_digit(16)?,
            // A lone digit other than zero would be a backreference.
            '0'..='7' if next == '0' || is_octal(self.rest) => {
                let mut code = next.to_digit(8)?;
                for _ in 0..2 {
                    if is_octal(self.rest) {
                        code = code * 8 + self.next()?.to_digit(8)?;
                    }
                }
                code
            }
            _ if next.is_ascii() && !next.is_ascii_alphanumeric() => next.into(),
            _ => return None,
        };
        char::from_u32(code).map(Escape::Literal)
    }
}
