//! Evaluates constraints on reviews.

use std::{
    cell::OnceCell,
    collections::HashMap,
    time::{Duration, Instant},
};

use policy_rego::ErrorKind;
use serde_json::Value;

use crate::{Constraint, Inventory, Review, constraint::Binding, identity::text};

/// One thread's evaluator for a fixed list of constraints. The thread needs a
/// [`STACK_SIZE`](crate::STACK_SIZE) stack for policies that it does not trust.
pub struct Reviewer<'a> {
    constraints: &'a [Constraint],
    inventory: &'a Inventory,
    /// Made on first use, by the index of the constraint.
    rego_evaluators: HashMap<usize, policy_rego::Evaluator>,
}

/// What one constraint made of one review that it matched.
#[derive(Debug)]
#[non_exhaustive]
pub struct Verdict {
    /// The results, as Gatekeeper would report them.
    pub violations: Vec<Violation>,
    /// Why there may be more violations than these.
    pub failure: Option<Failure>,
    /// The wall time that matching and evaluating took.
    pub elapsed: Duration,
}

/// One result of a policy.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Violation {
    /// The whole message.
    pub message: String,
    /// Rego's `details`, or null.
    pub details: Value,
}

/// An evaluation that did not reach its answer.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Failure {
    /// What went wrong.
    pub kind: FailureKind,
    /// One line, with the place in the policy where there is one.
    pub message: String,
}

/// The ways in which an evaluation fails.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum FailureKind {
    /// The policy ran out of time or memory.
    Limit,
    /// The policy raised an error, or gave a result that is not a violation.
    Error,
    /// The match needs a Namespace that the review lacks. The verdict holds Gatekeeper's match error.
    UnknownNamespace,
    /// A provider of external data gave no answer. The verdict holds what the policy made of that.
    Provider,
}

impl<'a> Reviewer<'a> {
    /// Prepares nothing until a constraint first matches, so it is cheap.
    pub fn new(constraints: &'a [Constraint], inventory: &'a Inventory) -> Self {
        Self {
            constraints,
            inventory,
            rego_evaluators: HashMap::new(),
        }
    }

    /// What the constraint of this index makes of a review. `None` if it does not match.
    ///
    /// It is fastest to take one constraint through several reviews before the next constraint.
    pub fn review(&mut self, index: usize, prepared: &Prepared<'_>) -> Option<Verdict> {
        let constraint = self
            .constraints
            .get(index)
            .filter(|constraint| constraint.enforcement().applies())?;
        let (review, started) = (prepared.review, Instant::now());
        let (violations, failure) = match (constraint.criteria.matches(review), &constraint.binding)
        {
            (Ok(false), _) => return None,
            (Err(_), _) => unknown_namespace(review.object()),
            (_, Binding::Rego(program, parameters)) => {
                let evaluator = (self.rego_evaluators.entry(index))
                    .or_insert_with(|| program.evaluator(&Default::default()));
                let review = (prepared.rego)
                    .get_or_init(|| policy_rego::Document::from_json(review.as_json()));
                from_rego(evaluator.evaluate_in(&self.inventory.0, review, parameters))
            }
            (_, Binding::Cel(program, parameters)) => {
                let review = prepared
                    .cel
                    .get_or_init(|| policy_cel::Review::new(review.as_json()));
                from_cel(program.evaluate(review, parameters))
            }
        };
        Some(Verdict {
            violations,
            failure,
            elapsed: started.elapsed(),
        })
    }
}

/// A review in the forms that the languages read, each made when a constraint first needs it.
pub struct Prepared<'a> {
    review: &'a Review,
    rego: OnceCell<policy_rego::Document>,
    cel: OnceCell<policy_cel::Review<'a>>,
}

impl Review {
    /// Readies it for a [`Reviewer`]. Keep the result for all constraints.
    pub fn prepare(&self) -> Prepared<'_> {
        Prepared {
            review: self,
            rego: OnceCell::new(),
            cel: OnceCell::new(),
        }
    }
}

type Results = (Vec<Violation>, Option<Failure>);

fn without_details(message: String) -> Violation {
    Violation {
        message,
        details: Value::Null,
    }
}

pub(crate) fn unknown_namespace(object: &Value) -> Results {
    let metadata = &object["metadata"];
    let match_error = format!(
        "unable to match constraints: error matching the requested object: {} :failed to run Match criteria: \
         namespace selector for namespace-scoped object but missing Namespace",
        text(&metadata["name"])
    );
    let message = format!(
        "namespaceSelector needs the Namespace {}, which was not found",
        text(&metadata["namespace"])
    );
    (
        vec![without_details(match_error)],
        Some(Failure {
            kind: FailureKind::UnknownNamespace,
            message,
        }),
    )
}

pub(crate) fn from_rego(evaluation: policy_rego::Evaluation) -> Results {
    let outcome = evaluation.outcome;
    let mut violations: Vec<_> = outcome
        .violations
        .into_iter()
        .map(|found| Violation {
            message: found.message,
            details: found.details,
        })
        .collect();
    let failure = outcome.error.map(|error| {
        // Gatekeeper reports an evaluation error as a violation, and its webhook denies on it.
        if matches!(error.kind, ErrorKind::Conflict | ErrorKind::Runtime) {
            violations.push(without_details(error.to_string()));
        }
        let kind = if matches!(error.kind, ErrorKind::Limit) {
            FailureKind::Limit
        } else {
            FailureKind::Error
        };
        Failure {
            kind,
            message: error.to_string(),
        }
    });
    let unanswered = evaluation.provider_failure.map(|message| Failure {
        kind: FailureKind::Provider,
        message,
    });
    (violations, unanswered.or(failure))
}

pub(crate) fn from_cel(outcome: policy_cel::Outcome) -> Results {
    let failure = outcome.error.map(|error| Failure {
        kind: FailureKind::Limit,
        message: error.to_string(),
    });
    (
        outcome.messages.into_iter().map(without_details).collect(),
        failure,
    )
}
