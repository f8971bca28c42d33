//! What an audit holds, and the bookkeeping that all its calls share.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use flotilla_policy::{Gvk, Packer};

use crate::{
    changes::Changes,
    inventory::TrackedInventory,
    message::Slot,
    namespaces::{FindNamespace, Namespaces},
    object::Object,
    passes::PassCounts,
    plan::Plan,
    policy::PolicyState,
    results::{Interners, Results},
    table::Table,
};

/// Whether an audit follows changes.
#[derive(Clone, Copy, PartialEq, Default)]
pub enum Mode {
    /// It keeps what policies read of each object, and every violation.
    #[default]
    Continuous,
    /// It takes one plan and one list of each kind, in the order of [`Plan::rounds`]. It keeps the
    /// context and the totals, and gives each violation once, among the [`Changes`].
    Once,
}

/// What stays the same for an audit's whole life.
#[derive(Clone, Copy, Default)]
pub struct Options {
    /// Whether it follows changes.
    pub mode: Mode,
    /// How many of each policy's violations a [`Summary`](crate::Summary) lists.
    pub listed_violations: usize,
    /// Whether it skips the objects that stay out of the inventory, as `--audit-from-cache` does.
    pub synced_only: bool,
    /// The most that one evaluation may take.
    pub time_limit: Duration,
    /// Whether it keeps [`Audit::passes`], which costs a little for each result.
    pub counts_passes: bool,
}

/// The running result of some policies on some objects.
#[derive(Default)]
pub struct Audit {
    pub(super) options: Options,
    /// `None` before the first.
    pub(super) plan: Option<Plan>,
    pub(super) policies: BTreeMap<Slot, PolicyState>,
    pub(super) tables: BTreeMap<Gvk, Table>,
    pub(super) inventory: TrackedInventory,
    pub(super) namespaces: Namespaces,
    pub(super) passes: PassCounts,
    pub(super) packer: Packer,
    pub(super) interners: Interners,
    /// Those of the call that is under way.
    pub(super) changes: Changes,
    /// The last number given to a policy, or to a document that may share its name.
    pub(super) serial: u32,
    /// The policy that was last given a job.
    pub(super) turn: Slot,
}

impl Audit {
    /// An audit without a plan. `find_namespace` is asked for a Namespace that no list has shown.
    /// Without it, an object in such a namespace is missed by the policies that read the Namespace.
    pub fn new(options: Options, find_namespace: Option<FindNamespace>) -> Self {
        let mut audit = Self {
            options,
            ..Self::default()
        };
        audit.namespaces.find = find_namespace;
        audit
    }

    /// Drops the shared values that nothing uses any more.
    pub fn tidy(&mut self) {
        self.interners.tidy();
    }

    /// Ends a call: acts on what it has left to do, and gives what it has changed.
    pub(super) fn conclude(&mut self) -> Changes {
        for (object, slot) in self.inventory.take_outdated() {
            self.enqueue(slot, &object);
        }
        let outdated = self.inventory.take_outdated_policies();
        for (slot, state) in &mut self.policies {
            // A sweep would start again with each change, and so might never reach the last objects.
            if outdated.contains(slot) && !state.is_waiting {
                let tables = self.tables.values();
                for table in tables.filter(|table| table.wants.policies.contains_key(slot)) {
                    (table.objects.keys()).for_each(|object| state.backlog.push(object));
                }
            }
            let was_waiting = state.is_waiting;
            state.is_waiting = state.pending_context + state.failed_context > 0
                || (was_waiting && self.inventory.has_postponed());
            if was_waiting && !state.is_waiting {
                let tables = self
                    .tables
                    .values()
                    .filter(|table| !table.objects.is_empty());
                for table in tables.filter(|table| table.wants.policies.contains_key(slot)) {
                    state.restart(&table.gvk);
                }
            }
            self.changes.has_new_coverage |= state.note_progress();
        }
        std::mem::take(&mut self.changes)
    }

    pub(super) fn enqueue(&mut self, slot: Slot, object: &Arc<Object>) {
        // A policy that waits will go through all its objects afterwards.
        if let Some(state) = self
            .policies
            .get_mut(&slot)
            .filter(|state| !state.is_waiting)
        {
            state.backlog.push(object);
        }
    }

    /// Counts a kind that is not listed against the policies that need it. A `sign` of -1 takes that back.
    pub(super) fn count_unlisted(&mut self, gvk: &Gvk, sign: i32) {
        let Some(table) = self.tables.get(gvk).filter(|table| !table.is_listed) else {
            return;
        };
        let (wants, is_pending) = (&table.wants, table.is_pending());
        // Namespaces that cannot be listed may still be found one by one.
        let namespace_readers = wants.namespace_readers.iter();
        let namespace_readers =
            namespace_readers.filter(|_| is_pending || self.namespaces.find.is_none());
        let readers = wants.inventory_readers.iter().chain(namespace_readers);
        let users =
            (wants.policies.keys().map(|slot| (slot, 0))).chain(readers.map(|slot| (slot, sign)));
        for (slot, as_context) in users {
            let Some(state) = self.policies.get_mut(slot) else {
                continue;
            };
            state.is_new = true;
            if is_pending {
                state.pending_kinds += sign;
                state.pending_context += as_context;
            } else {
                state.failed_context += as_context;
            }
        }
    }

    /// Moves the policies' totals from an object's `old` results to its `new` ones.
    pub(super) fn recount(&mut self, object: &Arc<Object>, old: &Arc<Results>, new: &Arc<Results>) {
        let (has_new_slots, has_new_messages) =
            (old.evaluated != new.evaluated, !old.has_same_messages(new));
        for (results, sign) in [(old, -1), (new, 1)] {
            if self.options.counts_passes && (has_new_slots || has_new_messages) {
                self.passes.count(object.namespace(), results, sign);
            }
            for slot in results.evaluated.iter().filter(|_| has_new_slots) {
                if let Some(state) = self.policies.get_mut(slot) {
                    state.totals.evaluated += sign;
                }
            }
            let by_policy = results.messages.chunk_by(|a, b| a.slot == b.slot);
            for messages in by_policy.filter(|_| has_new_messages) {
                if let Some(state) = self.policies.get_mut(&messages[0].slot) {
                    state.totals.count(object, results, messages, sign);
                }
            }
        }
        if has_new_messages {
            self.changes.touch(object.namespace());
            self.changes.found.push(object, &new.without(old));
        }
    }

    /// Whether a policy has anything, of any object, for [`Self::forget_verdict`].
    pub(super) fn has_misses_or_topics(&self, slot: Slot) -> bool {
        !self.policies[&slot].totals.misses.is_empty() || self.inventory.has_dependents(slot)
    }

    /// Forgets a policy's miss of an object, and what its verdict rested on.
    pub(super) fn forget_verdict(&mut self, slot: Slot, object: &Arc<Object>) {
        let state = self.policies.get_mut(&slot);
        if state.is_some_and(|state| state.totals.misses.remove(object).is_some()) {
            self.changes.touch(object.namespace());
        }
        self.inventory.forget(object, slot);
    }
}
