//! How Kyverno turns the results of a policy's expressions into one result.

use serde_json::Value as Json;

use super::{Exception, Outcome, Program, Stop, Validation, cancelled, run, run_predicate};
use crate::eval::Machine;
use crate::fault::Limit;
use crate::lookup::{Objects, Resource};
use crate::value::Value;

impl Program {
    /// Kyverno stops at the first validation that does not hold.
    pub(super) fn first_violation<'a>(
        &'a self,
        machine: &mut Machine<'a>,
        objects: Option<&dyn Objects>,
    ) -> Result<Outcome, Stop> {
        let is_refused = |resource| objects.is_some_and(|it| it.refusal(resource).is_some());
        let mut partial = Vec::new();
        for exception in &self.exceptions {
            if exception.resources().any(is_refused) {
                continue;
            }
            match self.unless_met(&exception.conditions, machine)? {
                None if exception.images.is_empty() && exception.values.is_empty() => {
                    return Ok(Outcome::skipped());
                }
                None => partial.push(exception),
                Some(outcome) if !outcome.messages.is_empty() => return Ok(outcome),
                Some(_) => {}
            }
        }
        let list = |part: fn(&Exception) -> &Vec<Json>| {
            let items = Vec::from_iter(partial.iter().flat_map(|it| part(it)).map(Value::from));
            Value::List(machine.budget.arena.alloc_slice_copy(&items))
        };
        let allowed = [
            ("allowedImages".into(), list(|it| &it.images)),
            ("allowedValues".into(), list(|it| &it.values)),
        ];
        machine.exceptions = Value::Map(machine.budget.arena.alloc_slice_copy(&allowed));
        if let Some(outcome) = self.unless_met(&self.conditions, machine)? {
            return Ok(outcome);
        }

        let mut outcome = Outcome::default();
        for validation in &self.validations {
            let stop = |limit| cancelled(&validation.predicate, limit);
            machine.budget.reset_cost();
            match run_predicate(machine, &validation.predicate).map_err(stop)? {
                Ok(true) => continue,
                Ok(false) => {
                    outcome.messages = vec![validation.whole_message(machine).map_err(stop)?]
                }
                Err(error) => return Ok(self.failed(vec![error], None)),
            }
            break;
        }
        Ok(match self.annotation_errors(machine)? {
            errors if errors.is_empty() => outcome,
            errors => self.failed(errors, None),
        })
    }
}

impl Exception {
    pub(super) fn resources(&self) -> impl Iterator<Item = &Resource> {
        self.conditions.iter().flat_map(|it| &it.uses.resources)
    }
}

impl Validation {
    /// Unlike the API server, Kyverno takes any text, and reports a `messageExpression` that fails.
    fn whole_message<'a>(&'a self, machine: &mut Machine<'a>) -> Result<String, Limit> {
        let Some(expression) = &self.message_expression else {
            return Ok(self.fallback_message.clone());
        };
        Ok(match run(machine, expression)? {
            Ok(Value::Str("")) => self.fallback_message.clone(),
            Ok(Value::Str(text)) => text.to_owned(),
            Ok(other) => format!(
                "failed to convert message expression to string: it is {}",
                other.kind()
            ),
            Err(cause) => format!("failed to evaluate message expression: {cause}"),
        })
    }
}
