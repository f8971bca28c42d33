//! Work on many objects, done a little at a time so that changes need not wait for it.

use std::{sync::Arc, time::Instant};

use policy_engine::{Gvk, Projection};

use super::{Ledger, TURN, identity::Identity, results::Slot, table::Content};
use crate::evaluation::{BATCH, needs};

const LARGEST_STEP: usize = 2048;

#[derive(PartialEq)]
pub enum Purpose {
    /// The constraints are new or changed, and have no result until this is over.
    Policy,
    /// They read the clock or outside data, or have hit a limit.
    Refresh,
    /// This Namespace has changed.
    Namespace(String),
    /// The policies read less than what is kept.
    Trim,
}

pub struct Sweep {
    gvk: Arc<Gvk>,
    pub slots: Vec<Slot>,
    pub purpose: Purpose,
    cursor: Option<Arc<Identity>>,
    pace: Pace,
}

impl Sweep {
    pub fn new(gvk: &Arc<Gvk>, slots: Vec<Slot>, purpose: Purpose) -> Self {
        Self {
            gvk: gvk.clone(),
            slots,
            purpose,
            cursor: None,
            pace: Pace::default(),
        }
    }

    pub fn replaces(&self, other: &Self) -> bool {
        self.purpose == other.purpose && self.gvk == other.gvk && self.slots == other.slots
    }

    pub fn holds_up_audits(&self) -> bool {
        matches!(self.purpose, Purpose::Policy | Purpose::Refresh)
    }
}

/// How many objects fit in a turn.
pub struct Pace(usize);

impl Default for Pace {
    fn default() -> Self {
        Self(4 * BATCH)
    }
}

impl Pace {
    fn adjust(&mut self, started: Instant) {
        let objects = if started.elapsed() < TURN / 2 {
            self.0 * 2
        } else {
            self.0 * 2 / 3
        };
        self.0 = objects.clamp(2 * BATCH, LARGEST_STEP);
    }
}

impl Ledger {
    /// Starts an interval: what can change by itself is evaluated again.
    pub fn refresh(&mut self) {
        let retried: Vec<_> = self
            .accounts
            .iter_mut()
            .map(|account| account.is_due_for_retry())
            .collect();
        self.sweeps
            .retain(|sweep| sweep.purpose != Purpose::Refresh);
        let policies = self.loaded.policies.clone();
        self.sweep_where(
            || Purpose::Refresh,
            |gvk, index| retried[index] || needs::is_volatile(&policies, gvk, index),
        );
    }

    /// Has each kind evaluated again by those of its constraints that pass a test.
    pub(super) fn sweep_where(
        &mut self,
        purpose: fn() -> Purpose,
        test: impl Fn(&Gvk, usize) -> bool,
    ) {
        for (gvk, table) in &self.tables {
            let slots = self.slots_where(&table.kind, |index| test(gvk, index));
            if !slots.is_empty() {
                self.sweeps.push_back(Sweep::new(gvk, slots, purpose()));
            }
        }
    }

    /// Gives the sweeps one turn, each a step at a time.
    pub(super) fn sweep(&mut self) {
        let turn = Instant::now();
        while turn.elapsed() < TURN
            && let Some(mut sweep) = self.sweeps.pop_front()
        {
            let namespace = match &sweep.purpose {
                Purpose::Namespace(name) => Some(name.as_str()),
                _ => None,
            };
            let entries = self
                .tables
                .get(&sweep.gvk)
                .into_iter()
                .flat_map(|table| table.walk(namespace, sweep.cursor.as_deref()));
            let mut objects: Vec<_> = entries
                .take(sweep.pace.0)
                .map(|(object, _)| object.clone())
                .collect();
            let started = Instant::now();
            match sweep.purpose {
                Purpose::Trim => self.trim(&sweep.gvk, &objects),
                _ => self.evaluate(&sweep.gvk, &objects, &sweep.slots, false),
            }
            if objects.len() < sweep.pace.0 {
                self.has_news |= sweep.purpose == Purpose::Policy;
                continue;
            }
            sweep.cursor = objects.pop();
            sweep.pace.adjust(started);
            self.sweeps.push_back(sweep);
        }
    }

    /// Gives the stale objects of each kind one step.
    pub(super) fn evaluate_stale(&mut self) {
        let stale = self.tables.iter().filter(|(_, table)| table.has_stale());
        for gvk in stale.map(|(gvk, _)| gvk.clone()).collect::<Vec<_>>() {
            let Some(table) = self.tables.get_mut(&gvk) else {
                continue;
            };
            let (objects, started) = (table.take_stale(self.stale_pace.0), Instant::now());
            let kind = &self.tables[&gvk].kind;
            let is_concerned = |index: usize| {
                !kind.earlier.is_empty()
                    || self.loaded.policies.constraints[index]
                        .template()
                        .reads_inventory()
            };
            let slots = self.slots_where(kind, is_concerned);
            self.evaluate(&gvk, &objects, &slots, false);
            self.stale_pace.adjust(started);
        }
    }

    fn trim(&mut self, gvk: &Gvk, objects: &[Arc<Identity>]) {
        let Some(table) = self.tables.get(gvk) else {
            return;
        };
        let twins = &self.twins;
        let trim = |object: &Arc<Identity>| {
            let kept = table.entries.get(object)?.projection()?.to_json();
            Some((
                object.clone(),
                needs::share(twins, Projection::of(&kept, &table.kind.reads)),
            ))
        };
        for (object, projection) in self
            .crew
            .map(objects, |_, batch| batch.iter().filter_map(trim).collect())
        {
            let Some(entry) = self
                .tables
                .get_mut(gvk)
                .and_then(|table| table.entries.get_mut(&object))
            else {
                continue;
            };
            entry.content = Content::Read(projection);
            if let Some(synced) = entry.synced().cloned() {
                self.sync(&object, Some(synced));
            }
        }
    }
}
