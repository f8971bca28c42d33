//! Evaluates constraints on projections, and not again on what they cannot tell apart.

mod memo;
mod subject;

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
    time::{Duration, Instant},
};

pub(crate) use memo::Memo;
use policy_reads::Selection;
use policy_rego::Evaluator;
use subject::Form;
pub use subject::Subject;

use crate::{
    Constraint, Failure, FailureKind, Inventory, Reads, Topic, Violation,
    constraint::Binding,
    reads::NameUse,
    reviewer::{from_cel, from_rego, unknown_namespace},
};

/// One thread's evaluator for any constraints. Keep it: it holds their interpreters for as long as
/// they live. The thread needs a [`STACK_SIZE`](crate::STACK_SIZE) stack.
#[derive(Default)]
pub struct Assessor {
    is_plain: bool,
    /// By the address of the constraint's memo, which the `Weak` keeps from being used again.
    evaluators: HashMap<usize, (Weak<Memo>, Evaluator), foldhash::fast::RandomState>,
    fingerprint: Vec<u8>,
}

/// What one constraint made of one object that it matched.
#[derive(Debug)]
#[non_exhaustive]
pub struct Assessment {
    /// The results, as Gatekeeper would report them.
    pub violations: Arc<[Violation]>,
    /// Why there may be more violations than these.
    pub failure: Option<Failure>,
    /// The wall time that it took, matching aside.
    pub elapsed: Duration,
    /// Whether it came from the memo.
    pub remembered: bool,
    /// It is out of date once [`Inventory::put`] returns one of these.
    pub topics: Vec<Topic>,
}

impl Assessor {
    /// One that uses no memo and no index: slower, and a check on them.
    pub fn plain() -> Self {
        Self {
            is_plain: true,
            ..Self::default()
        }
    }

    /// What a constraint makes of an object. `None` if it does not match.
    ///
    /// The subject and the inventory's objects must cover the constraint's reads. It is fastest to
    /// take one constraint through several subjects before the next constraint.
    pub fn assess(
        &mut self,
        constraint: &Constraint,
        subject: &Subject,
        inventory: &Inventory,
    ) -> Option<Assessment> {
        let namespace = subject.namespace.as_deref();
        let mismatch =
            (constraint.criteria).mismatch(&subject.identity, namespace, subject.is_generated);
        if !constraint.enforcement().applies() || matches!(mismatch, Ok(Some(_))) {
            return None;
        }
        let started = Instant::now();
        let mut assessment = match mismatch {
            Err(_) => Assessment::of(unknown_namespace(&subject.identity)),
            _ if self.is_plain || !constraint.is_memoised() => {
                self.evaluate(constraint, subject, inventory, false)
            }
            _ => self.recall_or_evaluate(constraint, subject, inventory),
        };
        assessment.elapsed = started.elapsed();
        Some(assessment)
    }

    fn recall_or_evaluate(
        &mut self,
        constraint: &Constraint,
        subject: &Subject,
        inventory: &Inventory,
    ) -> Assessment {
        let sight = &constraint.sight;
        self.fingerprint.clear();
        subject.fingerprint(sight, &mut self.fingerprint);
        let masked = sight.name != NameUse::Decides;
        let mut assessment = match constraint.memo.recall(&self.fingerprint) {
            Some(violations) => Assessment {
                violations,
                remembered: true,
                ..Assessment::of(Default::default())
            },
            None => self.evaluate(constraint, subject, inventory, masked),
        };
        match &assessment.failure {
            None if assessment.remembered => {}
            None => constraint
                .memo
                .remember(&self.fingerprint, &assessment.violations),
            Some(failure) if failure.kind != FailureKind::Limit && masked => {
                return self.evaluate(constraint, subject, inventory, false);
            }
            Some(_) => {}
        }
        if sight.name == NameUse::Printed {
            let is_set = matches!(constraint.binding, Binding::Rego(..));
            assessment.violations = subject.unmask(assessment.violations, is_set);
        }
        assessment
    }

    fn evaluate(
        &mut self,
        constraint: &Constraint,
        subject: &Subject,
        inventory: &Inventory,
        masked: bool,
    ) -> Assessment {
        static WHOLE: Reads = Reads(Selection::whole());
        let sight = &constraint.sight;
        let (reads, with_namespace) = match self.is_plain {
            true => (&WHOLE, true),
            false => (&sight.reads, sight.namespace.is_some()),
        };
        subject.with_form(reads, masked, with_namespace, |form| {
            self.run(constraint, form, inventory)
        })
    }

    fn run(&mut self, constraint: &Constraint, form: &Form, inventory: &Inventory) -> Assessment {
        let review = form.review.as_json();
        let (program, parameters) = match &constraint.binding {
            Binding::Rego(program, parameters) => (program, parameters),
            Binding::Cel(program, parameters) => {
                let outcome = program.evaluate(&policy_cel::Review::new(review), parameters);
                return Assessment::of(from_cel(outcome));
            }
        };
        let address = Arc::as_ptr(&constraint.memo).addr();
        if !self.evaluators.contains_key(&address) {
            self.evaluators
                .retain(|_, (memo, _)| memo.strong_count() > 0);
        }
        let (_, evaluator) = self.evaluators.entry(address).or_insert_with(|| {
            let program = if self.is_plain {
                &program.plain()
            } else {
                program
            };
            let evaluator = program.evaluator(&Default::default());
            (Arc::downgrade(&constraint.memo), evaluator)
        });
        let review = form
            .rego
            .get_or_init(|| policy_rego::Document::from_json(review));
        let mut evaluation = evaluator.evaluate_in(&inventory.0, review, parameters);
        Assessment {
            topics: std::mem::take(&mut evaluation.topics),
            ..Assessment::of(from_rego(evaluation))
        }
    }
}

impl Assessment {
    fn of((violations, failure): (Vec<Violation>, Option<Failure>)) -> Self {
        Self {
            // An empty one is shared.
            violations: match violations.is_empty() {
                true => Arc::default(),
                false => violations.into(),
            },
            failure,
            elapsed: Duration::ZERO,
            remembered: false,
            topics: Vec::new(),
        }
    }
}
