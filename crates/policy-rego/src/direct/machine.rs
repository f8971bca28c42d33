//! One evaluation of a [`Plan`].

use std::{
    ops::ControlFlow::{self, Break, Continue},
    time::Instant,
};

use regorus::Value;

use super::{
    Attempt, Block, Branch, GiveUp, Operation, Plan, Rule, Source, Term, collector::Collector,
};
use crate::{
    builtins::{self, Builtin, internal},
    compile::{Goal, GroupKind},
    memo::Memo,
    meter::Stop,
    outside,
    syntax::Shape,
};

/// Fewer than regorus allows, so that it alone decides what is too deep.
const MAX_CALLS: u32 = 12;
/// Bounds the stack.
const MAX_LOOPS: u32 = 64;
/// How many operations and passes of loops come between two looks at the clock.
const CLOCK_INTERVAL: u32 = 32;

/// Gets the frame of each solution, and may end the search.
type Found<'a> = dyn FnMut(&[Value]) -> Attempt<ControlFlow<()>> + 'a;

pub struct Machine<'a> {
    plan: &'a Plan,
    input: &'a Value,
    memo: &'a mut Memo,
    deadline: Instant,
    /// The values of the rules that have been needed.
    values: Vec<Option<Value>>,
    calls: u32,
    loops: u32,
    ticks: u32,
}

impl<'a> Machine<'a> {
    pub fn new(plan: &'a Plan, input: &'a Value, memo: &'a mut Memo, deadline: Instant) -> Self {
        Self {
            plan,
            input,
            memo,
            deadline,
            values: vec![None; plan.rules.len()],
            calls: 0,
            loops: 0,
            ticks: 0,
        }
    }

    /// `None` if it gave up. The meter must be running.
    pub fn run(mut self, goal: Goal) -> Option<Value> {
        match goal {
            Goal::Violations => self.rule(self.plan.entry, &[]).ok(),
            Goal::JoinKeys(join) => self.members([&self.plan.joins[join]]).ok(),
        }
    }

    fn rule(&mut self, position: usize, arguments: &[Value]) -> Attempt {
        let rule = &self.plan.rules[position];
        if rule.is_memoised
            && let Some(known) = self.memo.recall(position, arguments)
        {
            return Ok(known);
        }
        self.calls += 1;
        if self.calls > MAX_CALLS {
            return Err(GiveUp);
        }
        let branches = rule.definitions.iter().flatten();
        let value = match rule.kind {
            GroupKind::Set => self.members(branches)?,
            GroupKind::Keyed => settle(internal::NEST.call(&[&self.members(branches)?]))?,
            GroupKind::Single | GroupKind::Function(_) => self.single(rule, arguments)?,
        };
        self.calls -= 1;
        if rule.is_memoised {
            self.memo.remember(position, arguments, &value);
        }
        Ok(value)
    }

    fn members(&mut self, branches: impl IntoIterator<Item = &'a Branch>) -> Attempt {
        let (mut members, input) = (Collector::new(Shape::Set), self.input);
        for branch in branches {
            self.enter(branch, &[], &mut |frame| {
                members.add(read(&branch.block.outputs[0], input, frame))?;
                Ok(Continue(()))
            })?;
        }
        Ok(members.finish())
    }

    /// The one value that all of a rule's definitions and their solutions give.
    fn single(&mut self, rule: &'a Rule, arguments: &[Value]) -> Attempt {
        let mut value = Value::Undefined;
        for branches in &rule.definitions {
            for branch in branches {
                if self.offer(branch, rule.agree, arguments, &mut value)? {
                    break;
                }
            }
            if rule.agree && is_defined(&value) {
                break;
            }
        }
        if let Some(default) = rule.default.as_ref().filter(|_| !is_defined(&value)) {
            self.offer(default, false, arguments, &mut value)?;
        }
        Ok(value)
    }

    /// Tells whether the branch holds. It gives up if an output differs from a defined `value`.
    fn offer(
        &mut self,
        branch: &Branch,
        first_decides: bool,
        arguments: &[Value],
        value: &mut Value,
    ) -> Attempt<bool> {
        let (output, input, mut holds) = (&branch.block.outputs[0], self.input, false);
        self.enter(branch, arguments, &mut |frame| {
            let offered = read(output, input, frame);
            if !is_defined(value) {
                *value = offered.clone();
            } else if value != offered {
                return Err(GiveUp);
            }
            holds = true;
            Ok(if first_decides {
                Break(())
            } else {
                Continue(())
            })
        })?;
        Ok(holds)
    }

    fn enter(&mut self, branch: &Branch, arguments: &[Value], found: &mut Found) -> Attempt<()> {
        self.tick()?;
        let mut frame = Vec::with_capacity(branch.slots);
        frame.extend_from_slice(arguments);
        frame.resize_with(branch.slots, || Value::Undefined);
        self.solve(&branch.block.operations, &mut frame, found)
            .map(drop)
    }

    fn solve(
        &mut self,
        mut operations: &[Operation],
        frame: &mut [Value],
        found: &mut Found,
    ) -> Attempt<ControlFlow<()>> {
        let input = self.input;
        while let [operation, rest @ ..] = operations {
            operations = rest;
            self.tick()?;
            let holds = match operation {
                Operation::Store(slot, source) => {
                    frame[*slot] = self.produce(source, frame)?;
                    is_defined(&frame[*slot])
                }
                Operation::Test(term) => !matches!(
                    read(term, input, frame),
                    Value::Undefined | Value::Bool(false)
                ),
                Operation::Equal(a, b) => {
                    let (a, b) = (read(a, input, frame), read(b, input, frame));
                    is_defined(a) && a == b
                }
                Operation::Not(negated) => {
                    (self.solve(negated, frame, &mut |_| Ok(Break(())))?).is_continue()
                }
                Operation::Each {
                    collection,
                    key,
                    value,
                } => {
                    let collection = read(collection, input, frame).clone();
                    self.loops += 1;
                    let mut flow = Continue(());
                    for (each_key, each_value) in builtins::entries(&collection) {
                        self.tick()?;
                        (frame[*key], frame[*value]) = (each_key, each_value.clone());
                        flow = self.solve(rest, frame, found)?;
                        if flow.is_break() {
                            break;
                        }
                    }
                    self.loops -= 1;
                    return Ok(flow);
                }
            };
            if !holds {
                return Ok(Continue(()));
            }
        }
        found(frame)
    }

    fn produce(&mut self, source: &Source, frame: &mut [Value]) -> Attempt {
        let input = self.input;
        let defined = |terms: &[Term]| -> Option<Vec<Value>> {
            let values = terms.iter().map(|term| read(term, input, frame));
            values
                .map(|it| is_defined(it).then(|| it.clone()))
                .collect()
        };
        let produced = match source {
            Source::Term(term) => return Ok(read(term, input, frame).clone()),
            Source::Comprehension(shape, block) => return self.comprehension(*shape, block, frame),
            Source::Builtin(builtin, terms) => return self.builtin(builtin, terms, frame),
            Source::Rule(position) => return self.value_of(*position),
            Source::Function(position, terms) => {
                defined(terms).map(|arguments| self.rule(*position, &arguments))
            }
            Source::Collection(shape, terms) => return self.collection(*shape, terms, frame),
            Source::Inventory(terms) => {
                defined(terms).map(|keys| settle(outside::inventory(&Vec::from_iter(&keys))))
            }
        };
        produced.unwrap_or(Ok(Value::Undefined))
    }

    fn value_of(&mut self, position: usize) -> Attempt {
        if let Some(known) = &self.values[position] {
            return Ok(known.clone());
        }
        let value = self.rule(position, &[])?;
        Ok(self.values[position].insert(value).clone())
    }

    fn builtin(&self, builtin: &Builtin, terms: &[Term], frame: &[Value]) -> Attempt {
        let mut arguments = [&Value::Undefined; 4];
        for (argument, term) in arguments.iter_mut().zip(terms) {
            *argument = read(term, self.input, frame);
            if !is_defined(argument) {
                return Ok(Value::Undefined);
            }
        }
        settle(builtin.call(&arguments[..terms.len()]))
    }

    fn collection(&mut self, shape: Shape, terms: &[Term], frame: &[Value]) -> Attempt {
        let mut items = Collector::new(shape);
        for term in terms {
            self.tick()?;
            match read(term, self.input, frame) {
                Value::Undefined => return Ok(Value::Undefined),
                item => items.add(item)?,
            }
        }
        items.weighed()
    }

    fn comprehension(&mut self, shape: Shape, block: &Block, frame: &mut [Value]) -> Attempt {
        let (mut items, input) = (Collector::new(shape), self.input);
        let mut keep = |frame: &[Value]| {
            for output in &block.outputs {
                items.add(read(output, input, frame))?;
            }
            Ok(Continue(()))
        };
        _ = self.solve(&block.operations, frame, &mut keep)?;
        items.weighed()
    }

    fn tick(&mut self) -> Attempt<()> {
        self.ticks = self.ticks.wrapping_add(1);
        let is_late = self.ticks.is_multiple_of(CLOCK_INTERVAL) && Instant::now() > self.deadline;
        if is_late || self.loops > MAX_LOOPS {
            return Err(GiveUp);
        }
        Ok(())
    }
}

fn is_defined(value: &Value) -> bool {
    !matches!(value, Value::Undefined)
}

fn read<'v>(term: &'v Term, input: &'v Value, frame: &'v [Value]) -> &'v Value {
    match term {
        Term::Constant(value) => value,
        Term::Input => input,
        Term::Slot(slot) => &frame[*slot],
        Term::Lookup(root, keys) => (keys.iter()).fold(read(root, input, frame), |parent, key| {
            part(parent, read(key, input, frame))
        }),
    }
}

/// `parent[key]`. Among few fields, comparing the text is quicker than regorus's general order.
fn part<'v>(parent: &'v Value, key: &Value) -> &'v Value {
    const FEW: usize = 16;
    match (parent, key) {
        (Value::Object(fields), Value::String(wanted)) if fields.len() <= FEW => fields
            .iter()
            .find(|(key, _)| matches!(key, Value::String(key) if key == wanted))
            .map_or(&Value::Undefined, |(_, field)| field),
        _ => &parent[key],
    }
}

fn settle(outcome: Result<Value, Stop>) -> Attempt {
    match outcome {
        Ok(value) => Ok(value),
        Err(Stop::Undefined) => Ok(Value::Undefined),
        Err(_) => Err(GiveUp),
    }
}
