//! The variables of a rule, and where each is declared.

use std::collections::{HashMap, HashSet};

use crate::{
    Error,
    error::Result,
    steps::Variable,
    syntax::{Kind, Term},
    value::Shape,
};

/// The variables of one rule.
pub struct Scopes {
    pub names: Vec<String>,
    open: Vec<Scope>,
    undeclared: HashMap<String, Variable>,
}

#[derive(Default)]
struct Scope {
    declared: HashMap<String, Variable>,
    /// Names used here without a declaration, which can no longer get one.
    used: HashSet<String>,
}

impl Scopes {
    pub fn new() -> Self {
        Self {
            names: Vec::new(),
            open: vec![Scope::default()],
            undeclared: HashMap::new(),
        }
    }

    pub fn enter(&mut self) {
        self.open.push(Scope::default());
    }

    pub fn leave(&mut self) {
        self.open.pop();
    }

    pub fn fresh(&mut self, name: &str) -> Variable {
        self.names.push(name.into());
        self.names.len() - 1
    }

    fn innermost(&mut self) -> &mut Scope {
        self.open
            .last_mut()
            .expect("the rule's own scope is never left")
    }

    pub fn declared(&self, name: &str) -> Option<Variable> {
        self.open
            .iter()
            .rev()
            .find_map(|scope| scope.declared.get(name).copied())
    }

    pub fn implicit(&mut self, name: &str) -> Variable {
        if name == "_" {
            return self.fresh(name);
        }
        self.innermost().used.insert(name.into());
        if !self.undeclared.contains_key(name) {
            let variable = self.fresh(name);
            self.undeclared.insert(name.into(), variable);
        }
        self.undeclared[name]
    }

    /// A name may repeat among parameters, which must then be equal.
    pub fn declare_parameter(&mut self, pattern: &Term) {
        for name in pattern_names(pattern) {
            let variable = self.fresh(name);
            self.innermost().declared.insert(name.into(), variable);
        }
    }

    pub fn declare(&mut self, pattern: &Term) -> Result<()> {
        for name in pattern_names(pattern) {
            let scope = self.innermost();
            if scope.declared.contains_key(name) {
                return Err(Error::compile(
                    pattern.at,
                    format!("var {name} is declared above"),
                ));
            }
            if scope.used.contains(name) {
                return Err(Error::compile(
                    pattern.at,
                    format!("var {name} is referenced above"),
                ));
            }
        }
        self.declare_parameter(pattern);
        Ok(())
    }

    pub fn declare_assigned(&mut self, pattern: &Term, v1: bool) -> Result<()> {
        if !matches!(
            pattern.kind,
            Kind::Name(_) | Kind::Collection(Shape::Array | Shape::Object, _)
        ) {
            return Err(Error::compile(
                pattern.at,
                "only variables can be assigned with `:=`",
            ));
        }
        if v1
            && pattern_names(pattern)
                .iter()
                .any(|name| matches!(*name, "input" | "data"))
        {
            return Err(Error::compile(
                pattern.at,
                "variables cannot shadow input or data in Rego v1",
            ));
        }
        self.declare(pattern)
    }
}

fn pattern_names(pattern: &Term) -> Vec<&str> {
    match &pattern.kind {
        Kind::Name(name) if name != "_" => vec![name],
        Kind::Collection(Shape::Array, items) => items.iter().flat_map(pattern_names).collect(),
        Kind::Collection(Shape::Object, items) => items
            .iter()
            .skip(1)
            .step_by(2)
            .flat_map(pattern_names)
            .collect(),
        _ => Vec::new(),
    }
}
