//! Runs an audit once, for `check`, `explain`, `verify` and the periodic mode.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    thread,
    time::{Duration, Instant},
};

use anyhow::Context;
use audit_core::{
    Audit, Changes, Coverage, FindNamespace, Miss, Mode, Object, Options, Passes, Plan, RawObject,
    Role, Summary, Update, Violations,
};
use flotilla_policy::{Gvk, Note, ObjectRef, PolicyId};
use serde_json::Value;
use tokio::sync::oneshot;

use crate::old_replica_sets::OldReplicaSets;

/// An object that has been read, but of which only the name has been parsed.
#[derive(Clone)]
pub struct NamedObject {
    pub name: ObjectRef,
    pub raw: RawObject,
}

impl NamedObject {
    pub fn new(object: &Value, origin: Option<manifests::Origin>) -> Self {
        Self {
            name: ObjectRef::of(object),
            // As compact JSON it takes a fifth of the memory until its turn comes.
            raw: RawObject {
                json: manifests::compact(object).into(),
                origin,
                role: Role::Any,
            },
        }
    }

    pub fn parse(&self) -> serde_json::Result<Value> {
        manifests::parse_compact(&self.raw.json)
    }
}

/// Looks at each update of a kind before the audit takes it.
pub type Inspect = Box<dyn FnMut(&Gvk, &Update) + Send>;

/// What to audit, and what to do with the results as they come.
pub struct Once {
    pub options: Options,
    /// The one object to audit. All others are then only its context.
    pub subject: Option<NamedObject>,
    /// Whether the outcome has every violation, and not just the totals.
    pub keeps_violations: bool,
    /// Whether it leaves out the cluster's [old ReplicaSets](OldReplicaSets).
    pub skips_old_replica_sets: bool,
    pub inspect: Inspect,
    pub observe: Box<dyn FnMut(&Changes) + Send>,
}

pub struct Outcome {
    pub summary: Summary,
    pub violations: Violations,
    pub misses: Vec<(Arc<PolicyId>, Arc<Object>, Miss)>,
    pub passes: Passes,
    pub prints: Vec<(Arc<PolicyId>, String)>,
    pub notes: Vec<(Arc<Object>, Note)>,
    pub old_replica_sets: BTreeSet<ObjectRef>,
    pub inventory_time: Duration,
    /// For each policy that may match the subject, the version in which it was shown that.
    pub versions: BTreeMap<PolicyId, Gvk>,
}

impl Once {
    /// An audit that keeps every violation.
    pub fn new(time_limit: Duration, subject: Option<NamedObject>) -> Self {
        Self {
            options: Options {
                mode: Mode::Once,
                time_limit,
                ..Options::default()
            },
            subject,
            keeps_violations: true,
            skips_old_replica_sets: false,
            inspect: Box::new(|_, _| ()),
            observe: Box::new(|_| ()),
        }
    }

    /// What the listed objects are there for.
    pub fn role(&self) -> Role {
        if self.subject.is_some() {
            Role::Context
        } else {
            Role::Any
        }
    }

    /// Takes the lists of the plan's kinds. It must run [on a thread of its own](evaluating).
    pub fn run(
        mut self,
        plan: Plan,
        find_namespace: FindNamespace,
        updates: impl Iterator<Item = (Gvk, Update)>,
    ) -> Outcome {
        let mut audit = Audit::new(self.options, Some(find_namespace));
        let (mut violations, mut prints) = (Violations::default(), Vec::new());
        let mut notes = Vec::new();
        let mut take = |mut changes: Changes| {
            (self.observe)(&changes);
            prints.append(&mut changes.prints);
            notes.append(&mut changes.notes);
            if self.keeps_violations {
                violations.append(changes.found);
            }
        };
        let mut versions = BTreeMap::new();
        for (gvk, kind) in plan.kinds.iter().filter(|_| self.subject.is_some()) {
            let ids = kind
                .policies
                .iter()
                .map(|(place, _)| plan.policies[*place].id());
            versions.extend(ids.map(|id| (PolicyId::clone(id), gvk.clone())));
        }
        let subject = self.subject.map(|NamedObject { name, raw }| {
            let role = Role::Subject;
            (name.gvk, Update::Listed(vec![RawObject { role, ..raw }]))
        });
        let mut times = ListTimes::default();
        let mut old = OldReplicaSets::new(&plan, self.skips_old_replica_sets);
        audit.replan(plan);
        for (gvk, mut update) in updates.chain(subject) {
            (self.inspect)(&gvk, &update);
            old.leave_out(&gvk, &mut update);
            times.note(&gvk, &update);
            take(audit.apply(&gvk, update));
            audit.settle(&mut take);
        }
        violations.sort();
        let summary = audit.summary();
        Outcome {
            inventory_time: times.of_inventory(&summary.coverage),
            summary,
            violations,
            misses: audit.misses(),
            passes: audit.passes(None),
            old_replica_sets: old.seen,
            prints,
            notes,
            versions,
        }
    }
}

/// Runs `work` on a new thread, whose stack is large enough for any policy.
pub fn spawn(work: impl FnOnce() + Send + 'static) -> anyhow::Result<()> {
    let thread = thread::Builder::new().name("evaluate".to_owned());
    let spawned = thread.stack_size(flotilla_policy::STACK_SIZE).spawn(work);
    spawned
        .map(drop)
        .context("could not start an evaluation thread")
}

/// The same, for work that has a result.
pub async fn evaluating<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> anyhow::Result<T> {
    let (reply, answer) = oneshot::channel();
    spawn(|| drop(reply.send(work())))?;
    answer.await.context("the evaluation thread died")
}

/// When each kind's latest list started, and how long its latest whole list took.
#[derive(Default)]
pub struct ListTimes(BTreeMap<Gvk, (Instant, Duration)>);

impl ListTimes {
    pub fn note(&mut self, gvk: &Gvk, update: &Update) {
        if let Update::ListStarted = update {
            self.0
                .entry(gvk.clone())
                .or_insert((Instant::now(), Duration::ZERO))
                .0 = Instant::now();
        } else if let (Update::ListFinished, Some((started, took))) = (update, self.0.get_mut(gvk))
        {
            *took = started.elapsed();
        }
    }

    /// The longest list of a kind in the inventory.
    pub fn of_inventory(&self, coverage: &Coverage) -> Duration {
        let times = coverage.synced.keys().filter_map(|gvk| self.0.get(gvk));
        times.map(|(_, took)| *took).max().unwrap_or_default()
    }
}
