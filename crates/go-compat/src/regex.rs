//! Rewrites a pattern from Go's dialect of RE2 to Rust's.
//!
//! In Go, `\d`, `\s`, `\w` and `\b` are ASCII, a brace that starts no count is literal, classes do
//! not nest or intersect, any punctuation can be escaped, and there are `\Q..\E` and octal escapes.

const MAX_REPEAT: usize = 1_000;
/// Each Unicode class or wide range can take milliseconds to compile, which nothing interrupts.
const MAX_WIDE_SETS: usize = 256;

type Result<T> = std::result::Result<T, String>;

/// A pattern in Rust's dialect.
#[derive(Debug)]
#[non_exhaustive]
pub struct Translation {
    /// The pattern. A named group's name gains a leading `_`, as Rust's may not start with a digit.
    pub text: String,
    /// The number of characters and classes, with counted repeats written out.
    pub atoms: usize,
    /// The largest product of nested repeat counts.
    repeats: usize,
}

impl Translation {
    /// Go also refuses counts that multiply to more than 1,000, as in `(a{40}){40}`.
    pub fn is_within_repeat_limit(&self) -> bool {
        self.repeats <= MAX_REPEAT
    }
}

enum Atom {
    Char(char),
    /// Rust's syntax for a set, which is also valid inside a class.
    Set(String),
}

impl Atom {
    fn text(self) -> String {
        match self {
            Self::Char(c) if c.is_ascii_alphanumeric() => c.into(),
            Self::Char(c) => format!("\\x{{{:x}}}", u32::from(c)),
            Self::Set(text) => text,
        }
    }
}

#[derive(Default)]
struct Translator<'p> {
    rest: &'p str,
    text: String,
    atoms: usize,
    /// The largest product of repeat counts in the innermost open group, and that in `operand`.
    repeats: usize,
    operand_repeats: usize,
    /// `atoms` and `repeats` at the start of each open group.
    groups: Vec<(usize, usize)>,
    /// The atoms in what a repeat would apply to. None where a repeat cannot stand.
    operand: Option<usize>,
    after_repeat: bool,
    wide_sets: usize,
}

/// Compiles a pattern that is written in Go's dialect.
pub fn compile(pattern: &str) -> Result<regex::Regex> {
    regex::Regex::new(&translate(pattern)?.text)
        .map_err(|_| format!("invalid or too large: `{pattern}`"))
}

/// The character, in a spelling that both dialects read as a literal in any place.
pub fn literal(character: char) -> String {
    Atom::Char(character).text()
}

/// Fails, in Go's words, where Go would. A few invalid patterns are left for the compiler to find.
pub fn translate(pattern: &str) -> Result<Translation> {
    let mut this = Translator {
        rest: pattern,
        ..Translator::default()
    };
    while let Some(c) = this.rest.chars().next() {
        if this.repeat()? {
            continue;
        }
        this.next();
        match c {
            '(' => this.open_group()?,
            ')' => {
                let start = this.groups.pop();
                let (start, repeats) = start.ok_or_else(|| format!("unexpected ): `{pattern}`"))?;
                this.text.push(')');
                this.operand = Some(this.atoms - start);
                (this.operand_repeats, this.repeats) = (this.repeats, this.repeats.max(repeats));
            }
            '|' => {
                this.text.push('|');
                this.operand = None;
            }
            '.' | '^' | '$' => this.atom(&c.to_string()),
            '[' => this.class()?,
            '\\' => this.escape_outside_class()?,
            _ => this.atom(&Atom::Char(c).text()),
        }
        this.check_size()?;
    }
    if !this.groups.is_empty() {
        return Err(format!("missing closing ): `{pattern}`"));
    }
    let Translator {
        text,
        atoms,
        repeats,
        ..
    } = this;
    Ok(Translation {
        text,
        atoms,
        repeats,
    })
}

impl<'p> Translator<'p> {
    fn next(&mut self) -> Option<char> {
        let c = self.rest.chars().next()?;
        self.rest = &self.rest[c.len_utf8()..];
        Some(c)
    }

    fn eat(&mut self, prefix: &str) -> bool {
        let rest = self.rest.strip_prefix(prefix);
        self.rest = rest.unwrap_or(self.rest);
        rest.is_some()
    }

    /// Takes up to `most` bytes of the ASCII characters that pass the test.
    fn take(&mut self, most: usize, test: impl Fn(u8) -> bool) -> &'p str {
        let passing = |byte: &u8| byte.is_ascii() && test(*byte);
        let length = self.rest.bytes().take(most).take_while(passing).count();
        let taken;
        (taken, self.rest) = self.rest.split_at(length);
        taken
    }

    fn check_size(&self) -> Result<()> {
        match self.wide_sets > MAX_WIDE_SETS {
            true => Err("expression too large".into()),
            false => Ok(()),
        }
    }

    fn atom(&mut self, text: &str) {
        self.text.push_str(text);
        self.atoms = self.atoms.saturating_add(1);
        (self.operand, self.operand_repeats) = (Some(1), 1);
    }

    /// Takes a repetition operator, if one is next.
    fn repeat(&mut self) -> Result<bool> {
        let start = self.rest;
        let counts = match self.next() {
            Some('*' | '+' | '?') => Some((0, 1)),
            Some('{') => self.counts(),
            _ => None,
        };
        let Some((least, most)) = counts else {
            (self.rest, self.after_repeat) = (start, false);
            return Ok(false);
        };
        self.eat("?");
        let operator = &start[..start.len() - self.rest.len()];
        let refuse = |cause: &str| Err(format!("{cause}: `{operator}`"));
        match self.operand {
            _ if least > most || most > MAX_REPEAT => return refuse("invalid repeat count"),
            _ if self.after_repeat => return refuse("invalid nested repetition operator"),
            None => return refuse("missing argument to repetition operator"),
            Some(atoms) => {
                let copies = atoms.saturating_mul(most.saturating_sub(1));
                self.atoms = self.atoms.saturating_add(copies);
                self.repeats = self
                    .repeats
                    .max(self.operand_repeats.max(1).saturating_mul(most));
            }
        }
        self.text.push_str(operator);
        self.after_repeat = true;
        Ok(true)
    }

    /// The rest of `{n}`, `{n,}` or `{n,m}`.
    fn counts(&mut self) -> Option<(usize, usize)> {
        let number = |this: &mut Self| match this.take(usize::MAX, |b| b.is_ascii_digit()) {
            "0" => Some(0),
            digits if digits.is_empty() || digits.starts_with('0') => None,
            digits => Some(digits.parse().unwrap_or(usize::MAX)),
        };
        let least = number(self)?;
        let bounded = self.eat(",") && !self.rest.starts_with('}');
        let most = if bounded { number(self)? } else { least };
        self.eat("}").then_some((least, most))
    }

    fn open_group(&mut self) -> Result<()> {
        let unsupported = |this: &Self| {
            let shown: String = this.rest.chars().take(1).collect();
            format!("invalid or unsupported Perl syntax: `(?{shown}`")
        };
        let mut opening = "(".to_owned();
        if self.eat("?P<") || self.eat("?<") {
            let name = self.take(usize::MAX, |b| b.is_ascii_alphanumeric() || b == b'_');
            if name.is_empty() || !self.eat(">") {
                return Err("invalid named capture".into());
            }
            opening = format!("(?P<_{name}>");
        } else if self.eat("?") {
            let flags = self.take(usize::MAX, |b| b"imsU-".contains(&b));
            if self.eat(")") {
                if !flags.is_empty() {
                    self.text.push_str(&format!("(?{flags})"));
                }
                return Ok(());
            }
            if !self.eat(":") {
                return Err(unsupported(self));
            }
            opening = format!("(?{flags}:");
        }
        self.text.push_str(&opening);
        self.groups
            .push((self.atoms, std::mem::take(&mut self.repeats)));
        self.operand = None;
        Ok(())
    }

    fn escape_outside_class(&mut self) -> Result<()> {
        if self.eat("Q") {
            let quoted;
            (quoted, self.rest) = self.rest.split_once("\\E").unwrap_or((self.rest, ""));
            quoted
                .chars()
                .for_each(|c| self.atom(&Atom::Char(c).text()));
            return Ok(());
        }
        let text = match self.take(1, |b| b"AzbB".contains(&b)) {
            "" => self.escape()?.text(),
            letter => format!("(?-u:\\{letter})"),
        };
        self.atom(&text);
        Ok(())
    }

    /// What follows a backslash.
    fn escape(&mut self) -> Result<Atom> {
        let start = self.rest;
        let c = self
            .next()
            .ok_or("trailing backslash at end of expression: ``")?;
        let is_octal = |b| (b'0'..=b'7').contains(&b);
        let negation = if c.is_ascii_uppercase() { "^" } else { "" };
        let code = match c {
            'd' | 'D' => return Ok(Atom::Set(format!("[{negation}0-9]"))),
            'w' | 'W' => return Ok(Atom::Set(format!("[{negation}0-9A-Za-z_]"))),
            's' | 'S' => return Ok(Atom::Set(format!("[{negation}\\t\\n\\f\\r ]"))),
            'p' | 'P' => return self.unicode_class(c == 'P'),
            'a' => Some(0x07),
            'f' => Some(0x0c),
            't' => Some(0x09),
            'n' => Some(0x0a),
            'r' => Some(0x0d),
            'v' => Some(0x0b),
            // A lone digit other than 0 would be a back-reference.
            '0'..='7' if c == '0' || self.rest.bytes().next().is_some_and(is_octal) => {
                self.rest = start;
                u32::from_str_radix(self.take(3, is_octal), 8).ok()
            }
            'x' => {
                let braced = self.eat("{");
                let digits = self.take(if braced { 16 } else { 2 }, |b| b.is_ascii_hexdigit());
                let whole = if braced {
                    self.eat("}")
                } else {
                    digits.len() == 2
                };
                u32::from_str_radix(digits, 16).ok().filter(|_| whole)
            }
            _ => (c.is_ascii() && !c.is_ascii_alphanumeric()).then_some(c.into()),
        };
        let written = &start[..start.len() - self.rest.len()];
        let atom = code.and_then(char::from_u32).map(Atom::Char);
        atom.ok_or_else(|| format!("invalid escape sequence: `\\{written}`"))
    }

    fn unicode_class(&mut self, negated: bool) -> Result<Atom> {
        let braced = self.eat("{");
        let negated = negated ^ (braced && self.eat("^"));
        let most = if braced { usize::MAX } else { 1 };
        let name = self.take(most, |b| b.is_ascii_alphabetic() || b == b'_');
        if name.is_empty() || (braced && !self.eat("}")) {
            return Err(format!("invalid character class range: `\\p{name}`"));
        }
        self.wide_sets += 1;
        let letter = if negated { 'P' } else { 'p' };
        self.check_size()?;
        // Go knows categories and scripts, and none of Rust's other properties.
        let is_category = regex::Regex::new(&format!("\\p{{gc={name}}}{{0}}")).is_ok();
        let property = if is_category { "gc" } else { "sc" };
        Ok(Atom::Set(format!("\\{letter}{{{property}={name}}}")))
    }

    fn class(&mut self) -> Result<()> {
        let start = self.rest;
        let mut text = String::from(if self.eat("^") { "[^" } else { "[" });
        // A bracket that comes first is a member.
        loop {
            let low = self.class_member(start)?;
            match low {
                Atom::Char(from) if !self.rest.starts_with("-]") && self.eat("-") => {
                    match self.class_member(start)? {
                        Atom::Char(to) if from <= to => {
                            self.wide_sets += usize::from(u32::from(to) - u32::from(from) > 0xff);
                            text += &format!("{}-{}", low.text(), Atom::Char(to).text());
                        }
                        Atom::Char(to) => {
                            return Err(format!("invalid character class range: `{from}-{to}`"));
                        }
                        Atom::Set(_) => return Err("invalid escape sequence in a range".into()),
                    }
                }
                _ => text += &low.text(),
            }
            if self.eat("]") {
                self.atom(&(text + "]"));
                return Ok(());
            }
        }
    }

    fn class_member(&mut self, class: &str) -> Result<Atom> {
        if let Some((name, rest)) = self
            .rest
            .strip_prefix("[:")
            .and_then(|r| r.split_once(":]"))
        {
            let known = "alnum alpha ascii blank cntrl digit graph lower print punct space upper \
                         word xdigit";
            let bare = name.strip_prefix('^').unwrap_or(name);
            if !known.split(' ').any(|known| known == bare) {
                return Err(format!("invalid character class range: `[:{name}:]`"));
            }
            self.rest = rest;
            return Ok(Atom::Set(format!("[:{name}:]")));
        }
        match self.next() {
            Some('\\') => self.escape(),
            Some(c) => Ok(Atom::Char(c)),
            None => Err(format!("missing closing ]: `[{class}`")),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_differs_is_respelt_and_what_go_refuses_is_refused() {
        let cases = [
            (r"\d+", Some("[0-9]+")),
            (r"a{", Some(r"a\x{7b}")),
            (r"[a&&]", Some(r"[a\x{26}\x{26}]")),
            (r"\Q.\E.", Some(r"\x{2e}.")),
            (r"(a)(?i:b)(?P<1>c)", Some("(a)(?i:b)(?P<_1>c)")),
            (r"a**", None),
            (r"a{1001}", None),
            (r"(a)\1", None),
            (r"(?=a)", None),
        ];
        for (go, rust) in cases {
            assert_eq!(
                translate(go)
                    .ok()
                    .map(|translation| translation.text)
                    .as_deref(),
                rust,
                "{go}"
            );
        }
    }
}
