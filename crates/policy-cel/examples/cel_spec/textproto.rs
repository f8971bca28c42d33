//! Protobuf's text format, read without a schema.

use anyhow::{Context, Result, anyhow, bail};
use buffa::text::{ScalarKind, TokenKind, Tokenizer, unescape};

/// A message or a scalar. A scalar has only `bytes`, and a message has only `fields`.
#[derive(Default)]
pub struct Node {
    pub bytes: Vec<u8>,
    pub fields: Vec<(String, Node)>,
}

impl Node {
    pub fn parse(text: &str) -> Result<Self> {
        message(&mut Tokenizer::new(text))
    }

    pub fn all(&self, name: &str) -> impl Iterator<Item = &Self> {
        let named = self.fields.iter().filter(move |field| field.0 == name);
        named.map(|field| &field.1)
    }

    pub fn get(&self, name: &str) -> Result<&Self> {
        let first = self.all(name).next();
        first.with_context(|| format!("the field {name} is missing"))
    }

    pub fn text(&self) -> Result<&str> {
        Ok(str::from_utf8(&self.bytes)?)
    }

    /// Whether this message, or one inside it, has a field of that name.
    pub fn holds(&self, name: &str) -> bool {
        (self.fields.iter()).any(|(field, node)| field == name || node.holds(name))
    }
}

fn message(tokens: &mut Tokenizer) -> Result<Node> {
    let mut fields = Vec::new();
    loop {
        let name = tokens.read()?;
        if matches!(name.kind, TokenKind::Eof | TokenKind::MessageClose) {
            let bytes = Vec::new();
            return Ok(Node { bytes, fields });
        }
        let value = tokens.read()?;
        let place = || format!("line {}", tokens.line_col(value.pos).0);
        let node = match value.kind {
            TokenKind::MessageOpen => message(tokens)?,
            TokenKind::Scalar => Node {
                bytes: match value.scalar_kind {
                    ScalarKind::String => {
                        unescape(value.raw).map_err(|error| anyhow!("{}: {error:?}", place()))?
                    }
                    _ => value.raw.into(),
                },
                fields: Vec::new(),
            },
            _ => bail!("{}: expected a scalar or a message", place()),
        };
        fields.push((name.raw.to_owned(), node));
    }
}
