//! Parses and lowers the text of one expression.

use std::panic::{self, AssertUnwindSafe};

use crate::dialect::Dialect;
use crate::error::describe_panic;
use crate::expression::{Expression, Rejection, Uses, Variable};
use crate::kind::Kind;
use crate::lower::Lowering;
use crate::tree::{Node, Offset};

/// The limits of Kubernetes' parser.
const MAX_CHARACTERS: usize = 100_000;
const MAX_NESTING: u16 = 250;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    Variable,
    Predicate,
    Message,
}

pub(crate) fn compile(
    field: String,
    text: &str,
    role: Role,
    variables: &[Variable],
    dialect: &Dialect,
) -> Expression {
    let attempt = AssertUnwindSafe(|| build(text, role, variables, dialect));
    let built = panic::catch_unwind(attempt)
        .unwrap_or_else(|payload| Err(Rejection::whole(describe_panic(&*payload))));
    let (tree, kind, depth, uses) = match built {
        Ok((node, kind, depth, uses)) => (Ok(node), kind, depth, uses),
        Err(rejection) => (Err(rejection), Kind::Dyn, 0, Uses::default()),
    };
    Expression {
        field,
        text: text.to_owned(),
        tree,
        kind,
        depth,
        uses,
    }
}

fn build(
    text: &str,
    role: Role,
    variables: &[Variable],
    dialect: &Dialect,
) -> Result<(Node, Kind, usize, Uses), Rejection> {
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
    let mut lowering = Lowering::new(&positions, variables, role == Role::Variable, dialect);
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
    Ok((typed.node, typed.kind, lowering.deepest, lowering.uses))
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
        at: Some((start + skipped) as Offset),
        ..Rejection::whole(cause)
    }
}
