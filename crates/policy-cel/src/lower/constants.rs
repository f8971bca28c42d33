//! What Kubernetes does with a call's constant arguments before any object is evaluated.

use std::time::Duration;

use bumpalo::Bump;
use cel::IdedExpr;
use cel::common::ast::{EntryExpr, Expr};
use serde_json::Value as Json;

use super::{Lowering, string_literal};
use crate::budget::Budget;
use crate::fault::Result;
use crate::functions::{check_format, check_pattern};
use crate::kind::Kind;
use crate::tree::{Call, Node};
use crate::value::Value;

impl Lowering<'_> {
    /// Fails for a pattern, format string or conversion that could never work. A conversion of a
    /// constant also returns the constant that replaces the call.
    pub(super) fn precompute(
        &self,
        call: &Call,
        target: Option<&IdedExpr>,
        args: &[IdedExpr],
    ) -> Result<Option<Node>> {
        match (call.name, call.args.as_slice()) {
            ("matches" | "find" | "findAll", [_, Node::Json(Json::String(pattern)), ..]) => {
                check_pattern(pattern)?;
            }
            ("format", _) => {
                if let Some(template) = target.and_then(string_literal)
                    && let Some(Expr::List(list)) = args.first().map(|arg| &arg.expr)
                {
                    let kinds = list.elements.iter().map(|item| self.kinds_within(item));
                    check_format(template, &kinds.collect::<Vec<_>>())?;
                }
            }
            (
                "bool" | "bytes" | "double" | "duration" | "int" | "string" | "timestamp" | "type"
                | "uint",
                [operand],
            ) => return convert(call, operand),
            _ => {}
        }
        Ok(None)
    }

    /// The type of an expression, followed by those of its members if it is a list or map literal.
    fn kinds_within(&self, ast: &IdedExpr) -> Vec<Kind> {
        let members = match &ast.expr {
            Expr::List(list) => list.elements.iter().collect(),
            Expr::Map(map) => (map.entries.iter())
                .flat_map(|entry| match &entry.expr {
                    EntryExpr::MapEntry(entry) => vec![&entry.key, &entry.value],
                    EntryExpr::StructField(_) => Vec::new(),
                })
                .collect(),
            _ => Vec::new(),
        };
        let own = self.kinds.get(&ast.id).copied().unwrap_or(Kind::Dyn);
        let within = members.into_iter().flat_map(|ast| self.kinds_within(ast));
        [own].into_iter().chain(within).collect()
    }
}

pub(super) fn constant(node: &Node) -> Option<Value<'_>> {
    match node {
        Node::Scalar(value) => Some(*value),
        Node::Bytes(bytes) => Some(Value::Bytes(bytes)),
        Node::Json(json) => Some(json.into()),
        _ => None,
    }
}

fn convert(call: &Call, operand: &Node) -> Result<Option<Node>> {
    let Some(operand) = constant(operand) else {
        return Ok(None);
    };
    let arena = Bump::new();
    let converted = call.invoke(&Budget::new(&arena, Duration::MAX), &[operand])?;
    Ok(Some(match converted {
        Value::Bool(truth) => Node::Scalar(Value::Bool(truth)),
        Value::Int(int) => Node::Scalar(Value::Int(int)),
        Value::Uint(uint) => Node::Scalar(Value::Uint(uint)),
        Value::Double(double) => Node::Scalar(Value::Double(double)),
        Value::Duration(nanos) => Node::Scalar(Value::Duration(nanos)),
        Value::Type(kind) => Node::Scalar(Value::Type(kind)),
        Value::Str(text) => Node::Json(text.into()),
        Value::Bytes(bytes) => Node::Bytes(bytes.into()),
        // A timestamp lives in the arena, so each evaluation converts it again.
        _ => return Ok(None),
    }))
}
