//! One evaluation: its input, its limits and its results.

use std::{collections::BTreeSet, fmt, sync::Arc, time::Duration};

use regorus::Value;

use crate::{
    Document, Error, ErrorKind, Inventory,
    builtins::text,
    compile::{Core, input_key},
    document::{object, to_json},
    interpreter::{Failure, Interpreter, Mode, stopped},
    meter::{self, Stop},
};

/// How long an evaluation may run unmetered. It bounds what the interpreter can allocate unseen.
const FAST_SLICE: Duration = Duration::from_millis(100);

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
    core: Arc<Core>,
    inventory: Inventory,
    time_limit: Duration,
    fast: Option<Interpreter>,
    metered: Option<Interpreter>,
    /// The last evaluation outran the fast slice, so the next would probably waste it.
    slow: bool,
    keys: [Value; 7],
}

impl fmt::Debug for Evaluator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Evaluator").finish_non_exhaustive()
    }
}

impl Evaluator {
    pub(crate) fn new(core: Arc<Core>, inventory: &Inventory, time_limit: Duration) -> Self {
        use input_key::{INPUT, INVENTORY, OBJECT, PARAMETERS};
        Self {
            inventory: if core.reads_inventory {
                inventory.clone()
            } else {
                Inventory::default()
            },
            core,
            time_limit,
            fast: None,
            metered: None,
            slow: false,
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
        let input = self.input(&review.0, &parameters.0);
        let outcome = self.run(&input).and_then(|results| self.outcome(&results));
        meter::finish();
        outcome.unwrap_or_else(|error| Outcome {
            violations: Vec::new(),
            error: Some(error),
        })
    }

    fn input(&self, review: &Value, parameters: &Value) -> Value {
        let [short @ .., parameters_key, review_key, object_key] = &self.keys;
        let whole = [(parameters_key, parameters), (review_key, review)];
        let whole = object(whole.map(|(key, value)| (key.clone(), value.clone())));
        let values = [
            &self.inventory.root,
            &whole,
            &review[object_key],
            parameters,
        ];
        object(short.iter().cloned().zip(values.map(Value::clone)))
    }

    /// Nearly every evaluation ends within the fast slice. One that does not starts again under
    /// the meter, which counts CPU time and so is not fooled by a throttled or frozen process.
    fn run(&mut self, input: &Value) -> Result<Value, Error> {
        if !self.slow {
            let fast = loaded(&mut self.fast, &self.core, Mode::Fast)?;
            meter::start(self.inventory.weight, None);
            match fast.run(input, FAST_SLICE.min(self.time_limit)) {
                Ok(value) => return Ok(value),
                Err(Failure::Error(error)) if error.location.is_some() => return Err(error),
                Err(_) => {}
            }
        }
        let metered = loaded(&mut self.metered, &self.core, Mode::Metered)?;
        // The clock only backs the meter up, for slow code without loops or calls.
        let mut wall_limit = self.time_limit.max(FAST_SLICE);
        loop {
            wall_limit = wall_limit.saturating_mul(4);
            let started = meter::cpu_time();
            meter::start(self.inventory.weight, Some(self.time_limit));
            let result = metered.run(input, wall_limit);
            let used = meter::cpu_time().saturating_sub(started);
            self.slow = used > FAST_SLICE;
            match result {
                Ok(value) => return Ok(value),
                Err(Failure::Error(error)) => return Err(error),
                Err(Failure::Interrupted) if used >= self.time_limit => {
                    return Err(stopped(Stop::Time, meter::last_tick()));
                }
                Err(Failure::Interrupted) => {}
            }
        }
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
        let at = Some(self.core.entry_at);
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

fn loaded<'a>(
    slot: &'a mut Option<Interpreter>,
    core: &Arc<Core>,
    mode: Mode,
) -> Result<&'a mut Interpreter, Error> {
    match slot {
        Some(interpreter) => Ok(interpreter),
        None => Ok(slot.insert(Interpreter::load(core, mode)?)),
    }
}
