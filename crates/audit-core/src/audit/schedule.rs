//! Makes jobs of the work that is to be done, and takes in their results.

use std::{mem::replace, ops::Bound, sync::Arc};

use flotilla_policy::{Gvk, Namespace, Projection};

use super::state::{Audit, Mode};
use crate::{
    changes::Changes,
    job::{Done, Item, Job, JobPolicy, Outcome},
    message::Slot,
    object::Object,
    pace::Pace,
    plan::reads_others,
    results::Results,
};

/// The most objects in a job from a backlog. A quick policy needs some milliseconds for them.
const JOB_SIZE: usize = 512;

/// An outcome, and an object's results before and after it. The next object may be a replica.
struct Revision {
    outcome: Outcome,
    old: Arc<Results>,
    new: Arc<Results>,
}

impl Audit {
    /// The next job of a policy of this pace, which gets no other until this one is
    /// [finished](Self::finish). Policies take turns.
    pub fn next_job(&mut self, pace: Pace) -> Option<Job> {
        let turn = self.turn;
        let order = (self.policies.range(turn + 1..)).chain(self.policies.range(..=turn));
        let ready = order.filter(|(_, state)| {
            state.record.pace == pace
                && !(state.backlog.is_empty() || state.is_running || state.is_waiting)
                // Overlapping jobs could otherwise keep a change out of the inventory for ever.
                && !(pace != Pace::Quick && self.inventory.has_postponed() && reads_others(&*state.policy))
        });
        let ready = Vec::from_iter(ready.map(|(slot, _)| *slot));
        ready
            .into_iter()
            .find_map(|slot| self.job_from_backlog(slot))
    }

    /// Takes in the results of a job.
    pub fn finish(&mut self, done: Done) -> Changes {
        let Done { job, outcomes } = &done;
        for policy in &job.policies {
            let Some(state) = self.policies.get_mut(&policy.slot) else {
                continue;
            };
            state.is_running = false;
            let is_void = state.epoch != policy.epoch;
            let left = job.items.iter().zip(outcomes);
            let mut left = left
                .filter(|(_, outcome)| is_void || !outcome.deferred.is_empty())
                .map(|(item, _)| &item.object);
            match (&job.sweep, left.clone().next()) {
                (None, _) => state.backlog.put_back(&mut left),
                // The sweep has started again, or is gone.
                _ if is_void => {}
                (Some(_), Some(first)) => {
                    *state.backlog.sweep(&job.gvk) = Bound::Included(first.clone())
                }
                (Some(Bound::Unbounded), None) => drop(state.backlog.sweeps.remove(&job.gvk)),
                (Some(next), None) => *state.backlog.sweep(&job.gvk) = next.clone(),
            }
        }
        self.record(done);
        self.conclude()
    }

    /// Runs every job that there is on this thread, and passes on what each one changes.
    pub fn settle(&mut self, mut on_changes: impl FnMut(Changes)) {
        let paces = [Pace::Quick, Pace::Untried, Pace::Slow];
        while let Some(job) = paces.into_iter().find_map(|pace| self.next_job(pace)) {
            on_changes(self.finish(job.run()));
        }
    }

    /// Whether every policy has had all its objects, but for those that are slow or cannot run.
    pub fn is_settled(&self) -> bool {
        let mut policies = self.policies.values();
        self.plan.is_some()
            && policies.all(|it| {
                it.pending_kinds == 0 && (it.is_slow() || !(it.is_new || it.is_sweeping()))
            })
    }

    /// Starts an interval: what can change by itself, or has ended at a limit, is evaluated again.
    pub fn refresh(&mut self) {
        for (slot, state) in &mut self.policies {
            state.start_interval();
            state.note_progress();
            for table in self.tables.values() {
                if (table.wants.policies.get(slot)).is_some_and(|it| it.is_volatile) {
                    state.backlog.sweep(&table.gvk);
                }
            }
        }
    }

    /// Has the quick policies evaluate objects that have changed, and leaves them in the backlogs of
    /// the others. Tells whether any of those will evaluate them later. `unpacked` is as for
    /// [`Self::job`].
    pub(super) fn evaluate_now(
        &mut self,
        gvk: &Gvk,
        objects: &[Arc<Object>],
        unpacked: Vec<Option<Projection>>,
    ) -> bool {
        let (mut now, mut is_needed_later) = (Vec::new(), false);
        for slot in Vec::from_iter(self.tables[gvk].wants.policies.keys().copied()) {
            let state = &self.policies[&slot];
            if state.is_waiting {
                is_needed_later |= state.failed_context == 0;
            } else if state.record.pace == Pace::Quick && !state.is_running {
                now.push(slot);
            } else {
                objects.iter().for_each(|object| self.defer(slot, object));
            }
        }
        if !objects.is_empty() && !now.is_empty() {
            let done = self
                .job(
                    &self.tables[gvk].gvk.clone(),
                    &now,
                    objects,
                    unpacked,
                    Pace::Quick,
                )
                .run();
            let deferred = done
                .job
                .items
                .iter()
                .zip(&done.outcomes)
                .flat_map(|(item, outcome)| {
                    outcome
                        .deferred
                        .iter()
                        .map(|slot| (*slot, item.object.clone()))
                });
            let deferred = Vec::from_iter(deferred);
            self.record(done);
            deferred
                .iter()
                .for_each(|(slot, object)| self.defer(*slot, object));
        }
        is_needed_later
    }

    fn defer(&mut self, slot: Slot, object: &Arc<Object>) {
        match (self.tables.get(&*object.gvk), self.policies.get_mut(&slot)) {
            // One sweep after the list takes less memory than each object by itself.
            (Some(table), Some(state)) if !table.is_listed => state.restart(&table.gvk),
            _ => self.enqueue(slot, object),
        }
    }

    fn job_from_backlog(&mut self, slot: Slot) -> Option<Job> {
        let state = self.policies.get_mut(&slot)?;
        let mut sweeps = state.backlog.sweeps.iter();
        let sweep = sweeps.find(|(gvk, _)| !self.tables[&***gvk].is_pending());
        let sweep = sweep.map(|(gvk, start)| (gvk.clone(), start.clone()));
        // Single objects and sweeps take turns, so that neither keeps the other waiting for ever.
        state.sweeps_next = !state.sweeps_next;
        let mut objects = match sweep.is_some() && state.sweeps_next {
            true => Vec::new(),
            false => state.backlog.take(JOB_SIZE),
        };
        let is_sweep = objects.is_empty();
        let gvk = match objects.first() {
            Some(object) => object.gvk.clone(),
            None => {
                let (gvk, start) = sweep?;
                let next = self.tables[&*gvk].from(start.as_ref()).take(JOB_SIZE);
                objects.extend(next.map(|(object, _)| object.clone()));
                gvk
            }
        };
        let pace = state.record.pace;
        (state.is_running, self.turn) = (true, slot);
        let sweep_end = match objects.last() {
            Some(last) if objects.len() == JOB_SIZE => Bound::Excluded(last.clone()),
            _ => Bound::Unbounded,
        };
        let mut job = self.job(&gvk, &[slot], &objects, Vec::new(), pace);
        job.sweep = is_sweep.then_some(sweep_end);
        Some(job)
    }

    /// `unpacked` has the contents of the first objects, where those are at hand.
    fn job(
        &mut self,
        gvk: &Arc<Gvk>,
        slots: &[Slot],
        objects: &[Arc<Object>],
        unpacked: Vec<Option<Projection>>,
        pace: Pace,
    ) -> Job {
        let table = self.tables.get(&**gvk);
        let uses = Vec::from_iter(
            slots
                .iter()
                .filter_map(|slot| table?.wants.policies.get(slot)),
        );
        let reads_namespace = uses.iter().any(|it| it.reads_namespace);
        let (mut items, mut unpacked) = (Vec::with_capacity(objects.len()), unpacked.into_iter());
        for (table, object) in table
            .filter(|_| !uses.is_empty())
            .into_iter()
            .cycle()
            .zip(objects)
        {
            let unpacked = unpacked.next().flatten();
            let Some((object, stored)) = table.objects.get_key_value(object) else {
                continue;
            };
            let content = match (&stored.projection, table.unreadable.get(object)) {
                (Some(projection), _) => Some(Ok(unpacked.unwrap_or_else(|| projection.clone()))),
                (_, cause) => cause.cloned().map(Err),
            };
            // It keeps its results until it has been listed again.
            if content.is_none() && stored.roles.audited {
                continue;
            }
            let earlier = table.earlier_views(&self.tables, object);
            items.push(Item {
                object: object.clone(),
                content: content.filter(|_| stored.roles.audited),
                skipped: earlier
                    .flat_map(|it| it.wants.policies.keys().copied())
                    .collect(),
                namespace: Namespace::Absent,
            });
        }
        for item in items
            .iter_mut()
            .filter(|item| reads_namespace && item.content.is_some())
        {
            item.namespace = self.namespaces.get(item.object.namespace());
        }
        let states = Vec::from_iter(slots.iter().map(|slot| (*slot, &self.policies[slot])));
        let reads_inventory = states.iter().any(|(_, state)| reads_others(&*state.policy));
        let policies = states.into_iter().map(|(slot, state)| {
            let allowance = state.allowance(self.options.time_limit);
            JobPolicy::new(slot, state, allowance)
        });
        Job {
            gvk: gvk.clone(),
            policies: policies.collect(),
            items,
            inventory: reads_inventory.then(|| self.inventory.lend()),
            may_defer: self.options.mode == Mode::Continuous,
            is_serial: pace != Pace::Quick,
            sweep: None,
        }
    }

    fn record(&mut self, Done { mut job, outcomes }: Done) {
        let mut slots = Vec::new();
        for policy in &job.policies {
            let Some(state) = self.policies.get_mut(&policy.slot) else {
                continue;
            };
            state.totals.work += policy.work();
            if state.epoch == policy.epoch {
                if job.may_defer {
                    state.record.observe(policy.work().time, policy.verdicts());
                }
                state.wasted += policy.wasted();
                slots.push(policy.slot);
            }
        }
        // A job has each object once, so it never has to forget what it has recorded itself.
        let to_forget = Vec::from_iter(
            slots
                .iter()
                .copied()
                .filter(|it| self.has_misses_or_topics(*it)),
        );
        let mut last = None;
        for (item, outcome) in job.items.iter().zip(outcomes).filter(|_| !slots.is_empty()) {
            last = self.record_one(&item.object, &slots, &to_forget, outcome, last);
        }
        // While the job holds the inventory, changing that would copy it.
        if job.inventory.take().map(drop).is_some() {
            self.inventory.give_back();
        }
    }

    /// `to_forget` has those of the `slots` whose earlier verdict may have left a miss or topics.
    fn record_one(
        &mut self,
        object: &Arc<Object>,
        slots: &[Slot],
        to_forget: &[Slot],
        mut outcome: Outcome,
        last: Option<Revision>,
    ) -> Option<Revision> {
        let deferred = &outcome.deferred;
        let is_replaced = |slot| slots.binary_search(&slot).is_ok() && !deferred.contains(&slot);
        let table = self.tables.get_mut(&*object.gvk)?;
        let (known, stored) = table.objects.range_mut::<Arc<Object>, _>(object..).next()?;
        let known = (known == object && known.uid() == object.uid()).then(|| known.clone())?;
        let last = last.filter(|it| it.old == stored.results && outcome.repeats(&it.outcome));
        let new = last.map(|it| it.new).unwrap_or_else(|| {
            let (evaluated, messages) = (&outcome.evaluated, &outcome.messages);
            (self.interners).revise(&stored.results, is_replaced, evaluated, messages)
        });
        let old = replace(&mut stored.results, new.clone());
        self.recount(&known, &old, &new);

        let is_continuous = self.options.mode == Mode::Continuous;
        for slot in to_forget
            .iter()
            .filter(|slot| is_continuous && !deferred.contains(slot))
        {
            self.forget_verdict(*slot, object);
        }
        for (slot, topics) in outcome.topics.drain(..).filter(|_| is_continuous) {
            self.inventory.depend(&known, slot, topics);
        }
        for (slot, miss) in outcome.misses.drain(..) {
            if let Some(state) = self.policies.get_mut(&slot) {
                state.totals.add_miss(&known, miss);
                self.changes.touch(object.namespace());
            }
        }
        for (slot, line) in outcome.prints.drain(..) {
            let id = self.policies[&slot].policy.id().clone();
            self.changes.prints.push((id, line));
        }
        let notes = outcome.notes.drain(..).map(|note| (known.clone(), note));
        self.changes.notes.extend(notes);
        Some(Revision { outcome, old, new })
    }
}
