//! Rego as OPA reads it. regorus's parser reads some valid policies differently, and others not at all.

mod lexer;
mod parser;
mod rules;
mod terms;

use regorus::Value;

use crate::{Location, builtins::Builtin, value::Shape};

pub use rules::parse;

pub struct Module {
    pub at: Location,
    pub package: Vec<String>,
    pub imports: Vec<Import>,
    pub rules: Vec<Rule>,
    pub v1: bool,
}

pub struct Import {
    pub path: Vec<String>,
    pub alias: String,
}

#[derive(Clone)]
pub struct Rule {
    pub at: Location,
    /// The name and the constant strings after it.
    pub path: Vec<String>,
    /// The rest of the head's reference.
    pub keys: Vec<Term>,
    pub parameters: Vec<Term>,
    /// The value is one member of a set.
    pub member: bool,
    pub default: bool,
    /// The body, then each `else`.
    pub branches: Vec<Branch>,
}

#[derive(Clone)]
pub struct Branch {
    pub value: Term,
    pub body: Vec<Statement>,
}

#[derive(Clone)]
pub struct Statement {
    pub at: Location,
    /// `not` without `future.keywords.not`, where it covers only the outermost operation.
    pub negated: bool,
    pub form: Form,
    pub overrides: Overrides,
}

/// `with` targets and their values.
pub type Overrides = Vec<(Term, Term)>;

#[derive(Clone)]
pub enum Form {
    Term(Term),
    Unify(Term, Term),
    Assign(Term, Term),
    Some(Vec<Term>),
    SomeIn(Iteration),
    Every(Iteration, Vec<Statement>),
    /// `not` under `future.keywords.not`, where it covers all of the statement or body after it.
    Not {
        body: Vec<Statement>,
        /// Only in braces can it have variables of its own.
        has_braces: bool,
    },
}

#[derive(Clone)]
pub struct Iteration {
    pub key: Term,
    pub value: Term,
    pub collection: Term,
}

#[derive(Clone)]
pub struct Term {
    pub at: Location,
    pub kind: Kind,
}

#[derive(Clone)]
pub enum Kind {
    Constant(Value),
    Name(String),
    Ref(Box<Term>, Vec<Term>),
    /// An object's items alternate between key and value.
    Collection(Shape, Vec<Term>),
    /// An object's head is a key and a value.
    Comprehension(Shape, Vec<Term>, Vec<Statement>),
    /// A template string's pieces of text and its expressions, in order.
    Template(Vec<(Term, Overrides)>),
    Call(Vec<String>, Vec<Term>),
    /// Unlike a call, an operator cannot be shadowed.
    Operator(&'static Builtin, Vec<Term>),
}

impl Term {
    pub fn constant(at: Location, value: impl Into<Value>) -> Self {
        Self {
            at,
            kind: Kind::Constant(value.into()),
        }
    }

    pub fn name(at: Location, name: &str) -> Self {
        Self {
            at,
            kind: Kind::Name(name.into()),
        }
    }

    pub fn as_str(&self) -> Option<&str> {
        match &self.kind {
            Kind::Constant(Value::String(text)) => Some(text),
            _ => None,
        }
    }

    /// Splits `a.b["c"][x].d` into `a`, `b`, `c` and the remaining keys.
    pub fn split_path(&self) -> Option<(Vec<String>, &[Term])> {
        match &self.kind {
            Kind::Name(name) => Some((vec![name.clone()], &[])),
            Kind::Ref(root, keys) => {
                let Kind::Name(name) = &root.kind else {
                    return None;
                };
                let mut path = vec![name.clone()];
                path.extend(keys.iter().map_while(Term::as_str).map(String::from));
                let rest = &keys[path.len() - 1..];
                Some((path, rest))
            }
            _ => None,
        }
    }

    /// The names of a reference that consists of nothing else.
    pub fn path(&self) -> Option<Vec<String>> {
        self.split_path()
            .filter(|(_, rest)| rest.is_empty())
            .map(|(path, _)| path)
    }
}
