//! One evaluation: its input, its limits and its results.

use std::{collections::BTreeSet, fmt, sync::Arc};

use regorus::Value;

use crate::{
    Document, Error, ErrorKind, Inventory, Lens, Program, Topic,
    builtins::text,
    compile::{Goal, input_key},
    document::{object, to_json},
    interpreter::stopped,
    meter,
    outside::{self, Source},
    runner::Runner,
};

/// An [`Outcome`], and what it rests on besides the review.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Evaluation {
    /// The results.
    pub outcome: Outcome,
    /// What it read of the inventory, sorted.
    pub topics: Vec<Topic>,
    /// Why a provider of external data gave no answer.
    pub provider_failure: Option<String>,
    /// A line for each call of `print`, under [`Options::prints`](crate::Options::prints).
    pub prints: Vec<String>,
}

/// The result of evaluating one object against one constraint.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Outcome {
    /// Distinct pairs of message and details.
    pub violations: Vec<Violation>,
    /// With [`ErrorKind::BadResult`] the other violations are kept; otherwise there are none.
    pub error: Option<Error>,
}

/// One element of a policy's `violation` set.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Violation {
    /// Its `msg`.
    pub message: String,
    /// Its `details`, or `{}`.
    pub details: serde_json::Value,
}

/// Evaluates one policy, on one thread at a time. Reuse it: the first evaluation loads the policy.
pub struct Evaluator {
    program: Program,
    inventory: Inventory,
    runner: Runner,
    /// For the same policy without its indexes, once that was needed.
    plain: Option<Box<Evaluator>>,
    keys: [Value; 7],
}

impl fmt::Debug for Evaluator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Evaluator").finish_non_exhaustive()
    }
}

impl Evaluator {
    pub(crate) fn new(program: &Program, inventory: &Inventory) -> Self {
        use input_key::{INPUT, INVENTORY, OBJECT, PARAMETERS};
        Self {
            inventory: if program.reads_inventory() {
                inventory.clone()
            } else {
                Inventory::default()
            },
            runner: Runner::new(&program.lens),
            plain: None,
            program: program.clone(),
            keys: [
                INVENTORY,
                INPUT,
                OBJECT,
                PARAMETERS,
                "parameters",
                "review",
                "object",
            ]
            .map(Value::from),
        }
    }

    /// Evaluates `violation` with `input.review` and `input.parameters` as given.
    pub fn evaluate(&mut self, review: &Document, parameters: &Document) -> Outcome {
        let inventory = self.inventory.clone();
        self.evaluate_in(&inventory, review, parameters).outcome
    }

    /// The same with another inventory than the one that it was made with.
    pub fn evaluate_in(
        &mut self,
        inventory: &Inventory,
        review: &Document,
        parameters: &Document,
    ) -> Evaluation {
        let lens = self.program.lens.clone();
        let evaluation = self.attempt(&lens, inventory, review, parameters);
        let error = evaluation.outcome.error.as_ref().map(|error| error.kind);
        if error != Some(ErrorKind::Conflict) || lens.core.joins.is_empty() {
            return evaluation;
        }
        // A join computes its keys early, and so may meet a conflict that the policy never would.
        let load = || Box::new(Self::new(&self.program.plain(), &Inventory::default()));
        let plain = self.plain.get_or_insert_with(load);
        plain.evaluate_in(inventory, review, parameters)
    }

    fn attempt(
        &mut self,
        lens: &Arc<Lens>,
        inventory: &Inventory,
        review: &Document,
        parameters: &Document,
    ) -> Evaluation {
        let (source, weight) = match lens.core.reads_inventory {
            true => (
                Source::Viewed(inventory.clone(), inventory.view(lens)),
                inventory.weight(),
            ),
            false => (Source::Nothing, 0),
        };
        let (outcome, mut reached) = outside::with(source, lens.providers.clone(), || {
            let input = self.input(&review.0, &parameters.0);
            let results = self.runner.run(Goal::Violations, &input, weight)?;
            self.outcome(&results)
        });
        meter::finish();
        reached.topics.sort_unstable();
        reached.topics.dedup();
        Evaluation {
            outcome: outcome.unwrap_or_else(|error| Outcome {
                violations: Vec::new(),
                error: Some(error),
            }),
            topics: reached.topics,
            provider_failure: reached.provider_failure,
            prints: reached.prints,
        }
    }

    fn input(&self, review: &Value, parameters: &Value) -> Value {
        let [short @ .., parameters_key, review_key, object_key] = &self.keys;
        let whole = [(parameters_key, parameters), (review_key, review)];
        let whole = object(whole.map(|(key, value)| (key.clone(), value.clone())));
        // `with` can only replace what is in the input. Other policies ask for what they need.
        let inventory = self
            .program
            .lens
            .core
            .overrides
            .then(|| outside::inventory(&[]).ok());
        let values = [
            inventory.flatten().unwrap_or(Value::Null),
            whole,
            review[object_key].clone(),
            parameters.clone(),
        ];
        object(short.iter().cloned().zip(values))
    }

    fn outcome(&self, results: &Value) -> Result<Outcome, Error> {
        let mut outcome = Outcome::default();
        let elements: Vec<&Value> = match results {
            Value::Set(elements) => elements.iter().collect(),
            Value::Object(fields) => fields.keys().collect(),
            _ => Vec::new(),
        };
        if elements.is_empty() {
            return Ok(outcome);
        }
        let at = Some(self.program.lens.core.entry_at);
        meter::weigh(results).map_err(|stop| stopped(stop, at))?;
        let [message_key, details_key] = ["msg", "details"].map(Value::from);
        let no_details = Value::new_object();
        let mut pairs = BTreeSet::new();
        for element in elements {
            let Value::Object(fields) = element else {
                let message = format!(
                    "a violation must be an object with a msg, not {:.100}",
                    text::display(element)
                );
                outcome.error = Some(Error::new(ErrorKind::BadResult, at, &message));
                continue;
            };
            match fields.get(&message_key) {
                Some(Value::String(message)) => {
                    pairs.insert((message, fields.get(&details_key).unwrap_or(&no_details)));
                }
                Some(other) => {
                    let message =
                        format!("msg must be a string, not {:.100}", text::display(other));
                    outcome.error = Some(Error::new(ErrorKind::BadResult, at, &message));
                }
                None => {}
            }
        }
        outcome
            .violations
            .extend(pairs.into_iter().map(|(message, details)| Violation {
                message: message.to_string(),
                details: to_json(details),
            }));
        Ok(outcome)
    }
}
