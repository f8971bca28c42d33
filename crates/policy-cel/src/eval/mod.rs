//! Walks a [`Node`] tree.

mod loops;
mod outside;
mod paths;

use std::rc::Rc;
use std::slice;

use go_compat::format::quote;
use serde_json::Value as Json;

use crate::budget::Budget;
use crate::expression::{Expression, Variable};
use crate::fault::{Fault, Result};
use crate::operators::negate;
use crate::overload::MAX_ARGS;
use crate::tree::{Call, Element, Input, Node, Offset};
use crate::value::{Value, key_order};
use crate::{Params, Review};

/// What Kubernetes charges for a literal that is not constant.
const LIST_COST: u64 = 10;
const MAP_COST: u64 = 30;

/// The state of one evaluation of one policy.
pub(crate) struct Machine<'a> {
    pub budget: Budget<'a>,
    review: &'a Review<'a>,
    /// See [`Review::objects`].
    objects: [Value<'a>; 3],
    params: &'a Params,
    variables: &'a [Variable],
    results: Vec<Option<Result<Value<'a>>>>,
    /// The items of the lists under construction, innermost last.
    pending: Vec<Value<'a>>,
    /// Where a limit was exceeded: the innermost expression, and the innermost operation in it.
    pub stopped_in: Option<&'a Expression>,
    pub stopped_at: Option<Offset>,
    /// The API server gives match conditions no `namespaceObject`.
    pub hides_namespace: bool,
    /// Kyverno's `exceptions`.
    pub exceptions: Value<'a>,
    /// The field of the parameter that last caused an error, and that error.
    pub params_fault: Option<(String, Rc<String>)>,
    /// The same for an error that an expression has ended with, as that may be shown.
    pub params_failure: Option<(String, String)>,
}

/// The variables of the enclosing macros, innermost first.
struct Scope<'s, 'a> {
    value: Value<'a>,
    outer: Option<&'s Scope<'s, 'a>>,
}

impl<'s, 'a> Scope<'s, 'a> {
    const EMPTY: Self = Self {
        value: Value::Null,
        outer: None,
    };

    fn with(&'s self, value: Value<'a>) -> Self {
        let outer = Some(self);
        Self { value, outer }
    }

    #[inline]
    fn get(&self, distance: usize) -> Value<'a> {
        let scope = (0..distance).fold(self, |scope, _| scope.outer.unwrap_or(scope));
        scope.value
    }
}

impl<'a> Machine<'a> {
    pub fn new(
        budget: Budget<'a>,
        review: &'a Review<'a>,
        params: &'a Params,
        variables: &'a [Variable],
    ) -> Self {
        Self {
            objects: review.objects(budget.arena),
            budget,
            review,
            params,
            variables,
            results: vec![None; variables.len()],
            pending: Vec::new(),
            stopped_in: None,
            stopped_at: None,
            hides_namespace: false,
            exceptions: Value::Null,
            params_fault: None,
            params_failure: None,
        }
    }

    /// Evaluates `tree`, which is that of `expression`.
    pub fn run(&mut self, expression: &'a Expression, tree: &'a Node) -> Result<Value<'a>> {
        let result = self.eval(tree, &Scope::EMPTY);
        if let Err(Fault::Stopped(_)) = result {
            self.stopped_in.get_or_insert(expression);
        }
        result
    }

    /// A cause can quote any value. So of one about a Secret, nothing is kept but a type error, or
    /// a missing key that the template spells out.
    pub fn without_secrets(&self, cause: Rc<String>, predicate: &Expression) -> Rc<String> {
        let mut all = self
            .variables
            .iter()
            .map(|it| &it.expression)
            .chain([predicate]);
        let mut is_written = |key: &str| {
            let forms = [format!(".{key}"), format!("'{key}'"), quote(key)];
            all.any(|it| forms.iter().any(|form| it.text.contains(form)))
        };
        let innermost = cause
            .rsplit(" fails to evaluate: ")
            .next()
            .unwrap_or(&cause);
        match innermost.strip_prefix("no such key: ") {
            _ if !self.review.is_secret => cause,
            Some(key) if is_written(key) => innermost.to_owned().into(),
            None if innermost == "no such overload" => innermost.to_owned().into(),
            _ => Rc::new("its cause is hidden, as that may quote the Secret".into()),
        }
    }

    #[inline]
    fn located<T>(&mut self, at: Offset, result: Result<T>) -> Result<T> {
        if let Err(Fault::Stopped(_)) = result
            && self.stopped_in.is_none()
        {
            self.stopped_at.get_or_insert(at);
        }
        result
    }

    /// Half of all nodes are leaves, for which a call would take longer than the work.
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn eval(&mut self, node: &'a Node, scope: &Scope<'_, 'a>) -> Result<Value<'a>> {
        match node {
            Node::Local(distance) => {
                self.budget.charge(1);
                Ok(scope.get(*distance))
            }
            Node::Json(Json::String(text)) => Ok(Value::Str(text)),
            Node::Select(operand, name) => self.selection(node, operand, name, scope),
            Node::Call(call) => self.call(call, scope),
            _ => self.operation(node, scope),
        }
    }

    #[inline(never)]
    fn selection(
        &mut self,
        node: &'a Node,
        operand: &'a Node,
        name: &str,
        scope: &Scope<'_, 'a>,
    ) -> Result<Value<'a>> {
        (self.select(operand, name, scope))
            .map_err(|fault| self.blame_params(fault, slice::from_ref(node)))
    }

    #[inline(never)]
    fn operation(&mut self, node: &'a Node, scope: &Scope<'_, 'a>) -> Result<Value<'a>> {
        match node {
            Node::Local(_) | Node::Select(..) | Node::Call(_) => self.eval(node, scope),
            Node::Scalar(value) => Ok(*value),
            Node::Json(json) => Ok(json.into()),
            Node::Input(input) => {
                self.budget.charge(1);
                Ok(self.input(*input))
            }
            Node::Variable(index) => {
                self.budget.charge(2);
                match &self.results[*index] {
                    Some(Ok(value)) => Ok(*value),
                    _ => self.variable(*index),
                }
            }
            Node::Has(operand, name) => self.has(operand, name, scope).map(Value::Bool),
            Node::Not(operand) => {
                self.budget.charge(1);
                Ok(Value::Bool(!self.test(operand, scope)?))
            }
            Node::Logic { decisive, terms } => self.logic(*decisive, terms, scope),
            Node::Conditional(parts) => {
                let [test, yes, no] = &**parts;
                let branch = if self.test(test, scope)? { yes } else { no };
                self.eval(branch, scope)
            }
            Node::Binary(operator, operands, at) => {
                let left = self.eval(&operands[0], scope)?;
                let right = self.eval(&operands[1], scope)?;
                self.budget.charge(1);
                let result = operator.apply(&self.budget, left, right);
                let result = result.map_err(|fault| self.blame_params(fault, &**operands));
                self.located(*at, result)
            }
            Node::Loop(spec) => {
                let result = self.run_loop(spec, scope);
                self.located(spec.at, result)
            }
            Node::Bytes(bytes) => Ok(Value::Bytes(bytes)),
            Node::Variables(count) => self.all_variables(*count),
            Node::HasVariable(variable) => self.eval(variable, scope).map(|_| Value::Bool(true)),
            Node::Negate(operand) => {
                self.budget.charge(1);
                negate(self.eval(operand, scope)?)
            }
            Node::Index { operands, optional } => {
                let container = self.container(&operands[0], scope);
                let entry = container.and_then(|it| self.entry(it, &operands[1], *optional, scope));
                entry.map_err(|fault| self.blame_params(fault, slice::from_ref(node)))
            }
            Node::Dyn(operand) => self.eval(operand, scope),
            Node::Fallback { operands, unwrap } => self.fallback(operands, *unwrap, scope),
            Node::MapOptional { operands, wrap } => self.map_optional(operands, *wrap, scope),
            Node::List(elements) => self.list(elements, scope),
            Node::Map(entries) => self.map(entries, scope),
            Node::Bind(parts) => {
                let value = self.eval(&parts[0], scope)?;
                self.eval(&parts[1], &scope.with(value))
            }
            Node::Lookup(call) => self.lookup(call, scope),
        }
    }

    #[inline]
    fn test(&mut self, node: &'a Node, scope: &Scope<'_, 'a>) -> Result<bool> {
        self.eval(node, scope)?.bool()
    }

    fn input(&self, input: Input) -> Value<'a> {
        Value::from(match input {
            Input::Object => return self.objects[0],
            Input::OldObject => return self.objects[1],
            Input::AnyObject => return self.objects[2],
            Input::Exceptions => return self.exceptions,
            Input::Params => self.review.params,
            Input::NamespaceObject if self.hides_namespace => return Value::Null,
            Input::NamespaceObject => self.review.namespace_object,
            Input::Request => self.review.request(),
            Input::Constraint => &self.params.constraint,
            Input::Parameters => &self.params.parameters,
        })
    }

    #[inline(never)]
    fn variable(&mut self, index: usize) -> Result<Value<'a>> {
        if let Some(result) = &self.results[index] {
            return result.clone();
        }
        let Variable { name, expression } = &self.variables[index];
        let failed = |this: &Self, verb: &str, cause: &str| {
            this.budget.reserve(cause.len())?;
            let name = quote(name);
            let cause = format!("composited variable {name} fails to {verb}: {cause}");
            Err(Fault::new(cause))
        };
        let result = match &expression.tree {
            Err(rejection) => failed(self, "compile", &expression.explain(rejection)),
            Ok(tree) => match self.run(expression, tree) {
                Err(Fault::Error(cause)) => failed(self, "evaluate", &cause),
                other => other,
            },
        };
        self.results[index] = Some(result.clone());
        result
    }

    /// A variable that fails is left out, so that it stays harmless until it is read.
    #[inline(never)]
    fn all_variables(&mut self, count: usize) -> Result<Value<'a>> {
        let mut entries = vec![
            ("anyObject".into(), self.input(Input::AnyObject)),
            ("params".into(), self.input(Input::Parameters)),
        ];
        for (index, variable) in self.variables[..count].iter().enumerate() {
            match self.variable(index) {
                Ok(value) => entries.push((Value::Str(&variable.name), value)),
                Err(Fault::Error(_)) => {}
                Err(stopped) => return Err(stopped),
            }
        }
        self.budget.map(entries)
    }

    fn logic(
        &mut self,
        decisive: bool,
        terms: &'a [Node],
        scope: &Scope<'_, 'a>,
    ) -> Result<Value<'a>> {
        let mut first_error = None;
        for term in terms {
            match self.test(term, scope) {
                Ok(truth) if truth == decisive => return Ok(Value::Bool(decisive)),
                Ok(_) => {}
                Err(error @ Fault::Error(_)) => first_error = first_error.or(Some(error)),
                Err(stopped) => return Err(stopped),
            }
        }
        first_error.map_or(Ok(Value::Bool(!decisive)), Err)
    }

    #[inline(never)]
    fn call(&mut self, call: &'a Call, scope: &Scope<'_, 'a>) -> Result<Value<'a>> {
        let mut args = [Value::Null; MAX_ARGS];
        for (slot, node) in args.iter_mut().zip(&call.args) {
            *slot = self.eval(node, scope)?;
        }
        let result = call.invoke(&self.budget, &args[..call.args.len()]);
        let result = result.map_err(|fault| self.blame_params(fault, &call.args));
        self.located(call.at, result)
    }

    #[inline(never)]
    fn fallback(
        &mut self,
        [optional, fallback]: &'a [Node; 2],
        unwrap: bool,
        scope: &Scope<'_, 'a>,
    ) -> Result<Value<'a>> {
        match self.eval(optional, scope)? {
            Value::Optional(None) => self.eval(fallback, scope),
            Value::Optional(Some(value)) if unwrap => Ok(*value),
            other => Ok(other),
        }
    }

    #[inline(never)]
    fn map_optional(
        &mut self,
        [optional, body]: &'a [Node; 2],
        wrap: bool,
        scope: &Scope<'_, 'a>,
    ) -> Result<Value<'a>> {
        let Some(value) = self.eval(optional, scope)?.optional()? else {
            return Ok(Value::Optional(None));
        };
        let mapped = self.eval(body, &scope.with(*value))?;
        if wrap {
            return self.budget.optional(Some(mapped));
        }
        Ok(mapped)
    }

    fn element(
        &mut self,
        element: &'a Element,
        scope: &Scope<'_, 'a>,
    ) -> Result<Option<Value<'a>>> {
        let value = self.eval(&element.node, scope)?;
        if element.optional {
            return Ok(value.optional()?.copied());
        }
        Ok(Some(value))
    }

    /// Makes a list of what `fill` pushes onto `pending`.
    #[inline]
    fn collect(&mut self, fill: impl FnOnce(&mut Self) -> Result<()>) -> Result<Value<'a>> {
        let start = self.pending.len();
        let list = fill(self).and_then(|()| match &self.pending[start..] {
            [] => Ok(Value::List(&[])),
            items => self.budget.list(items.iter().copied()),
        });
        self.pending.truncate(start);
        list
    }

    #[inline(never)]
    fn list(&mut self, elements: &'a [Element], scope: &Scope<'_, 'a>) -> Result<Value<'a>> {
        self.budget.charge(LIST_COST);
        self.collect(|this| {
            for element in elements {
                let item = this.element(element, scope)?;
                this.pending.extend(item);
            }
            Ok(())
        })
    }

    #[inline(never)]
    fn map(&mut self, literal: &'a [(Node, Element)], scope: &Scope<'_, 'a>) -> Result<Value<'a>> {
        self.budget.charge(MAP_COST);
        let mut entries = Vec::with_capacity(literal.len());
        for (key, element) in literal {
            let key = self.eval(key, scope)?;
            match self.element(element, scope)? {
                Some(value) => entries.push((key, value)),
                // An empty optional also removes an earlier entry with its key.
                None => {
                    let bytes = entries.len().saturating_mul(8 + key.byte_len());
                    self.budget.scan(bytes)?;
                    entries.retain(|entry| key_order(entry.0, key).is_ne());
                }
            }
        }
        self.budget.map(entries)
    }
}
