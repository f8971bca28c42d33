//! What a policy can read of the review and of the inventory.
//!
//! Leaving out what is not read can make two values equal that were not. So values count as read
//! whole wherever that would show: where they are compared, where a set of them is counted or put
//! in order, and where two results of a rule would conflict.

use std::{
    collections::{BTreeMap, HashMap},
    mem::replace,
    rc::Rc,
    time::Duration,
};

use policy_reads::{Facts, Flow, ReadSet, Test, Trace};
use regorus::Value;

use crate::{
    builtins::Builtin,
    meter,
    steps::{Action, Body, Computation, GroupKind, Operand, Root, Rule, Step, Variable},
    value::{Shape, json::to_json},
};

/// The most that a call on known strings may take.
const CALL_TIME: Duration = Duration::from_millis(10);

pub fn analyse(
    rules: &BTreeMap<usize, Rule>,
    entry: usize,
    parameters: &serde_json::Value,
    facts: &Facts,
) -> ReadSet {
    let review = Flow::input(&[ReadSet::REVIEW]).under("review");
    let mut reader = Reader {
        rules,
        input: review.or(Flow::constant(parameters).under("parameters")),
        trace: Trace::new(facts),
        results: BTreeMap::new(),
        live_bodies: BTreeMap::new(),
    };
    let result = reader.rule(entry, Vec::new());
    let mut trace = reader.trace;
    let mut violations = trace.keys(&result).or(trace.values(&result));
    trace.print(&violations.take_field("msg"));
    trace.print_whole(&violations.take_field("details"));
    trace.consume(&violations);
    trace.finish(reader.live_bodies.remove(&entry).unwrap_or(0))
}

struct Reader<'a> {
    rules: &'a BTreeMap<usize, Rule>,
    input: Flow,
    trace: Trace,
    /// The result of each call so far, by group and arguments.
    results: BTreeMap<(usize, Vec<Flow>), Flow>,
    /// By group, how many bodies may hold.
    live_bodies: BTreeMap<usize, usize>,
}

#[derive(Clone, Default)]
struct Scope<'a> {
    arguments: &'a [Flow],
    bound: HashMap<Variable, Flow>,
    /// The body makes an array, which shows the order and number of its solutions.
    ordered: bool,
    /// The search ends at the first solution.
    ends_early: bool,
    has_loop: bool,
}

impl Scope<'_> {
    fn is_ground(&self, operand: &Operand) -> bool {
        operand.is_ground(&|id| self.bound.contains_key(id))
    }
}

impl Reader<'_> {
    fn rule(&mut self, group: usize, arguments: Vec<Flow>) -> Flow {
        if arguments.iter().any(Flow::is_nothing) {
            return Flow::default();
        }
        let call = (group, arguments);
        if let Some(result) = self.results.get(&call) {
            return result.clone();
        }
        let rule = &self.rules[&group];
        let (mut outputs, mut may_conflict) = (Flow::default(), rule.definitions.len() > 1);
        for body in rule.bodies() {
            let mut scope = Scope {
                arguments: &call.1,
                ends_early: rule.agree && !matches!(rule.kind, GroupKind::Set | GroupKind::Keyed),
                ..Scope::default()
            };
            let own = self.body(body, &mut scope);
            *self.live_bodies.entry(group).or_default() += usize::from(!own.is_empty());
            outputs = match own.into_iter().reduce(Flow::or) {
                Some(own) if rule.kind == GroupKind::Keyed => {
                    outputs.or(self.entry(body, own, &scope))
                }
                own => outputs.or(own.unwrap_or_default()),
            };
            may_conflict |= scope.has_loop;
        }
        let result = match rule.kind {
            GroupKind::Set => Flow::set(outputs),
            GroupKind::Keyed => {
                self.trace.conflict();
                outputs.or(Flow::computed())
            }
            GroupKind::Single | GroupKind::Function(_) => {
                if may_conflict {
                    self.trace.must_agree(&outputs);
                }
                if may_conflict && !rule.agree {
                    self.trace.conflict();
                }
                outputs
            }
        };
        self.results.insert(call, result.clone());
        result
    }

    /// The object that one body of a rule with computed keys makes. `output` has its keys and its value.
    fn entry(&mut self, body: &Body, output: Flow, scope: &Scope<'_>) -> Flow {
        if let [Operand::Collection(_, parts)] = &body.outputs[..]
            && let [key, value, Operand::Constant(Value::Bool(false))] = &parts[..]
        {
            let [key, value] = [key, value].map(|part| self.operand(part, scope));
            self.trace.consume(&key);
            self.trace.compare_entries(&value);
            return Flow::list(value);
        }
        self.trace.consume(&output)
    }

    fn body(&mut self, body: &Body, scope: &mut Scope<'_>) -> Vec<Flow> {
        if !self.trace.enter() {
            return Vec::new();
        }
        let may_hold = body.steps.iter().all(|step| self.step(step, scope));
        self.trace.leave(Flow::default());
        self.operands(if may_hold { &body.outputs } else { &[] }, scope)
    }

    /// Tells whether the step may hold. If not, the steps after it never run.
    fn step(&mut self, step: &Step, scope: &mut Scope<'_>) -> bool {
        match &step.action {
            Action::Compute(result, computation) => {
                let flow = self.compute(computation, scope);
                let is_defined = !flow.is_nothing();
                scope.bound.insert(*result, self.trace.bounded(flow));
                return is_defined;
            }
            Action::Unify(a, b) => {
                let (pattern, value) = if scope.is_ground(b) { (a, b) } else { (b, a) };
                let value = self.operand(value, scope);
                if scope.is_ground(pattern) && self.differ(a, b, scope) {
                    return false;
                }
                self.unify(pattern, value, scope);
            }
            // Whether a value exists and whether it is false are always kept.
            Action::Test(operand) => {
                let flow = self.operand(operand, scope);
                return !(flow.is_nothing() || flow.is(false));
            }
            Action::Not(steps, operand) => {
                let outer = replace(&mut scope.ends_early, true);
                steps.iter().for_each(|step| _ = self.step(step, scope));
                scope.ends_early = outer;
                self.operand(operand, scope);
            }
        }
        true
    }

    fn differ(&mut self, a: &Operand, b: &Operand, scope: &Scope<'_>) -> bool {
        self.operand(a, scope).differs_from(&self.operand(b, scope))
    }

    fn unify(&mut self, pattern: &Operand, value: Flow, scope: &mut Scope<'_>) {
        match pattern {
            _ if scope.is_ground(pattern) => {
                let pattern = self.operand(pattern, scope);
                if !pattern.is_nothing() && !value.is_nothing() {
                    self.trace.equate(&pattern, &value);
                }
            }
            Operand::Collection(Shape::Object, pairs) => {
                self.trace.keys(&value);
                for pair in pairs.chunks(2) {
                    let key = self.operand(&pair[0], scope);
                    let field = self.trace.index(&value, &key);
                    self.unify(&pair[1], field, scope);
                }
            }
            Operand::Collection(_, items) => {
                let item = self.trace.values(&value);
                for pattern in items {
                    self.unify(pattern, item.clone(), scope);
                }
            }
            Operand::Variable(id) | Operand::Temporary(id) => _ = scope.bound.insert(*id, value),
            Operand::Constant(_) => {}
        }
    }

    fn operands(&mut self, operands: &[Operand], scope: &Scope<'_>) -> Vec<Flow> {
        let flow = |operand| self.operand(operand, scope);
        operands.iter().map(flow).collect()
    }

    fn operand(&mut self, operand: &Operand, scope: &Scope<'_>) -> Flow {
        let flow = match operand {
            Operand::Constant(value) => constant(value),
            Operand::Variable(id) | Operand::Temporary(id) => {
                scope.bound.get(id).cloned().unwrap_or_default()
            }
            Operand::Collection(Shape::Object, pairs) => {
                let field = |pair: &[Operand]| {
                    let value = self.operand(&pair[1], scope);
                    if let Operand::Constant(Value::String(key)) = &pair[0] {
                        return value.under(key);
                    }
                    // It may equal another key, and one of the two values is then dropped.
                    let key = self.operand(&pair[0], scope);
                    self.trace.consume(&key.or(value))
                };
                pairs.chunks(2).map(field).collect()
            }
            Operand::Collection(shape, items) => {
                let items = self.operands(items, scope);
                self.collection(*shape, items)
            }
        };
        self.trace.bounded(flow)
    }

    fn collection(&mut self, shape: Shape, items: Vec<Flow>) -> Flow {
        let items = items.into_iter().collect();
        match shape {
            Shape::Array => Flow::list(items),
            Shape::Set => Flow::set(items),
            Shape::Object => {
                self.trace.conflict();
                self.trace.consume(&items)
            }
        }
    }

    fn compute(&mut self, computation: &Computation, scope: &mut Scope<'_>) -> Flow {
        match computation {
            Computation::Load(Root::Input) => self.input.clone(),
            Computation::Load(Root::Inventory) => Flow::input(&[ReadSet::INVENTORY]),
            Computation::Load(Root::Rule(group)) => self.rule(*group, Vec::new()),
            Computation::Load(Root::Parameter(index)) => scope.arguments[*index].clone(),
            Computation::Hold(operand) => self.operand(operand, scope),
            Computation::Index { base, key, .. } => {
                let base = self.operand(base, scope);
                if scope.is_ground(key) {
                    let key = self.operand(key, scope);
                    return self.trace.index(&base, &key);
                }
                scope.has_loop = true;
                if scope.ordered {
                    self.trace.consume(&base.members());
                }
                if scope.ends_early {
                    self.trace.search(&base);
                }
                let keys = self.trace.keys(&base);
                self.unify(key, keys, scope);
                self.trace.values(&base)
            }
            Computation::Builtin(builtin, operands) => self.builtin(builtin, operands, scope),
            Computation::Function(group, operands) => {
                let arguments = self.operands(operands, scope);
                self.rule(*group, arguments)
            }
            Computation::Comprehension(shape, body) => {
                let mut inner = Scope {
                    ordered: *shape == Shape::Array,
                    ends_early: false,
                    ..scope.clone()
                };
                let outputs = self.body(body, &mut inner);
                self.collection(*shape, outputs)
            }
        }
    }

    fn builtin(&mut self, builtin: &Builtin, operands: &[Operand], scope: &Scope<'_>) -> Flow {
        let flows = self.operands(operands, scope);
        if flows.iter().any(Flow::is_nothing) {
            return Flow::default();
        }
        let trace = &mut self.trace;
        if !builtin.varies()
            && let Some(known) = trace.call_on_known(&flows, |texts| result_of(builtin, texts))
        {
            return known;
        }
        match (builtin.name, &flows[..], operands) {
            ("weigh", [value], _) => value.clone(),
            ("internal.member_2", [item, all], _) if item.differs_from(&trace.values(all)) => {
                Flow::truth(false)
            }
            ("internal.member_2", [item, all], _) => {
                let items = trace.values(all);
                trace.equate(item, &items)
            }
            ("eq" | "equal" | "neq", [a, b], _) => trace.equate(a, b),
            ("startswith" | "strings.any_prefix_match", [text, part], _) => {
                trace.test(text, Test::StartsWith, part)
            }
            ("endswith" | "strings.any_suffix_match", [text, part], _) => {
                trace.test(text, Test::EndsWith, part)
            }
            ("contains", [text, part], _) => trace.test(text, Test::Contains, part),
            ("any", [all], _) if trace.values(all).is(false) => Flow::truth(false),
            ("count", [value], _) => trace.count(value),
            ("object.keys", [object], _) => Flow::set(trace.keys(object)),
            ("array.concat", [a, b], _) => Flow::list(trace.values(a).or(trace.values(b))),
            ("array.flatten", [array], _) => {
                let items = trace.values(array);
                Flow::list(trace.values(&items).or(items))
            }
            ("or", [a, b], _) => Flow::set(trace.values(a).or(trace.values(b))),
            ("object.get", [object, _, default], [_, Operand::Constant(Value::Array(path)), _]) => {
                let step = |parent, key| trace.index(&parent, &constant(key));
                path.iter().fold(object.clone(), step).or(default.clone())
            }
            ("object.get", [object, key, default], _) if key.only_strings().is_some() => {
                trace.index(object, key).or(default.clone())
            }
            ("sprintf", [_, values], [Operand::Constant(Value::String(format)), _])
                if prints_unchanged(format) =>
            {
                let values = trace.values(values);
                trace.print(&values)
            }
            ("template string", [parts], _) => {
                let parts = trace.values(parts);
                let values = trace.values(&parts);
                trace.print(&values)
            }
            (name, ..) if name.starts_with("is_") || matches!(name, "type_name" | "every") => {
                Flow::computed()
            }
            _ => {
                flows.iter().for_each(|flow| _ = trace.consume(flow));
                Flow::computed()
            }
        }
    }
}

/// What a builtin gives for known strings, such as a comparison of `review.kind.kind`.
fn result_of(builtin: &Builtin, texts: &[Rc<str>]) -> Option<Flow> {
    let arguments = Vec::from_iter(texts.iter().map(|it| Value::from(&**it)));
    let run = || Ok(builtin.call(&Vec::from_iter(&arguments)));
    match meter::run(0, CALL_TIME, run).ok()? {
        Ok(Value::String(text)) => Some(Flow::string(&text)),
        Ok(Value::Bool(truth)) => Some(Flow::truth(truth)),
        _ => None,
    }
}

fn constant(value: &Value) -> Flow {
    match value {
        Value::Set(members) => Flow::set(members.iter().map(constant).collect()),
        Value::Array(items) => Flow::list(items.iter().map(constant).collect()),
        Value::Object(fields) => Flow::object(fields.iter().map(|(key, field)| match key {
            Value::String(key) => constant(field).under(key),
            _ => Flow::computed(),
        })),
        scalar => Flow::constant(&to_json(scalar)),
    }
}

/// Whether no verb pads, cuts, quotes or encodes a string.
fn prints_unchanged(format: &str) -> bool {
    let format = format.replace("%%", "");
    let mut verbs = format.split('%').skip(1);
    verbs.all(|verb| verb.starts_with(['v', 's', 'd']))
}
