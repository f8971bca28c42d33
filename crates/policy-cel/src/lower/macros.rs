//! Lowers `has` and the macros that bind variables.

use cel::IdedExpr;
use cel::common::ast::{CallExpr, Expr};

use super::{Lowering, Result};
use crate::kind::Kind;
use crate::tree::{Fold, Loop, Node, Typed};

impl<'a> Lowering<'a> {
    /// None if the call is no macro.
    pub(super) fn macro_call(
        &mut self,
        ast: &IdedExpr,
        call: &'a CallExpr,
    ) -> Result<Option<Typed>> {
        let (name, args) = (call.func_name.as_str(), call.args.as_slice());
        let Some(target) = call.target.as_deref() else {
            return match (name, args) {
                ("has", [path]) => self.has(path).map(Some),
                _ => Ok(None),
            };
        };
        let (fold, variables) = match (name, args.len()) {
            ("all", 2 | 3) => (Fold::All, args.len() - 1),
            ("exists", 2 | 3) => (Fold::Exists, args.len() - 1),
            ("exists_one" | "existsOne", 2 | 3) => (Fold::ExistsOne, args.len() - 1),
            ("map", 2 | 3) | ("filter", 2) => (Fold::List, 1),
            ("sortBy", 2) => (Fold::SortBy, 1),
            ("transformList", 3 | 4) => (Fold::List, 2),
            ("transformMap", 3 | 4) => (Fold::Map, 2),
            ("transformMapEntry", 3 | 4) => (Fold::MapEntries, 2),
            ("optMap" | "optFlatMap", 2) => {
                return self.map_optional(target, args, name == "optMap").map(Some);
            }
            _ => return Ok(None),
        };
        let range = self.lower(target)?;
        if !matches!(range.kind, Kind::Dyn | Kind::List | Kind::Map) {
            let cause = format!(
                "expression of type '{}' cannot be range of a comprehension \
                 (must be list, map, or dynamic)",
                range.kind
            );
            return Err(self.reject(target, cause));
        }
        let (names, rest) = args.split_at(variables);
        let (filter, body) = match rest {
            [test] if name == "filter" => (Some(test), &names[0]),
            [test, body] => (Some(test), body),
            _ => (None, &rest[0]),
        };
        let (body_kind, result) = match fold {
            Fold::All | Fold::Exists | Fold::ExistsOne => (Kind::Bool, Kind::Bool),
            Fold::List | Fold::SortBy => (Kind::Dyn, Kind::List),
            Fold::Map => (Kind::Dyn, Kind::Map),
            Fold::MapEntries => (Kind::Map, Kind::Map),
        };

        let nodes_before = self.nodes;
        let (filter, body) = self.binding(names, |this| {
            let filter = filter.map(|test| this.expect(test, Kind::Bool));
            Ok((filter.transpose()?, this.expect(body, body_kind)?))
        })?;
        let node = Node::Loop(Box::new(Loop {
            fold,
            range: range.node,
            two_variables: variables == 2,
            filter,
            body,
            work: self.nodes - nodes_before,
            at: self.offset(ast),
        }));
        Ok(Some(node.typed(result)))
    }

    fn has(&mut self, path: &'a IdedExpr) -> Result<Typed> {
        let Expr::Select(select) = &path.expr else {
            return Err(self.reject(path, "invalid argument to has() macro"));
        };
        let node = match self.variable(path, &select.operand, &select.field)? {
            Some(variable) => Node::HasVariable(Box::new(variable.node)),
            None => {
                let operand = self.selectable(path, &select.operand)?.node;
                Node::Has(Box::new(operand), select.field.as_str().into())
            }
        };
        Ok(node.typed(Kind::Bool))
    }

    fn map_optional(
        &mut self,
        target: &'a IdedExpr,
        args: &'a [IdedExpr],
        wrap: bool,
    ) -> Result<Typed> {
        let optional = self.expect(target, Kind::Optional)?;
        let wanted = if wrap { Kind::Dyn } else { Kind::Optional };
        let body = self.binding(&args[..1], |this| this.expect(&args[1], wanted))?;
        let operands = Box::new([optional, body]);
        Ok(Node::MapOptional { operands, wrap }.typed(Kind::Optional))
    }

    /// Runs `lower` with these names in scope.
    pub(super) fn binding<T>(
        &mut self,
        names: &'a [IdedExpr],
        lower: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        let outer = self.locals.len();
        for ast in names {
            let Expr::Ident(name) = &ast.expr else {
                return Err(self.reject(ast, "argument must be a simple name"));
            };
            if self.locals[outer..].contains(&name.as_str()) {
                return Err(self.reject(ast, format!("duplicate variable name: {name}")));
            }
            self.locals.push(name);
        }
        let lowered = lower(self);
        self.locals.truncate(outer);
        lowered
    }
}
