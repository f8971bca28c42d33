//! Lowers the calls that only Kyverno has, and that are more than a function of their arguments.

use cel::IdedExpr;
use serde_json::Value as Json;

use super::{Lowering, Result, dotted_name};
use crate::dialect::Dialect;
use crate::kind::Kind;
use crate::lookup::{FixedLookup, Resource};
use crate::tree::{Lookup, Node, Typed};

impl<'a> Lowering<'a> {
    /// None if the call is no such one.
    pub(super) fn kyverno_call(
        &mut self,
        ast: &IdedExpr,
        target: Option<&IdedExpr>,
        name: &str,
        args: &'a [IdedExpr],
    ) -> Result<Option<Typed>> {
        let Dialect::Kyverno { namespace } = self.dialect else {
            return Ok(None);
        };
        let name = match target.map(dotted_name) {
            None => name.to_owned(),
            Some(Some(prefix)) => format!("{prefix}.{name}"),
            Some(None) => return Ok(None),
        };
        let root = name.split_once('.').map(|(root, _)| root);
        if root.is_some_and(|root| self.local(root).is_some()) {
            return Ok(None);
        }
        if let Some(cause) = self.dialect.refusal(&name) {
            return Err(self.unsupported(ast, cause));
        }
        self.uses.clock |= name == "time.now";
        Ok(Some(match (name.as_str(), args) {
            ("resource.Get" | "resource.List", _) => {
                self.lookup(ast, &name, namespace.as_deref(), args)?
            }
            ("cel.bind", [_, value, body]) => {
                let value = self.lower(value)?.node;
                let body = self.binding(&args[..1], |this| this.lower(body))?;
                Node::Bind(Box::new([value, body.node])).typed(body.kind)
            }
            _ => return Ok(None),
        }))
    }

    fn lookup(
        &mut self,
        ast: &IdedExpr,
        name: &str,
        own_namespace: Option<&str>,
        args: &'a [IdedExpr],
    ) -> Result<Typed> {
        let args = args
            .iter()
            .map(|arg| self.lower(arg).map(|typed| typed.node));
        let mut args = args.collect::<Result<Vec<_>>>()?;
        if let Some(namespace) = own_namespace.filter(|_| args.len() >= 2) {
            args.insert(2, Node::Json(namespace.into()));
        }
        let is_list = name == "resource.List";
        if args.len() != 4 && !(is_list && args.len() == 3) {
            return Err(self.reject(ast, format!("found no matching overload for '{name}'")));
        }
        let (Some(api_version), Some(plural)) = (self.text_of(&args[0]), self.text_of(&args[1]))
        else {
            let cause = format!(
                "it computes the apiVersion or the resource of {name}, and an audit must know \
                 them before it reads the cluster"
            );
            return Err(self.unsupported(ast, cause));
        };
        let resource = Resource {
            api_version,
            plural,
        };
        self.uses.resources.push(resource.clone());
        let constant = |place: usize, counts: bool| {
            let text = args.get(place).filter(|_| counts);
            text.and_then(|it| self.text_of(it)).unwrap_or_default()
        };
        // The namespace of a namespaced policy is also that of the objects which it judges.
        let (namespace, name) = (constant(2, own_namespace.is_none()), constant(3, !is_list));
        if !namespace.is_empty() || !name.is_empty() {
            self.uses.fixed_lookups.push(FixedLookup {
                resource: resource.clone(),
                namespace,
                name,
            });
        }
        let lookup = Lookup {
            resource,
            is_list,
            args: args.split_off(2),
        };
        Ok(Node::Lookup(Box::new(lookup)).typed(Kind::Dyn))
    }

    /// The string that a literal is, or a variable that holds one.
    fn text_of(&self, node: &Node) -> Option<String> {
        match node {
            Node::Json(Json::String(text)) => Some(text.clone()),
            Node::Variable(index) => {
                self.text_of(self.variables[*index].expression.tree.as_ref().ok()?)
            }
            _ => None,
        }
    }
}
