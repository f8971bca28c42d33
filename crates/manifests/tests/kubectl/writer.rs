//! Seeded YAML in the notations that people write, and in those that parsers disagree on.
//!
//! policy-rego's comparison with OPA includes this file too.

use fastrand::Rng;

#[rustfmt::skip]
const USUAL: &[&str] = &[
    "a", "b", "web", "nginx:1.25", "two words", "é😀", "500m", "1Gi", "80", "-7", "0.5", "2.0", "true",
    "no", "on", "~", "null", "0644", "1e3", "1.2.3", "2026-01-02", "/a/b", "10.0.0.0/8",
];
#[rustfmt::skip]
const ODD: &[&str] = &[
    "", "y", "N", "Off", "tRUE", "NULL", "<<", "=", "0x1F", "-0X_f", "0o17", "0b11", "0b-1", "-0b1", "089",
    "1_000", "_1", "1_", "+1", "+.5", ".5_0", "._5", "1.", "1e", "1E+2", "1e400", "1e-7", "-0.0", "1e21",
    "123456789.123456789", "9007199254740993", "9223372036854775808", "+9223372036854775808",
    "-9223372036854775809", "12345678901234567e2", "1:30", ".inf", "-.nan", "-inf", "0x1p2",
    "2026-01-02T03:04:05Z", "http://a/b?c=d", "a:", ":a", "?a", "-a", "a#b", "a #b", "a: b", "a,b", "a\tb",
    "it's", "\\", "\\n", "\\/", "\\'", "\\x41", "\\u00e9", "\\ud83d\\ude00", "\\L", "\\\n  b", "a\n   b",
    "a\n\n   b", "a\u{2028}b", "a\u{85}   b", "\u{feff}", "\u{a0}", "%a", "@a", "{{ .a }}", "YQ==", "/w==",
    "---", "...", "items",
];
#[rustfmt::skip]
const PROPERTIES: &[&str] = &[
    "&a", "&a", "&b", "&a:b", "&a.b", "&a !!str", "!!str", "!!int", "!!float", "!!bool", "!!null", "!!binary",
    "!!merge", "!!timestamp", "!!map", "!!seq", "!!set", "!", "!Ref", "!<tag:yaml.org,2002:int>", "!!%69nt",
];
#[rustfmt::skip]
const DAMAGE: &[&str] = &[
    "", "", " ", "  ", "\t", "\n", "\r", "\r\n", "\u{85}", "\u{2028}", "\u{2029}", "\u{feff}", "\u{7eff}",
    "\x1b", "#", " # c", ":", ": ", "- ", "? ", "?", ",", "[", "]", "{", "}", "\"", "'", "\\", "|", ">", "*a",
    "&a ", "! ", "%", "\n---\n", "\n...\n", "\r---\r", "\n%YAML 1.1\n", "\n%YAML 1.2\r---\r",
];

/// Writes documents. One choice in `rarity` is an odd one.
pub struct Writer<'a> {
    pub random: &'a mut Rng,
    pub rarity: u32,
}

impl Writer<'_> {
    pub fn is_odd(&mut self) -> bool {
        self.random.u32(..self.rarity) == 0
    }

    pub fn pick(&mut self, choices: &[&'static str]) -> &'static str {
        choices[self.random.usize(..choices.len())]
    }

    /// The first choice, or now and then any.
    pub fn mostly(&mut self, choices: &[&'static str]) -> &'static str {
        if self.is_odd() {
            self.pick(choices)
        } else {
            choices[0]
        }
    }

    fn properties(&mut self) -> String {
        match self.is_odd() {
            true => format!("{} ", self.pick(PROPERTIES)),
            false => String::new(),
        }
    }

    fn scalar(&mut self) -> String {
        let words = if self.is_odd() || self.is_odd() {
            ODD
        } else {
            USUAL
        };
        let (word, quote) = (self.pick(words), self.pick(&["", "", "", "\"", "'"]));
        format!("{}{quote}{word}{quote}", self.properties())
    }

    fn key(&mut self, index: usize) -> String {
        match self.is_odd() || self.is_odd() {
            true => self.scalar(),
            false => self.mostly(&[["k", "l", "m"][index], "k", "*a "]).into(),
        }
    }

    fn flow(&mut self, levels: u32) -> String {
        let (count, comma) = (
            self.random.usize(..4),
            self.mostly(&[", ", ",", ",\n", " ,\n      ", ",\t"]),
        );
        match self.random.u8(..if levels == 0 { 2 } else { 4 }) {
            0 if self.is_odd() => self.pick(&["*a", "*b"]).into(),
            0 | 1 => self.scalar(),
            2 => format!(
                "[{}]",
                Vec::from_iter((0..count).map(|_| self.flow(levels - 1))).join(comma)
            ),
            _ => {
                let field = |index| {
                    let (key, colon) =
                        (self.key(index), self.mostly(&[": ", ":", " : ", "\n   : "]));
                    format!("{key}{colon}{}", self.flow(levels - 1))
                };
                format!("{{{}}}", Vec::from_iter((0..count).map(field)).join(comma))
            }
        }
    }

    /// A value to follow a key or a dash, with its lines indented by `indent`.
    pub fn block(&mut self, levels: u32, indent: usize) -> String {
        let (count, start) = (self.random.usize(1..4), format!("\n{:indent$}", ""));
        let comment = self.mostly(&["", " # c", "\t# c", "#c", " ", "\t", "\n", "\n\t", "\n# c"]);
        let line = |this: &mut Self, kind, index| match kind {
            0 => format!(
                "{}{}",
                this.mostly(&["", " ", "\t", "\n", "# "]),
                this.scalar()
            ),
            1 => format!("-{}", this.block(levels - 1, indent + 2)),
            _ if this.is_odd() => {
                let key = this.pick(&[
                    "<<",
                    "<<",
                    "!!merge <<",
                    "! <<",
                    "'<<'",
                    "!!merge \"<<\"",
                    "!!str <<",
                ]);
                format!(
                    "{key}: {}",
                    this.pick(&[
                        "{k: 1}",
                        "{k: 1, n: 2}",
                        "*a",
                        "[*a, *b]",
                        "[{l: 1}, {l: 2}]",
                        "1"
                    ])
                )
            }
            _ if this.is_odd() => format!(
                "? {}{start}:{}",
                this.key(index),
                this.block(levels - 1, indent + 2)
            ),
            _ => format!("{}:{}", this.key(index), this.block(levels - 1, indent + 2)),
        };
        let (kind, head) = match self.random.u8(..if levels == 0 { 4 } else { 10 }) {
            0..3 => {
                return format!(
                    "{}{}{comment}",
                    self.mostly(&[" ", "\t", "  "]),
                    self.flow(2)
                );
            }
            3 => (0, self.pick(&["|", ">", "|-", ">+", "|+", "|2", ">1-"])),
            kind => (kind.min(7) / 6 + 1, ""),
        };
        let head = format!(" {}{head}{comment}", self.properties());
        (0..count).fold(head, |text, index| text + &start + &line(self, kind, index))
    }

    /// Now and then adds, replaces or removes a character, or changes a line break.
    pub fn damage(&mut self, mut text: String) -> String {
        for _ in 0..3 {
            let at = text.floor_char_boundary(self.random.usize(..=text.len()));
            if self.is_odd() {
                let end = text.ceil_char_boundary((at + self.random.usize(..2)).min(text.len()));
                text.replace_range(at..end, self.pick(DAMAGE));
            } else if let Some(length) = text[at..].find('\n') {
                let breaks = [
                    "\n",
                    "\r",
                    "\r\r\n",
                    "\u{85}",
                    "\u{2028}",
                    " # c\u{2029}",
                    " # c\r",
                ];
                text.replace_range(at + length..=at + length, self.mostly(&breaks));
            }
        }
        text
    }
}
