//! Evaluates constraints on a few objects. Every kind of audit comes through here.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use policy_engine::{
    Assessment, Assessor, FailureKind, Gvk, Inventory, Projection, Reads, Subject, Topic, Violation,
};

use super::{Namespace, needs};
use crate::{
    coverage::{Reason, Work},
    policies::Policies,
};

/// A constraint that has wasted this many time limits is stopped. One that loops on every object
/// would otherwise cost the limit for each of them.
const TIME_LIMITS_WASTED: u32 = 3;

/// The time of one constraint's evaluations that ended at a limit. Clones share it.
#[derive(Clone, Default)]
pub struct Waste(Arc<AtomicU64>);

impl Waste {
    pub fn time(&self) -> Duration {
        Duration::from_micros(self.0.load(Relaxed))
    }

    pub fn is_too_much(&self, policies: &Policies) -> bool {
        self.time() > policies.time_limit.saturating_mul(TIME_LIMITS_WASTED)
    }
}

/// What the evaluating threads share.
pub struct Court<'a> {
    pub policies: &'a Policies,
    pub inventory: &'a Inventory,
    /// By constraint.
    pub waste: &'a [Waste],
}

pub struct Case<'a> {
    pub gvk: &'a Gvk,
    pub projection: &'a Projection,
    pub namespace: &'a Namespace,
    pub constraints: &'a [usize],
}

/// What one constraint made of one object that it matched, and of the objects that this generates.
#[derive(Default)]
pub struct Ruling {
    pub constraint: usize,
    own: Option<Arc<[Violation]>>,
    implied: Vec<(Violation, Option<Arc<str>>)>,
    /// Why there may be more violations than these.
    pub miss: Option<(Reason, String)>,
    pub work: Work,
    /// The parts of the inventory that it rests on.
    pub topics: Vec<Topic>,
}

impl Ruling {
    /// Each with the enforcement action that an ExpansionTemplate sets for it.
    pub fn violations(&self) -> impl Iterator<Item = (&Violation, Option<&Arc<str>>)> {
        let implied = self
            .implied
            .iter()
            .map(|(violation, action)| (violation, action.as_ref()));
        self.own
            .iter()
            .flat_map(|own| own.iter())
            .map(|violation| (violation, None))
            .chain(implied)
    }

    fn missed(constraint: usize, reason: Reason, cause: &str) -> Self {
        Self {
            constraint,
            miss: Some((reason, cause.to_owned())),
            ..Self::default()
        }
    }

    /// Takes in all but the violations, and gives those.
    fn absorb(&mut self, assessment: Assessment, waste: &Waste) -> Arc<[Violation]> {
        self.work += Work {
            time: assessment.elapsed,
            evaluations: (!assessment.remembered).into(),
        };
        self.topics.extend(assessment.topics);
        if let Some(failure) = assessment.failure {
            let reason = match failure.kind {
                // In files this is Gatekeeper's match error, which is among the violations.
                FailureKind::UnknownNamespace => return assessment.violations,
                FailureKind::Provider => Reason::ProviderUnavailable,
                FailureKind::Limit => {
                    waste
                        .0
                        .fetch_add(assessment.elapsed.as_micros() as u64, Relaxed);
                    Reason::EvaluationFailed
                }
                _ => Reason::EvaluationFailed,
            };
            self.miss.get_or_insert((reason, failure.message));
        }
        assessment.violations
    }
}

/// One thread's evaluator. The thread needs a stack of [`policy_engine::STACK_SIZE`].
pub struct Judge(Assessor);

impl Default for Judge {
    fn default() -> Self {
        Self(if needs::is_plain() {
            Assessor::plain()
        } else {
            Assessor::default()
        })
    }
}

impl Judge {
    /// The rulings on each case, by constraint.
    pub fn judge(&mut self, court: &Court, cases: &[Case]) -> Vec<Vec<Ruling>> {
        let subjects: Vec<_> = cases
            .iter()
            .map(|case| Subject::new(case.projection, case.namespace.known()))
            .collect();
        let mut rulings: Vec<Vec<Ruling>> = cases
            .iter()
            .map(|case| Vec::with_capacity(case.constraints.len()))
            .collect();
        let mut constraints: Vec<usize> = Vec::new();
        for alike in cases.chunk_by(|a, b| std::ptr::eq(a.constraints, b.constraints)) {
            constraints.extend(alike[0].constraints);
        }
        constraints.sort_unstable();
        constraints.dedup();
        // One policy on many objects, then the next: a policy's code then stays in the CPU's caches.
        for constraint in constraints {
            for ((case, subject), rulings) in cases.iter().zip(&subjects).zip(&mut rulings) {
                if case.constraints.contains(&constraint) {
                    let mut ruling = Ruling {
                        constraint,
                        ..Ruling::default()
                    };
                    if let Some(violations) = self.assess(court, case, subject, &mut ruling) {
                        ruling.own = Some(violations);
                        rulings.push(ruling);
                    }
                }
            }
        }
        for (case, rulings) in cases.iter().zip(&mut rulings) {
            self.judge_children(court, case, rulings);
        }
        rulings
    }

    /// `None` if the constraint does not match.
    fn assess(
        &mut self,
        court: &Court,
        case: &Case,
        subject: &Subject,
        ruling: &mut Ruling,
    ) -> Option<Arc<[Violation]>> {
        let constraint = &court.policies.constraints[ruling.constraint];
        let waste = &court.waste[ruling.constraint];
        let assess = AssertUnwindSafe(|| self.0.assess(constraint, subject, court.inventory));
        let (reason, cause) = if waste.is_too_much(court.policies) {
            (Reason::PolicyStopped, "it keeps hitting limits")
        } else {
            match (catch_unwind(assess), case.namespace) {
                (Ok(None), _) => return None,
                (Ok(Some(_)), Namespace::Unavailable(cause)) if constraint.reads_namespace() => {
                    (Reason::NamespaceUnavailable, &**cause)
                }
                (Ok(Some(assessment)), _) => return Some(ruling.absorb(assessment, waste)),
                (Err(_), _) => {
                    *self = Self::default();
                    (Reason::EvaluationFailed, "the evaluator failed")
                }
            }
        };
        ruling
            .miss
            .get_or_insert_with(|| (reason, cause.to_owned()));
        Some(Arc::default())
    }

    /// Adds what the constraints make of the objects that ExpansionTemplates generate from this one.
    fn judge_children(&mut self, court: &Court, case: &Case, rulings: &mut Vec<Ruling>) {
        let Some(implied) = court.policies.implied(case.gvk) else {
            return;
        };
        let mut constraints = case.constraints.to_vec();
        constraints.retain(|constraint| implied.constraints.contains(constraint));
        if constraints.is_empty() {
            return;
        }
        let namespace = case.namespace.known();
        let (children, miss) = match case.namespace {
            Namespace::Unavailable(cause) if implied.reads_namespace => (
                Vec::new(),
                Some((Reason::NamespaceUnavailable, cause.to_string())),
            ),
            _ => {
                let expansion = court
                    .policies
                    .expand(&case.projection.to_json(), namespace.as_deref());
                let failure = expansion
                    .failures
                    .into_iter()
                    .max_by_key(|failure| failure.is_provider);
                let miss = failure.map(|failure| match failure.is_provider {
                    true => (Reason::ProviderUnavailable, failure.message),
                    false => (Reason::ExpansionFailed, failure.message),
                });
                (expansion.children, miss)
            }
        };
        let whole = Reads::whole();
        let projections: Vec<_> = children
            .iter()
            .map(|child| Projection::of(&child.object, &whole))
            .collect();
        let subjects: Vec<_> = projections
            .iter()
            .map(|child| Subject::new(child, namespace.clone()).generated())
            .collect();
        for constraint in constraints {
            let own = rulings
                .extract_if(.., |ruling| ruling.constraint == constraint)
                .next();
            let mut matched = own.is_some();
            let mut ruling = own.unwrap_or(Ruling {
                constraint,
                ..Ruling::default()
            });
            ruling.miss = ruling.miss.or(miss.clone());
            for (child, subject) in children.iter().zip(&subjects) {
                let Some(violations) = self.assess(court, case, subject, &mut ruling) else {
                    continue;
                };
                matched = true;
                for mut violation in violations.iter().cloned() {
                    violation.message = child.message(&violation.message);
                    ruling.implied.push((violation, child.action.clone()));
                }
            }
            if matched || ruling.miss.is_some() {
                rulings.push(ruling);
            }
        }
    }
}

/// The rulings on an object that could not be parsed.
pub fn unreadable(constraints: &[usize], cause: &str) -> Vec<Ruling> {
    let missed = |constraint: &usize| Ruling::missed(*constraint, Reason::ObjectUnreadable, cause);
    constraints.iter().map(missed).collect()
}
