//! Turns the parser's syntax tree into a [`Node`] tree, and refuses what can never run.
//!
//! The types are coarser than Kubernetes': fields and elements are all `dyn`. So an expression
//! that is refused here is refused there, while some that are refused there run here.

mod calls;
mod constants;
mod kyverno;
mod macros;

use std::collections::HashMap;

use cel::IdedExpr;
use cel::common::ast::{EntryExpr, Expr, ListExpr, LiteralValue, MapExpr, SourceInfo};
use serde_json::Value as Json;

use crate::dialect::Dialect;
use crate::expression::{Expression, Rejection, Uses, Variable};
use crate::kind::Kind;
use crate::tree::{Element, Input, Node, Offset, Typed};
use crate::value::Value;

/// Bounds the evaluator's stack, which a chain of variables deepens.
const MAX_DEPTH: usize = 2_000;

type Result<T> = std::result::Result<T, Rejection>;

pub(crate) struct Lowering<'a> {
    positions: &'a SourceInfo,
    variables: &'a [Variable],
    is_variable: bool,
    dialect: &'a Dialect,
    locals: Vec<&'a str>,
    /// The arguments of `format` may mix types, which other literals may not.
    in_format: bool,
    /// The type of each expression inside a call of `format`, by its ID.
    kinds: HashMap<u64, Kind>,
    nodes: usize,
    depth: usize,
    pub deepest: usize,
    pub uses: Uses,
}

impl<'a> Lowering<'a> {
    pub fn new(
        positions: &'a SourceInfo,
        variables: &'a [Variable],
        is_variable: bool,
        dialect: &'a Dialect,
    ) -> Self {
        Self {
            positions,
            variables,
            is_variable,
            dialect,
            locals: Vec::new(),
            in_format: false,
            kinds: HashMap::new(),
            nodes: 0,
            depth: 0,
            deepest: 0,
            uses: Uses::default(),
        }
    }

    pub fn lower(&mut self, ast: &'a IdedExpr) -> Result<Typed> {
        self.nodes += 1;
        self.depth += 1;
        self.reach(ast, 0)?;
        let typed = match &ast.expr {
            Expr::Literal(value) => Ok(literal(value)),
            Expr::Ident(name) => self.identifier(ast, name),
            Expr::Select(select) => self.select(ast, &select.operand, &select.field),
            Expr::Call(call) => self.call(ast, call),
            Expr::List(list) => self.list(list),
            Expr::Map(map) => self.map(ast, map),
            Expr::Struct(message) => Err(self.undeclared(ast, &message.type_name)),
            Expr::Comprehension(_) | Expr::Unspecified => {
                Err(self.reject(ast, "unsupported syntax"))
            }
        }?;
        self.depth -= 1;
        if self.in_format {
            self.kinds.insert(ast.id, typed.kind);
        }
        Ok(typed)
    }

    /// Notes that evaluation goes so many levels below the current node.
    fn reach(&mut self, ast: &IdedExpr, below: usize) -> Result<()> {
        self.deepest = self.deepest.max(self.depth + below);
        if self.deepest > MAX_DEPTH {
            let cause = format!("nested over {MAX_DEPTH} levels deep, counting its variables");
            return Err(self.reject(ast, cause));
        }
        Ok(())
    }

    fn offset(&self, ast: &IdedExpr) -> Offset {
        self.positions.offset_for(ast.id).map_or(0, |range| range.0)
    }

    fn reject(&self, ast: &IdedExpr, cause: impl Into<String>) -> Rejection {
        Rejection {
            at: Some(self.offset(ast)),
            ..Rejection::whole(cause.into())
        }
    }

    fn unsupported(&self, ast: &IdedExpr, cause: impl Into<String>) -> Rejection {
        Rejection {
            is_unsupported: true,
            ..self.reject(ast, cause)
        }
    }

    fn undeclared(&self, ast: &IdedExpr, name: &str) -> Rejection {
        let cause = format!("undeclared reference to '{name}' (in container '')");
        self.reject(ast, cause)
    }

    fn expect(&mut self, ast: &'a IdedExpr, wanted: Kind) -> Result<Node> {
        let Typed { node, kind } = self.lower(ast)?;
        if !kind.fits(wanted) {
            return Err(self.reject(ast, format!("expected type '{wanted}' but found '{kind}'")));
        }
        Ok(node)
    }

    fn local(&self, name: &str) -> Option<usize> {
        self.locals.iter().rev().position(|local| *local == name)
    }

    fn identifier(&mut self, ast: &IdedExpr, name: &str) -> Result<Typed> {
        if let Some(distance) = self.local(name) {
            return Ok(Node::Local(distance).typed(Kind::Dyn));
        }
        let input = match name.trim_start_matches('.') {
            "object" => Input::Object,
            "oldObject" => Input::OldObject,
            "namespaceObject" => Input::NamespaceObject,
            "request" => Input::Request,
            "params" if self.is_variable && *self.dialect == Dialect::Gatekeeper => {
                Input::Constraint
            }
            "params" if matches!(self.dialect, Dialect::Admission { has_params: true }) => {
                Input::Params
            }
            "exceptions" if self.dialect.is_kyverno() => Input::Exceptions,
            "authorizer" if matches!(self.dialect, Dialect::Admission { .. }) => {
                return Err(self.unsupported(
                    ast,
                    "it asks the authorizer about the user, and an audit has none",
                ));
            }
            "variables" => {
                let depths = self.variables.iter().map(|v| v.expression.depth);
                self.reach(ast, depths.max().unwrap_or(0))?;
                return Ok(Node::Variables(self.variables.len()).typed(Kind::Dyn));
            }
            name => return type_named(name).ok_or_else(|| self.undeclared(ast, name)),
        };
        Ok(Node::Input(input).typed(Kind::Dyn))
    }

    /// `variables.name`, or None if the operand is something else.
    fn variable(
        &mut self,
        ast: &IdedExpr,
        operand: &IdedExpr,
        name: &str,
    ) -> Result<Option<Typed>> {
        let named = matches!(&operand.expr, Expr::Ident(root) if root == "variables");
        if !named || self.local("variables").is_some() {
            return Ok(None);
        }
        let declared = self.variables.iter().rposition(|v| v.name == name);
        let has_built_in = *self.dialect == Dialect::Gatekeeper;
        Ok(Some(match (name, declared) {
            ("anyObject", _) if has_built_in => Node::Input(Input::AnyObject).typed(Kind::Dyn),
            ("params", _) if has_built_in => Node::Input(Input::Parameters).typed(Kind::Dyn),
            (_, None) => return Err(self.reject(ast, format!("undefined field '{name}'"))),
            (_, Some(index)) => {
                let Expression { kind, depth, .. } = self.variables[index].expression;
                self.reach(ast, depth)?;
                // Kubernetes forgets the other types of variables.
                let kept = kind.is_ordered() || matches!(kind, Kind::List | Kind::Map);
                Node::Variable(index).typed(if kept { kind } else { Kind::Dyn })
            }
        }))
    }

    fn select(&mut self, ast: &IdedExpr, operand: &'a IdedExpr, field: &str) -> Result<Typed> {
        if let Some(variable) = self.variable(ast, operand, field)? {
            return Ok(variable);
        }
        if let Some(named) = dotted_name(ast).and_then(|name| type_named(&name)) {
            return Ok(named);
        }
        let Typed { node, kind } = self.selectable(ast, operand)?;
        let result = if kind == Kind::Optional {
            kind
        } else {
            Kind::Dyn
        };
        Ok(Node::Select(Box::new(node), field.into()).typed(result))
    }

    fn selectable(&mut self, ast: &IdedExpr, operand: &'a IdedExpr) -> Result<Typed> {
        let typed = self.lower(operand)?;
        if !matches!(typed.kind, Kind::Dyn | Kind::Map | Kind::Optional) {
            let cause = format!("type '{}' does not support field selection", typed.kind);
            return Err(self.reject(ast, cause));
        }
        Ok(typed)
    }

    /// Lowers a member of a literal. `shared` is the type that the members before it have.
    fn element(&mut self, ast: &'a IdedExpr, optional: bool, shared: &mut Kind) -> Result<Element> {
        if optional {
            let node = self.expect(ast, Kind::Optional)?;
            return Ok(Element { node, optional });
        }
        let Typed { node, kind } = self.lower(ast)?;
        if *shared == Kind::Dyn {
            *shared = kind;
        } else if !self.in_format && !shared.fits(kind) {
            return Err(self.reject(ast, format!("expected type '{shared}' but found '{kind}'")));
        }
        Ok(Element { node, optional })
    }

    fn list(&mut self, list: &'a ListExpr) -> Result<Typed> {
        let mut shared = Kind::Dyn;
        let mut elements = Vec::new();
        for (index, ast) in list.elements.iter().enumerate() {
            let optional = list.optional_indices.binary_search(&index).is_ok();
            elements.push(self.element(ast, optional, &mut shared)?);
        }
        let constant = |element: &Element| match &element.node {
            _ if element.optional => None,
            Node::Json(json) => Some(json.clone()),
            Node::Scalar(Value::Int(int)) => Some(Json::from(*int)),
            Node::Scalar(Value::Bool(truth)) => Some(Json::from(*truth)),
            _ => None,
        };
        let constants: Option<Json> = elements.iter().map(constant).collect();
        let node = constants.map_or(Node::List(elements), Node::Json);
        Ok(node.typed(Kind::List))
    }

    fn map(&mut self, ast: &IdedExpr, map: &'a MapExpr) -> Result<Typed> {
        let (mut keys, mut values) = (Kind::Dyn, Kind::Dyn);
        let mut entries = Vec::new();
        for entry in &map.entries {
            let EntryExpr::MapEntry(entry) = &entry.expr else {
                return Err(self.reject(ast, "unsupported syntax"));
            };
            let key = self.element(&entry.key, false, &mut keys)?.node;
            entries.push((
                key,
                self.element(&entry.value, entry.optional, &mut values)?,
            ));
        }
        let constant = |entry: &(Node, Element)| match (&entry.0, &entry.1.node) {
            _ if entry.1.optional => None,
            (Node::Json(Json::String(key)), Node::Json(json)) => Some((key.clone(), json.clone())),
            (Node::Json(Json::String(key)), Node::Scalar(Value::Int(int))) => {
                Some((key.clone(), Json::from(*int)))
            }
            _ => None,
        };
        let constants: Option<Json> = entries.iter().map(constant).collect();
        let node = constants.map_or(Node::Map(entries), Node::Json);
        Ok(node.typed(Kind::Map))
    }
}

fn literal(literal: &LiteralValue) -> Typed {
    let scalar = match literal {
        LiteralValue::String(text) => return Node::Json(text.inner().into()).typed(Kind::Str),
        LiteralValue::Bytes(bytes) => return Node::Bytes(bytes.inner().into()).typed(Kind::Bytes),
        LiteralValue::Boolean(truth) => Value::Bool(*truth.inner()),
        LiteralValue::Double(double) => Value::Double(*double.inner()),
        LiteralValue::Int(int) => Value::Int(*int.inner()),
        LiteralValue::UInt(uint) => Value::Uint(*uint.inner()),
        LiteralValue::Null => Value::Null,
    };
    Node::Scalar(scalar).typed(scalar.kind())
}

fn string_literal(ast: &IdedExpr) -> Option<&str> {
    match &ast.expr {
        Expr::Literal(LiteralValue::String(text)) => Some(text.inner()),
        _ => None,
    }
}

fn type_named(name: &str) -> Option<Typed> {
    Kind::named(name).map(|kind| Node::Scalar(Value::Type(kind)).typed(Kind::Type))
}

/// The text of `a` or `a.b.c`.
fn dotted_name(ast: &IdedExpr) -> Option<String> {
    match &ast.expr {
        Expr::Ident(name) => Some(name.trim_start_matches('.').to_owned()),
        Expr::Select(select) => Some(dotted_name(&select.operand)? + "." + &select.field),
        _ => None,
    }
}
