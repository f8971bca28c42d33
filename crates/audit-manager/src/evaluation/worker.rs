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
        let Some(batch) = batch else { return tally };
        let reviews: Vec<_> = batch
            .jobs
            .iter()
            .filter_map(|job| Some((job, read(job, shared, &mut tally)?)))
            .collect();
        let prepared: Vec<_> = reviews.iter().map(|(_, review)| review.prepare()).collect();
        // One policy on many objects, then the next: a policy's code then stays in the CPU's caches.
        for constraint in 0..shared.policies.constraints.len() {
            for ((job, review), prepared) in reviews.iter().zip(&prepared) {
                if shared.abandoned.load(Relaxed) {
                    return tally;
                }
                if !job.claim.constraints.contains(&constraint) || shared.is_stopped(constraint) {
                    continue;
                }
                match catch_unwind(AssertUnwindSafe(|| reviewer.review(constraint, prepared))) {
                    Ok(None) => {}
                    Ok(Some(verdict)) => {
                        record(constraint, verdict, (job, review), shared, &mut tally)
                    }
                    Err(_) => {
                        tally.miss(
                            constraint,
                            Reason::EvaluationFailed,
                            job,
                            "the evaluator failed",
                        );
                        reviewer = new_reviewer();
                    }
                }
            }
        }
        shared.sink.finished_objects(batch.jobs.len());
    }
}

/// `None` for an object that is excluded or cannot be parsed.
fn read(job: &Job, shared: &Shared, tally: &mut Tally) -> Option<Review> {
    let Job {
        object,
        namespace,
        claim,
    } = job;
    if shared.policies.settings.excludes_from_audit(&object.name) {
        tally.excluded += u64::from(claim.first_sighting);
        return None;
    }
    let parsed = object
        .parse()
        .inspect_err(|error| tally.miss_all(Reason::ObjectUnreadable, job, &error.to_string()));
    let review = Review::of_object(parsed.ok()?);
    *tally.objects.entry(object.name.gvk.clone()).or_default() += u64::from(claim.first_sighting);
    Some(match namespace {
        Namespace::Known(known) => review.in_namespace(known.as_ref().clone()),
        _ => review,
    })
}

fn record(
    constraint: usize,
    verdict: Verdict,
    (job, review): (&Job, &Review),
    shared: &Shared,
    tally: &mut Tally,
) {
    if let Namespace::Unavailable(cause) = &job.namespace
        && shared.policies.constraints[constraint].reads_namespace()
    {
        return tally.miss(constraint, Reason::NamespaceUnavailable, job, cause);
    }
    // In files an unknown Namespace is Gatekeeper's match error, which is among the violations.
    match verdict
        .failure
        .filter(|failure| failure.kind != FailureKind::UnknownNamespace)
    {
        Some(failure) => {
            if failure.kind == FailureKind::Limit {
                shared.wasted_micros[constraint]
                    .fetch_add(verdict.elapsed.as_micros() as u64, Relaxed);
            }
            tally.miss(constraint, Reason::EvaluationFailed, job, &failure.message);
        }
        None => *tally.evaluated.entry(constraint).or_default() += 1,
    }
    for violation in verdict.violations {
        shared.sink.found(Finding {
            constraint,
            object: &job.object,
            metadata: &review.object()["metadata"],
            violation,
        });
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
