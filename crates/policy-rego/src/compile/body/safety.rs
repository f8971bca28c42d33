//! Which steps can run, given the variables bound so far.

use std::collections::BTreeSet;

use regorus::Value;

use super::BodyWriter;
use crate::{
    Error, Location,
    compile::expression::Expression,
    steps::{Action, Computation, Operand, Step, Variable},
    value::Shape,
};

impl BodyWriter<'_, '_> {
    pub(super) fn unsafe_step(&self, waiting: &[Step], own: &BTreeSet<Variable>) -> Error {
        let unbound = |step: &Step| {
            let mut variables = BTreeSet::new();
            step.variables(true, &mut variables);
            variables
                .retain(|variable| own.contains(variable) && !self.bound.contains_key(variable));
            variables
        };
        let step = waiting
            .iter()
            .find(|step| !unbound(step).is_empty())
            .unwrap_or(&waiting[0]);
        self.unsafe_variable(unbound(step), step.at)
    }

    pub(super) fn unsafe_variable(&self, candidates: BTreeSet<Variable>, at: Location) -> Error {
        let unbound = candidates
            .into_iter()
            .filter(|variable| !self.bound.contains_key(variable));
        let name = unbound
            .map(|variable| self.names[variable].as_str())
            .find(|name| !name.is_empty());
        Error::compile(
            at,
            format!(
                "var {} is unsafe: nothing gives it a value",
                name.unwrap_or("_")
            ),
        )
    }

    pub(super) fn is_ground(&self, operand: &Operand) -> bool {
        operand.is_ground(&|id| self.bound.contains_key(id) || self.pending.contains_key(id))
    }

    /// Whether matching it against a value would leave none of it unbound.
    pub(super) fn is_pattern(&self, operand: &Operand) -> bool {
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

    pub(super) fn is_ready(&mut self, step: &Step, own: &BTreeSet<Variable>) -> bool {
        if !step
            .overrides
            .iter()
            .all(|with| self.is_ground(&with.value))
        {
            return false;
        }
        match &step.action {
            Action::Test(operand) => self.is_ground(operand),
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
                self.bound.extend(
                    inner
                        .clone()
                        .map(|t| (t, Expression::constant(Value::Null))),
                );
                let ready =
                    steps.iter().all(|step| self.is_ready(step, own)) && self.is_ground(result);
                for temporary in inner {
                    self.bound.remove(&temporary);
                }
                ready
            }
            Action::Compute(_, computation) => match computation {
                Computation::Load(_) => true,
                Computation::Hold(operand) => self.is_ground(operand),
                Computation::Index {
                    base,
                    key,
                    may_bind,
                } => {
                    self.is_ground(base)
                        && if *may_bind {
                            self.is_pattern(key)
                        } else {
                            self.is_ground(key)
                        }
                }
                Computation::Builtin(_, operands) | Computation::Function(_, operands) => {
                    operands.iter().all(|operand| self.is_ground(operand))
                }
                Computation::Comprehension(_, body) => body
                    .variables(true)
                    .intersection(own)
                    .all(|shared| self.bound.contains_key(shared)),
            },
        }
    }
}
