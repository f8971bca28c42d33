//! One thread of a pool, and its account of what it did.

use std::{
    collections::{BTreeMap, HashMap},
    sync::atomic::Ordering::Relaxed,
};

use policy_engine::{Gvk, Projection, Reads};

use super::{Case, Court, Finding, Job, Judge, Misses, Ruling, Shared, needs, unreadable};
use crate::coverage::{Coverage, Work};

pub struct Tally {
    objects: BTreeMap<Gvk, u64>,
    excluded: u64,
    /// By constraint.
    shares: Vec<Share>,
}

#[derive(Default)]
struct Share {
    evaluated: u64,
    work: Work,
    misses: Misses,
}

struct Worker<'a> {
    shared: &'a Shared,
    reads: HashMap<Gvk, Reads>,
    tally: Tally,
}

pub fn run(shared: &Shared) -> Tally {
    let court = Court {
        policies: &shared.policies,
        inventory: &shared.inventory,
        waste: &shared.waste,
    };
    let mut worker = Worker {
        shared,
        reads: HashMap::new(),
        tally: Tally::new(shared),
    };
    let mut judge = Judge::default();
    loop {
        let batch = shared.queue.lock().blocking_recv();
        let Some(batch) = batch.filter(|_| !shared.abandoned.load(Relaxed)) else {
            return worker.tally;
        };
        let read: Vec<_> = batch
            .jobs
            .iter()
            .filter_map(|job| Some((job, worker.read(job)?)))
            .collect();
        let cases: Vec<_> = read
            .iter()
            .map(|(job, projection)| Case {
                gvk: &job.object.name.gvk,
                projection,
                namespace: &job.namespace,
                constraints: &job.claim.constraints,
            })
            .collect();
        for ((job, _), rulings) in read.iter().zip(judge.judge(&court, &cases)) {
            worker.record(job, rulings);
        }
        shared.sink.finished_objects(batch.jobs.len());
    }
}

impl Worker<'_> {
    /// `None` for an object that is excluded or cannot be parsed.
    fn read(&mut self, job: &Job) -> Option<Projection> {
        let (Job { object, claim, .. }, policies) = (job, &self.shared.policies);
        let gvk = &object.name.gvk;
        if policies.settings.excludes_from_audit(&object.name) {
            self.tally.excluded += u64::from(claim.first_sighting);
            return None;
        }
        let reads = self
            .reads
            .entry(gvk.clone())
            .or_insert_with(|| needs::audit_reads(policies, gvk, &policies.select(|_| true)));
        match Projection::decode(&object.json, gvk, reads) {
            Ok(projection) => {
                *self.tally.objects.entry(gvk.clone()).or_default() +=
                    u64::from(claim.first_sighting);
                Some(projection)
            }
            Err(error) => {
                self.record(job, unreadable(&claim.constraints, &error.to_string()));
                None
            }
        }
    }

    fn record(&mut self, Job { object, .. }: &Job, rulings: Vec<Ruling>) {
        for ruling in rulings {
            let share = &mut self.tally.shares[ruling.constraint];
            share.work += ruling.work;
            match &ruling.miss {
                Some((reason, cause)) => {
                    share
                        .misses
                        .add(*reason, 1, format!("{}: {cause}", object.name));
                    self.shared.sink.missed(ruling.constraint, object, *reason);
                }
                None => share.evaluated += 1,
            }
            for (violation, action) in ruling.violations() {
                self.shared.sink.found(Finding {
                    constraint: ruling.constraint,
                    object,
                    violation: violation.clone(),
                    action: action.cloned(),
                });
            }
        }
    }
}

impl Tally {
    pub fn new(shared: &Shared) -> Self {
        Self {
            objects: BTreeMap::new(),
            excluded: 0,
            shares: shared
                .policies
                .ids
                .iter()
                .map(|_| Share::default())
                .collect(),
        }
    }

    pub fn add(&mut self, other: Self) {
        self.excluded += other.excluded;
        for (gvk, count) in other.objects {
            *self.objects.entry(gvk).or_default() += count;
        }
        for (share, other) in self.shares.iter_mut().zip(other.shares) {
            share.evaluated += other.evaluated;
            share.work += other.work;
            share.misses.merge(other.misses);
        }
    }

    pub fn write_into(
        self,
        coverage: &mut Coverage,
        Shared {
            policies, waste, ..
        }: &Shared,
    ) {
        coverage.objects = self.objects;
        coverage.excluded = self.excluded;
        for ((id, waste), share) in policies.ids.iter().zip(waste).zip(self.shares) {
            coverage.evaluated.insert(id.clone(), share.evaluated);
            coverage.work.insert(id.clone(), share.work);
            coverage
                .gaps
                .extend(share.misses.into_gaps(id, waste.is_too_much(policies)));
        }
    }
}
