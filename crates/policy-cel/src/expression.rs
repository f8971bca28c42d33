//! One expression of a template: its text, and its tree or the reason it has none.

use crate::Error;
use crate::kind::Kind;
use crate::lookup::{FixedLookup, Resource};
use crate::tree::{Node, Offset};

pub(crate) struct Expression {
    pub field: String,
    pub text: String,
    pub tree: Result<Node, Rejection>,
    pub kind: Kind,
    /// How deep its evaluation recurses, through the variables that it reads too.
    pub depth: usize,
    pub uses: Uses,
}

/// What an expression reads besides its review.
#[derive(Default)]
pub(crate) struct Uses {
    pub resources: Vec<Resource>,
    pub fixed_lookups: Vec<FixedLookup>,
    pub clock: bool,
}

pub(crate) struct Variable {
    pub name: String,
    pub expression: Expression,
}

/// Why an expression does not compile.
pub(crate) struct Rejection {
    pub cause: String,
    /// None for a fault of the expression as a whole.
    pub at: Option<Offset>,
    /// See [`Error::is_unsupported`].
    pub is_unsupported: bool,
}

impl Expression {
    pub fn error(&self, at: Option<Offset>, cause: &str) -> Error {
        Error::new(&self.field, Some(self.position(at.unwrap_or(0)).0), cause)
    }

    pub fn compile_error(&self) -> Option<Error> {
        let rejection = self.tree.as_ref().err()?;
        let mut error = self.error(rejection.at, &rejection.cause);
        error.is_unsupported = rejection.is_unsupported;
        Some(error)
    }

    /// A rejection as Kubernetes lays it out, with the line and a caret under the fault.
    pub fn explain(&self, Rejection { cause, at, .. }: &Rejection) -> String {
        let Some((line, column)) = at.map(|at| self.position(at)) else {
            return cause.clone();
        };
        let snippet = self.text.split('\n').nth(line - 1).unwrap_or("");
        let (snippet, dots) = (snippet.replace('\t', " "), ".".repeat(column - 1));
        format!(
            "compilation failed: ERROR: <input>:{line}:{column}: {cause}\n | {snippet}\n | {dots}^"
        )
    }

    /// Line and column, from 1.
    fn position(&self, at: Offset) -> (usize, usize) {
        let before = self.text.char_indices().take_while(|c| c.0 < at as usize);
        before.fold((1, 1), |(line, column), (_, c)| match c {
            '\n' => (line + 1, 1),
            _ => (line, column + 1),
        })
    }
}

impl Rejection {
    pub fn whole(cause: String) -> Self {
        Self {
            cause,
            at: None,
            is_unsupported: false,
        }
    }
}
