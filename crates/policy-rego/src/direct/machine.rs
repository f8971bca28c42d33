//! One evaluation of a [`Plan`].

use std::{
    borrow::Cow::{Borrowed, Owned},
    cell::OnceCell,
    ops::ControlFlow::{self, Break, Continue},
};

use regorus::Value;

use super::{
    Memo,
    collector::Collector,
    frames::{Frames, Held, UNDEFINED, is_defined},
};
use crate::{
    Error, ErrorKind, Location,
    builtins::{Builtin, internal},
    meter::{self, KEY_CONFLICT, NODE, Stop},
    outside,
    plan::{Block, Branch, Operation, Plan, Rule, Slot, Source, Step, Term},
    steps::GroupKind,
    value::{Shape, equal},
};

/// How many calls, loops, negations and comprehensions may be open at once. It bounds the stack.
const MAX_DEPTH: u32 = 4000;
/// How many steps and passes of loops come between two checks of the time.
const CLOCK_INTERVAL: u32 = 64;
/// A builtin can be slow on a large argument, so it counts as this many steps.
const BUILTIN_STEPS: u32 = 4;

/// The error is boxed to keep the usual result small.
type Attempt<T> = Result<T, Box<Error>>;
/// `Break` ends the search for further solutions.
type Search = Attempt<ControlFlow<()>>;
/// Is shown the variables of each solution.
type Found<'f, 'a> = dyn FnMut(&Frames<'a>) -> Search + 'f;

struct Machine<'a> {
    plan: &'a Plan,
    frames: Frames<'a>,
    /// The values of the rules that have been needed.
    values: &'a [OnceCell<Value>],
    memo: &'a mut Memo,
    depth: u32,
    /// The steps since the last check of the time.
    ticks: u32,
}

impl Plan {
    /// The value of `violation`. The meter must be running.
    pub fn violations(
        &self,
        review: &Value,
        parameters: &Value,
        memo: &mut Memo,
    ) -> Result<Value, Error> {
        self.run(review, parameters, memo, |machine| {
            Ok(machine.call(self.entry, &[])?.into_owned())
        })
    }

    /// The set of keys that the objects in the inventory have for a join. The meter must be running.
    pub fn join_keys(&self, join: usize, memo: &mut Memo) -> Result<Value, Error> {
        self.run(&Value::Null, &Value::Null, memo, |machine| {
            let keys = &machine.plan.joins[join].keys;
            machine.members([keys], keys.block.at)
        })
    }

    fn run(
        &self,
        review: &Value,
        parameters: &Value,
        memo: &mut Memo,
        goal: impl FnOnce(&mut Machine<'_>) -> Attempt<Value>,
    ) -> Result<Value, Error> {
        let (input, values) = (OnceCell::new(), vec![OnceCell::new(); self.rules.len()]);
        let mut machine = Machine {
            plan: self,
            frames: Frames {
                review,
                parameters,
                input: &input,
                slots: Vec::with_capacity(32),
                base: 0,
            },
            values: &values,
            memo,
            depth: 0,
            ticks: 0,
        };
        goal(&mut machine).map_err(|error| *error)
    }
}

impl<'a> Machine<'a> {
    /// Evaluates a rule or function in a frame of its own.
    fn call(&mut self, position: usize, arguments: &'a [Term]) -> Attempt<Held<'a>> {
        let start = self.frames.slots.len();
        for term in arguments {
            let argument = self.frames.hold(term);
            if !is_defined(&argument) {
                self.frames.slots.truncate(start);
                return Ok(UNDEFINED);
            }
            self.frames.slots.push(argument);
        }
        let caller = std::mem::replace(&mut self.frames.base, start);
        let value = self.recall_or_evaluate(position);
        self.frames.base = caller;
        self.frames.slots.truncate(start);
        value
    }

    fn recall_or_evaluate(&mut self, position: usize) -> Attempt<Held<'a>> {
        let rule = &self.plan.rules[position];
        let arguments = self.frames.base..self.frames.slots.len();
        let given = &self.frames.slots[arguments.clone()];
        let Some(key) = (rule.is_memoised.then(|| self.memo.key(position, given))).flatten() else {
            return self.evaluate(rule);
        };
        if let Some(known) = self.memo.recall(key, given) {
            return Ok(Owned(known.clone()));
        }
        let value = self.evaluate(rule)?;
        (self.memo).remember(key, &self.frames.slots[arguments], &value);
        Ok(value)
    }

    fn evaluate(&mut self, rule: &'a Rule) -> Attempt<Held<'a>> {
        let branches = rule.definitions.iter().flatten();
        // Only a single value or a function can consist of nothing but a default.
        let at = || rule.definitions[0][0].block.at;
        match rule.kind {
            GroupKind::Set => self.members(branches, at()).map(Owned),
            GroupKind::Keyed => {
                let entries = self.members(branches, at())?;
                value_or_error(internal::NEST.call(&[&entries]), &at())
            }
            GroupKind::Single | GroupKind::Function(_) => self.single(rule),
        }
    }

    fn members(
        &mut self,
        branches: impl IntoIterator<Item = &'a Branch>,
        at: Location,
    ) -> Attempt<Value> {
        let mut members = Collector::new(Shape::Set);
        for branch in branches {
            self.make_room(branch);
            self.collect(&branch.block, &mut members)?;
        }
        members.finish().map_err(|stop| stopped(stop, &at))
    }

    /// The one value that all of a rule's definitions and their solutions give.
    fn single(&mut self, rule: &'a Rule) -> Attempt<Held<'a>> {
        let mut value = UNDEFINED;
        for branches in &rule.definitions {
            for branch in branches {
                if self.offer(rule, branch, &branches[0].block.at, &mut value)? {
                    break;
                }
            }
            if rule.agree && is_defined(&value) {
                break;
            }
        }
        if let Some(default) = rule.default.as_ref().filter(|_| !is_defined(&value)) {
            self.offer(rule, default, &default.block.at, &mut value)?;
        }
        Ok(value)
    }

    /// Tells whether the branch holds. An output that differs from a defined `value` is a conflict.
    fn offer(
        &mut self,
        rule: &Rule,
        branch: &'a Branch,
        definition: &Location,
        value: &mut Held<'a>,
    ) -> Attempt<bool> {
        let (block, mut holds) = (&branch.block, false);
        self.make_room(branch);
        _ = self.solve(&block.steps, &block.at, &mut |frames| {
            holds = true;
            if !is_defined(value) {
                meter::charge(block.bytes).map_err(|stop| stopped(stop, &block.at))?;
                *value = frames.hold(&block.outputs[0]);
            } else if !equal(value, frames.read(&block.outputs[0])) {
                return Err(stopped(Stop::Conflict(rule.kind.conflict()), definition));
            }
            Ok(if rule.agree { Break(()) } else { Continue(()) })
        })?;
        Ok(holds)
    }

    /// A slot is written before it is read, so what an earlier branch left in it does no harm.
    fn make_room(&mut self, branch: &Branch) {
        let end = self.frames.base + branch.slots;
        if self.frames.slots.len() < end {
            self.frames.slots.resize_with(end, || UNDEFINED);
        }
    }

    /// Adds the outputs of each solution.
    fn collect(&mut self, block: &'a Block, items: &mut Collector) -> Attempt<()> {
        let stop = |stop| stopped(stop, &block.at);
        let mut keep = |frames: &Frames<'a>| {
            meter::charge(block.bytes + NODE).map_err(stop)?;
            for output in &block.outputs {
                if items.add(frames.read(output)) {
                    return Err(stop(Stop::Conflict(KEY_CONFLICT)));
                }
            }
            Ok(Continue(()))
        };
        self.solve(&block.steps, &block.at, &mut keep).map(drop)
    }

    /// Searches for the solutions of some steps, one level deeper than the step `at` that line.
    #[inline]
    fn solve(&mut self, steps: &'a [Step], at: &Location, found: &mut Found<'_, 'a>) -> Search {
        if self.depth == MAX_DEPTH {
            return Err(stopped(Stop::Depth, at));
        }
        self.tick(at)?;
        self.depth += 1;
        let flow = self.run(steps, found);
        self.depth -= 1;
        flow
    }

    fn run(&mut self, mut steps: &'a [Step], found: &mut Found<'_, 'a>) -> Search {
        while let [Step { operation, at, .. }, rest @ ..] = steps {
            steps = rest;
            self.tick(at)?;
            let holds = match operation {
                Operation::Store(slot, source) => {
                    let value = self.produce(source, at)?;
                    let holds = is_defined(&value);
                    self.frames.set(*slot, value);
                    holds
                }
                Operation::Test(term) => !matches!(
                    self.frames.read(term),
                    Value::Undefined | Value::Bool(false)
                ),
                Operation::Equal(a, b) => {
                    let a = self.frames.read(a);
                    is_defined(a) && equal(a, self.frames.read(b))
                }
                Operation::Not(negated) => {
                    (self.solve(negated, at, &mut |_| Ok(Break(())))?).is_continue()
                }
                Operation::Each {
                    collection,
                    key,
                    value,
                } => {
                    let slots = [*key, *value];
                    return match self.frames.hold(collection) {
                        Borrowed(lasting) => self.each(lasting, Borrowed, slots, rest, at, found),
                        Owned(own) => {
                            self.each(&own, |it| Owned(it.clone()), slots, rest, at, found)
                        }
                    };
                }
            };
            if !holds {
                return Ok(Continue(()));
            }
        }
        found(&self.frames)
    }

    /// Solves `steps` with each key and value of a collection in the two `slots`.
    fn each<'v>(
        &mut self,
        collection: &'v Value,
        hold: impl Fn(&'v Value) -> Held<'a>,
        slots: [Slot; 2],
        steps: &'a [Step],
        at: &Location,
        found: &mut Found<'_, 'a>,
    ) -> Search {
        let mut pass = |key, value| {
            self.frames.set(slots[0], key);
            self.frames.set(slots[1], hold(value));
            Some(self.solve(steps, at, found)).filter(|flow| !matches!(flow, Ok(Continue(()))))
        };
        let ended = match collection {
            Value::Array(items) => (items.as_slice().iter().enumerate())
                .find_map(|(index, item)| pass(Owned(index.into()), item)),
            Value::Set(members) => members.iter().find_map(|member| pass(hold(member), member)),
            Value::Object(fields) => fields
                .iter()
                .find_map(|(key, field)| pass(hold(key), field)),
            _ => None,
        };
        ended.unwrap_or(Ok(Continue(())))
    }

    #[inline]
    fn produce(&mut self, source: &'a Source, at: &Location) -> Attempt<Held<'a>> {
        let frames = &self.frames;
        match source {
            Source::Term(term) => Ok(frames.hold(term)),
            Source::Equal([a, b], wanted) => Ok(match (frames.read(a), frames.read(b)) {
                (Value::Undefined, _) | (_, Value::Undefined) => UNDEFINED,
                (a, b) => Owned(Value::Bool(equal(a, b) == *wanted)),
            }),
            Source::Get([object, key, default]) => {
                if !matches!(frames.read(object), Value::Object(_))
                    || !is_defined(frames.read(default))
                {
                    return Ok(UNDEFINED);
                }
                let found = frames.hold_part(object, std::slice::from_ref(key));
                Ok(if is_defined(&found) {
                    found
                } else {
                    frames.hold(default)
                })
            }
            Source::Builtin(builtin, terms) => {
                self.ticks += BUILTIN_STEPS;
                value_or_error(self.builtin(builtin, terms), at)
            }
            Source::Collection(shape, terms) => value_or_error(self.literal(*shape, terms), at),
            Source::Function(position, terms) => self.call(*position, terms),
            Source::Rule(position) => self.value_of(*position).map(Borrowed),
            Source::Comprehension(shape, block) => self.comprehension(*shape, block).map(Owned),
            Source::Inventory(terms) => value_or_error(self.inventory(terms), at),
            Source::Candidates(join, probes) => self.candidates(join, probes, at),
        }
    }

    fn value_of(&mut self, position: usize) -> Attempt<&'a Value> {
        let cell = &self.values[position];
        if let Some(known) = cell.get() {
            return Ok(known);
        }
        let value = self.call(position, &[])?.into_owned();
        Ok(cell.get_or_init(|| value))
    }

    fn builtin(&self, builtin: &Builtin, terms: &'a [Term]) -> Result<Value, Stop> {
        let mut arguments = [&Value::Undefined; 4];
        for (argument, term) in arguments.iter_mut().zip(terms) {
            *argument = self.defined(term)?;
        }
        builtin.call(&arguments[..terms.len()])
    }

    /// Of two equal keys in a literal, the later counts.
    fn literal(&self, shape: Shape, terms: &'a [Term]) -> Result<Value, Stop> {
        let mut items = Collector::new(shape);
        for term in terms {
            items.add(self.defined(term)?);
        }
        items.finish()
    }

    fn comprehension(&mut self, shape: Shape, block: &'a Block) -> Attempt<Value> {
        let mut items = Collector::new(shape);
        self.collect(block, &mut items)?;
        items.finish().map_err(|stop| stopped(stop, &block.at))
    }

    fn inventory(&self, terms: &'a [Term]) -> Result<Value, Stop> {
        let keys = terms.iter().map(|term| self.defined(term));
        outside::inventory(&keys.collect::<Result<Vec<_>, _>>()?)
    }

    /// A join computes its keys earlier than the policy would, and so may meet a conflict that the
    /// policy never reaches. Then the whole inventory is searched, as the policy is written.
    fn candidates(
        &mut self,
        join: &'a Term,
        probes: &'a Block,
        at: &Location,
    ) -> Attempt<Held<'a>> {
        let found = match self.comprehension(Shape::Set, probes) {
            Ok(keys) => internal::CANDIDATES.call(&[self.frames.read(join), &keys]),
            Err(error) if error.kind == ErrorKind::Conflict => outside::inventory(&[]),
            Err(error) => return Err(error),
        };
        value_or_error(found, at)
    }

    fn defined(&self, term: &'a Term) -> Result<&Value, Stop> {
        let value = self.frames.read(term);
        is_defined(value).then_some(value).ok_or(Stop::Undefined)
    }

    #[inline]
    fn tick(&mut self, at: &Location) -> Attempt<()> {
        self.ticks += 1;
        if self.ticks >= CLOCK_INTERVAL {
            self.ticks = 0;
            meter::check_time().map_err(|stop| stopped(stop, at))?;
        }
        Ok(())
    }
}

#[inline]
fn value_or_error(outcome: Result<Value, Stop>, at: &Location) -> Attempt<Held<'static>> {
    match outcome {
        Ok(value) => Ok(Owned(value)),
        Err(Stop::Undefined) => Ok(UNDEFINED),
        Err(stop) => Err(stopped(stop, at)),
    }
}

#[cold]
fn stopped(stop: Stop, at: &Location) -> Box<Error> {
    Box::new(stop.at(*at))
}
