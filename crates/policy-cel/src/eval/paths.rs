//! Follows paths such as `a.b[0].?c`.

use super::{Machine, Scope};
use crate::fault::Result;
use crate::operators::{index, lookup};
use crate::tree::{Input, Node};
use crate::value::Value;

impl<'a> Machine<'a> {
    #[inline]
    pub(super) fn select(
        &mut self,
        operand: &'a Node,
        name: &str,
        scope: &Scope<'_, 'a>,
    ) -> Result<Value<'a>> {
        if is_operation(operand, name) {
            self.budget.charge(2);
            return Ok(Value::Str(self.review.operation));
        }
        let container = self.container(operand, scope)?;
        self.field(container, name)
    }

    #[inline]
    pub(super) fn has(
        &mut self,
        operand: &'a Node,
        name: &str,
        scope: &Scope<'_, 'a>,
    ) -> Result<bool> {
        if is_operation(operand, name) {
            self.budget.charge(1);
            return Ok(true);
        }
        Ok(match self.container(operand, scope)? {
            Value::Optional(Some(inner)) => lookup(*inner, Value::Str(name))?.is_some(),
            other => lookup(other, Value::Str(name))?.is_some(),
        })
    }

    /// The value in which the next step of a path looks. It is an optional if the path starts at
    /// one or has a `?` step. Kubernetes does not look into an optional that it finds along the
    /// way, as in `variables.maybe.name`, so null, which has no fields either, stands for that.
    #[inline]
    pub(super) fn container(&mut self, node: &'a Node, scope: &Scope<'_, 'a>) -> Result<Value<'a>> {
        // Nearly every path starts at one of these.
        let start = match node {
            Node::Local(distance) => scope.get(*distance),
            Node::Input(Input::Object) => self.objects[0],
            _ => return self.inner_container(node, scope),
        };
        self.budget.charge(1);
        Ok(start)
    }

    fn inner_container(&mut self, node: &'a Node, scope: &Scope<'_, 'a>) -> Result<Value<'a>> {
        let (outer, found) = match node {
            Node::Variable(_) => (Value::Null, self.eval(node, scope)?),
            Node::Select(operand, name) => {
                let outer = self.container(operand, scope)?;
                (outer, self.field(outer, name)?)
            }
            Node::Index {
                operands,
                optional: false,
            } => {
                let outer = self.container(&operands[0], scope)?;
                (outer, self.entry(outer, &operands[1], false, scope)?)
            }
            _ => return self.eval(node, scope),
        };
        Ok(match (outer, found) {
            (Value::Optional(_), _) => found,
            (_, Value::Optional(_)) => Value::Null,
            _ => found,
        })
    }

    #[inline]
    fn field(&self, container: Value<'a>, name: &str) -> Result<Value<'a>> {
        self.budget.charge(1);
        let key = Value::Str(name);
        let found = container.as_map().and_then(|map| map.get(key));
        found.map_or_else(|| index(&self.budget, container, key, false), Ok)
    }

    pub(super) fn entry(
        &mut self,
        container: Value<'a>,
        key: &'a Node,
        optional: bool,
        scope: &Scope<'_, 'a>,
    ) -> Result<Value<'a>> {
        if let Value::Optional(None) = container {
            return Ok(container);
        }
        let key = self.eval(key, scope)?;
        self.budget.charge(1);
        index(&self.budget, container, key, optional)
    }
}

/// Most templates read `request.operation` and nothing else of the request. Building the whole
/// request for that would take dozens of allocations in each evaluation.
#[inline]
fn is_operation(operand: &Node, field: &str) -> bool {
    matches!(operand, Node::Input(Input::Request)) && field == "operation"
}
