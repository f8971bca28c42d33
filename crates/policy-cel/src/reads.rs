//! What a policy's expressions can read of the review.

use std::{rc::Rc, time::Duration};

use bumpalo::Bump;
use policy_reads::{Facts, Flow, ReadSet, Test, Trace};
use serde_json::Value as Json;

use crate::Params;
use crate::budget::Budget;
use crate::expression::{Expression, Variable};
use crate::operators::Operator;
use crate::tree::{Call, Fold, Input, Lookup, Loop, Node};
use crate::value::Value;

/// An optional is followed as the value that it may hold.
pub(crate) struct Reader<'a> {
    trace: Trace,
    params: &'a Params,
    /// The template's variables, each of which may use those before it.
    variables: Vec<(&'a str, Flow)>,
    /// The variables of the enclosing macros, innermost last.
    locals: Vec<Flow>,
    /// Whether a search that can find nothing counts as false, though its operands may fail.
    folds_searches: bool,
}

impl<'a> Reader<'a> {
    pub fn new(
        variables: &'a [Variable],
        params: &'a Params,
        facts: &Facts,
        folds_searches: bool,
    ) -> Self {
        let mut reader = Self {
            trace: Trace::new(facts),
            params,
            variables: Vec::new(),
            locals: Vec::new(),
            folds_searches,
        };
        for Variable { name, expression } in variables {
            let flow = reader.expression(expression);
            reader.variables.push((name, flow));
        }
        reader
    }

    /// A boolean is always kept, so a predicate's result needs nothing more.
    pub fn expression(&mut self, expression: &Expression) -> Flow {
        let tree = expression.tree.as_ref();
        tree.map(|tree| self.flow(tree)).unwrap_or_default()
    }

    pub fn message(&mut self, expression: &Expression) {
        let message = self.expression(expression);
        self.trace.text(&message);
    }

    pub fn finish(self, live_rules: usize) -> ReadSet {
        self.trace.finish(live_rules)
    }

    fn flow(&mut self, node: &Node) -> Flow {
        if !self.trace.enter() {
            return Flow::default();
        }
        let flow = self.node(node);
        self.trace.leave(flow)
    }

    fn node(&mut self, node: &Node) -> Flow {
        match node {
            Node::Scalar(Value::Str(text)) => Flow::string(text),
            Node::Scalar(Value::Bool(truth)) => Flow::truth(*truth),
            Node::Scalar(_) | Node::Bytes(_) => Flow::computed(),
            Node::Json(json) => Flow::constant(json),
            Node::Input(input) => self.input(*input),
            Node::Variable(index) => self.variables[*index].1.clone(),
            Node::Variables(count) => {
                let given = [
                    self.input(Input::AnyObject).under("anyObject"),
                    self.input(Input::Parameters).under("params"),
                ];
                let own = self.variables[..*count].iter();
                let own = own.map(|(name, flow)| held(flow.clone()).under(name));
                own.chain(given).collect()
            }
            Node::Local(distance) => self.locals[self.locals.len() - 1 - distance].clone(),
            Node::Dyn(operand) => self.node(operand),
            Node::Select(operand, name) => self.select(operand, name),
            Node::Has(operand, name) => false_if(self.select(operand, name).is_nothing()),
            Node::Index { operands, .. } => {
                let [base, key] = operands.each_ref().map(|operand| self.flow(operand));
                self.trace.index(&base, &key)
            }
            Node::Not(operand) => not(&self.flow(operand)),
            Node::HasVariable(operand) | Node::Negate(operand) => {
                self.flow(operand);
                Flow::computed()
            }
            Node::Logic { decisive, terms } => {
                let terms = Vec::from_iter(terms.iter().map(|term| self.flow(term)));
                if terms.iter().any(|term| term.is(*decisive)) {
                    Flow::truth(*decisive)
                } else if terms.iter().all(|term| term.is(!decisive)) {
                    Flow::truth(!decisive)
                } else {
                    Flow::computed()
                }
            }
            Node::Conditional(parts) => match parts.each_ref().map(|part| self.flow(part)) {
                [test, yes, _] if test.is(true) => yes,
                [test, _, no] if test.is(false) => no,
                [_, yes, no] => yes.or(no),
            },
            Node::Binary(operator, operands, _) => self.binary(*operator, operands),
            Node::Fallback { operands, .. } => operands.iter().map(|n| self.flow(n)).collect(),
            Node::MapOptional { operands, .. } | Node::Bind(operands) => {
                let value = self.flow(&operands[0]);
                self.locals.push(value);
                let mapped = self.flow(&operands[1]);
                self.locals.pop();
                mapped
            }
            Node::List(items) => {
                Flow::list(items.iter().map(|i| held(self.flow(&i.node))).collect())
            }
            Node::Map(entries) => {
                let value = |(key, value): &(Node, crate::tree::Element)| {
                    let key = self.flow(key);
                    self.trace.consume(&key);
                    held(self.flow(&value.node))
                };
                Flow::keyed(entries.iter().map(value).collect())
            }
            Node::Call(call) => self.call(call),
            Node::Loop(spec) => self.each(spec),
            Node::Lookup(call) => self.lookup(call),
        }
    }

    fn lookup(&mut self, call: &Lookup) -> Flow {
        for arg in &call.args {
            let arg = self.flow(arg);
            self.trace.consume(&arg);
        }
        let object = self.other_object(&call.resource.to_string());
        match call.is_list {
            true => Flow::list(object).under("items"),
            false => object,
        }
    }

    fn other_object(&mut self, key: &str) -> Flow {
        let inventory = Flow::input(&[ReadSet::INVENTORY]);
        self.trace.index(&inventory, &Flow::string(key))
    }

    /// An input is supplied only if it is read, and even `== null` depends on it.
    fn input(&mut self, input: Input) -> Flow {
        let request = Flow::input(&[ReadSet::REVIEW]);
        let mut review = |key| self.trace.index(&request, &Flow::string(key));
        match input {
            Input::Object | Input::AnyObject => review("object"),
            Input::OldObject => review("oldObject"),
            Input::NamespaceObject => review("namespaceObject"),
            Input::Request => request,
            Input::Constraint => Flow::constant(&self.params.constraint),
            Input::Parameters => Flow::constant(&self.params.parameters),
            Input::Params => self.other_object(Params::KEY),
            Input::Exceptions => Flow::computed(),
        }
    }

    fn select(&mut self, operand: &Node, name: &str) -> Flow {
        let base = self.flow(operand);
        self.trace.index(&base, &Flow::string(name))
    }

    fn binary(&mut self, operator: Operator, operands: &[Node; 2]) -> Flow {
        let has_null = (operands.iter()).any(|node| matches!(node, Node::Scalar(Value::Null)));
        let flows = operands.each_ref().map(|operand| self.flow(operand));
        let trace = &mut self.trace;
        let is_null = has_null
            && matches!(operands[0], Node::Input(Input::OldObject))
            && flows[0].is_nothing();
        // An operand without a value is an error, and that fires.
        let may_fold = self.folds_searches || !flows.iter().any(Flow::is_nothing);
        match (operator, &flows, &operands[1]) {
            (Operator::Equal | Operator::NotEqual, [a, b], _)
                if is_null || (may_fold && differ(a, b, operands)) =>
            {
                return Flow::truth(matches!(operator, Operator::Equal) == is_null);
            }
            (Operator::In, [item, all], Node::Json(Json::Array(_)))
                if may_fold && item.differs_from(&trace.values(all)) =>
            {
                return Flow::truth(false);
            }
            (Operator::In, [_, all], _) if self.folds_searches && is_empty(all) => {
                return Flow::truth(false);
            }
            (Operator::Equal | Operator::NotEqual, [a, b], _) if !has_null => {
                return trace.equate(a, b);
            }
            // In a map, `in` looks among the keys.
            (Operator::In, [item, all], _) if !all.may_be_map() => {
                let items = trace.values(all);
                return trace.equate(item, &items);
            }
            _ => {}
        }
        let each = |flow: &Flow| match operator {
            Operator::Equal | Operator::NotEqual if has_null => Flow::computed(),
            Operator::Add => Flow::list(trace.values(flow)).or(trace.text(flow)),
            _ => trace.consume(flow),
        };
        flows.iter().map(each).collect()
    }

    fn call(&mut self, call: &Call) -> Flow {
        let args: Vec<_> = call.args.iter().map(|arg| self.flow(arg)).collect();
        let trace = &mut self.trace;
        match (call.name, &args[..]) {
            ("size", [sized]) => trace.count(sized),
            ("type" | "hasValue", [_]) => Flow::computed(),
            ("value" | "optional.of", [held]) => held.clone(),
            ("first" | "last", [list]) => trace.values(list),
            ("join", [list, separator @ ..]) => {
                let items = trace.values(list);
                let texts = separator.iter().chain([&items]);
                texts.map(|text| trace.text(text)).collect()
            }
            ("startsWith", [text, part]) => trace.test(text, Test::StartsWith, part),
            ("endsWith", [text, part]) => trace.test(text, Test::EndsWith, part),
            ("contains", [text, part]) => trace.test(text, Test::Contains, part),
            ("string", [known]) if known.only_strings().is_some_and(|it| !it.is_empty()) => {
                known.clone()
            }
            // A string stays as it is, and numbers and booleans are always kept.
            ("string", [value]) => value.clone().or(Flow::scalar()),
            _ => trace
                .call_on_known(&args, |texts| text_of(call, texts))
                .unwrap_or_else(|| trace.consume(&args.into_iter().collect())),
        }
    }

    fn each(&mut self, spec: &Loop) -> Flow {
        let range = self.flow(&spec.range);
        let (keys, values) = (self.trace.keys(&range), self.trace.values(&range));
        if values.is_nothing() {
            // The body never runs, and the result is a constant.
            return match spec.fold {
                Fold::Exists if self.folds_searches && is_empty(&range) => Flow::truth(false),
                Fold::All | Fold::Exists | Fold::ExistsOne => Flow::computed(),
                _ => Flow::list(values),
            };
        }
        let outer = self.locals.len();
        if spec.two_variables {
            self.locals.extend([keys, values.clone()]);
        } else if range.may_be_map() {
            // The items of a list, or the keys of a map.
            self.locals.push(keys.or(values.clone()));
        } else {
            self.locals.push(values.clone());
        }
        let filter = spec.filter.as_ref().map(|filter| self.flow(filter));
        let body = self.flow(&spec.body);
        self.locals.truncate(outer);
        match spec.fold {
            Fold::All | Fold::Exists | Fold::ExistsOne => Flow::computed(),
            Fold::List if self.folds_searches && filter.is_some_and(|it| it.is(false)) => {
                Flow::list(Flow::default())
            }
            Fold::List => Flow::list(held(body)),
            Fold::SortBy => Flow::list(values).or(self.trace.consume(&body)),
            Fold::Map | Fold::MapEntries => self.trace.consume(&body),
        }
    }
}

/// What a call gives for known strings, if it is a quick edit of one.
fn text_of(call: &Call, texts: &[Rc<str>]) -> Option<Flow> {
    if !matches!(call.name, "replace" | "trim" | "lowerAscii" | "upperAscii") {
        return None;
    }
    let (arena, args) = (Bump::new(), texts.iter().map(|it| Value::Str(it)));
    let result = call.invoke(&Budget::new(&arena, Duration::MAX), &Vec::from_iter(args));
    result.and_then(Value::str).ok().map(Flow::string)
}

/// Two empty optionals flow as nothing or as any string that they may hold, and are equal.
fn differ(a: &Flow, b: &Flow, operands: &[Node; 2]) -> bool {
    operands.iter().any(|node| {
        matches!(
            node,
            Node::Scalar(Value::Str(_)) | Node::Json(Json::String(_))
        )
    }) && a.differs_from(b)
}

/// Whether it is sure to be a list or a map with nothing in it.
fn is_empty(flow: &Flow) -> bool {
    *flow == Flow::list(Flow::default())
}

fn false_if(is_sure: bool) -> Flow {
    match is_sure {
        true => Flow::truth(false),
        false => Flow::computed(),
    }
}

fn not(flow: &Flow) -> Flow {
    match flow.is(false) {
        true => Flow::truth(true),
        false => false_if(flow.is(true)),
    }
}

/// An item of a collection. One that flows as nothing may still be there, as an empty optional.
fn held(item: Flow) -> Flow {
    if item.is_nothing() {
        Flow::computed()
    } else {
        item
    }
}
