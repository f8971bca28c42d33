//! One evaluation: its input, its limits and its results.

use std::sync::Arc;

use regorus::Value;

use crate::{
    Document, Error, ErrorKind, Inventory, Location, Topic,
    direct::Memo,
    interpreter::Interpreter,
    meter, outside,
    value::{Kinds, field, json::to_json},
    variant::Variant,
};

/// An [`Outcome`], and what it rests on besides the review.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Evaluation {
    /// The results.
    pub outcome: Outcome,
    /// What the evaluation read of the inventory, sorted.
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
    variant: Arc<Variant>,
    /// What the direct evaluator keeps between evaluations.
    memo: Memo,
    /// Loaded only for a program that regorus runs.
    interpreter: Option<Box<Interpreter>>,
}

impl Evaluator {
    pub(crate) fn new(variant: Arc<Variant>) -> Self {
        Self {
            variant,
            memo: Memo::default(),
            interpreter: None,
        }
    }

    /// Evaluates `violation` with `input.review` and `input.parameters` as given.
    pub fn evaluate(
        &mut self,
        inventory: &Inventory,
        review: &Document,
        parameters: &Document,
    ) -> Evaluation {
        let variant = &self.variant;
        let (source, weight) = match variant.code.reads_inventory {
            true => (Some(inventory.source(variant)), inventory.weight()),
            false => (None, 0),
        };
        let evaluate = || {
            let (review, parameters) = (&review.0, &parameters.0);
            let plain = &variant.code.plain;
            let results = match (variant.plan(), &mut self.interpreter) {
                (Some(plan), _) => plan.violations(review, parameters, &mut self.memo),
                (None, Some(loaded)) => loaded.violations(plain, review, parameters),
                (None, slot) => (slot.insert(Interpreter::load(plain)?.into()))
                    .violations(plain, review, parameters),
            };
            outcome(&results?, plain.at)
        };
        let (outcome, mut reached) = outside::with(source, variant.providers.clone(), || {
            meter::run(weight, variant.time_limit, evaluate)
        });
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
}

/// Reads the value of `violation`, which is defined `at` that line.
fn outcome(results: &Value, at: Location) -> Result<Outcome, Error> {
    let elements: Vec<&Value> = match results {
        Value::Set(elements) => elements.iter().collect(),
        Value::Object(fields) => fields.keys().collect(),
        _ => Vec::new(),
    };
    if elements.is_empty() {
        return Ok(Outcome::default());
    }
    meter::weigh(results).map_err(|stop| stop.at(at))?;
    // The value could be a Secret's.
    let bad = |expected: &str, found: &Value| {
        let message = format!("{expected}, not of the type {}", Kinds::of(found));
        Some(Error::new(ErrorKind::BadResult, Some(at), &message))
    };
    let no_details = Value::new_object();
    let (mut pairs, mut error) = (Vec::with_capacity(elements.len()), None);
    for element in elements {
        let Value::Object(fields) = element else {
            error = bad("a violation must be an object with a msg", element);
            continue;
        };
        match field(fields, "msg") {
            Some(Value::String(message)) => {
                pairs.push((&**message, field(fields, "details").unwrap_or(&no_details)));
            }
            Some(other) => error = bad("msg must be a string", other),
            None => {}
        }
    }
    pairs.sort();
    pairs.dedup();
    let violation = |(message, details): (&str, _)| Violation {
        message: crate::value::binary::lossy(message).into(),
        details: to_json(details),
    };
    let violations = pairs.into_iter().map(violation).collect();
    Ok(Outcome { violations, error })
}
