//! One expression of a template: its text, and its tree or the reason it has none.

use std::panic::{self, AssertUnwindSafe};

use crate::Error;
use crate::error::describe_panic;
use crate::kind::Kind;
use crate::lower::{Lowering, Variable};
use crate::tree::{Node, Offset};

/// The limits of Kubernetes' parser.
const MAX_CHARACTERS: usize = 100_000;
const MAX_NESTING: u16 = 250;

pub(crate) struct Expression {
    pub field: String,
    pub text: String,
    pub tree: Result<Node, Rejection>,
    pub kind: Kind,
    /// How deep its evaluation recurses, through the variables that it reads too.
    pub depth: usize,
}

/// Why an expression does not compile.
pub(crate) struct Rejection {
    pub cause: String,
    /// None for a fault of the expression as a whole.
    pub at: Option<Offset>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    Variable,
    Predicate,
    Message,
}

impl Expression {
    pub fn compile(field: String, text: &str, role: Role, variables: &[Variable]) -> Self {
        let attempt = AssertUnwindSafe(|| build(text, role, variables));
        let built = panic::catch_unwind(attempt)
            .unwrap_or_else(|payload| Err(Rejection::whole(describe_panic(&*payload))));
        let (tree, kind, depth) = match built {
            Ok((node, kind, depth)) => (Ok(node), kind, depth),
            Err(rejection) => (Err(rejection), Kind::Dyn, 0),
        };
        Self {
            field,
            text: text.to_owned(),
            tree,
            kind,
            depth,
        }
    }

    pub fn error(&self, at: Option<Offset>, cause: &str) -> Error {
        Error::new(&self.field, Some(self.position(at.unwrap_or(0)).0), cause)
    }

    pub fn compile_error(&self) -> Option<Error> {
        let rejection = self.tree.as_ref().err()?;
        Some(self.error(rejection.at, &rejection.cause))
    }

    /// A rejection as Kubernetes lays it out, with the line and a caret under the fault.
    pub fn explain(&self, Rejection { cause, at }: &Rejection) -> String {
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
    fn whole(cause: String) -> Self {
        Self { cause, at: None }
    }
}

fn build(text: &str, role: Role, variables: &[Variable]) -> Result<(Node, Kind, usize), Rejection> {
    if text.chars().count() > MAX_CHARACTERS {
        let cause = format!("the expression is longer than {MAX_CHARACTERS} characters");
        return Err(Rejection::whole(cause));
    }
    // An empty environment expands no macros, which leaves them whole for the lowering.
    let (ast, positions) = cel::Env::default()
        .parser()
        .max_recursion_depth(MAX_NESTING)
        .parse_with_source_info(text)
        .map_err(|errors| syntax_error(text, &errors))?;
    let mut lowering = Lowering::new(&positions, variables, role == Role::Variable);
    let typed = lowering.lower(&ast)?;
    let wanted = match role {
        Role::Variable => Kind::Dyn,
        Role::Predicate => Kind::Bool,
        Role::Message => Kind::Str,
    };
    if !typed.kind.fits(wanted) {
        let cause = format!("must evaluate to {wanted} but got {}", typed.kind);
        return Err(Rejection::whole(cause));
    }
    Ok((typed.node, typed.kind, lowering.deepest))
}

fn syntax_error(text: &str, errors: &cel::ParseErrors) -> Rejection {
    let Some(error) = errors.errors.first() else {
        return Rejection::whole("syntax error".into());
    };
    let [line, column] = [error.pos.0, error.pos.1].map(|n| (n.max(1) - 1) as usize);
    let start: usize = text.split_inclusive('\n').take(line).map(str::len).sum();
    let skipped: usize = text[start..].chars().take(column).map(char::len_utf8).sum();
    // The parser wraps one of its two messages about depth in debug output.
    let cause = if error.msg.contains("Recursion limit") {
        format!("nested over {MAX_NESTING} levels deep")
    } else {
        error.msg.clone()
    };
    Rejection {
        cause,
        at: Some((start + skipped) as Offset),
    }
}
