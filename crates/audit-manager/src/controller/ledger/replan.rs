//! Takes on new policies and new kinds, and works out the least that must be evaluated again.

use std::{
    collections::{BTreeMap, BTreeSet},
    mem::{replace, take},
    sync::Arc,
};

use policy_engine::Twins;

use super::{
    Ledger,
    account::Account,
    results::Slot,
    sweep::{Purpose, Sweep},
    table::{Kind, Table},
};
use crate::{controller::snapshot::Loaded, coverage::Coverage, policies::Policies};

pub struct Plan {
    pub loaded: Loaded,
    pub kinds: Vec<Kind>,
    /// The gaps and warnings of loading and of discovery.
    pub coverage: Coverage,
    /// The constraints that cannot run, as a kind of the inventory could not be discovered.
    pub starved: Vec<usize>,
}

impl Ledger {
    pub fn replan(
        &mut self,
        Plan {
            loaded,
            kinds,
            coverage,
            starved,
        }: Plan,
    ) {
        let wanted: BTreeSet<_> = kinds.iter().map(|kind| kind.gvk.clone()).collect();
        let dropped: Vec<_> = self
            .tables
            .keys()
            .filter(|gvk| !wanted.contains(*gvk))
            .cloned()
            .collect();
        for gvk in &dropped {
            let objects: Vec<_> = self.tables[gvk].entries.keys().cloned().collect();
            objects.iter().for_each(|object| self.remove(object));
            self.tables.remove(gvk);
        }

        let old_slots: Vec<_> = self.accounts.iter().map(|account| account.slot).collect();
        if self.loaded.documents.relisted != loaded.documents.relisted {
            self.changed_namespaces = None;
        }
        let old = replace(&mut self.loaded, loaded).policies;
        let changed = self.carry_accounts(&old);
        (self.coverage, self.starved) = (coverage, starved);
        self.kinds_by_feed = kinds
            .iter()
            .map(|kind| (kind.feed, kind.gvk.clone()))
            .collect();
        let mut reads_changed = !dropped.is_empty();
        for kind in kinds {
            let (gvk, slots) = (
                kind.gvk.clone(),
                BTreeSet::from_iter(self.slots_where(&kind, |_| true)),
            );
            let Some(table) = self.tables.get_mut(&gvk) else {
                self.tables.insert(gvk, Table::new(kind));
                continue;
            };
            let before = replace(&mut table.kind, kind);
            reads_changed |= before.reads != table.kind.reads;
            if before.feed != table.kind.feed {
                table.start_over();
            } else if before.reads != table.kind.reads {
                self.sweeps
                    .push_back(Sweep::new(&gvk, Vec::new(), Purpose::Trim));
            }
            let new = &self.loaded.policies;
            let is_parent = old.implied(&gvk).is_some() || new.implied(&gvk).is_some();
            let is_all_redone = (is_parent && old.expansion_id != new.expansion_id)
                || before.earlier != table.kind.earlier;
            let slots_before: BTreeSet<_> = before
                .constraints
                .iter()
                .map(|index| old_slots[*index])
                .collect();
            let is_redone = |slot: &&Slot| {
                is_all_redone
                    || changed.contains(slot)
                    || slots.contains(slot) != slots_before.contains(slot)
            };
            let redone: Vec<_> = slots
                .union(&slots_before)
                .filter(is_redone)
                .copied()
                .collect();
            if !redone.is_empty() {
                self.sweeps
                    .push_back(Sweep::new(&gvk, redone, Purpose::Policy));
            }
        }
        if reads_changed {
            // They would keep what no policy reads any more.
            (self.twins, self.has_garbage) = (Twins::default(), true);
        }
        self.review_waiting();
        self.herald = self.herald.take().map(|herald| herald.about(&self.loaded));
        (self.is_planned, self.has_news) = (true, true);
    }

    /// Gives each constraint the account that it had, or a new one. Tells which ones have changed.
    fn carry_accounts(&mut self, old: &Policies) -> BTreeSet<Slot> {
        let mut known: BTreeMap<_, _> = old
            .ids
            .iter()
            .zip(old.constraints.iter().zip(take(&mut self.accounts)))
            .collect();
        let mut changed = BTreeSet::new();
        let new = &self.loaded.policies;
        for (id, constraint) in new.ids.iter().zip(&new.constraints) {
            self.accounts.push(match known.remove(id) {
                Some((before, account)) if Arc::ptr_eq(before, constraint) => account,
                Some((_, mut account)) => {
                    account.forgive();
                    changed.insert(account.slot);
                    account
                }
                None => {
                    self.slots_used += 1;
                    Account::new(self.slots_used, self.listed_violations)
                }
            });
        }
        if !known.is_empty() {
            self.crew.drop_interpreters();
            self.has_garbage = true;
        }
        self.indexes = self
            .accounts
            .iter()
            .enumerate()
            .map(|(index, account)| (account.slot, index))
            .collect();
        changed
    }

    /// Holds back the constraints that read a kind that is not listed yet, and lets the others catch up.
    pub(super) fn review_waiting(&mut self) {
        let unlisted = self
            .tables
            .values()
            .filter(|table| table.listed_in.is_none());
        let waiting: BTreeSet<_> = unlisted
            .flat_map(|table| {
                table
                    .kind
                    .inventory_readers
                    .iter()
                    .chain(&table.kind.namespace_readers)
            })
            .chain(&self.starved)
            .collect();
        let released: Vec<_> = (self.accounts.iter_mut().enumerate())
            .map(|(index, account)| {
                replace(&mut account.is_waiting, waiting.contains(&index)) && !account.is_waiting
            })
            .collect();
        self.sweep_where(|| Purpose::Policy, |_, index| released[index]);
    }
}
