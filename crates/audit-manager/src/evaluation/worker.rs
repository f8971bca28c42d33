//! One evaluating thread, and its account of what it did.

use std::{
    collections::{BTreeMap, HashMap},
    panic::{AssertUnwindSafe, catch_unwind},
    sync::atomic::Ordering::Relaxed,
};

use policy_engine::{FailureKind, Gvk, Review, Reviewer, Verdict};

use super::{Finding, Job, Namespace, Shared};
use crate::coverage::{Coverage, Gap, Reason};

#[derive(Default)]
pub struct Tally {
    objects: BTreeMap<Gvk, u64>,
    excluded: u64,
    evaluated: HashMap<usize, u64>,
    /// By constraint and reason.
    misses: BTreeMap<(usize, Reason), Misses>,
}

/// One example stands for all, as a broken policy fails alike on thousands of objects.
struct Misses {
    count: u64,
    example: String,
}

pub fn run(shared: &Shared) -> Tally {
    let new_reviewer = || Reviewer::new(&shared.policies.constraints, &shared.inventory);
    let (mut reviewer, mut tally) = (new_reviewer(), Tally::default());
    loop {
        let batch = shared.queue.lock().blocking_recv();
        let Some(batch) = batch.filter(|_| !shared.abandoned.load(Relaxed)) else {
            return tally;
        };
        for job in &batch.jobs {
            if catch_unwind(AssertUnwindSafe(|| {
                evaluate(job, &mut reviewer, shared, &mut tally)
            }))
            .is_err()
            {
                tally.miss_all(Reason::EvaluationFailed, job, "the evaluator failed");
                reviewer = new_reviewer();
            }
        }
        shared.sink.finished_objects(batch.jobs.len());
    }
}

fn evaluate(job: &Job, reviewer: &mut Reviewer, shared: &Shared, tally: &mut Tally) {
    let Job {
        object,
        namespace,
        claim,
    } = job;
    if shared.policies.settings.excludes_from_audit(&object.name) {
        tally.excluded += u64::from(claim.first_sighting);
        return;
    }
    let mut review = match object.parse() {
        Ok(value) => Review::of_object(value),
        Err(error) => return tally.miss_all(Reason::ObjectUnreadable, job, &error.to_string()),
    };
    if let Namespace::Known(known) = namespace {
        review = review.in_namespace(known.as_ref().clone());
    }
    *tally.objects.entry(object.name.gvk.clone()).or_default() += u64::from(claim.first_sighting);

    let running = claim
        .constraints
        .iter()
        .copied()
        .filter(|index| !shared.is_stopped(*index));
    for Verdict {
        constraint,
        violations,
        failure,
        elapsed,
        ..
    } in reviewer.review(&review, running)
    {
        if let Namespace::Unavailable(cause) = namespace
            && shared.policies.constraints[constraint].reads_namespace()
        {
            tally.miss(constraint, Reason::NamespaceUnavailable, job, cause);
            continue;
        }
        // In files an unknown Namespace is Gatekeeper's match error, which is among the violations.
        match failure.filter(|failure| failure.kind != FailureKind::UnknownNamespace) {
            Some(failure) => {
                if failure.kind == FailureKind::Limit {
                    shared.wasted_micros[constraint].fetch_add(elapsed.as_micros() as u64, Relaxed);
                }
                tally.miss(constraint, Reason::EvaluationFailed, job, &failure.message);
            }
            None => *tally.evaluated.entry(constraint).or_default() += 1,
        }
        for violation in violations {
            shared.sink.found(Finding {
                constraint,
                object,
                metadata: &review.object()["metadata"],
                violation,
            });
        }
    }
}

impl Tally {
    fn miss(&mut self, constraint: usize, reason: Reason, job: &Job, cause: &str) {
        self.add_misses(
            (constraint, reason),
            Misses {
                count: 1,
                example: format!("{}: {cause}", job.object.name),
            },
        );
    }

    fn miss_all(&mut self, reason: Reason, job: &Job, cause: &str) {
        job.claim
            .constraints
            .iter()
            .for_each(|constraint| self.miss(*constraint, reason, job, cause));
    }

    fn add_misses(&mut self, key: (usize, Reason), mut misses: Misses) {
        if let Some(Misses { count, example }) = self.misses.remove(&key) {
            // The smallest, so that the report does not depend on which thread came first.
            misses = Misses {
                count: count + misses.count,
                example: example.min(misses.example),
            };
        }
        self.misses.insert(key, misses);
    }

    pub fn add(&mut self, other: Self) {
        self.excluded += other.excluded;
        other
            .objects
            .into_iter()
            .for_each(|(gvk, count)| *self.objects.entry(gvk).or_default() += count);
        other
            .evaluated
            .into_iter()
            .for_each(|(index, count)| *self.evaluated.entry(index).or_default() += count);
        other
            .misses
            .into_iter()
            .for_each(|(key, misses)| self.add_misses(key, misses));
    }

    pub fn write_into(self, coverage: &mut Coverage, shared: &Shared) {
        let ids = &shared.policies.ids;
        coverage.objects = self.objects;
        coverage.excluded = self.excluded;
        coverage.evaluated = (ids.iter().enumerate())
            .map(|(index, id)| (id.clone(), self.evaluated.get(&index).copied().unwrap_or(0)))
            .collect();
        for ((index, reason), Misses { count, example }) in self.misses {
            let stopped = reason == Reason::EvaluationFailed && shared.is_stopped(index);
            let (reason, message) = match count {
                _ if stopped => (
                    Reason::PolicyStopped,
                    format!("stopped, as it keeps hitting limits, such as on {example}"),
                ),
                1 => (reason, format!("not evaluated on {example}")),
                _ => (
                    reason,
                    format!("not evaluated on {count} objects, such as {example}"),
                ),
            };
            coverage
                .gaps
                .push(Gap::new(reason, &ids[index], message).affecting([&ids[index]]));
        }
    }
}
