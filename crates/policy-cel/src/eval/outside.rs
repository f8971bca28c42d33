//! Reads what is not the object under review: parameters, and the objects that are looked up.

use serde_json::Value as Json;

use super::{Machine, Scope};
use crate::fault::{Fault, Result};
use crate::tree::{Input, Lookup, Node};
use crate::value::Value;

impl<'a> Machine<'a> {
    #[inline(never)]
    pub(super) fn lookup(&mut self, call: &'a Lookup, scope: &Scope<'_, 'a>) -> Result<Value<'a>> {
        let namespace = self.eval(&call.args[0], scope)?.str()?;
        let last = call.args.get(1).map(|arg| self.eval(arg, scope));
        let (last, objects) = (last.transpose()?, self.review.objects);
        self.budget.step(1, 0)?;
        if let Some(cause) = objects.and_then(|it| it.refusal(&call.resource)) {
            let resource = &call.resource;
            return Err(Fault::new(format!("cannot look up {resource}: {cause}")));
        }
        if !call.is_list {
            let name = last.unwrap_or(Value::Null).str()?;
            let found = objects.and_then(|it| it.get(&call.resource, namespace, name));
            return found.map(Value::from).ok_or_else(|| {
                let plural = &call.resource.plural;
                Fault::new(format!(
                    "failed to get resource: {plural} {name:?} not found"
                ))
            });
        }
        let wanted = last.map(|labels| labels.as_map().ok_or_else(Fault::no_overload));
        let wanted = wanted.transpose()?;
        let mut items = objects.map_or_else(Vec::new, |it| it.list(&call.resource, namespace));
        self.budget.work(items.len())?;
        items.retain(|item| {
            let labels = &item["metadata"]["labels"];
            let mut wanted = wanted.into_iter().flat_map(|labels| labels.iter());
            wanted.all(
                |pair| matches!(pair, (Value::Str(key), Value::Str(text)) if labels[key] == text),
            )
        });
        let items = self.budget.list(items.into_iter().map(Value::from))?;
        self.budget.map(vec![("items".into(), items)])
    }

    /// Notes an error that an operation on `operands` has raised, if one is a field of the parameter.
    #[cold]
    pub(super) fn blame_params(&mut self, fault: Fault, operands: &[Node]) -> Fault {
        if let Fault::Error(cause) = &fault
            && let Some(field) = operands.iter().find_map(|node| self.params_field(node))
        {
            self.params_fault = Some((field, cause.clone()));
        }
        fault
    }

    /// The path of the parameter's field that a node stands for. The parameter itself has `""`.
    fn params_field(&self, node: &Node) -> Option<String> {
        let below = |parent: &Node, key: &str| {
            let path = format!("{}.{key}", self.params_field(parent)?);
            Some(path.trim_start_matches('.').to_owned())
        };
        match node {
            Node::Input(Input::Params) => Some(String::new()),
            Node::Variable(index) => {
                self.params_field(self.variables[*index].expression.tree.as_ref().ok()?)
            }
            Node::Select(parent, key) => below(parent, key),
            Node::Index { operands, .. } => match &**operands {
                [parent, Node::Json(Json::String(key))] => below(parent, key),
                _ => None,
            },
            _ => None,
        }
    }
}
