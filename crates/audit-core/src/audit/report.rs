//! What an audit has to say.

use std::{collections::BTreeSet, mem::take, sync::Arc};

use flotilla_policy::PolicyId;

use super::state::Audit;
use crate::{
    coverage::{Coverage, Gap, Reason, Warning},
    message::{Slot, StoredMessage},
    object::Object,
    passes::Passes,
    results::Violations,
    summary::{Summary, Total},
    table::Table,
    totals::Miss,
    update::Health,
};

impl Audit {
    /// The totals and the coverage. The next summary counts the policies' work from here.
    pub fn summary(&mut self) -> Summary {
        let mut summary = Summary {
            coverage: self.coverage(),
            ..Summary::default()
        };
        for (slot, state) in &mut self.policies {
            let is_pending = state.is_new && !state.is_slow();
            let (id, totals) = (&**state.policy.id(), &mut state.totals);
            let tables = self
                .tables
                .values()
                .filter(|it| it.wants.policies.contains_key(slot));
            let objects = tables.flat_map(|table| &table.objects);
            let is_listed = |it: &Arc<StoredMessage>| it.slot == *slot && it.stands();
            let violators = (objects.map(|(object, stored)| (object, &stored.results)))
                .filter(|(_, results)| results.messages.iter().any(is_listed));
            let mut listed = Vec::new();
            for (object, results) in totals.violators.wanted(violators) {
                let messages = results.messages.iter().filter(|it| is_listed(it));
                listed.extend(messages.map(|message| message.about(object)));
            }
            listed.sort();
            listed.truncate(self.options.listed_violations);
            let by_action = totals.by_action.iter().filter(|(_, count)| **count > 0);
            let total = Total {
                by_action: by_action
                    .map(|(action, count)| (action.clone(), *count as u64))
                    .collect(),
                listed,
                is_pending,
            };
            summary.totals.insert(id.clone(), total);
            summary
                .coverage
                .work
                .insert(id.clone(), take(&mut totals.work));
        }
        summary
    }

    /// The violations in these namespaces, with `""` for what is in none, or else all. They are in
    /// the order of their objects.
    pub fn violations(&self, namespaces: Option<&BTreeSet<String>>) -> Violations {
        let mut violations = Violations::default();
        for table in self.tables.values() {
            let all = table.objects.iter().take_while(|_| namespaces.is_none());
            let some = namespaces
                .into_iter()
                .flatten()
                .flat_map(|name| table.in_namespace(name));
            all.chain(some)
                .for_each(|(object, stored)| violations.push(object, &stored.results));
        }
        violations
    }

    /// The passes in these namespaces, or else all. There are none unless the options ask for them.
    pub fn passes(&self, namespaces: Option<&BTreeSet<String>>) -> Passes {
        let all = self.passes.0.iter();
        let wanted = all.filter(|(name, _)| namespaces.is_none_or(|it| it.contains(*name)));
        let named = |(slot, count): (&Slot, &i64)| {
            Some((self.policies.get(slot)?.policy.id().clone(), *count as u64))
        };
        wanted
            .map(|(name, counts)| (name.clone(), counts.iter().filter_map(named).collect()))
            .collect()
    }

    /// Each policy and object that gave no result.
    pub fn misses(&self) -> Vec<(Arc<PolicyId>, Arc<Object>, Miss)> {
        let misses = self.policies.values().flat_map(|state| {
            let misses = state.totals.misses.iter();
            misses.map(|(object, miss)| (state.policy.id().clone(), object.clone(), miss.clone()))
        });
        misses.collect()
    }

    /// What was looked at, and what could not be, without the policies' work.
    pub fn coverage(&self) -> Coverage {
        let mut coverage = self
            .plan
            .as_ref()
            .map(|plan| plan.coverage.clone())
            .unwrap_or_default();
        for table in self.tables.values() {
            self.cover(table, &mut coverage);
        }
        for state in self.policies.values() {
            let id = PolicyId::clone(state.policy.id());
            coverage.evaluated.insert(id, state.totals.evaluated as u64);
            coverage.gaps.extend(state.gaps(self.options.time_limit));
            for (name, count) in &state.totals.by_exception {
                if let Some(usage) = coverage.exceptions.get_mut(name) {
                    usage.violations += *count as u64;
                }
            }
        }
        coverage.gaps.sort();
        coverage.warnings.sort();
        coverage.not_audited.sort();
        coverage
    }

    fn cover(&self, table: &Table, coverage: &mut Coverage) {
        let (gvk, wants, counts) = (&*table.gvk, &table.wants, &table.counts);
        let mut add_gap = |reason, message: &str, slots: &[Slot]| {
            let ids = slots.iter().map(|slot| &**self.policies[slot].policy.id());
            let mut gap = Gap::new(reason, gvk, message).affecting(ids);
            let is_context = reason == Reason::InventoryUnavailable
                || (self.namespaces.find.is_none() && !wants.namespace_readers.is_empty());
            gap.hidden_kind = (!is_context).then(|| gvk.clone());
            coverage.gaps.extend((!slots.is_empty()).then_some(gap));
        };
        if let Some(trouble) = table.health.trouble() {
            let readers = wants
                .namespace_readers
                .iter()
                .filter(|_| self.namespaces.find.is_none());
            let users = Vec::from_iter(wants.policies.keys().chain(readers).copied());
            add_gap(trouble.reason, &trouble.message, &users);
            add_gap(
                Reason::InventoryUnavailable,
                &trouble.message,
                &wants.inventory_readers,
            );
        }
        if let Some((object, cause)) = table.unreadable.first_key_value() {
            let message = format!("the inventory lacks {object}: {cause}");
            add_gap(Reason::ObjectUnreadable, &message, &wants.inventory_readers);
        }
        if let Health::Polling(Some(refusal)) = &table.health {
            let message =
                format!("{gvk} is listed each interval, as it cannot be watched: {refusal}");
            coverage.warnings.push(Warning::general(message));
        }
        let kind = self.plan.as_ref().and_then(|plan| plan.kinds.get(gvk));
        if !kind.is_some_and(|it| it.is_second_version) {
            if counts.audited > 0 {
                coverage.objects.insert(gvk.clone(), counts.audited as u64);
            }
            coverage.excluded += counts.excluded as u64;
        }
        if wants.is_synced {
            let is_whole = table.is_listed && table.health.trouble().is_none();
            coverage
                .synced
                .insert(gvk.clone(), is_whole.then_some(counts.synced as u64));
        }
    }
}
