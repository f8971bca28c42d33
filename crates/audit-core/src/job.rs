//! Evaluates some policies on some objects of one kind.

use std::{
    ops::Bound,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{
        Arc,
        atomic::{AtomicU32, AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use flotilla_policy::{
    FailureKind, Gvk, Inventory, Namespace, Note, Policy, Projection, Subject, Topic, Verdict, Work,
};

use crate::{
    coverage::Reason,
    message::{Attribution, Slot, StoredMessage},
    object::Object,
    pace,
    policy::PolicyState,
    pool,
    totals::Miss,
};

/// Evaluations that need nothing more from the audit, and so can run on any thread.
pub struct Job {
    pub(crate) gvk: Arc<Gvk>,
    pub(crate) policies: Vec<JobPolicy>,
    pub(crate) items: Vec<Item>,
    /// `None` if no policy reads it.
    pub(crate) inventory: Option<Inventory>,
    /// Whether a policy that turns out to be slow leaves its other objects for later.
    pub(crate) may_defer: bool,
    /// Whether it keeps to the calling thread, so that a slow policy occupies no other.
    pub(crate) is_serial: bool,
    /// For a step of a sweep, where the next step starts. Unbounded for the last.
    pub(crate) sweep: Option<Bound<Arc<Object>>>,
}

pub(crate) struct JobPolicy {
    pub slot: Slot,
    pub epoch: u32,
    policy: Arc<dyn Policy>,
    attribution: Arc<Attribution>,
    /// See [`PolicyState::allowance`].
    allowance: Option<Duration>,
    nanoseconds: AtomicU64,
    wasted_nanoseconds: AtomicU64,
    evaluations: AtomicU64,
    verdicts: AtomicU32,
}

pub(crate) struct Item {
    pub object: Arc<Object>,
    /// `None` if it is not audited. The error is why it could not be parsed.
    pub content: Option<Result<Projection, Arc<str>>>,
    pub namespace: Namespace,
    /// The policies that see it through another API group.
    pub skipped: Vec<Slot>,
}

/// What a job's policies made of one object. A policy that is named nowhere did not match.
#[derive(Default)]
pub(crate) struct Outcome {
    pub evaluated: Vec<Slot>,
    pub messages: Vec<Arc<StoredMessage>>,
    pub misses: Vec<(Slot, Miss)>,
    pub topics: Vec<(Slot, Vec<Topic>)>,
    pub prints: Vec<(Slot, String)>,
    pub deferred: Vec<Slot>,
    pub notes: Vec<Note>,
}

/// The messages of the last verdict that had any. The next object is likely to have the same, and
/// then shares them.
#[derive(Default)]
struct LastMessages {
    messages: Vec<Arc<StoredMessage>>,
    buffer: String,
}

/// A job that has run, for [`Audit::finish`](crate::Audit::finish).
pub struct Done {
    pub(crate) job: Job,
    /// By item.
    pub(crate) outcomes: Vec<Outcome>,
}

impl Job {
    /// Evaluates. The thread needs a stack of [`flotilla_policy::STACK_SIZE`].
    pub fn run(self) -> Done {
        let none = Inventory::default();
        let inventory = self.inventory.as_ref().unwrap_or(&none);
        let run = |batch: &[Item]| self.run_batch(batch, inventory);
        let outcomes = match self.is_serial {
            true => self.items.chunks(1).flat_map(run).collect(),
            false => pool::map(&self.items, run),
        };
        Done {
            job: self,
            outcomes,
        }
    }

    fn run_batch(&self, items: &[Item], inventory: &Inventory) -> Vec<Outcome> {
        let mut subjects: Vec<Option<Result<Subject, _>>> = Vec::with_capacity(items.len());
        for item in items {
            let subject = |projection| {
                let subject = Subject::new(projection, item.namespace.clone())
                    .locating(item.object.origin().is_some());
                match subjects.last() {
                    Some(Some(Ok(previous))) => subject.after(previous),
                    _ => subject,
                }
            };
            let content = item.content.as_ref().map(Result::as_ref);
            subjects.push(content.map(|content| content.map(subject)));
        }
        let mut outcomes = Vec::from_iter(items.iter().map(|_| Outcome {
            evaluated: Vec::with_capacity(self.policies.len()),
            ..Outcome::default()
        }));
        let mut last = LastMessages::default();
        // One policy on many objects, then the next: a policy's code then stays in the CPU's caches.
        for policy in &self.policies {
            for ((item, subject), outcome) in items.iter().zip(&subjects).zip(&mut outcomes) {
                let Some(subject) = subject
                    .as_ref()
                    .filter(|_| !item.skipped.contains(&policy.slot))
                else {
                    continue;
                };
                if self.may_defer && pace::is_slow(policy.work().time, policy.verdicts()) {
                    outcome.deferred.push(policy.slot);
                    continue;
                }
                let note = subject.as_ref().ok().and_then(|it| policy.policy.note(it));
                outcome.notes.extend(note);
                match policy.evaluate(subject, inventory) {
                    Ok(Some(verdict)) => outcome.add(policy, verdict, &item.object, &mut last),
                    Ok(None) => {}
                    Err(miss) => outcome.misses.push((policy.slot, miss)),
                }
            }
        }
        outcomes
    }
}

impl JobPolicy {
    pub fn new(slot: Slot, state: &PolicyState, allowance: Option<Duration>) -> Self {
        Self {
            slot,
            epoch: state.epoch,
            policy: state.policy.clone(),
            attribution: state.attribution.clone(),
            allowance,
            nanoseconds: AtomicU64::new(0),
            wasted_nanoseconds: AtomicU64::new(0),
            evaluations: AtomicU64::new(0),
            verdicts: AtomicU32::new(0),
        }
    }

    pub fn work(&self) -> Work {
        Work {
            time: Duration::from_nanos(self.nanoseconds.load(Relaxed)),
            evaluations: self.evaluations.load(Relaxed),
        }
    }

    pub fn wasted(&self) -> Duration {
        Duration::from_nanos(self.wasted_nanoseconds.load(Relaxed))
    }

    /// How many of its verdicts cost something.
    pub fn verdicts(&self) -> u32 {
        self.verdicts.load(Relaxed)
    }

    fn evaluate(
        &self,
        subject: &Result<Subject, &Arc<str>>,
        inventory: &Inventory,
    ) -> Result<Option<Verdict>, Miss> {
        let miss = |reason, cause: &str| Miss {
            reason,
            cause: cause.into(),
        };
        let subject = subject
            .as_ref()
            .map_err(|cause| miss(Reason::ObjectUnreadable, cause))?;
        if self
            .allowance
            .is_none_or(|allowance| self.wasted() > allowance)
        {
            return Err(miss(Reason::PolicyStopped, "it keeps hitting limits"));
        }
        let verdict = catch_unwind(AssertUnwindSafe(|| {
            self.policy.evaluate(subject, inventory)
        }))
        .map_err(|_| miss(Reason::EvaluationFailed, "the evaluator failed"))?;
        if let Some(Verdict { work, failure, .. }) =
            verdict.as_ref().filter(|it| it.work != Work::default())
        {
            let nanoseconds = work.time.as_nanos() as u64;
            self.nanoseconds.fetch_add(nanoseconds, Relaxed);
            self.evaluations.fetch_add(work.evaluations, Relaxed);
            self.verdicts.fetch_add(1, Relaxed);
            if failure
                .as_ref()
                .is_some_and(|failure| failure.kind == FailureKind::Limit)
            {
                self.wasted_nanoseconds.fetch_add(nanoseconds, Relaxed);
            }
        }
        Ok(verdict)
    }
}

impl Outcome {
    #[inline]
    fn add(
        &mut self,
        policy: &JobPolicy,
        verdict: Verdict,
        object: &Object,
        last: &mut LastMessages,
    ) {
        let slot = policy.slot;
        if !verdict.messages.is_empty() {
            let start = self.messages.len();
            self.messages.extend(last.store(policy, &verdict, object));
            self.messages[start..].clone_into(&mut last.messages);
        }
        match verdict.failure {
            Some(failure) => self.misses.push((slot, failure.into())),
            None if verdict.is_skipped => {}
            None => self.evaluated.push(slot),
        }
        if !verdict.prints.is_empty() {
            (self.prints).extend(verdict.prints.into_iter().map(|line| (slot, line)));
        }
        if !verdict.topics.is_empty() {
            self.topics.push((slot, verdict.topics));
        }
    }

    /// Whether the two change an object's results alike.
    pub fn repeats(&self, other: &Self) -> bool {
        let [ours, theirs] = [self, other].map(|it| it.messages.iter().map(Arc::as_ptr));
        ours.eq(theirs) && (&self.evaluated, &self.deferred) == (&other.evaluated, &other.deferred)
    }
}

impl LastMessages {
    fn store(
        &mut self,
        policy: &JobPolicy,
        verdict: &Verdict,
        object: &Object,
    ) -> impl Iterator<Item = Arc<StoredMessage>> {
        verdict.messages.iter().enumerate().map(|(index, message)| {
            let exceptions = verdict.exceptions.get(index).map_or(&[][..], Vec::as_slice);
            let attribution = match (exceptions, verdict.fields.get(index).cloned().flatten()) {
                ([], None) => &policy.attribution,
                (_, field) => &Attribution::new(policy.policy.id(), exceptions, field),
            };
            StoredMessage::new_or_shared(
                policy.slot,
                attribution,
                message,
                object.name(),
                self.messages.get(index),
                &mut self.buffer,
            )
        })
    }
}
