//! A mutator's `location`, such as `spec.containers[name: *].image`.

use serde_json::Value;

/// This limit keeps a mutated object within the nesting that is read anywhere else.
const MAX_STEPS: usize = 100;

#[derive(Debug, Clone, PartialEq)]
pub(super) enum Step {
    Field(String),
    /// The elements of a list whose `key` has this value. `None` is all of them.
    Elements {
        key: String,
        value: Option<Value>,
    },
}

impl Step {
    pub fn name(&self) -> &str {
        match self {
            Self::Field(name) | Self::Elements { key: name, .. } => name,
        }
    }
}

/// At least one step. It starts with a field, and a field follows each list.
pub(super) fn parse(text: &str) -> Result<Vec<Step>, String> {
    let (mut scanner, mut steps) = (Scanner(text), Vec::new());
    loop {
        steps.push(Step::Field(scanner.name()?));
        if scanner.take('[') {
            let key = scanner.name()?;
            scanner.expect(':')?;
            let value = scanner.key_value()?;
            scanner.expect(']')?;
            steps.push(Step::Elements { key, value });
        }
        if steps.len() > MAX_STEPS {
            return Err(format!("it has more than {MAX_STEPS} parts"));
        }
        if scanner.rest().is_empty() {
            return Ok(steps);
        }
        scanner.expect('.')?;
    }
}

struct Scanner<'a>(&'a str);

impl<'a> Scanner<'a> {
    fn rest(&mut self) -> &'a str {
        self.0 = self.0.trim_start_matches([' ', '\t', '\r', '\n']);
        self.0
    }

    fn take(&mut self, symbol: char) -> bool {
        let rest = self.rest().strip_prefix(symbol);
        rest.map(|rest| self.0 = rest).is_some()
    }

    fn take_while(&mut self, test: impl Fn(char) -> bool) -> &'a str {
        let rest = self.rest();
        let taken;
        (taken, self.0) = rest.split_at(rest.find(|next| !test(next)).unwrap_or(rest.len()));
        taken
    }

    fn expect(&mut self, symbol: char) -> Result<(), String> {
        match self.take(symbol) {
            true => Ok(()),
            false => Err(self.unexpected(&format!("`{symbol}`"))),
        }
    }

    fn unexpected(&mut self, wanted: &str) -> String {
        match self.rest() {
            "" => format!("expected {wanted} at the end"),
            rest => format!("expected {wanted} at {rest:?}"),
        }
    }

    fn name(&mut self) -> Result<String, String> {
        let is_plain = |next: char| next.is_ascii_alphanumeric() || next == '_' || next == '-';
        match self.rest().chars().next() {
            Some(quote @ ('"' | '\'')) => self.quoted(quote),
            Some(first) if is_plain(first) && !first.is_ascii_digit() => {
                Ok(self.take_while(is_plain).to_owned())
            }
            _ => Err(self.unexpected("a name, or one in quotes,")),
        }
    }

    fn quoted(&mut self, quote: char) -> Result<String, String> {
        let (mut characters, mut name) = (self.0[1..].chars(), String::new());
        while let Some(character) = characters.next() {
            match character {
                '\\' => name.extend(characters.next()),
                _ if character == quote => {
                    self.0 = characters.as_str();
                    return Ok(name);
                }
                _ => name.push(character),
            }
        }
        Err(format!("a {quote} is never closed"))
    }

    fn key_value(&mut self) -> Result<Option<Value>, String> {
        if self.take('*') {
            return Ok(None);
        }
        Ok(Some(match self.take_while(|next| next.is_ascii_digit()) {
            "" => self.name()?.into(),
            digits => digits
                .parse::<i64>()
                .map_err(|_| format!("{digits} is too large"))?
                .into(),
        }))
    }
}
