//! Lowers operators and function calls.

use cel::IdedExpr;
use cel::common::ast::{CallExpr, operators as names};
use serde_json::Value as Json;

use super::constants::constant;
use super::{Lowering, Result, dotted_name, string_literal};
use crate::expression::Rejection;
use crate::fault::Fault;
use crate::functions;
use crate::kind::Kind;
use crate::operators::Operator;
use crate::overload::Overload;
use crate::tree::{Call, Node, Typed};
use crate::value::Value;

impl<'a> Lowering<'a> {
    pub(super) fn call(&mut self, ast: &IdedExpr, call: &'a CallExpr) -> Result<Typed> {
        if let Some(typed) = self.macro_call(ast, call)? {
            return Ok(typed);
        }
        let name = call.func_name.trim_start_matches('.');
        if let Some(typed) = self.kyverno_call(ast, call.target.as_deref(), name, &call.args)? {
            return Ok(typed);
        }
        let Some(target) = call.target.as_deref() else {
            return self.global(ast, name, &call.args);
        };
        let qualified = dotted_name(target).map(|prefix| format!("{prefix}.{name}"));
        match (qualified, name, call.args.as_slice()) {
            (Some(name), ..) if functions::named(&name, self.dialect).next().is_some() => {
                self.function(ast, &name, None, &call.args)
            }
            (_, "or" | "orValue", [fallback]) => {
                let unwrap = name == "orValue";
                let kind = if unwrap { Kind::Dyn } else { Kind::Optional };
                // Kyverno's `orValue` passes on a value that is no optional.
                let is_lenient = unwrap && self.dialect.is_kyverno();
                let optional = self.expect(
                    target,
                    if is_lenient {
                        Kind::Dyn
                    } else {
                        Kind::Optional
                    },
                )?;
                let operands = Box::new([optional, self.expect(fallback, kind)?]);
                Ok(Node::Fallback { operands, unwrap }.typed(kind))
            }
            _ => self.function(ast, name, Some(target), &call.args),
        }
    }

    fn global(&mut self, ast: &IdedExpr, name: &str, args: &'a [IdedExpr]) -> Result<Typed> {
        match (name, args) {
            (names::LOGICAL_AND, _) => self.logic(false, args),
            (names::LOGICAL_OR, _) => self.logic(true, args),
            (names::LOGICAL_NOT, [operand]) => {
                let operand = Box::new(self.expect(operand, Kind::Bool)?);
                Ok(Node::Not(operand).typed(Kind::Bool))
            }
            (names::NEGATE, [operand]) => match self.lower(operand)? {
                Typed {
                    node,
                    kind: kind @ (Kind::Dyn | Kind::Int | Kind::Double),
                } => Ok(Node::Negate(Box::new(node)).typed(kind)),
                other => Err(self.no_overload(ast, name, None, &[other.kind])),
            },
            (names::CONDITIONAL, [test, yes, no]) => {
                let test = self.expect(test, Kind::Bool)?;
                let (yes, no) = (self.lower(yes)?, self.lower(no)?);
                let kinds = [Kind::Bool, yes.kind, no.kind];
                let kind = yes.kind.unify(no.kind);
                let kind = kind.ok_or_else(|| self.no_overload(ast, name, None, &kinds))?;
                Ok(Node::Conditional(Box::new([test, yes.node, no.node])).typed(kind))
            }
            (names::INDEX | names::OPT_INDEX | names::OPT_SELECT, [container, key]) => {
                self.index(ast, name, container, key)
            }
            ("dyn", [operand]) => {
                let node = match self.lower(operand)?.node {
                    path @ (Node::Variable(_) | Node::Select(..) | Node::Index { .. }) => {
                        Node::Dyn(Box::new(path))
                    }
                    other => other,
                };
                Ok(node.typed(Kind::Dyn))
            }
            (_, [left, right]) if let Some(operator) = Operator::named(name) => {
                let (left, right) = (self.lower(left)?, self.lower(right)?);
                let kinds = [left.kind, right.kind];
                let kind = operator.result(left.kind, right.kind);
                let kind = kind.ok_or_else(|| self.no_overload(ast, name, None, &kinds))?;
                // Kubernetes never evaluates the left side of this, so it cannot fail.
                if operator == Operator::In
                    && matches!(&right.node, Node::Json(Json::Array(items)) if items.is_empty())
                {
                    return Ok(Node::Scalar(Value::Bool(false)).typed(kind));
                }
                let operands = Box::new([left.node, right.node]);
                Ok(Node::Binary(operator, operands, self.offset(ast)).typed(kind))
            }
            _ => self.function(ast, name, None, args),
        }
    }

    fn logic(&mut self, decisive: bool, args: &'a [IdedExpr]) -> Result<Typed> {
        let mut terms = Vec::new();
        for arg in args {
            match self.expect(arg, Kind::Bool)? {
                Node::Logic {
                    decisive: inner,
                    terms: more,
                } if inner == decisive => terms.extend(more),
                term => terms.push(term),
            }
        }
        Ok(Node::Logic { decisive, terms }.typed(Kind::Bool))
    }

    fn index(
        &mut self,
        ast: &IdedExpr,
        name: &str,
        container: &'a IdedExpr,
        key: &'a IdedExpr,
    ) -> Result<Typed> {
        let optional = name != names::INDEX;
        if let Some(field) = string_literal(key)
            && let Some(variable) = self.variable(ast, container, field)?
        {
            if optional {
                return self.resolve(ast, "optional.of", false, vec![variable]);
            }
            return Ok(variable);
        }
        let (container, key) = (self.lower(container)?, self.lower(key)?);
        let kind = match container.kind {
            Kind::Optional => Kind::Optional,
            Kind::List if !key.kind.fits(Kind::Int) => {
                return Err(self.no_overload(ast, name, None, &[Kind::List, key.kind]));
            }
            Kind::Dyn | Kind::List | Kind::Map if optional => Kind::Optional,
            Kind::Dyn | Kind::List | Kind::Map => Kind::Dyn,
            other => return Err(self.no_overload(ast, name, None, &[other, key.kind])),
        };
        if let Some(kind) = constant(&key.node).map(Value::kind)
            && !(kind.is_number() || matches!(kind, Kind::Str | Kind::Bool))
        {
            return Err(self.reject(ast, format!("invalid qualifier type: {kind}")));
        }
        let operands = Box::new([container.node, key.node]);
        Ok(Node::Index { operands, optional }.typed(kind))
    }

    fn function(
        &mut self,
        ast: &IdedExpr,
        name: &str,
        target: Option<&'a IdedExpr>,
        args: &'a [IdedExpr],
    ) -> Result<Typed> {
        let was_in_format = self.in_format;
        self.in_format |= name == "format";
        let lowered = target.into_iter().chain(args).map(|arg| self.lower(arg));
        let lowered = lowered.collect::<Result<Vec<_>>>()?;
        self.in_format = was_in_format;
        let typed = self.resolve(ast, name, target.is_some(), lowered)?;
        let Node::Call(call) = &typed.node else {
            return Ok(typed);
        };
        match self.precompute(call, target, args) {
            Ok(Some(node)) => Ok(node.typed(typed.kind)),
            Err(Fault::Error(cause)) => {
                Err(self.reject(args.last().unwrap_or(ast), cause.as_str()))
            }
            Ok(None) | Err(Fault::Stopped(_)) => Ok(typed),
        }
    }

    fn resolve(&self, ast: &IdedExpr, name: &str, method: bool, args: Vec<Typed>) -> Result<Typed> {
        if functions::named(name, self.dialect).next().is_none() {
            return Err(self.undeclared(ast, name));
        }
        let kinds: Vec<Kind> = args.iter().map(|arg| arg.kind).collect();
        let fitting = |overload: &&Overload| overload.method == method && overload.allows(&kinds);
        let overloads: Vec<_> = functions::named(name, self.dialect)
            .filter(fitting)
            .collect();
        let Some(&first) = overloads.first() else {
            let (receiver, rest) = kinds.split_at(usize::from(method));
            return Err(self.no_overload(ast, name, receiver.first().copied(), rest));
        };
        let agreed = overloads.iter().all(|other| other.result == first.result);
        let call = Call {
            name: first.name,
            overloads,
            args: args.into_iter().map(|arg| arg.node).collect(),
            at: self.offset(ast),
        };
        Ok(Node::Call(Box::new(call)).typed(if agreed { first.result } else { Kind::Dyn }))
    }

    fn no_overload(
        &self,
        ast: &IdedExpr,
        name: &str,
        receiver: Option<Kind>,
        args: &[Kind],
    ) -> Rejection {
        let receiver = receiver.map_or(String::new(), |kind| format!("{kind}."));
        let args = Kind::list(args.iter().copied());
        let cause =
            format!("found no matching overload for '{name}' applied to '{receiver}({args})'");
        self.reject(ast, cause)
    }
}
