//! Orders the steps of a body, and checks that they are safe and well typed.

use std::{
    collections::{BTreeSet, HashMap, VecDeque},
    mem,
};

use crate::{
    Error, Location,
    builtins::{self, Builtin, internal},
    error::Result,
    steps::{Action, Body, Computation, Operand, Step, Variable},
    value::{Kinds, Shape},
};

/// Ordering is quadratic, here and in regorus.
const MAX_STEPS: usize = 10_000;

/// `prints` says that the policy prints, which shows the order in which its statements run.
pub fn order(body: &mut Body, names: &[String], prints: bool) -> Result<()> {
    let bound = HashMap::new();
    let mut scope = Scope {
        names,
        prints,
        bound,
    };
    scope.body(body)
}

#[derive(Clone)]
struct Scope<'a> {
    names: &'a [String],
    prints: bool,
    /// The variables and temporaries that have a value, with the types that it may have.
    bound: HashMap<Variable, Kinds>,
}

impl Scope<'_> {
    fn body(&mut self, body: &mut Body) -> Result<()> {
        if body.steps.len() > MAX_STEPS {
            return Err(Error::compile(body.at, "the body is too long"));
        }
        let own = body.variables(false);
        let mut waiting = mem::take(&mut body.steps);
        while !waiting.is_empty() {
            let count = waiting.len();
            let mut rest = VecDeque::from(mem::take(&mut waiting));
            while let Some(step) = rest.pop_front() {
                if !self.is_ready(&step, &own) {
                    waiting.push(step);
                    continue;
                }
                // The cheap steps that can already run go first: if one fails, a costly call is saved.
                if step.calls_function() && !self.prints {
                    for later in mem::take(&mut rest) {
                        match later.is_cheap() && self.is_ready(&later, &own) {
                            true => body.steps.push(self.take(later)?),
                            false => rest.push_back(later),
                        }
                    }
                }
                body.steps.push(self.take(step)?);
            }
            if waiting.len() == count {
                return Err(self.unsafe_step(&waiting, &own));
            }
        }
        let unbound = body.outputs.iter().find(|output| !self.is_ground(output));
        unbound.map_or(Ok(()), |output| {
            let mut variables = BTreeSet::new();
            output.variables(&mut variables);
            Err(self.unsafe_variable(&variables, body.at))
        })
    }

    /// Checks a step that is ready, and notes what it binds.
    fn take(&mut self, mut step: Step) -> Result<Step> {
        match &mut step.action {
            Action::Compute(result, computation) => {
                let kinds = self.compute(computation, step.at)?;
                self.bound.insert(*result, kinds);
            }
            Action::Unify(a, b) => {
                let (pattern, value) = if self.is_ground(b) { (a, b) } else { (b, a) };
                self.unify(pattern, self.kinds(value), step.at)?;
            }
            Action::Test(_) => {}
            Action::Not(steps, _) => {
                let taken = mem::take(steps).into_iter().map(|step| self.take(step));
                *steps = taken.collect::<Result<_>>()?;
            }
        }
        Ok(step)
    }

    fn compute(&mut self, computation: &mut Computation, at: Location) -> Result<Kinds> {
        Ok(match computation {
            Computation::Hold(operand) => self.kinds(operand),
            Computation::Index { key, .. } if !self.is_ground(key) => {
                self.unify(key, Kinds::ANY, at).map(|()| Kinds::ANY)?
            }
            Computation::Builtin(builtin, operands) => {
                let given = Vec::from_iter(operands.iter().map(|operand| self.kinds(operand)));
                check_call(builtin, &given, at).map(|()| builtin.result)?
            }
            Computation::Comprehension(shape, body) => {
                self.clone().body(body).map(|()| Kinds::of_shape(*shape))?
            }
            _ => Kinds::ANY,
        })
    }

    fn unify(&mut self, pattern: &Operand, value: Kinds, at: Location) -> Result<()> {
        match pattern {
            _ if self.is_ground(pattern) => {
                check_call(builtins::known("eq"), &[self.kinds(pattern), value], at)
            }
            Operand::Collection(shape, items) => {
                let (check, skipped) = match shape {
                    Shape::Object => (&internal::IS_OBJECT_OF, 1),
                    _ => (&internal::IS_ARRAY_OF, 0),
                };
                check_call(check, &[value], at)?;
                let mut parts = items.iter().skip(skipped).step_by(1 + skipped);
                parts.try_for_each(|part| self.unify(part, Kinds::ANY, at))
            }
            Operand::Variable(id) | Operand::Temporary(id) => {
                self.bound.insert(*id, value);
                Ok(())
            }
            Operand::Constant(_) => Ok(()),
        }
    }

    fn kinds(&self, ground: &Operand) -> Kinds {
        match ground {
            Operand::Constant(value) => Kinds::of(value),
            Operand::Variable(id) | Operand::Temporary(id) => self.bound[id],
            Operand::Collection(shape, _) => Kinds::of_shape(*shape),
        }
    }

    fn is_ground(&self, operand: &Operand) -> bool {
        operand.is_ground(&|id| self.bound.contains_key(id))
    }

    /// Whether matching it against a value would leave none of it unbound.
    fn is_pattern(&self, operand: &Operand) -> bool {
        match operand {
            Operand::Variable(_) => true,
            Operand::Collection(Shape::Array, items) => {
                items.iter().all(|item| self.is_pattern(item))
            }
            Operand::Collection(Shape::Object, items) => items
                .chunks(2)
                .all(|pair| self.is_ground(&pair[0]) && self.is_pattern(&pair[1])),
            _ => self.is_ground(operand),
        }
    }

    fn is_ready(&mut self, step: &Step, own: &BTreeSet<Variable>) -> bool {
        use Computation::{Builtin, Comprehension, Function, Hold, Index, Load};
        let mut replacements = step.overrides.iter().map(|with| &with.value);
        if !replacements.all(|value| self.is_ground(value)) {
            return false;
        }
        match &step.action {
            Action::Test(operand) | Action::Compute(_, Hold(operand)) => self.is_ground(operand),
            Action::Unify(a, b) => {
                (self.is_ground(a) && self.is_pattern(b))
                    || (self.is_ground(b) && self.is_pattern(a))
            }
            Action::Not(steps, result) => {
                // Its steps feed each other, so for this check their results count as known.
                let inner = steps.iter().filter_map(|step| match step.action {
                    Action::Compute(temporary, _) => Some(temporary),
                    _ => None,
                });
                self.bound.extend(inner.clone().map(|id| (id, Kinds::ANY)));
                let is_ready =
                    steps.iter().all(|step| self.is_ready(step, own)) && self.is_ground(result);
                inner.for_each(|id| _ = self.bound.remove(&id));
                is_ready
            }
            Action::Compute(_, Load(_)) => true,
            Action::Compute(
                _,
                Index {
                    base,
                    key,
                    may_bind,
                },
            ) => self.is_ground(base) && (self.is_ground(key) || *may_bind && self.is_pattern(key)),
            Action::Compute(_, Builtin(_, operands) | Function(_, operands)) => {
                operands.iter().all(|operand| self.is_ground(operand))
            }
            Action::Compute(_, Comprehension(_, body)) => (body.variables(true))
                .intersection(own)
                .all(|shared| self.bound.contains_key(shared)),
        }
    }

    fn unsafe_step(&self, waiting: &[Step], own: &BTreeSet<Variable>) -> Error {
        let unbound = |step: &Step| {
            let mut variables = BTreeSet::new();
            step.variables(true, &mut variables);
            variables.retain(|id| own.contains(id) && !self.bound.contains_key(id));
            variables
        };
        let step = waiting.iter().find(|step| !unbound(step).is_empty());
        let step = step.unwrap_or(&waiting[0]);
        self.unsafe_variable(&unbound(step), step.at)
    }

    fn unsafe_variable(&self, candidates: &BTreeSet<Variable>, at: Location) -> Error {
        let unbound = candidates.iter().filter(|id| !self.bound.contains_key(id));
        let mut names = unbound.map(|id| self.names[*id].as_str());
        let name = names.find(|name| !name.is_empty()).unwrap_or("_");
        let problem = format!("var {name} is unsafe: nothing gives it a value");
        Error::compile(at, problem)
    }
}

fn check_call(builtin: &Builtin, given: &[Kinds], at: Location) -> Result<()> {
    let name = builtin.name;
    let mut pairs = given.iter().zip(builtin.parameters).zip(1..);
    let problem = match pairs.find(|((given, wanted), _)| !given.overlaps(*wanted)) {
        Some(((given, wanted), position)) => {
            format!("argument {position} of {name} must be {wanted}, not {given}")
        }
        // OPA checks this for a statement (`eq`), but not for a nested `==` (`equal`).
        None if name == "eq" && !given[0].overlaps(given[1]) => {
            format!("{} and {} are never equal", given[0], given[1])
        }
        None => return Ok(()),
    };
    Err(Error::compile(at, format!("type error: {problem}")))
}
